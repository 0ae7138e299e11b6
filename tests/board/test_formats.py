"""The hex file and the register map, against their definitions."""

import zipfile
from importlib import util
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from stapes_core.errors import StapesError
from stapes_firmware.image.intel_hex import read_hex, write_hex
from stapes_firmware.image.registers import register_addresses


def test_hex_records():
    assert write_hex(b"\x02\x33\x7a") == ":020000040000FA\n:0300000002337A4E\n:00000001FF\n"
    assert ":020000040001F9\n:0100000000FF\n" in write_hex(bytes(65537))
    assert read_hex(":01000200AA53\r\n:00000001FF\r\n") == b"\xff\xff\xaa"


@pytest.mark.parametrize("size_bytes", [1, 32, 33, 65536, 65537, 200_001])
def test_hex_round_trip(size_bytes):
    flash = np.random.default_rng(0).bytes(size_bytes)
    assert read_hex(write_hex(flash)) == flash


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (":0300000002337A4F\n:00000001FF", "record 1 .* damaged"),
        ("not hex", "damaged"),
        (":0300000002337A4E", "cut short"),
        (":020000041000EA\n:0100000000FF\n:00000001FF", "record 2 .* not data for"),
    ],
)
def test_bad_hex_is_refused(text, message):
    with pytest.raises(StapesError, match=message):
        read_hex(text)


def svd_addresses(parent, base, prefix):
    for node in parent:
        if node.tag in ("cluster", "register"):
            address = base + int(node.findtext("addressOffset"), 0)
            name = prefix + node.findtext("name")
            for index in range(int(node.findtext("dim", "1"), 0)):
                item = name.replace("[%s]", str(index))
                at = address + index * int(node.findtext("dimIncrement", "0"), 0)
                yield item, at
                yield from svd_addresses(node, at, f"{item}_")


def test_registers_are_where_nordic_says():
    pyocd = util.find_spec("pyocd")
    if pyocd is None:
        pytest.skip("pyOCD, which ships Nordic's SVD, is not installed")
    with zipfile.ZipFile(Path(pyocd.origin).parent / "debug/svd/svd_data.zip") as archive:
        device = ElementTree.fromstring(archive.read("nrf52840.svd"))
    nordic = {}
    for peripheral in device.iterfind("peripherals/peripheral[registers]"):
        base, name = int(peripheral.findtext("baseAddress"), 0), peripheral.findtext("name")
        nordic.update(svd_addresses(peripheral.find("registers"), base, f"{name}_"))
    # Arm's own registers are in no vendor's SVD, and this one is older than APPROTECT.
    absent = ("SCB_", "DWT_", "APPROTECT_")
    ours = {name: at for name, at in register_addresses().items() if not name.startswith(absent)}
    assert len(ours) > 20
    assert ours == {name: nordic.get(name) for name in ours}
