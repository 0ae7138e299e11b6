"""Sorts Thumb instructions into the kinds that the Cortex-M4's timing table tells apart."""

import re
import threading
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

import capstone

SP, PC = 13, 15
_FIRST_FLOAT_REGISTER = 16


class Kind(Enum):
    ALU = auto()
    DIVIDE = auto()
    LOAD = auto()
    STORE = auto()
    LOAD_MANY = auto()  # LDRD, LDM, POP and the FPU's loads: whole, aligned words
    STORE_MANY = auto()
    BRANCH = auto()
    TABLE_BRANCH = auto()
    IF_THEN = auto()
    SPECIAL_REGISTER = auto()
    BARRIER = auto()
    FLOAT_MOVE = auto()
    FLOAT_MOVE_PAIR = auto()
    FLOAT_ARITHMETIC = auto()
    FLOAT_MULTIPLY_ADD = auto()
    FLOAT_DIVIDE = auto()


@dataclass(frozen=True, slots=True)
class Access:
    """Touches `count` items of `item_bytes` at base + (index << shift) + offset."""

    base: int
    item_bytes: int
    count: int = 1
    offset: int = 0
    index: int | None = None
    shift: int = 0
    writes_back: bool = False


@dataclass(frozen=True, slots=True)
class Instruction:
    kind: Kind
    size_bytes: int
    results: frozenset[int] = frozenset()  # not a base register that is written back
    operands: frozenset[int] = frozenset()
    access: Access | None = None
    may_fall_through: bool = False  # a branch with a condition of its own
    uses_fpu: bool = False

    @property
    def branches(self) -> bool:
        return self.kind in (Kind.BRANCH, Kind.TABLE_BRANCH) or PC in self.results


_CONDITION = "eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le"
_KINDS = [
    (re.compile(pattern), kind)
    for pattern, kind in {
        "ldrd|ldm(db)?|pop|vldr|vldm(ia|db)|vpop": Kind.LOAD_MANY,
        "strd|stm(db)?|push|vstr|vstm(ia|db)|vpush": Kind.STORE_MANY,
        "ldr.*": Kind.LOAD,
        "str.*": Kind.STORE,
        f"b({_CONDITION})?|bl|bl?x|cbn?z": Kind.BRANCH,
        "tb[bh]": Kind.TABLE_BRANCH,
        "it[te]*": Kind.IF_THEN,
        "[su]div": Kind.DIVIDE,
        "mrs|msr|cpsi[de]": Kind.SPECIAL_REGISTER,
        "[di]sb|dmb": Kind.BARRIER,
        "vn?ml[as]|vfn?m[as]": Kind.FLOAT_MULTIPLY_ADD,
        "vdiv|vsqrt": Kind.FLOAT_DIVIDE,
        "vmov|vmrs|vmsr|vabs|vneg|vcmpe?": Kind.FLOAT_MOVE,
        "v.*": Kind.FLOAT_ARITHMETIC,
        ".*": Kind.ALU,
    }.items()
]
_NO_RESULT = re.compile("cmp|cmn|tst|teq|vcmpe?|vmsr|msr|pld|pli")
_TWO_RESULTS = re.compile("[su]mull|[su]ml[as]l.*|umaal|ldrd")
_REGISTER = re.compile(r"\b(?:[rsd]\d+|sb|sl|fp|ip|sp|lr|pc)\b")
_ADDRESS = re.compile(r"\[(\w+)(?:, #(-?\w+)|, (\w+)(?:, lsl #(\d))?)?\]")
_NUMBERS: dict[str, tuple[int, ...]] = {
    **{f"r{n}": (n,) for n in range(13)},
    **{name: (9 + n,) for n, name in enumerate(["sb", "sl", "fp", "ip", "sp", "lr", "pc"])},
    **{f"s{n}": (_FIRST_FLOAT_REGISTER + n,) for n in range(32)},
    **{
        f"d{n}": (_FIRST_FLOAT_REGISTER + 2 * n, _FIRST_FLOAT_REGISTER + 2 * n + 1)
        for n in range(32)
    },
}


def opcode_bytes(first_halfword: int) -> int:
    return 4 if first_halfword >= 0xE800 else 2


@lru_cache(maxsize=1 << 15)
def decode(opcode: bytes) -> Instruction | None:
    """None if a Cortex-M4 has no such instruction."""
    # An IT gets its own decoder: capstone would add its conditions to the next names.
    decoder = _decoder() if opcode[1:] == b"\xbf" else _SHARED_DECODER
    with _DECODER_LOCK:
        found = list(decoder.disasm_lite(opcode, 0, 1))
    if not found:
        return None
    _, size_bytes, mnemonic, text = found[0]
    return _describe(mnemonic.partition(".")[0], text, size_bytes)


def _decoder() -> capstone.Cs:
    return capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)


_SHARED_DECODER = _decoder()
_DECODER_LOCK = threading.Lock()


@lru_cache(maxsize=1024)
def _kind(name: str) -> Kind:
    return next(kind for pattern, kind in _KINDS if pattern.fullmatch(name))


def _describe(name: str, text: str, size_bytes: int) -> Instruction | None:
    kind = _kind(name)
    uses_fpu = name[0] == "v"
    if kind in (Kind.LOAD, Kind.STORE, Kind.LOAD_MANY, Kind.STORE_MANY, Kind.TABLE_BRANCH):
        if address := _ADDRESS.search(text):
            access, moved = _single_address(name, address)
        elif "{" in text:
            access, moved = _register_list(name, text)
        else:
            return None
        if kind in (Kind.LOAD, Kind.LOAD_MANY):
            return Instruction(kind, size_bytes, results=moved, access=access, uses_fpu=uses_fpu)
        return Instruction(kind, size_bytes, operands=moved, access=access, uses_fpu=uses_fpu)
    if kind is Kind.BRANCH:
        return Instruction(kind, size_bytes, may_fall_through=name not in ("b", "bl", "bx", "blx"))
    registers = _registers(text)
    result_count = 0 if _NO_RESULT.fullmatch(name) else 2 if _TWO_RESULTS.fullmatch(name) else 1
    if name == "vmov" and len(registers) > 2:
        kind, result_count = Kind.FLOAT_MOVE_PAIR, 2
    first_operand = 0 if kind is Kind.FLOAT_MULTIPLY_ADD else result_count
    results, operands = frozenset(registers[:result_count]), frozenset(registers[first_operand:])
    return Instruction(kind, size_bytes, results, operands, uses_fpu=uses_fpu)


def _registers(text: str) -> list[int]:
    return [number for name in _REGISTER.findall(text) for number in _NUMBERS[name]]


def _single_address(name: str, address: re.Match[str]) -> tuple[Access, frozenset[int]]:
    text = address.string
    base, offset, index, shift = address.groups()
    moved = _registers(text[: address.start()])
    access = Access(
        base=_NUMBERS[base][0],
        item_bytes={"b": 1, "h": 2}.get(name.removesuffix("t")[-1], 4),
        count=len(moved) if name in ("ldrd", "strd", "vldr", "vstr") else 1,
        offset=int(offset or "0", 0),
        index=_NUMBERS[index][0] if index else None,
        shift=int(shift or "0"),
        writes_back=address.end() < len(text),
    )
    return access, frozenset(moved)


def _register_list(name: str, text: str) -> tuple[Access, frozenset[int]]:
    before, _, listed = text.partition("{")
    moved = _registers(listed)
    base = _registers(before)[0] if before else SP
    offset = -4 * len(moved) if name.endswith(("db", "push")) else 0
    return Access(base, item_bytes=4, count=len(moved), offset=offset), frozenset(moved)
