"""Gives each listed word its sound or, if that can't be done safely, says where to listen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stapes_datasets.segmenting.marks import Mark, clock
from stapes_datasets.segmenting.sounds import Sound, join_within, pauses_s
from stapes_datasets.segmenting.spellings import most_parts, spellings
from stapes_datasets.words import Word

MARGIN_S = 0.12  # a word's weakest edges lie under the noise
_CLEAR_BREAK = 1.4  # the shortest pause between words, over the longest within a compound
_LONGEST_COMPOUND_PAUSE_S = 0.6
_TWO_FAULTS = 1.4  # the product of their strengths
_MOST_CHANCE_STRENGTH = 1.1  # of what a speaker may well do: pause long, or hurry on
_LEAST_STRENGTH = 0.6
_SHORT_WORD_S = 0.18
_SHOWN = 5


@dataclass(frozen=True, order=True)
class Suspect:
    strength: float
    """Above 1, it is unlike the rest of the recording."""
    time_s: float
    what: str


def join_compounds(sounds: list[Sound], words: Sequence[Word], language: str | None) -> list[Sound]:
    """Only across pauses that are clearly the shortest, and that fall within compounds."""
    surplus = len(sounds) - len(words)
    if surplus <= 0:
        return sounds
    pauses = [*sorted(pauses_s(sounds)), np.inf]
    within_s, between_s = pauses[surplus - 1], pauses[surplus]
    if within_s > _LONGEST_COMPOUND_PAUSE_S or between_s < _CLEAR_BREAK * within_s:
        return sounds
    joined = join_within(sounds, _CLEAR_BREAK * within_s)
    firsts = np.searchsorted([sound.start_s for sound in sounds], [j.start_s for j in joined])
    parts = np.diff(firsts, append=len(sounds))
    fits = all(n <= most_parts(word, language) for n, word in zip(parts, words, strict=True))
    return joined if fits else sounds


def with_margins(sounds: Sequence[Sound], duration_s: float) -> list[Mark]:
    """Neighbours share the pause between them."""
    halves = [sound.end_s + s / 2 for sound, s in zip(sounds, pauses_s([*sounds]), strict=False)]
    limits = [0, *halves, duration_s]
    return [
        Mark(max(s.start_s - MARGIN_S, limits[n]), min(s.end_s + MARGIN_S, limits[n + 1]), "")
        for n, s in enumerate(sounds)
    ]


def doubt(
    sounds: list[Sound], ignored: list[Sound], words: Sequence[Word], language: str | None
) -> str | None:
    """Why the sounds can't be given the words in order. Two faults may leave the count right."""
    found = f"{len(sounds)} segment(s) were found for {len(words)} word(s)"
    if not sounds:
        return f"{found}: nothing stands out from the background."
    # Until the first fault, and for all we know after it, segment n is word n.
    sizes = np.array([max(map(len, spellings(word, language))) for word in words])
    extra, lost = _extras(sounds), _losses(sounds, ignored, (sizes / np.median(sizes)).tolist())
    if len(sounds) == len(words):
        strengths = max(extra).strength, max(lost).strength
        if min(strengths) < _LEAST_STRENGTH or strengths[0] * strengths[1] < _TWO_FAULTS:
            return None
        found += ", but one seems to be extra and another to be lost"
        suspects = [max(extra), max(lost)]
    else:
        ranked = sorted(extra if len(sounds) > len(words) else lost, reverse=True)
        suspects = [suspect for suspect in ranked[:_SHOWN] if suspect.strength > _LEAST_STRENGTH]
    starts_s = [sound.start_s for sound in sounds]
    lines = [f"{found}. Listen here first:" if suspects else f"{found}, and none is unusual."]
    for suspect in suspects:
        place = max(0, int(np.searchsorted(starts_s, suspect.time_s, "right")) - 1)
        word = f" (near {words[place].label!r})" if place < len(words) else ""
        lines.append(f"  {clock(suspect.time_s)}{word}: {suspect.what}")
    return "\n".join(lines)


def _extras(sounds: list[Sound]) -> list[Suspect]:
    weight, peak, voicing = np.median([(s.weight, s.peak, s.voicing) for s in sounds], axis=0)
    suspects = []
    for number, sound in enumerate(sounds, start=1):
        faint = max(0.3 * weight / sound.weight, 0.4 * peak / sound.peak)
        faint *= min(1, voicing / (sound.voicing + 0.1))
        if sound.is_speech and sound.length_s > _SHORT_WORD_S:
            faint = min(faint, 1.05 * _LEAST_STRENGTH)
        toneless = 0.3 * voicing / max(sound.voicing, 0.01)
        what = "is faint or brief" if faint > toneless else "is unlike a voice"
        suspects.append(Suspect(max(faint, toneless), sound.start_s, f"segment {number} {what}"))
    pauses = pauses_s(sounds)
    usual_s = float(np.median(pauses or [0]))
    for number, pause_s in enumerate(pauses, start=1):
        what = f"segments {number} and {number + 1} are {pause_s:.2f} s apart, and may be one word"
        suspects.append(
            Suspect(
                min(0.35 * usual_s / pause_s, _MOST_CHANCE_STRENGTH),
                sounds[number - 1].start_s,
                what,
            )
        )
    return suspects


def _losses(sounds: list[Sound], ignored: list[Sound], sizes: list[float]) -> list[Suspect]:
    """`sizes` says how long each listed word is, beside the usual one."""
    weight, length_s = np.median([(sound.weight, sound.length_s) for sound in sounds], axis=0)
    least = max(0.18 * weight, 0.8 * min(sound.weight for sound in sounds))
    weakest = min((sound.peak for sound in sounds if not sound.is_speech), default=np.inf)
    suspects = []
    for sound in ignored:
        # As likely a word as one that was kept.
        rival = sound.peak > 0.7 * weakest and sound.weight > 0.15 * weight
        strength = max(sound.weight / least, 2 * rival)
        suspects.append(Suspect(strength, sound.start_s, "a faint sound was passed over"))
    for index, sound in enumerate(sounds):
        expected_s = length_s * max([1, *sizes[index : index + 1]])
        strength = (sound.body_s[1] - sound.body_s[0]) / (1.9 * expected_s)
        what = f"segment {index + 1} lasts {sound.length_s:.2f} s, and may be two words"
        suspects.append(Suspect(strength, sound.start_s, what))
    pauses = pauses_s(sounds)
    usual_s = float(np.median(pauses or [0]))
    for number, pause_s in enumerate(pauses, start=1):
        what = f"the pause after segment {number} lasts {pause_s:.2f} s, and may hide a word"
        suspects.append(
            Suspect(
                min(pause_s / (2 * usual_s + length_s), _MOST_CHANCE_STRENGTH),
                sounds[number - 1].end_s,
                what,
            )
        )
    return suspects
