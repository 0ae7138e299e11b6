"""A served controller whose workers and boards are played by the test, on awkward recordings."""

import io
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import numpy as np

from data.recordings import to_pcm, word
from services import pretend
from stapes_core.dataset import ClipIndex, Dataset, Part
from stapes_core.farm import Bench
from stapes_core.figures import Origin
from stapes_core.jobs import CurvePoint, Measured, Scored, Tally
from stapes_core.settings import Settings
from stapes_core.views import NewSearch
from stapes_services.controller import Controller
from stapes_services.server import serving

MARKUP = "</script><img src=x onerror=alert(1)><!--"
LABELS = [MARKUP, "=1+1 $$x$$", "افتح الباب"]
SPEAKERS = {"train": ["ann", "bo"], "validation": ["<b>cy</b>", "ليلى"], "test": ["di", "ed"]}
TAKES = 3
REAL_BOARD = {
    "name": "shelf/1",
    "benches": {"compiled": Bench(board="nRF52840 with PPK2", real=True)},
}


def path_of(label, speaker, take):
    return f"{LABELS[label]}/{speaker}_{take}.wav"


def clips_of(part):
    labels, takes = range(len(LABELS)), range(TAKES)
    return [(label, who, take) for who in SPEAKERS[part] for label in labels for take in takes]


def verdicts():
    """All are right, but that two of the first speaker's takes of label 0 are taken for 2."""
    wrong = [(0, SPEAKERS["validation"][0], take) for take in (1, 2)]
    return np.array([2 if clip in wrong else clip[0] for clip in clips_of("validation")], np.int16)


@dataclass
class Stage:
    controller: Controller
    url: str

    def get(self, path):
        return httpx.get(f"{self.url}/{path}", trust_env=False, timeout=120)

    def store(self, array):
        file = io.BytesIO()
        np.save(file, array)
        return self.controller.blobs.add(file.getvalue())

    def dataset(self, with_test=True):
        def part(name):
            clips = clips_of(name)
            labels, groups, _ = zip(*clips, strict=True)
            index = ClipIndex(paths=[path_of(*c) for c in clips], labels=labels, groups=groups)
            return Part(
                audio=self.store(np.stack([to_pcm(word(path, 0.5)) for path in index.paths])),
                index=self.controller.blobs.add(index.model_dump_json().encode()),
                clips=len(clips),
                groups=len(SPEAKERS[name]),
            )

        dataset = Dataset(
            name=f"كلمات {MARKUP}",
            labels=LABELS,
            window_ms=500,
            recorded_rate_hz=16_000,
            grouped_by="speaker",
            train=part("train"),
            validation=part("validation"),
            test=part("test") if with_test else None,
        )
        self.controller.add_dataset(dataset)
        return dataset.digest()

    def start(self, with_test=True, **options):
        options = {"population": 6, "generations": 3} | options
        search = self.controller.start_search(NewSearch(dataset=self.dataset(with_test), **options))
        self.controller.tick()
        return search.id

    def answer(self, controller, job):
        if job.kind == "score":
            pairs = [(who, label) for who in SPEAKERS["test"] for label in range(len(LABELS))]

            def tallies(correct):
                return [Tally(group=w, label=n, correct=correct[n], clips=TAKES) for w, n in pairs]

            at_gains_db = {20: tallies([3, 3, 3]), -20: tallies([1, 1, 1])}
            return Scored(tallies=tallies([1, 2, 3]), at_gains_db=at_gains_db)
        outcome = pretend.answer(controller, job)
        if job.kind != "train":
            return outcome
        curve = [CurvePoint(step=10 * step, loss=1 / step) for step in range(1, 9)]
        return outcome.model_copy(update={"curve": curve, "verdicts": self.store(verdicts())})

    def work(self, most_jobs=10_000):
        """One job at a time, boards first, so that none is left in hand."""
        controller = self.controller
        for _ in range(most_jobs):
            controller.tick()
            if not (lease := pretend.claim(controller, "device") or pretend.claim(controller)):
                return
            pretend.complete(controller, lease, self.answer(controller, lease.job))
        controller.tick()

    def finish(self, **options):
        search_id = self.start(**options)
        self.work()
        return search_id

    def finish_on_two_kinds(self, energy="measured"):
        """The real board is so much slower that ranking both together would bury its finalists."""
        search_id = self.start(boards="finalists")
        self.work()
        while lease := pretend.claim(self.controller, "device", **REAL_BOARD):
            modelled = pretend.answer(self.controller, lease.job).measurement
            slower = {name: 100 * getattr(modelled, name) for name in ("latency_ms", "energy_mj")}
            origin = Origin(latency="measured", energy=energy)
            figures = modelled.model_copy(update={**slower, "origin": origin})
            pretend.complete(self.controller, lease, Measured(measurement=figures))
            self.work()
        return search_id


@contextmanager
def staged(home, **changes):
    settings = Settings.load(home).model_copy(update=changes)
    controller = Controller(settings)
    try:
        with serving(controller, settings) as url:
            yield Stage(controller, url)
    finally:
        controller.stop()
