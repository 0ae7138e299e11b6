"""An encoder as a file in float32, float16 or int8, and a classifier that runs from that file.

The file is a `.tflite`, but for MAML, which must differentiate its encoder. Its file holds the
rounded kernels, and all its arithmetic is in float32.
"""

import io
import warnings
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from stapes_core.fewshot import Precision
from stapes_datasets.spectrogram import Features
from stapes_workers.fewshot.clips import Spectrograms
from stapes_workers.fewshot.encoder import Encoder, Tensor, Vector
from stapes_workers.fewshot.methods import Classifier, Learner, Maml


def pack(learner: Learner, weights: Vector, precision: Precision, calibration: Features) -> bytes:
    if isinstance(learner, Maml):
        return _rounded(learner.encoder, weights, precision)
    return _tflite(learner.encoder, weights, precision, calibration)


def load(learner: Learner, packed: bytes, clips: Spectrograms) -> Callable[[Vector], Classifier]:
    """From a head to its classifier. All of them share the clips' embeddings."""
    if not isinstance(learner, Maml):
        return learner.classifiers_over(_interpreted(packed), clips)
    with np.load(io.BytesIO(packed)) as arrays:
        layers = range(len(learner.encoder.kernel_shapes))
        kernels = [(arrays[f"kernel_{n}"] * arrays[f"scale_{n}"]).ravel() for n in layers]
        weights = np.concatenate([arrays["vectors"], *kernels])
    return lambda head: learner.classifier(np.concatenate([weights, head]), clips)


def _rounded(encoder: Encoder, weights: Vector, precision: Precision) -> bytes:
    arrays: dict[str, Tensor] = {"vectors": weights[: encoder.kernels_start]}
    for n, layer in enumerate(encoder.unpack(weights, np)[0]):
        kernel, scale = layer.kernel, np.ones(1, np.float32)
        if precision == "int8":
            scale = np.maximum(np.abs(kernel).max((0, 1, 2)) / 127, 1e-12)
            kernel = np.rint(kernel / scale)
        arrays |= {f"kernel_{n}": kernel.astype(precision), f"scale_{n}": scale}
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def _tflite(
    encoder: Encoder, weights: Vector, precision: Precision, calibration: Features
) -> bytes:
    layers, statistics = encoder.unpack(weights, np)

    def embed(features: Tensor) -> Tensor:
        return encoder.run(layers, features, statistics, for_export=True)[0]

    signature = tf.TensorSpec((1, *encoder.input_shape), tf.float32)
    traced = tf.function(embed, autograph=False).get_concrete_function(signature)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
    if precision != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if precision == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if precision == "int8":
        converter.representative_dataset = lambda: ([clip[None]] for clip in calibration)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    with warnings.catch_warnings(action="ignore"):  # of int8 inputs, though these are floats
        return bytes(converter.convert())


def _interpreted(tflite: bytes) -> Callable[[Features], Vector]:
    with warnings.catch_warnings(action="ignore"):  # that it is moving to another package
        interpreter = tf.lite.Interpreter(model_content=tflite, num_threads=1)
    interpreter.allocate_tensors()
    (source,), (target,) = interpreter.get_input_details(), interpreter.get_output_details()

    def embed(features: Features) -> Vector:
        interpreter.set_tensor(source["index"], features[None])
        interpreter.invoke()
        return np.asarray(interpreter.get_tensor(target["index"]))

    return embed
