"""What a listener's gate saves and what it misses, on clips laid into noise.

python benchmarks/listening.py BUNDLE DATA --noise FILE... [--speakers NAME...]

The noise is used again from random places, so this gives no false accepts an hour.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from stapes_agent.listen import listen_emulated
from stapes_datasets.audio import load_audio, to_pcm
from stapes_datasets.prepare import read_labelled
from stapes_datasets.window import SAMPLES_PER_MS, find_sound
from stapes_firmware.bundle import Bundle
from stapes_firmware.bundle.manifest import LISTENER_FILE
from stapes_firmware.image.intel_hex import read_hex
from stapes_firmware.listening.plan import RATE_HZ

SLOT_S = 4  # each holds one word
STRETCH_SLOTS = 10  # that share a stretch of noise
NOISE_RMS = 300
EMULATED_S = 40


def noise_sources(files, rng):
    samples = 2 * STRETCH_SLOTS * SLOT_S * RATE_HZ
    white = rng.normal(size=samples)
    frequencies_hz = np.maximum(np.fft.rfftfreq(samples, 1 / RATE_HZ), 40)
    pink = np.fft.irfft(np.fft.rfft(white) / np.sqrt(frequencies_hz))
    return {"white": white, "pink": pink} | {f.stem: load_audio(f).pcm.astype(float) for f in files}


def stretches(words, noise, snr_db, rng):
    """The SNR is that of the word's own extent, without the silence around it."""
    slot = SLOT_S * RATE_HZ
    for first in range(0, len(words), STRETCH_SLOTS):
        some = words[first : first + STRETCH_SLOTS]
        start = rng.integers(len(noise) - len(some) * slot)
        mixed = noise[start : start + len(some) * slot].copy()
        mixed *= NOISE_RMS / mixed.std()
        for place, (_, word) in enumerate(some):
            sound = find_sound(word)
            level = word[sound.start_ms * SAMPLES_PER_MS : sound.end_ms * SAMPLES_PER_MS].std()
            at = place * slot + (slot - len(word)) // 2 + rng.integers(RATE_HZ // 4)
            mixed[at : at + len(word)] += word * (NOISE_RMS * 10 ** (snr_db / 20) / level)
        yield to_pcm(mixed)


def score(listener, words, chunks):
    heard = list(listener.hear(chunks))
    found = {(int(event.time_s // SLOT_S), event.label) for event in listener.events(heard)}
    slots = {slot for slot, _ in found}
    spoken = list(enumerate(label for label, _ in words))
    missed = [each not in found for each in spoken if each[1] in listener.plan.labels]
    accepted = [slot in slots for slot, label in spoken if label not in listener.plan.labels]
    return np.mean(missed), np.mean(accepted), listener.counts(heard)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--noise", type=Path, nargs="*", default=[])
    parser.add_argument("--speakers", nargs="*", help="Those that training never heard")
    parser.add_argument("--snr-db", type=float, default=10)
    options = parser.parse_args()
    bundle, rng = Bundle.load(options.bundle), np.random.default_rng(0)
    gated = bundle.listener()
    listening = gated.plan.listening
    ungated = bundle.with_listening(listening.model_copy(update={"gate": None})).listener()
    flash = read_hex((options.bundle / LISTENER_FILE).read_text())

    clips = [
        (label, window.copy())
        for batch in read_labelled(options.data, bundle.manifest.window_ms)
        for label, window, speaker in zip(batch.labels, batch.windows, batch.speakers, strict=True)
        if not options.speakers or speaker in options.speakers
    ]
    keywords = [clip for clip in clips if clip[0] in bundle.labels]
    others = [clip for clip in clips if clip[0] not in bundle.labels]
    words = keywords + [others[n] for n in rng.permutation(len(others))[: len(keywords)]]
    words = [words[n] for n in rng.permutation(len(words))]
    print(f"{len(keywords)} keywords and {len(words) - len(keywords)} other words\n")

    print(
        "| Noise | Missed | Others accepted | Network ran | Awake | In the emulator | Noise alone |"
    )
    print("|---|---:|---:|---:|---:|---:|---:|")
    for name, noise in noise_sources(options.noise, rng).items():
        chunks = list(stretches(words, noise, options.snr_db, rng))
        started_s = time.process_time()
        missed, accepted, counts = score(gated, words, chunks)
        speed = counts.duration_s / (time.process_time() - started_s)
        all_missed, all_accepted, all_counts = score(ungated, words, chunks)
        start = chunks[0][: EMULATED_S * RATE_HZ]
        events, emulated = listen_emulated(flash, [start], listening.microphone)
        assert events == gated.events(gated.hear([start])) and not emulated.overruns
        alone = gated.counts(gated.hear([to_pcm(noise * NOISE_RMS / noise.std())]))
        print(
            f"| {name} | {missed:.1%} ({all_missed:.1%}) | {accepted:.1%} ({all_accepted:.1%}) "
            f"| {counts.network_runs / counts.windows:.0%} "
            f"| {gated.awake_share(counts):.1%} ({ungated.awake_share(all_counts):.1%}) "
            f"| {emulated.awake_share:.1%} | {gated.awake_share(alone):.1%} |"
        )
    print(f"\nIn brackets: with no gate. The host ran at {speed:,.0f} times real time.")


if __name__ == "__main__":
    main()
