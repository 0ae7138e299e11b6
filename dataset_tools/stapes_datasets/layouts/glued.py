"""Names with nothing between the speaker and the word, such as `AliceYes1`."""

import re
from collections.abc import Sequence
from functools import lru_cache

from stapes_datasets.layouts.fields import kind_of, tokens
from stapes_datasets.layouts.vocabulary import CONDITIONS, GIVEN_NAMES, LABELS
from stapes_datasets.text import HUMP, name_key

_GLUED_SHARE = 0.8


def unglued(stems: Sequence[str]) -> Sequence[str]:
    """With separators put in, unless the words are one name, as in `TurnOn` or `JoAnn_yes`."""
    cut = [re.sub(r"[^\W\d_]+", lambda word: _cut(word[0]), stem) for stem in stems]
    glued = [
        new for new, old in zip(cut, stems, strict=True) if new != old and len(_words(old)) < 2
    ]
    if len(glued) < _GLUED_SHARE * len(stems):
        return stems
    ends = {(words[0], words[-1]) for words in map(_words, glued) if words}
    firsts, lasts = ({pair[end] for pair in ends} for end in (0, 1))
    if all(half <= LABELS | CONDITIONS for half in (firsts, lasts)):
        return stems
    if len(firsts) == 1 and firsts <= LABELS:  # `HeyAlice`, `HeyBob`
        return stems
    people = any(2 * len(half & GIVEN_NAMES) > len(half) for half in (firsts, lasts))
    recombined = len(ends) > max(len(firsts), len(lasts))
    familiar = firsts <= LABELS or lasts <= LABELS
    rooms = any(half & CONDITIONS - LABELS for half in (firsts, lasts))  # `KitchenOn`
    return cut if (people and (familiar or recombined)) or (recombined and not rooms) else stems


@lru_cache(maxsize=1 << 16)
def _cut(word: str) -> str:
    if name_key(word) in LABELS or name_key(word) in GIVEN_NAMES:
        return word
    if re.search(HUMP, word):
        return re.sub(HUMP, "_", word)
    for at in range(2, len(word) - 1):
        first, last = name_key(word[:at]), name_key(word[at:])
        if (first in GIVEN_NAMES and last in LABELS) or (first in LABELS and last in GIVEN_NAMES):
            return f"{word[:at]}_{word[at:]}"
    return word


def _words(stem: str) -> list[str]:
    return [name_key(token) for token in tokens(stem) if kind_of(token) == "word"]
