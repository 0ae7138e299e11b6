"""Models from TensorFlow's own converter, which the interpreter takes as they are."""

import numpy as np
import pytest

from stapes_agent.profile import profile
from stapes_firmware.graph import ModelError
from stapes_firmware.tflite_file.tables import Tables
from tflm.setups import TFLM, needs_library

pytestmark = [needs_library, pytest.mark.filterwarnings("ignore")]


def convert(build_layers, ends="int8", batch_size=1):
    import keras  # here, so that a run without the library never loads TensorFlow
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((20, 6), batch_size), *build_layers(keras.layers)])
    clips = np.random.default_rng(0).standard_normal((16, 1, 20, 6), np.float32)
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([clip] for clip in clips)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.as_dtype(ends)
    return converter.convert()


def dilated(layers):
    return [layers.Conv1D(8, 3, dilation_rate=2), layers.GlobalAveragePooling1D(), layers.Dense(4)]


def flattened(layers):
    return [layers.Conv1D(8, 3, padding="causal"), layers.Flatten(), layers.Dense(4, "softmax")]


def dense_over_time(layers):
    return [layers.Dense(8), layers.GlobalMaxPooling1D()]


@pytest.mark.parametrize(
    ("layers", "ends", "batch_size", "first"),
    [
        (flattened, "float32", None, "QUANTIZE"),
        (flattened, "uint8", 1, "QUANTIZE"),
        (dilated, "int8", 1, "RESHAPE"),
        (dense_over_time, "int8", 1, "FULLY_CONNECTED"),
    ],
)
def test_both_engines_give_the_hosts_output(layers, ends, batch_size, first):
    tflite = convert(layers, ends, batch_size)
    ours, theirs = profile(tflite), profile(tflite, TFLM)
    assert theirs.layers[0].operator == first
    for layer in ours.layers:
        same = theirs.layers[layer.index]
        assert (same.operator, same.macs) == (layer.operator, layer.macs)


@pytest.mark.parametrize("layers", [dilated, dense_over_time])
def test_what_the_interpreter_gets_wrong_with_an_open_batch_is_refused(layers):
    tflite = convert(layers, batch_size=None)
    assert profile(tflite).cycles > 0
    if layers is dense_over_time and "GATHER" not in {op.name for op in Tables(tflite).operators()}:
        pytest.skip("this Keras leaves no arithmetic on shapes in a dense layer")
    with pytest.raises(ModelError, match="batch size of 1"):
        profile(tflite, TFLM)
