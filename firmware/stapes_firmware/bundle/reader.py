"""Runs a bundle on the host, with the logits that its firmware gives."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stapes_core.dataset import STORED_RATE_HZ
from stapes_core.errors import StapesError
from stapes_datasets.audio import load_window
from stapes_datasets.inspection import Task
from stapes_datasets.prepare import read_labelled
from stapes_datasets.text import printable
from stapes_firmware import classifier
from stapes_firmware.bundle.manifest import MANIFEST_FILE, MODEL_FILE, Manifest, read_manifest
from stapes_firmware.bundle.results import Evaluation, Outcome, Prediction
from stapes_firmware.front_end.samples import front_end_samples
from stapes_firmware.graph import Graph
from stapes_firmware.tflite_file import read_tflite

_BATCH_CLIPS = 64


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    graph: Graph

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        """Raises `StapesError` for a bundle that is missing, damaged or from a newer Stapes."""
        folder = Path(folder)
        manifest = read_manifest(folder)
        try:
            tflite = (folder / MODEL_FILE).read_bytes()
            if hashlib.sha256(tflite).hexdigest() != manifest.model_sha256:
                raise StapesError(f"{MODEL_FILE} is not the file that {MANIFEST_FILE} describes")
            graph = read_tflite(tflite)
            manifest.check_describes(graph)
        except OSError as error:
            raise StapesError(f"{folder / MODEL_FILE} can't be read: {error.strerror}") from error
        except StapesError as error:
            raise StapesError(f"The bundle {folder} is damaged: {error}") from error
        return cls(manifest, graph)

    @property
    def labels(self) -> list[str]:
        """In the order of the logits."""
        return list(self.manifest.labels)

    def logits(self, windows: NDArray[np.int16]) -> NDArray[np.int8]:
        """[clips, window samples] at 16 kHz, whatever the model's rate, → [clips, labels]."""
        samples = self.manifest.window_ms * STORED_RATE_HZ // 1000
        if windows.dtype != np.int16 or windows.shape[1:] != (samples,):
            raise StapesError(
                f"this bundle takes int16[clips, {samples}] at 16 kHz, "
                f"not {windows.dtype}{list(windows.shape)}"
            )
        spec = self.manifest.front_end
        return classifier.logits(spec, self.graph, front_end_samples(spec, windows))

    def predict(self, paths: Iterable[Path | str] | Path | str) -> list[Prediction]:
        """One for each file, cut as in training. Raises `StapesError` for an unreadable file."""
        files = [Path(paths)] if isinstance(paths, Path | str) else [Path(path) for path in paths]
        predictions: list[Prediction] = []
        for start in range(0, len(files), _BATCH_CLIPS):
            batch = files[start : start + _BATCH_CLIPS]
            windows = np.stack([load_window(file, self.manifest.window_ms) for file in batch])
            predictions += map(self._prediction, batch, self.logits(windows))
        return predictions

    def evaluate(
        self, source: Path | str, pattern: str | None = None, label: Task | None = None
    ) -> Evaluation:
        """Scores every clip of a labelled set, in any layout that a search takes."""
        labels = self.labels
        clips = read_labelled(Path(source), self.manifest.window_ms, pattern, labels, label)
        outcomes: list[Outcome] = []
        for batch in clips:
            predicted = [labels[best] for best in self.logits(batch.windows).argmax(axis=1)]
            outcomes += map(Outcome, batch.labels, predicted, batch.speakers)
        return Evaluation.of(outcomes, labels, clips.skipped)

    def _prediction(self, file: Path, logits: NDArray[np.int8]) -> Prediction:
        below_best = (logits.astype(np.float64) - logits.max()) * self.graph.output.scales[0]
        return Prediction(
            path=printable(str(file)),
            label=self.manifest.labels[logits.argmax()],
            confidence=1 / np.exp(below_best).sum(),
            logits=logits.tolist(),
        )
