"""How many words `stapes data segment` cuts whole from FSDD digits that are joined with noise.

python benchmarks/segmentation.py DATA_FOLDER [development]

The rules were developed on three speakers (`development`). The other three are the test.
"""

import sys
import tempfile
import wave
from collections import Counter
from pathlib import Path

import numpy as np

from stapes_core.errors import StapesError
from stapes_datasets.audio import FULL_SCALE, load_audio, to_pcm
from stapes_datasets.segmenting.cut import segment

RATE_HZ = 16_000
DEVELOPMENT = ("george", "lucas", "theo")
TEST = ("jackson", "nicolas", "yweweler")
SNRS_DB = (30, 20, 10)
PAUSES_S = ((0.2, 0.4), (0.4, 1.0), (1.0, 2.0))
WORDS = 20
RECORDINGS = 4  # for each speaker, noise, level and range of pauses
WHOLE_SHARE = 0.99


def join(clips, noise, snr_db, pauses_s, rng):
    """The recording, and where each clip starts. Clips keep their own levels."""
    pieces, starts = [], []
    for clip in clips:
        pieces += [np.zeros(int(rng.uniform(*pauses_s) * RATE_HZ)), clip]
        starts.append(sum(map(len, pieces[:-1])))
    speech = np.concatenate([*pieces, np.zeros(int(pauses_s[1] * RATE_HZ))])
    power = np.median([np.mean(np.square(clip)) for clip in clips])
    room = np.resize(np.roll(noise, -rng.integers(len(noise))), len(speech))
    mixed = speech + room * np.sqrt(power / 10 ** (snr_db / 10) / room.var())
    return 0.9 * mixed / np.abs(mixed).max(), starts


def whole_words(segments, clips, starts):
    """A whole word has 99% of its own energy, and under 1% of any other's."""
    for index, cut in enumerate(segments):
        shares = [
            np.square(
                clip[
                    max(0, round(cut.start_s * RATE_HZ) - at) : max(
                        0, round(cut.end_s * RATE_HZ) - at
                    )
                ]
            ).sum()
            / np.square(clip).sum()
            for clip, at in zip(clips, starts, strict=True)
        ]
        own = shares.pop(index)
        if max(shares) > own:
            yield "wrong"
        else:
            yield "whole" if own >= WHOLE_SHARE and max(shares) < 1 - WHOLE_SHARE else "cut"


def outcomes(paths, noise, snr_db, pauses_s, rng):
    clips = [load_audio(path).pcm / FULL_SCALE for path in paths]
    samples, starts = join(clips, noise, snr_db, pauses_s, rng)
    with tempfile.TemporaryDirectory() as scratch:
        with wave.open(f"{scratch}/take.wav", "wb") as file:
            file.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
            file.writeframes(to_pcm(samples * FULL_SCALE).tobytes())
        try:
            result = segment(Path(scratch, "take.wav"), Path(scratch), [p.name[0] for p in paths])
        except StapesError:
            return ["refused"] * len(paths)
    return list(whole_words(result.segments, clips, starts))


def noises_in(data, rng):
    found = {
        path.stem: load_audio(path).pcm / FULL_SCALE for path in sorted(data.glob("noise/*.flac"))
    }
    return {"white": rng.normal(size=120 * RATE_HZ), **found}


def main(data, speakers):
    rng = np.random.default_rng(0)
    takes = [sorted(data.glob(f"fsdd/**/*_{speaker}_*.wav")) for speaker in speakers]
    print(
        "Words whole, with pauses of", *PAUSES_S, "s. Words of a refused recording count as lost."
    )
    total = Counter()
    for name, noise in noises_in(data, rng).items():
        for snr_db in SNRS_DB:
            row = [Counter() for _ in PAUSES_S]
            for counts, pauses_s in zip(row, PAUSES_S, strict=True):
                for paths in takes * RECORDINGS:
                    chosen = rng.choice(paths, WORDS, replace=False)
                    counts.update(outcomes(chosen, noise, snr_db, pauses_s, rng))
                total += counts
            shares = (f"{counts['whole'] / counts.total():7.1%}" for counts in row)
            print(f"{name:20} {snr_db} dB", *shares, dict(sum(row, Counter())))
    print(f"All: {total['whole'] / total.total():.1%}", dict(total))


if __name__ == "__main__":
    main(Path(sys.argv[1]), DEVELOPMENT if sys.argv[2:] == ["development"] else TEST)
