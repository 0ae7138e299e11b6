"""Intel HEX, the text that flashing tools take, for an image that starts at address 0."""

from stapes_core.chip import NRF52840
from stapes_core.errors import StapesError

_DATA, _END, _UPPER_ADDRESS = 0, 1, 4
_RECORD_BYTES = 32


def write_hex(flash: bytes) -> str:
    records = []
    for address in range(0, len(flash), _RECORD_BYTES):
        upper, lower = divmod(address, 1 << 16)
        if lower == 0:
            records.append(_record(_UPPER_ADDRESS, 0, upper.to_bytes(2)))
        records.append(_record(_DATA, lower, flash[address : address + _RECORD_BYTES]))
    return "".join([*records, _record(_END, 0, b"")])


def read_hex(text: str) -> bytes:
    """Flash from address 0 to the last byte that `text` programs; gaps are erased."""
    flash = bytearray()
    upper = 0
    for number, line in enumerate(text.split(), 1):
        try:
            record = bytes.fromhex(line.removeprefix(":"))
        except ValueError:
            record = b""
        if len(record) < 5 or len(record) != record[0] + 5 or sum(record) % 256:
            raise StapesError(f"record {number} of the hex file is damaged")
        kind, data = record[3], record[4:-1]
        address = upper << 16 | int.from_bytes(record[1:3])
        if kind == _END:
            return bytes(flash)
        if kind == _UPPER_ADDRESS:
            upper = int.from_bytes(data)
        elif kind == _DATA and address + len(data) <= NRF52840.flash_bytes:
            flash += b"\xff" * (address - len(flash))
            flash[address : address + len(data)] = data
        else:
            raise StapesError(f"record {number} of the hex file is not data for the chip's flash")
    raise StapesError("the hex file is cut short")


def _record(kind: int, address: int, data: bytes) -> str:
    record = bytes([len(data), address >> 8, address & 0xFF, kind]) + data
    return f":{record.hex().upper()}{-sum(record) % 256:02X}\n"
