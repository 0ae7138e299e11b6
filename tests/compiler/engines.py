"""Every way to run a network, each as int8[clips, inputs] -> int8[clips, outputs]."""

import numpy as np
from tflite_micro.python.tflite_micro import runtime


def reference_logits(tflite_bytes, inputs):
    """TensorFlow Lite Micro's own interpreter."""
    interpreter = runtime.Interpreter.from_bytes(tflite_bytes, arena_size=4 << 20)
    shape = interpreter.get_input_details(0)["shape"]
    outputs = []
    for clip in inputs:
        interpreter.set_input(np.ascontiguousarray(clip).reshape(shape), 0)
        interpreter.invoke()
        outputs.append(interpreter.get_output(0).ravel().copy())
    return np.array(outputs)
