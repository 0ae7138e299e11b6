"""Intel HEX, the text that flashing tools take."""

import io
from collections.abc import Mapping

from intelhex import IntelHex, IntelHexError  # type: ignore[import-untyped]

from stapes_core.errors import StapesError

_RECORD_BYTES = 32


def write_hex(contents: Mapping[int, bytes]) -> str:
    """`contents` is address → bytes."""
    memory, text = IntelHex(), io.StringIO()
    for address, content in contents.items():
        memory.puts(address, content)
    memory.write_hex_file(text, byte_count=_RECORD_BYTES)
    return text.getvalue()


def read_hex(text: str, address: int = 0) -> bytes:
    """Memory from `address` to the last byte that `text` holds; gaps are erased."""
    try:
        return bytes(IntelHex(io.StringIO(text)).tobinstr(start=address))
    except IntelHexError as error:
        raise StapesError(f"the hex file is damaged: {error}") from error
