from itertools import combinations

import pytest

from data.recordings import names, word, write_wav
from stapes_core.blobs import BlobStore
from stapes_core.dataset import ClipIndex
from stapes_core.episodes import draw_episodes
from stapes_core.errors import StapesError
from stapes_datasets.class_split import class_counts, split_classes
from stapes_datasets.prepare import prepare
from stapes_datasets.scan import Clip
from stapes_datasets.window import Extent


def clips(classes, speakers, takes=5, part=lambda label, speaker: None):
    return [
        Clip(f"{c}/{s}_{t}", f"w{c}", f"s{s}", part(c, s), b"", Extent(1, 0, 1), 16_000, (0, 0))
        for c in range(classes)
        for s in range(speakers)
        for t in range(takes)
    ]


def each_part(split, field):
    return [{getattr(clip, field) for clip in part} for part in split.parts.values()]


def sizes_if_disjoint(sets):
    assert all(a.isdisjoint(b) for a, b in combinations(sets, 2))
    return [len(each) for each in sets]


def prepared(folder, **options):
    blobs = BlobStore(folder.parent / "blobs")
    dataset, found = prepare(folder, blobs, task="fewshot", **options)
    parts = dataset.train, dataset.validation, dataset.test
    indexes = [ClipIndex.model_validate_json(blobs.path(p.index).read_bytes()) for p in parts]
    return dataset, found, indexes


def test_every_part_has_two_classes_or_more():
    for count in range(6, 200):
        counts = class_counts(count).values()
        assert sum(counts) == count and min(counts) >= 2


def test_forty_words_allow_ten_ways_with_some_left_over():
    strict, loose = (split_classes(clips(40, 24), "speaker", 0, p) for p in ("strict", "paper"))
    assert sizes_if_disjoint(each_part(strict, "label")) == [20, 8, 12]
    assert sizes_if_disjoint(each_part(strict, "speaker")) == [14, 4, 6] and not strict.caveats
    labels = [int(clip.label[1:]) for clip in strict.parts["test"]]
    speakers = [clip.speaker for clip in strict.parts["test"]]
    assert draw_episodes(labels, speakers, 10, 10, count=3, unknown=5).queries.shape == (3, 10, 15)
    assert each_part(loose, "label") == each_part(strict, "label")
    assert list(map(len, each_part(loose, "speaker"))) == [24] * 3
    assert loose.grouped_by == "clip" and "paper's protocol" in loose.caveats[0]
    other = split_classes(clips(40, 24), "speaker", 1, "strict")
    assert each_part(other, "label") != each_part(strict, "label")


def test_a_set_that_is_split_by_class_stays_so():
    given = clips(9, 8, part=lambda label, _: ("train", "validation", "test")[label // 3])
    split = split_classes(given, "speaker", 0, "strict")
    assert split.own and each_part(split, "label")[2] == {"w6", "w7", "w8"}
    assert sizes_if_disjoint(each_part(split, "speaker")) == [4, 2, 2]


@pytest.mark.parametrize(
    ("classes", "speakers", "cause"), [(5, 9, "Too few labels"), (9, 5, "--protocol paper")]
)
def test_too_small_a_set_is_refused(classes, speakers, cause):
    with pytest.raises(StapesError, match=cause):
        split_classes(clips(classes, speakers), "speaker", 0, "strict")


def test_esc_50_as_downloaded(tmp_path):
    root, rows = tmp_path / "ESC-50-master", ["filename,fold,target,category,esc10,src_file,take"]
    for target in range(50):
        # The last source is heard in every class.
        for source, take in [
            (1000 + target, "A"),
            (1000 + target, "B"),
            (2000 + target, "A"),
            (3000 + target, "A"),
            (7, "A"),
        ]:
            name = f"{source % 5 + 1}-{source}-{take}-{target}.wav"
            write_wav(root / "audio" / name, word(name, 0.1, 44_100), 44_100)
            rows.append(f"{name},{source % 5 + 1},{target},sound_{target},False,{source},{take}")
    (root / "meta").mkdir()
    (root / "meta/esc50.csv").write_text("\n".join(rows))
    (root / "requirements.txt").write_text("librosa\n")
    dataset, _, indexes = prepared(root)
    assert (dataset.task, dataset.grouped_by) == ("fewshot", "recording")
    assert dataset.labels[:2] == ["sound_0", "sound_1"]
    assert sizes_if_disjoint([set(index.labels) for index in indexes]) == [32, 6, 12]
    assert sizes_if_disjoint([set(index.groups) for index in indexes]) == [96, 18, 37]


def test_speech_commands_as_downloaded(tmp_path):
    root, speakers = tmp_path / "speech_commands_v0.02", [f"0a7c2a8{n}" for n in "abcdef"]
    words = [first + second for first in "bdfgk" for second in ("a", "e", "i", "o", "u", "y", "ai")]
    paths = names("{label}/{speaker}_nohash_{take}.wav", words, speakers, 1)
    for path in (*paths, "_background_noise_/running_tap.wav"):
        write_wav(root / path, word(path, 0.1))
    for name, who in (("validation_list.txt", speakers[:2]), ("testing_list.txt", speakers[2:4])):
        (root / name).write_text("".join(f"{p}\n" for p, (_, s) in paths.items() if s in who))
    dataset, _, indexes = prepared(root)
    assert sizes_if_disjoint([set(index.labels) for index in indexes]) == [20, 6, 9]
    assert [sorted(set(i.groups)) for i in indexes] == [speakers[4:], speakers[:2], speakers[2:4]]
    assert dataset.noise and not dataset.caveats
    _, _, loose = prepared(root, protocol="paper")
    assert [len(set(index.groups)) for index in loose] == [6 * 20, 6 * 6, 6 * 9]
