"""`stapes data analyze` against a plain librosa loop, on the same clips and in one run.

python benchmarks/analysis.py DATA [CLIPS]

Both find each clip's length, F0 and spectrogram with the paper's settings, then its UMAP. Ours does
all the rest of the report's measuring and checking too. Compiling is done before either is timed.
"""

import sys
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import librosa
import numpy as np
import scipy.signal
import umap
from sklearn.manifold import trustworthiness

from stapes_datasets.analysis.embedding import embed
from stapes_datasets.analysis.findings import find_faults
from stapes_datasets.analysis.study import measure_all
from stapes_datasets.layouts.detect import open_listing

WARM_UP_CLIPS = 20


def plain(entries):
    lengths_s, pitches_hz, spectrograms = [], [], []
    for entry in entries:
        samples, rate_hz = librosa.load(entry.file.location, sr=None)
        lengths_s.append(len(samples) / rate_hz)
        track, _, _ = librosa.pyin(
            librosa.resample(samples, orig_sr=rate_hz, target_sr=11_025),
            fmin=librosa.note_to_hz("C2"),
            fmax=librosa.note_to_hz("C7"),
            sr=11_025,
            frame_length=512,
            n_thresholds=1,
        )
        pitches_hz.append(track[(track > 50) & (track < 300)].mean())
        points = scipy.signal.resample(samples, 8_000)
        mel = librosa.feature.melspectrogram(y=points, sr=8_000, n_fft=1024, hop_length=256)
        spectrograms.append(librosa.power_to_db(mel, ref=np.max).ravel())
    spectrograms = np.stack(spectrograms)
    points = umap.UMAP(random_state=0).fit_transform(spectrograms)
    return lengths_s, pitches_hz, spectrograms, points


def ours(entries):
    clips, _, _, spectrograms = measure_all(entries, seed=0)
    find_faults(clips, seed=0)
    lengths_s = [clip.measures.length_s for clip in clips]
    pitches_hz = [clip.measures.f0_hz or np.nan for clip in clips]
    return lengths_s, pitches_hz, spectrograms, embed(spectrograms.copy(), seed=0)


@contextmanager
def timed(name, times_s):
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    yield
    times_s.append(np.array([time.perf_counter() - wall_s, time.process_time() - cpu_s]))
    print(f"{name}: {times_s[-1][0]:.1f} s, and {times_s[-1][1]:.1f} s of CPU")


def main(source, count):
    warnings.simplefilter("ignore")
    with open_listing(source) as listing:
        entries = listing.entries[:: max(1, len(listing.entries) // count)][:count]
    plain(entries[:WARM_UP_CLIPS]), ours(entries[:WARM_UP_CLIPS])
    times_s = []
    with timed("librosa", times_s):
        expected = plain(entries)
    with timed("Stapes", times_s):
        found = ours(entries)
    print(
        "{} clips: {:.0f} times as fast, {:.0f} in CPU time".format(
            len(entries), *np.divide(*times_s)
        )
    )
    same = np.isclose(found[1], expected[1], rtol=1e-9, equal_nan=True)
    error_db = np.abs(found[2] - expected[2]).max()
    print(f"F0 is the same in {same.sum()} clips; spectrograms differ by {error_db:.1g} dB at most")
    # UMAP's layout is chaotic in its input, so the maps are compared by how faithful they are.
    trust = [trustworthiness(expected[2], points) for points in (expected[3], found[3])]
    print("Trustworthiness of the maps: librosa {:.3f}, Stapes {:.3f}".format(*trust))
    assert np.allclose(found[0], expected[0]) and same.all() and error_db < 0.01
    assert trust[1] > trust[0] - 0.02


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 400)
