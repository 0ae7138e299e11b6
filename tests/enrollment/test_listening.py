"""The listener holds each class to its own threshold."""

import stapes
from bundle.models import export
from data.recordings import write_wav
from enrollment.encoders import build, calibration
from listening.tones import SPECS, stream, tone_graph


def test_host_and_chip_hear_only_the_class_whose_examples_give_a_threshold_in_reach(tmp_path):
    folder, spec, heard = tmp_path / "bundle", SPECS[8000], tmp_path / "heard.wav"
    table = calibration(lambda *sizes: 16_000 if sizes == (2, 2) else 16_385)
    export(folder, tone_graph(spec), (), spec, build=build(calibration=table))
    for path, tone, middle_s in ("once/1", 0, 0.25), ("twice/1", 1, 0.25), ("twice/2", 1, 0.24):
        write_wav(tmp_path / f"words/{path}.wav", stream(0.5, [(middle_s, tone)], 8000) / 32768)
    stapes.fewshot.enroll(folder, tmp_path / "words", folder)
    write_wav(heard, stream(3, [(0.7, 0), (2.2, 1)], 8000) / 32768)

    def labels(**options):
        return [event.label for event in stapes.listen(folder, heard, **options).events]

    assert labels() == labels(emulate=True) == ["twice"]
    assert labels(threshold=0.977) == ["once", "twice"]
