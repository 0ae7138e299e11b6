import numpy as np
import pytest

import stapes
from board.conftest import rig  # noqa: F401
from bundle.models import SPEC, export, pitch_graph
from data.recordings import write_wav
from enrollment.encoders import build, calibration

PITCHES_HZ = {"low": 200, "médio": 1100, "high": 3000}


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """`encoder` hears pitch. `words` has three tones to enroll, and `others` other takes."""
    root, rng = tmp_path_factory.mktemp("enrollment"), np.random.default_rng(0)
    for folder in ("words", "others"):
        for name, pitch_hz in PITCHES_HZ.items():
            for take in range(2):
                tone = np.sin(
                    2 * np.pi * pitch_hz * rng.uniform(0.95, 1.05) * np.arange(8000) / 16e3
                )
                write_wav(root / folder / name / f"{take}.wav", 0.3 * tone * np.hanning(8000))
    table = calibration(lambda examples, classes: 15_300 + 50 * examples + classes)
    export(
        root / "encoder", pitch_graph(), (), SPEC, build=build(most_classes=3, calibration=table)
    )
    stapes.fewshot.enroll(root / "encoder", root / "words", root / "enrolled")
    return root
