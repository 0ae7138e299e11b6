"""Puts back together a dilated convolution that the converter left in three parts.

With an open batch size, the converter keeps SPACE_TO_BATCH_ND, a plain convolution and
BATCH_TO_SPACE_ND. The first pads the input and deals it out to a batch, and the last gathers the
results and crops them. Together they make exactly the sums of one dilated convolution.
"""

from dataclasses import dataclass, replace

import numpy as np

from stapes_firmware.graph import CONVOLUTIONS, ModelError, Op, OpKind, Tensor, output_length
from stapes_firmware.tflite_file.shapes import Integers

SPLIT, JOIN = "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"
ONLY_AROUND_A_CONVOLUTION = f"{SPLIT} and {JOIN} are supported only around one convolution"


@dataclass(frozen=True)
class DealtOut:
    """Stands for any tensor between the two ends."""

    source: Tensor
    block: Integers  # for each axis between the batch and the channels
    margins: Integers  # [axis, before or after]
    file_index: int
    convolution: Op | None = None  # with the shapes that the file gives

    def convolved(self, op: Op) -> "DealtOut":
        plain = op.padding == "valid" and op.stride == op.dilation == (1, 1)
        if self.convolution or op.kind not in CONVOLUTIONS or not plain:
            raise ModelError(ONLY_AROUND_A_CONVOLUTION)
        return replace(self, convolution=op)

    def joined(self, block: Integers, crops: Integers, file_index: int) -> list[Op]:
        """The operators that do the same with no batch."""
        op, source = self.convolution, self.source
        margins = self.margins - crops
        if op is None or not np.array_equal(block, self.block) or margins.min() < 0:
            raise ModelError(ONLY_AROUND_A_CONVOLUTION)
        axes = [
            (length, int(step), int(before), int(after))
            for length, step, (before, after) in zip(
                source.shape[1:-1], block, margins, strict=True
            )
        ]
        if len(axes) == 1:  # Conv1D: the converter added an axis of length 1, on either side
            along_columns = op.inputs[0].shape[1] == 1 == op.kernel_size[0]
            axes.insert(0 if along_columns else 1, (1, 1, 0, 0))
        lengths, dilation, before, after = zip(*axes, strict=True)
        spans = [(taps - 1) * step for taps, step in zip(op.kernel_size, dilation, strict=True)]
        padded = [sum(parts) for parts in zip(lengths, before, after, strict=True)]
        outputs = list(map(output_length, padded, op.kernel_size, (1, 1), dilation, ["valid"] * 2))
        batch, channels = source.shape[0], source.shape[-1]
        ops = [_reshape(source, (batch, *lengths, channels))]
        indices = (self.file_index, file_index, *op.file_indices)
        if tuple(outputs) == lengths and before == tuple(span // 2 for span in spans):
            op = replace(op, padding="same")
        elif any(before + after):
            sides = ((0, 0), *zip(before, after, strict=True), (0, 0))
            pad = _reshape(ops[0].output, (batch, *padded, channels))
            ops.append(replace(pad, kind=OpKind.PAD, margins=sides, file_indices=indices[:1]))
            indices = indices[1:]
        result = replace(op.output, shape=(batch, *outputs, op.output.shape[-1]))
        op = replace(op, inputs=(ops[-1].output, *op.inputs[1:]), output=result)
        ops.append(replace(op, dilation=dilation, file_indices=indices))
        if len(source.shape) == 3:
            ops.append(_reshape(result, (batch, outputs[0] * outputs[1], result.shape[-1])))
        return ops


def _reshape(source: Tensor, shape: tuple[int, ...]) -> Op:
    return Op(OpKind.RESHAPE, (source,), replace(source, shape=shape))
