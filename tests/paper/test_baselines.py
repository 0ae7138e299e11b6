"""The five large networks of appendix A.1."""

import numpy as np
import pytest

import stapes_workers.training  # noqa: F401  (sets TensorFlow up, as in a worker)
from front_end.signals import voice
from stapes import crossval_options
from stapes.imagenet import find_weights
from stapes_core.blobs import BlobStore
from stapes_core.errors import StapesError
from stapes_workers.paper import baselines
from stapes_workers.paper.efficientnet import efficientnet_b0

librosa = pytest.importorskip("librosa", reason="the extra `paper` is not installed")
safetensors = pytest.importorskip("safetensors.numpy")

TABLE_1 = {
    "cnn-2d": 1_891_972,
    "cnn-1d": 16_368_340,
    "rnn": 5_709_700,
    "efficientnet-b0": 5_365_415,
    "transformer": 1_352_324,
}
IMAGENET_PALACE = 698


@pytest.mark.parametrize("name", TABLE_1)
def test_parameter_counts_equal_the_papers(name):
    model = baselines.build(name, 4)
    assert model.count_params() == TABLE_1[name]
    inputs = baselines.inputs_of(name, voice(np.random.default_rng(0), 9000, 9000)[None])
    assert (None, *inputs.values.shape[1:]) == model.input_shape


def test_the_spectrogram_is_librosas_of_8000_points():
    from scipy.signal import resample

    clip = np.trim_zeros(voice(np.random.default_rng(1), 12_000, 20_000))
    inputs = baselines.inputs_of("cnn-2d", np.pad(clip, 2000)[None])
    points = resample(clip / 32768, 8000)
    power = librosa.feature.melspectrogram(y=points, sr=8000, n_fft=1024, hop_length=256)
    expected = librosa.power_to_db(power, ref=np.max)
    loud = expected > -50  # below that, rounding the points to int16 shows
    np.testing.assert_allclose((inputs.values[0] * inputs.scale)[loud], expected[loud], atol=0.1)


def test_learning_rates_change_at_the_appendixs_epochs():
    assert [baselines.learning_rate("rnn", e) for e in (24, 25, 49, 50)] == [1e-4, 5e-5, 5e-5, 1e-5]
    assert [baselines.learning_rate("transformer", e) for e in (29, 69, 70)] == [1e-4, 1e-6, 1e-7]


def test_efficientnet_with_the_imagenet_weights_knows_a_palace(tmp_path):
    from sklearn.datasets import load_sample_image

    blobs = BlobStore(tmp_path)
    digest, notes = find_weights(None, blobs)
    if not digest:
        pytest.skip(notes[0])
    image = load_sample_image("china.jpg")[:426:2, 107:533:2].astype(np.float32)
    features = np.asarray(efficientnet_b0(image.shape, blobs.path(digest))(image[None]))[0]
    head = safetensors.load_file(blobs.path(digest))
    logits = head["classifier.weight"] @ features + head["classifier.bias"]
    assert logits.argmax() == IMAGENET_PALACE


def test_weights_that_cannot_be_had_are_noted_and_a_wrong_file_is_refused(tmp_path, monkeypatch):
    def offline(*_):
        raise OSError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    blobs = BlobStore(tmp_path / "blobs")
    digest, (note,) = find_weights(None, blobs)
    assert digest is None and "could not be downloaded" in note
    assert find_weights("none", blobs) == (None, [])
    safetensors.save_file({"other": np.zeros(3)}, tmp_path / "other")
    (tmp_path / "text").write_text("not weights")
    for name in ("other", "text", "absent"):
        with pytest.raises(StapesError, match=f"{name} is not timm"):
            find_weights(tmp_path / name, blobs)


def test_a_models_own_epochs_win_in_any_order():
    names = crossval_options.model_names("RNN, cnn_2d,published")
    for epochs in ("rnn=2,large=5,9", "9, large = 5, rnn=2", {"rnn": 2, "all": 9, "large": 5}):
        chosen = crossval_options.baseline_epochs(epochs, names)
        assert list(chosen.values()) == [5, 2, 9, 9, 9]
    for epochs, cause in (
        ("0", "1 to"),
        ("rnn=x", "1 to"),
        ("cnn=3", "no model"),
        ("search=3", "config"),
    ):
        with pytest.raises(StapesError, match=cause):
            crossval_options.baseline_epochs(epochs, names)
