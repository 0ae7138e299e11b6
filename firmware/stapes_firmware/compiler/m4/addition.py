"""ADD. The input with the larger scale has a multiplier of exactly one half, which is a shift."""

from stapes_firmware.compiler.layers import ADD_HEADROOM_BITS, Layer, Multipliers
from stapes_firmware.compiler.m4.code import REGISTERS, Pointer
from stapes_firmware.compiler.m4.requantize import plan_requantization, shift_rounding
from stapes_firmware.compiler.m4.step import Output, Places
from stapes_firmware.compiler.memory import Needs

_VALUES_PER_LAP = 4


class Addition:
    """The output may be one of the inputs."""

    needs = Needs()

    def __init__(self, layer: Layer) -> None:
        self._layer = layer

    def emit(self, output: Output, places: Places) -> None:
        code, layer = output.code, self._layer
        inputs = layer.op.inputs
        major = int(inputs[1].scales[0] > inputs[0].scales[0])
        minor = 1 - major
        significands, shifts = layer.multipliers()
        requantizer, words = plan_requantization(layer, Multipliers(significands[2:], shifts[2:]))
        # A multiplier too small to hold gives 0, and so does the longest shift.
        minor_shift = -int(shifts[minor]) if significands[minor] else 32

        minor_factor, minor_offset, first, second, zero_point, counter = REGISTERS[:6]
        pointers = [Pointer(code, register) for register in REGISTERS[6:9]]
        majors, minors = REGISTERS[9:11], REGISTERS[11:13]
        read_major, read_minor, write = pointers

        def body(count: int) -> None:
            for start in range(0, count, len(majors)):
                batch = list(zip(range(start, count), majors, minors, strict=False))
                for index, large, small in batch:
                    code.load(large, read_major.at(index), "ldrsb")
                    code.load(small, read_minor.at(index), "ldrsb")
                for index, large, total in batch:
                    halved = f"{large}, lsl #{ADD_HEADROOM_BITS - 1}"
                    code.op(f"add.w {total}, {minor_offset}, {total}, lsl #{ADD_HEADROOM_BITS}")
                    code.op(f"smmlar {total}, {total}, {minor_factor}, {total}")
                    if minor_shift:
                        shift_rounding(code, total, f"#{minor_shift}", halved)
                    else:
                        code.op(f"add.w {total}, {total}, {halved}")
                    code.add(total, -inputs[major].zero_point << ADD_HEADROOM_BITS - 1)
                    requantizer.scale(code, [total], first, second)
                    requantizer.finish(code, [total], second, zero_point)
                    code.store(total, write.at(index), "strb")

        offsets = places.sources[major], places.sources[minor], places.target
        for pointer, offset in zip(pointers, offsets, strict=True):
            code.arena_address(pointer.register, offset)
        code.constant(minor_factor, 2 * int(significands[minor]))
        code.constant(minor_offset, -inputs[minor].zero_point << ADD_HEADROOM_BITS)
        code.constant(first, int(words[0, 0]))
        code.constant(second, int(words[0, 1]))
        code.constant(zero_point, layer.target.zero_point)
        code.sweep(counter, layer.target.size, _VALUES_PER_LAP, dict.fromkeys(pointers, 1), body)
