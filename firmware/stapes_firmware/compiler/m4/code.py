"""Collects assembly text, and with it the bytes and cycles that it will take.

Every instruction is 32 bits wide, or one of a pair of 16. So sizes are known without an assembler,
and no load falls off a word boundary, where it would lose its overlap with the load before it.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

REGISTERS = (*(f"r{number}" for number in range(13)), "lr")
INSTRUCTION_BYTES = 4

# The nRF52840, as far as choosing and costing kernels needs it.
FLASH_WAIT_CYCLES = 2
REFILL_CYCLES = 2
DIVIDE_CYCLES = 12
CACHE_BYTES = 2048
MISS_CYCLES_PER_BYTE = 3 / 8

CYCLES_PER_FLASH_BYTE = 2
"""The exchange rate: a byte more of code must save this many cycles in each inference."""

# The stack frame is one for all kernels. Slots are byte offsets; a kernel owns all but the first.
ARENA_SLOT = 0
FIRST_FREE_SLOT = 4

_LARGEST_OFFSET = 4095
_LEAST_OFFSET = -255


def slot(offset: int) -> str:
    return f"[sp, #{offset}]"


def misalignment_cycles(*offsets: int) -> float:
    """The mean extra cost of a word access at sums of multiples of `offsets`."""
    return {4: 0.0, 2: 0.5, 1: 1.25}[math.gcd(4, *offsets)]


class Code:
    def __init__(self, name: str) -> None:
        self.name = f".L{name}"
        self.lines: list[str] = []
        self.size_bytes = 0
        self.cycles = 0.0
        self.runs = 1.0  # how often the next instruction is executed
        self._labels = 0
        self._load_ends_at = -1

    def op(self, text: str, cycles: float = 1) -> None:
        self.lines.append(text)
        self.size_bytes += INSTRUCTION_BYTES
        self.cycles += cycles * self.runs

    def narrow_pair(self, first: str, second: str, cycles: float) -> None:
        self.lines.append(first)
        self.op(second, cycles)

    def load(self, register: str, address: str, kind: str = "ldr", extra: float = 0) -> None:
        """Loads in a row overlap, unless the earlier one changes its base register."""
        overlaps = self._load_ends_at == self.size_bytes
        self.op(f"{kind}{_width(address)} {register}, {address}", 2 - overlaps + extra)
        if address.endswith("]"):
            self._load_ends_at = self.size_bytes

    def load_slots(self, *pairs: tuple[str, int]) -> None:
        for register, offset in pairs:
            self.load(register, slot(offset))

    def store(self, register: str, address: str, kind: str = "str", extra: float = 0) -> None:
        self.op(f"{kind}{_width(address)} {register}, {address}", 1 + extra)

    def load_next(self, pointer: str, registers: Sequence[str], flash: bool = False) -> None:
        """Loads aligned words into `registers`, which ascend, and steps over them."""
        waits = FLASH_WAIT_CYCLES * len(registers) * flash
        if len(registers) == 1:
            self.load(registers[0], f"[{pointer}], #4", extra=waits)
        else:
            self.op(f"ldm.w {pointer}!, {{{', '.join(registers)}}}", 1 + len(registers) + waits)

    def store_next(self, pointer: str, registers: Sequence[str]) -> None:
        self.op(f"stm.w {pointer}!, {{{', '.join(registers)}}}", 1 + len(registers))

    def widen(self, even: str, odd: str, packed: str) -> None:
        """Bytes 0 and 2, and bytes 1 and 3, as 16-bit pairs. `odd` may be `packed`."""
        self.op(f"sxtb16 {even}, {packed}")
        self.op(f"sxtb16 {odd}, {packed}, ror #8")

    def constant(self, register: str, value: int) -> None:
        value &= 0xFFFF_FFFF
        if value >= 0xFFFF_FF00:
            self.op(f"mvn.w {register}, #{value ^ 0xFFFF_FFFF}")
            return
        self.op(f"movw {register}, #{value & 0xFFFF}")
        if value >> 16:
            self.op(f"movt {register}, #{value >> 16}")

    def address(self, register: str, label: str) -> None:
        self.op(f"movw {register}, #:lower16:{label}")
        self.op(f"movt {register}, #:upper16:{label}")

    def arena_address(self, register: str, offset: int) -> None:
        self.load(register, slot(ARENA_SLOT))
        self.add(register, offset)

    def add(self, register: str, amount: int, source: str | None = None) -> None:
        """Any amount, with no spare register and no change to the flags."""
        verb, rest = "add" if amount >= 0 else "sub", abs(amount)
        source = source or register
        while rest > _LARGEST_OFFSET:
            shift = rest.bit_length() - 8
            self.op(f"{verb}.w {register}, {source}, #{rest >> shift << shift}")
            rest, source = rest & ((1 << shift) - 1), register
        if rest or source != register:
            self.op(f"{verb}w {register}, {source}, #{rest}")

    def new_label(self) -> str:
        self._labels += 1
        return f"{self.name}_{self._labels}"

    def place(self, label: str) -> str:
        self.lines.append(f"{label}:")
        return label

    def branch(self, condition: str, label: str, taken: float = 1) -> None:
        """`taken` is the share of executions that branch."""
        self.op(f"b{condition}.w {label}", 1 + REFILL_CYCLES * taken)

    def jump_through(self, offset: int) -> None:
        self.op(f"ldr.w pc, {slot(offset)}", 3 + REFILL_CYCLES)

    @contextmanager
    def until_equal(self, laps: int) -> Iterator[None]:
        """A loop whose body ends by setting the flags."""
        top, start, outer_runs = self.place(self.new_label()), self.size_bytes, self.runs
        self.runs *= laps
        yield
        self.branch("ne", top, taken=1 - 1 / laps)
        self.runs = outer_runs
        size = self.size_bytes - start
        evicted = min(size, 2 * max(size - CACHE_BYTES, 0))
        self.cycles += evicted * MISS_CYCLES_PER_BYTE * (laps - 1) * outer_runs

    @contextmanager
    def loop(self, counter: str, laps: int, counter_slot: int | None = None) -> Iterator[None]:
        """Counts down from `laps`. With a slot for the count, the body may use `counter` too."""
        if laps == 1:
            yield
            return
        self.constant(counter, laps)
        with self.until_equal(laps):
            if counter_slot is not None:
                self.store(counter, slot(counter_slot))
            yield
            if counter_slot is not None:
                self.load(counter, slot(counter_slot))
            self.op(f"subs.w {counter}, {counter}, #1")

    def sweep(
        self,
        counter: str,
        count: int,
        per_lap: int,
        strides: Mapping["Pointer", int],
        body: Callable[[int], None],
    ) -> None:
        """Covers `count` items, in a loop if there are many, and moves the pointers past them.

        `body(n)` emits the code for the n items at the pointers, and leaves those where they were.
        """
        laps = count // per_lap
        if laps > 1:
            for pointer in strides:
                pointer.settle()
            with self.loop(counter, laps):
                body(per_lap)
                for pointer, stride in strides.items():
                    pointer.advance(stride * per_lap)
                    pointer.settle()
            count -= laps * per_lap
        if count:
            body(count)
            for pointer, stride in strides.items():
                pointer.advance(stride * count)

    def take_cycles(self) -> float:
        """The cycles since the last call, for code whose trip counts are known only later."""
        cycles, self.cycles = self.cycles, 0.0
        return cycles


class Pointer:
    """A register that is moved only when it must be: at a loop's edge, or for a far offset."""

    def __init__(self, code: Code, register: str, in_flash: bool = False) -> None:
        self._code = code
        self.wait_cycles = FLASH_WAIT_CYCLES * in_flash
        self.register = register
        self._lag = 0

    def at(self, offset: int) -> str:
        if not _LEAST_OFFSET <= self._lag + offset <= _LARGEST_OFFSET:
            self._code.add(self.register, self._lag + offset)
            self._lag = -offset
        return f"[{self.register}, #{self._lag + offset}]"

    def load(self, register: str, offset: int, kind: str = "ldr", extra: float = 0) -> None:
        self._code.load(register, self.at(offset), kind, extra + self.wait_cycles)

    def advance(self, amount: int) -> None:
        self._lag += amount

    def settle(self) -> None:
        self._code.add(self.register, self._lag)
        self._lag = 0


def _width(address: str) -> str:
    """Negative offsets and post-increments are always wide; some assemblers refuse `.w` there."""
    return ".w" if address.endswith("]") and "-" not in address else ""
