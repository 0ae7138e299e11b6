"""The firmware's register map, for Python."""

import re
from collections.abc import Mapping
from functools import cache

from stapes_firmware.image.linker import runtime_source


@cache
def register_addresses() -> Mapping[str, int]:
    defined = re.findall(r"#define (\w+) REGISTER\((0x\w+)\)", runtime_source("registers.h"))
    return {name: int(address, 16) for name, address in defined}
