"""How often the window holds the whole word, and what preparing a large set costs.

python benchmarks/data_preparation.py window ../shared/data
python benchmarks/data_preparation.py scale 100000
"""

import argparse
import resource
import tempfile
import time
import wave
from pathlib import Path

import numpy as np

from stapes_core.blobs import BlobStore
from stapes_datasets.audio import load_audio
from stapes_datasets.prepare import prepare
from stapes_datasets.window import choose_window, cut_window, find_sound

TAKE_SAMPLES = 64_000


def window(data: Path) -> None:
    """Hides real words in four seconds of noise, with a thump at each end."""
    rng = np.random.default_rng(0)
    noises = {path.stem: load_audio(path).pcm for path in sorted((data / "noise").glob("*.flac"))}
    noises["white"] = rng.normal(size=20 * TAKE_SAMPLES)
    paths = sorted((data / "fsdd").glob("*.wav"))[3::10]
    words = [load_audio(path).pcm.astype(float) for path in paths]
    print("| Noise | SNR | Window | Words with 99% of their energy inside |\n|---|---|---|---|")
    for name, noise in noises.items():
        for snr_db in (30, 20, 10):
            takes, starts = [], []
            for word in words:
                room = noise[rng.integers(len(noise) - TAKE_SAMPLES) :][:TAKE_SAMPLES].astype(float)
                room *= word.std() / room.std() * 10 ** (-snr_db / 20)
                room[100:400] += rng.uniform(-20_000, 20_000, 300)
                room[-900:-100] += rng.uniform(-10_000, 10_000, 800)
                starts.append(rng.integers(TAKE_SAMPLES - len(word)))
                room[starts[-1] :][: len(word)] += word
                takes.append(room.round().clip(-32768, 32767).astype(np.int16))
            window_ms, _ = choose_window([*map(find_sound, takes)], [p.name[0] for p in paths])
            whole = 0
            for word, take, start in zip(words, takes, starts, strict=True):
                cut = cut_window(take, window_ms)
                first = take.tobytes().index(cut.tobytes()) // 2 - start
                inside = word[max(first, 0) : max(first + len(cut), 0)]
                whole += inside @ inside >= 0.99 * (word @ word)
            print(f"| {name} | {snr_db} dB | {window_ms} ms | {whole / len(words):.1%} |")


def scale(clips: int) -> None:
    """Prepares one-second WAV files of noise, in 20 labels with 5 takes for each speaker."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        for index in range(clips):
            path = Path(scratch, f"set/word{index % 20}/spk{index // 100}_{index // 20 % 5}.wav")
            path.parent.mkdir(parents=True, exist_ok=True)
            with wave.open(str(path), "wb") as file:
                file.setparams((1, 2, 16_000, 0, "NONE", ""))
                file.writeframes(rng.integers(-999, 999, 16_000, np.int16).tobytes())
        started = time.process_time()
        _, found = prepare(Path(scratch, "set"), BlobStore(Path(scratch, "blobs")))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    cpu_s = time.process_time() - started
    print(
        f"{found.clips} clips, {len(found.speakers)} speakers: {cpu_s:.0f} CPU s, {peak_mb:.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["window", "scale"])
    parser.add_argument("argument")
    options = parser.parse_args()
    if options.what == "window":
        window(Path(options.argument))
    else:
        scale(int(options.argument))
