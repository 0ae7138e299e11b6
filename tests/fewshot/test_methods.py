"""Each method against something that does not share its code."""

import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.neighbors import NearestCentroid
from sklearn.svm import LinearSVC

librosa = pytest.importorskip("librosa", reason="the extra `paper` is not installed")

from stapes_core.episodes import draw_episodes  # noqa: E402
from stapes_core.fewshot import MetaRecipe, published_frames  # noqa: E402
from stapes_workers.fewshot import encoder, heads, precisions, svm  # noqa: E402
from stapes_workers.fewshot.clips import Spectrograms  # noqa: E402
from stapes_workers.fewshot.encoder import Encoder, tf  # noqa: E402
from stapes_workers.fewshot.methods import Learner, Maml, score  # noqa: E402
from stapes_workers.fewshot.training import adam  # noqa: E402

TINY = {"window_ms": 100, "hop_samples": 160, "mel_bands": 10, "ways": 3, "adaptation_rate": 0.1}


@pytest.fixture
def narrow(monkeypatch):
    monkeypatch.setattr(encoder, "CNN_WIDTHS", (4, 8))
    monkeypatch.setattr(encoder, "RESNET_WIDTHS", (3, 4))
    monkeypatch.setattr(encoder, "DROP_SIZES", (1, 2))


def task(rng, shape, ways=3, shots=2, queries=2):
    centres = rng.normal(size=(ways, 1, *shape))
    return [centres + rng.normal(size=(ways, count, *shape)) for count in (shots, queries)]


def ready(method, architecture="cnn-4", **options):
    rng = np.random.default_rng(0)
    recipe = MetaRecipe(method=method, architecture=architecture, **TINY | options)
    learner = (Maml if method == "maml" else Learner)(recipe)
    weights = learner.initial_weights(rng) + rng.normal(0, 0.1, learner.size)
    return learner, weights, *task(rng, learner.encoder.input_shape)


def assert_is_gradient(gradient, loss_at, point, step=1e-6):
    for direction in np.random.default_rng(1).normal(size=(3, *point.shape)):
        slope = (loss_at(point + step * direction) - loss_at(point - step * direction)) / (2 * step)
        assert abs(slope) > 1e-4
        assert np.sum(gradient * direction) == pytest.approx(float(slope), rel=1e-3)


@pytest.mark.parametrize(
    ("ways", "shots", "size", "scale"), [(3, 1, 9, 1), (4, 5, 64, 0.3), (6, 5, 64, 1), (5, 8, 6, 1)]
)
def test_the_svm_head_gives_scikit_learns_scores(ways, shots, size, scale):
    support, queries = (scale * x for x in task(np.random.default_rng(ways), (size,), ways, shots))
    queries, labels = queries.reshape(-1, size), np.repeat(range(ways), shots)
    theirs = LinearSVC(
        C=svm.COST, multi_class="crammer_singer", fit_intercept=False, tol=1e-9, random_state=0
    )
    expected = theirs.fit(support.reshape(-1, size), labels).decision_function(queries)
    ours = heads.support_vector_machine(tf.constant(support), tf.constant(queries))
    np.testing.assert_allclose(ours, expected, atol=2e-3)


@pytest.mark.parametrize("scale", [0.3, 1, 3])  # from every bound binding to none
def test_the_svms_gradient_matches_finite_differences(scale):
    support, queries = (scale * x for x in task(np.random.default_rng(0), (8,), 4, 3))

    def loss_at(examples):
        asked = tf.constant(queries.reshape(-1, 8))
        return heads.cross_entropy(heads.support_vector_machine(tf.identity(examples), asked))

    with tf.GradientTape() as tape:
        tape.watch(watched := tf.constant(support))
        loss = loss_at(watched)
    assert_is_gradient(tape.gradient(loss, watched), loss_at, support, 1e-5)


def test_prototypes_and_the_loss_match_scikit_learns():
    support, queries = task(np.random.default_rng(0), (3,), 5, 4, 20)
    queries = queries.reshape(-1, 3)
    logits = heads.nearest_prototype(tf.constant(support), tf.constant(queries))
    theirs = NearestCentroid().fit(support.reshape(-1, 3), np.repeat(range(5), 4))
    assert (np.argmax(logits, 1) == theirs.predict(queries)).all()
    expected = log_loss(np.repeat(range(5), 20), tf.nn.softmax(logits / 8).numpy())
    assert float(heads.cross_entropy(logits / 8)) == pytest.approx(expected)


def test_the_validation_loss_is_scikit_learns():
    labels = np.repeat(range(4), 6)
    episodes, rng = draw_episodes(labels, None, 3, 1, 2, 5), np.random.default_rng(0)
    logits = rng.normal(size=(5, 6, 3))
    each = iter(logits)
    loss, _ = score(lambda *_: next(each), episodes)
    truth = np.tile(np.repeat(range(3), 2), 5)
    assert loss == pytest.approx(log_loss(truth, tf.nn.softmax(logits.reshape(-1, 3)).numpy()))


def test_anils_inner_step_descends_the_support_loss():
    rng = np.random.default_rng(0)
    support, head = tf.constant(task(rng, (4,))[0]), rng.normal(size=3 * 5)
    step = (head - heads.adapt_linear(tf.constant(head), support, 1, 0.5)) / 0.5
    rows = tf.reshape(support, (-1, 4))
    assert_is_gradient(step, lambda h: heads.cross_entropy(heads.linear(h, rows)), head)


@pytest.mark.parametrize(
    ("method", "architecture"),
    [("protonet", "resnet-12"), ("metaoptnet", "cnn-4"), ("anil", "cnn-4")],
)
def test_meta_gradients_match_finite_differences(narrow, method, architecture):
    learner, weights, support, queries = ready(method, architecture)
    gradient = learner.task_gradient(weights, support, queries, 7)[1]
    assert_is_gradient(
        gradient, lambda w: learner.task_gradient(w, support, queries, 7)[0], weights
    )


def test_first_order_maml_takes_the_query_gradient_at_the_adapted_weights(narrow):
    learner, weights, support, queries = ready("maml")

    def loss_at(point, asked):
        return Learner.task_gradient(learner, point, support, asked, 0)[0]  # with no adaptation

    by_hand = weights
    for _ in range(learner.recipe.adaptation_steps):
        step = Learner.task_gradient(learner, by_hand, support, support, 0)[1].numpy()
        assert_is_gradient(step, lambda w: loss_at(w, support), by_hand)
        by_hand = by_hand - TINY["adaptation_rate"] * step
    np.testing.assert_allclose(learner.adapted(weights, support, 0), by_hand, atol=1e-6)
    gradient = learner.task_gradient(weights, support, queries, 0)[1]
    assert_is_gradient(gradient, lambda w: loss_at(w, queries), by_hand)


@pytest.mark.parametrize(("method", "architecture"), [("anil", "resnet-12"), ("maml", "cnn-4")])
def test_the_fast_arithmetic_keeps_the_gradient(narrow, monkeypatch, method, architecture):
    learner, weights, *clips = ready(method, architecture, adaptation_steps=1)
    expected = learner.task_gradient(weights, *clips, 7)[1].numpy()
    monkeypatch.setattr(encoder, "_CACHED_VALUES", 2_000)  # in batches of unequal sizes
    for kind, most_error in {encoder.training_type(): 0.3, tf.float32: 1e-3}.items():
        given = (tf.cast(each, kind) for each in clips)
        gradient = learner.task_gradient(weights.astype(np.float32), *given, 7)[1].numpy()
        assert np.linalg.norm(gradient - expected) < most_error * np.linalg.norm(expected)


def test_adam_matches_tensorflows():
    rng = np.random.default_rng(0)
    ours, moments = rng.normal(size=5).astype(np.float32), [np.zeros(5, np.float32) for _ in "mv"]
    theirs, optimizer = tf.Variable(ours), tf.compat.v1.train.AdamOptimizer(0.1)
    for step, gradient in enumerate(rng.normal(size=(4, 5)).astype(np.float32), 1):
        ours = adam(ours, gradient, moments, step, 0.1)
        optimizer.apply_gradients([(tf.constant(gradient), theirs)])
    np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-4)


@pytest.mark.parametrize(("window_ms", "frames"), [(1000, 126), (5000, 216)])
def test_the_features_are_the_papers_and_librosas(window_ms, frames):
    recipe = MetaRecipe(window_ms=window_ms, **published_frames(window_ms))
    pcm = np.random.default_rng(0).integers(-999, 999, (1, 16 * window_ms), np.int16)
    ours = Spectrograms(recipe, pcm).make(0)
    spectrum = librosa.stft(pcm[0] / 1, n_fft=recipe.fft_samples, hop_length=recipe.hop_samples)
    power = librosa.filters.mel(sr=16_000, n_fft=recipe.fft_samples) @ np.abs(spectrum) ** 2
    assert ours.shape == (frames, 128) == (recipe.frames, recipe.mel_bands)
    np.testing.assert_allclose(20 * (ours - 2), librosa.power_to_db(power, ref=np.max).T, atol=1e-3)


def test_the_networks_have_the_papers_sizes():
    cnn, resnet = (Encoder(MetaRecipe(architecture=name)) for name in ("cnn-4", "resnet-12"))
    assert cnn.size == 9 * 64 * (1 + 3 * 64) + 4 * 5 * 64 and cnn.dimensions == 64
    assert 4 * resnet.size == pytest.approx(50.2e6, rel=0.02) and resnet.dimensions == 7 * 8 * 640


def test_dropblock_drops_a_tenth_in_squares():
    kept = encoder.drop_blocks(tf.ones((8, 16, 16, 32)), 5, tf.constant([1, 2])).numpy()
    assert kept.mean() == pytest.approx(1, rel=1e-4) and 0.07 < np.mean(kept == 0) < 0.12
    zeros = (kept == 0).sum((1, 2))
    assert zeros[zeros > 0].min() == 25


@pytest.mark.parametrize(("method", "architecture"), [("anil", "resnet-12"), ("maml", "cnn-4")])
def test_each_precision_stays_near_the_trained_network(narrow, method, architecture):
    # Long steps on these clips of noise would magnify any rounding.
    learner, weights, *_ = ready(method, architecture, adaptation_rate=0.001)
    weights = learner.for_ways(weights.astype(np.float32), 2)
    pcm = np.random.default_rng(0).integers(-999, 999, (12, 1600), np.int16)
    clips, rows = Spectrograms(learner.recipe, pcm), np.arange(12).reshape(2, 6)
    expected = learner.classifier(weights, clips)(rows[:, :3], rows[:, 3:]).numpy()
    errors = []
    for precision in ("float32", "float16", "int8"):
        packed = precisions.pack(learner, weights, precision, clips[rows.ravel()])
        classify = precisions.load(learner, packed, clips)(weights[learner.encoder.size :])
        errors.append(
            np.abs(classify(rows[:, :3], rows[:, 3:]) - expected).max() / np.ptp(expected)
        )
    assert errors[0] < 1e-4 and errors[0] < errors[1] < errors[2] < 0.2
    # No query's scores depend on the others.
    np.testing.assert_allclose(
        classify(rows[:, :3], rows[:, 3:4]), classify(rows[:, :3], rows[:, 3:])[::3], atol=1e-5
    )
