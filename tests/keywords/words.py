"""A small set of made-up words, and noises that can be told apart."""

import numpy as np

from data.recordings import names, word, write_wav

SPEAKERS = ["ann", "bo", "cy", "di", "ed", "flo", "gus", "hal", "ida", "jo", "kim", "lu"]
WORDS = ["yes", "no", "up", "down", "left"]


def write_words(root, words=WORDS, speakers=SPEAKERS, takes=2):
    rng = np.random.default_rng(0)
    for path, (label, _) in names(
        "{label}/{speaker}_NO_{take}.wav", words, speakers, takes
    ).items():
        sound = np.pad(np.concatenate([word(label, 0.1), word(label[::-1], 0.1)]), 1600)
        write_wav(root / path, sound + rng.normal(0, 0.003, len(sound)))
    return root


def write_noise(root, files, seconds=12):
    for number in range(files):
        sound = np.random.default_rng(number).normal(0, 0.01 * (1 + number), seconds * 16000)
        write_wav(root / f"noise{number}.wav", sound)
    return root
