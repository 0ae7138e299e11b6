import numpy as np
import pytest

import stapes
from data.recordings import names, word, write_wav
from services import pretend
from services.conftest import controller, new_database, open_controller  # noqa: F401
from stapes.crossval_options import nested
from stapes.options import read_options
from stapes_core.dataset import ClipIndex, Dataset, Part
from stapes_core.errors import StapesError
from stapes_core.views import NewSearch

# ruff: noqa: F811


def add_split_by_class(controller, takes):
    def part(first):
        labels, groups, _ = np.indices((2, 2, takes)).reshape(3, -1) + first
        names = list(map(str, groups))
        index = ClipIndex(paths=names, labels=labels.tolist(), groups=names)
        listing = controller.blobs.add(index.model_dump_json().encode())
        return Part(audio=listing, index=listing, clips=len(names), groups=2)

    dataset = Dataset(
        name="few",
        task="fewshot",
        labels=list("abcdef"),
        window_ms=1000,
        recorded_rate_hz=16_000,
        grouped_by="speaker",
        train=part(0),
        validation=part(2),
        test=part(4),
    )
    controller.add_dataset(dataset)
    return dataset.digest()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": "fewshot", "refit": True}, "no unseen classes"),
        ({"task": "fewshot", "preset": "paper"}, "stapes fewshot train"),
        ({"task": "fewshot", "ways": 1}, "ways"),
        ({"task": "few"}, "'classify' or 'fewshot'"),
        ({"shots": 3}, "`shots` is only for the task `fewshot`"),
        ({"protocol": "paper"}, "`protocol` is only for the task `fewshot`"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, cause):
    with pytest.raises(StapesError, match=cause):
        read_options(None, options)


@pytest.mark.parametrize("labels", [["on"], ["on", "off"]])
def test_a_small_set_is_told_of_its_labels_before_its_clips(labels, tmp_path):
    for path, (label, _) in names("{label}/{speaker}_{take}.wav", labels, ["ann"]).items():
        write_wav(tmp_path / path, word(label, 0.15))
    (problem,) = stapes.data.inspect(tmp_path, task="fewshot").problems
    assert "few-shot learning needs 6" in problem


def test_an_encoder_is_not_cross_validated():
    with pytest.raises(StapesError, match="of classifiers"):
        nested(None, None, {"task": "fewshot"})


def test_a_set_serves_only_the_task_that_it_was_split_for(controller):
    with pytest.raises(StapesError, match="split for a classifier"):
        pretend.start(controller, task="fewshot")
    with pytest.raises(StapesError, match="split for few-shot learning"):
        controller.start_search(NewSearch(dataset=add_split_by_class(controller, 5)))


def test_too_few_clips_for_the_shots_are_refused_before_any_training(controller):
    dataset = add_split_by_class(controller, takes=3)
    with pytest.raises(StapesError, match=r"validation part is too small.*5-shot.*fewer `shots`"):
        controller.start_search(NewSearch(dataset=dataset, task="fewshot"))
    assert controller.start_search(NewSearch(dataset=dataset, task="fewshot", shots=3))


def test_the_limits_count_the_storage_for_the_classes(controller):
    request = {"dataset": add_split_by_class(controller, 5), "task": "fewshot", "max_flash_kb": 60}
    assert controller.start_search(NewSearch(**request))
    with pytest.raises(StapesError, match="Not even the smallest network fits"):
        controller.start_search(NewSearch(**request, most_classes=200))


def test_an_encoder_with_no_episodes_is_not_stored(controller):
    controller.start_search(
        NewSearch(dataset=add_split_by_class(controller, 5), task="fewshot", population=2)
    )
    controller.tick()
    with pytest.raises(StapesError, match="an encoder, and no other model, has episodes"):
        pretend.complete(controller, pretend.claim(controller))
