import numpy as np
import pytest

import stapes
from bundle.models import export
from data.recordings import write_wav
from enrollment.encoders import build
from listening.tones import LABELS, SPECS, stream, tone_graph


@pytest.fixture(scope="session")
def bundles(tmp_path_factory):
    """A `classifier` at 16 kHz, and an `encoder` at 8 kHz with two of the tones `enrolled`."""
    root = tmp_path_factory.mktemp("listeners")
    export(root / "classifier", tone_graph(SPECS[16000]), LABELS, SPECS[16000])
    spec = SPECS[8000]
    export(root / "encoder", tone_graph(spec), (), spec, build=build(threshold=16000))
    for number in (0, 1):
        pcm = stream(0.5, [(0.25, number)], 8000)
        write_wav(root / "words" / LABELS[number] / "1.wav", pcm / np.float64(32768))
    stapes.fewshot.enroll(root / "encoder", root / "words", root / "enrolled")
    return root
