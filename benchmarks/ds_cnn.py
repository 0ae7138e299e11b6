"""Trains MLPerf Tiny's keyword network, DS-CNN, on the split that a search uses.

python benchmarks/ds_cnn.py ../shared/data/arabic-commands [--subtract-mean] [--test]

It has its own features (49 × 10 MFCC) and the usual aids: shifts, noise, masks, label smoothing,
a cosine schedule and the best epoch on validation. Its int8 file comes from TensorFlow's converter.
"""

import argparse
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from stapes_core.blobs import BlobStore
from stapes_core.dataset import STORED_RATE_HZ, ClipIndex
from stapes_datasets.prepare import prepare
from stapes_firmware.compiler import HostNetwork
from stapes_firmware.tflite_file import read_tflite
from stapes_workers.rerecording import rerecorded

BATCH_CLIPS = 64
NOISY_COPIES = 4
MOST_SHIFT_FRAMES, MOST_MASK_FRAMES = 5, 8


def mfcc(pcm: np.ndarray, subtract_mean: bool) -> np.ndarray:
    bank = tf.signal.linear_to_mel_weight_matrix(40, 257, STORED_RATE_HZ, 20, 4000)
    pieces = []
    for clips in np.array_split(pcm, max(len(pcm) // 256, 1)):
        sound = clips.astype(np.float32)
        sound /= np.maximum(np.abs(sound).max(1, keepdims=True), 1)
        mel = tf.abs(tf.signal.stft(sound, 480, 320, 512)) @ bank
        pieces.append(tf.signal.mfccs_from_log_mel_spectrograms(tf.math.log(mel + 1e-6))[..., :10])
    features = np.concatenate(pieces)[..., None]
    return features - features.mean(1, keepdims=True) if subtract_mean else features


def ds_cnn(shape: tuple[int, ...], label_count: int) -> keras.Model:
    def normed(layer: keras.Layer) -> list[keras.Layer]:
        return [layer, layers.BatchNormalization(momentum=0.9), layers.ReLU()]

    stack = [*normed(layers.Conv2D(64, (10, 4), 2, "same")), layers.Dropout(0.2)]
    for _ in range(4):
        stack += [*normed(layers.DepthwiseConv2D(3, padding="same")), *normed(layers.Conv2D(64, 1))]
    pool = layers.AveragePooling2D((-(-shape[0] // 2), shape[1] // 2))
    head = [pool, layers.Flatten(), layers.Dropout(0.2), layers.Dense(label_count)]
    return keras.Sequential([keras.Input(shape), *stack, *head])


def epoch_of(copies: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each clip in one of its copies, shifted and masked."""
    _, clips, frames = copies.shape[:3]
    shifts = rng.integers(-MOST_SHIFT_FRAMES, MOST_SHIFT_FRAMES + 1, (clips, 1))
    picked = rng.integers(len(copies), size=(clips, 1)), np.arange(clips)[:, None]
    features = copies[*picked, (np.arange(frames) + shifts).clip(0, frames - 1)]
    distance = np.abs(np.arange(frames) - rng.integers(frames, size=(clips, 1)))
    masked = distance < rng.uniform(0, MOST_MASK_FRAMES / 2, (clips, 1))
    return np.where(masked[..., None, None], features.mean(1, keepdims=True), features)


def in_int8(model: keras.Model, calibration: np.ndarray) -> bytes:
    one_clip = keras.Sequential([keras.Input(calibration.shape[1:], batch_size=1), model])
    converter = tf.lite.TFLiteConverter.from_keras_model(one_clip)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([clip[None]] for clip in calibration)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return converter.convert()


def int8_accuracy(tflite: bytes, features: np.ndarray, labels: np.ndarray) -> float:
    graph = read_tflite(tflite)
    levels = np.rint(features / graph.input.scales[0] + graph.input.zero_point).clip(-128, 127)
    logits = HostNetwork(graph).run(levels.astype(np.int8).reshape(len(levels), -1))
    return float(np.mean(logits.argmax(1) == labels))


def main(data: Path, epochs: int, subtract_mean: bool, test: bool, scratch: Path) -> None:
    blobs, rng, started = BlobStore(scratch), np.random.default_rng(0), time.perf_counter()
    dataset, _ = prepare(data, blobs)
    keras.utils.set_random_seed(0)

    def read(name: str) -> tuple[np.ndarray, np.ndarray]:
        part = getattr(dataset, name)
        index = ClipIndex.model_validate_json(blobs.path(part.index).read_bytes())
        return np.load(blobs.path(part.audio)), np.array(index.labels)

    pcm, labels = read("train")
    takes = (pcm if n == 0 else rerecorded(pcm, None, rng) for n in range(NOISY_COPIES + 1))
    copies = np.stack([mfcc(take, subtract_mean) for take in takes])
    mean, deviation = copies.mean((0, 1, 2)), copies.std((0, 1, 2))
    copies = (copies - mean) / deviation

    def held_out(name: str) -> tuple[np.ndarray, np.ndarray]:
        clips, truth = read(name)
        return (mfcc(clips, subtract_mean) - mean) / deviation, truth

    model, validation = ds_cnn(copies.shape[2:], len(dataset.labels)), held_out("validation")
    steps = epochs * -(-len(labels) // BATCH_CLIPS)
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps * 0.95, 0.0, "rate", 0.01, steps * 0.05
    )
    loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1)
    model.compile(keras.optimizers.AdamW(rate, weight_decay=0.05), loss, jit_compile=False)
    targets, best = np.eye(len(dataset.labels))[labels], (0.0, model.get_weights())
    for epoch in range(epochs):
        model.fit(epoch_of(copies, rng), targets, BATCH_CLIPS, verbose=0)
        if epoch + 1 > epochs * 0.8:
            right = model.predict(validation[0], 256, verbose=0).argmax(1) == validation[1]
            best = max((right.mean(), model.get_weights()), best, key=lambda pair: pair[0])
    model.set_weights(best[1])
    tflite = in_int8(model, copies[0, rng.permutation(len(labels))[:512]])
    print(f"{epochs} epochs in {time.perf_counter() - started:.0f} s; {len(tflite):,} B of .tflite")
    print(f"Validation: {best[0]:.2%} in float, {int8_accuracy(tflite, *validation):.2%} in int8")
    if test:
        print(f"Test: {int8_accuracy(tflite, *held_out('test')):.2%} in int8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--epochs", type=int, default=80)
    parser.add_argument("--subtract-mean", action="store_true", help="of each coefficient")
    parser.add_argument("--test", action="store_true", help="also read the test speakers")
    with tempfile.TemporaryDirectory() as folder:
        main(**vars(parser.parse_args()), scratch=Path(folder))
