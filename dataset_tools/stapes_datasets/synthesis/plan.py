"""Which clips a set has, where they go and how each is to sound."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from random import Random

from stapes_core.errors import StapesError
from stapes_datasets.clip_folder import TAIL_S, safe_name
from stapes_datasets.files import MAX_FILES
from stapes_datasets.number_words import LANGUAGE_CODES, NUMBERS, language_named, number_word
from stapes_datasets.records import ClipRecord
from stapes_datasets.synthesis.engine import Engine
from stapes_datasets.text import name_key, some_of
from stapes_datasets.words import Word

_LANGUAGE = re.compile(r"[a-z]{2,12}(?:-[a-z0-9]{1,12}){0,3}")
_WRITTEN_IN_LATIN = ("english", "german", "french", "en", "de", "fr")
_PEAKS_DB = (-9, -3)
_NUMBER_TEXTS = frozenset(map(str, NUMBERS))


def plan_clips(
    engine: Engine,
    words: Sequence[Word],
    as_numbers: bool,
    languages: Sequence[str],
    takes: int,
    seed: int,
    rate_hz: int,
) -> list[ClipRecord]:
    """A clip's settings don't depend on the other clips, so a set can be added to."""
    spoken = [voice.language for voice in engine.voices if voice.language]
    default = list(LANGUAGE_CODES) if as_numbers else ["english"]
    languages = list(dict.fromkeys(map(language_named, languages or spoken or default)))
    words = list(dict.fromkeys(words))
    _check(words, as_numbers, languages)
    pairs = [(v, a) for v in engine.voices for a in languages if v.language in (None, a)]
    if unspoken := set(languages) - {language for _, language in pairs}:
        raise StapesError(f"None of these voices speaks {some_of(unspoken)}.")
    if (total := len(pairs) * len(words) * takes) > MAX_FILES:
        raise StapesError(f"That makes {total:,} clips, and a set may have {MAX_FILES:,}.")
    folders = {word.label: safe_name(word.label) for word in words}
    clips = []
    for voice, language in pairs:
        speaker = safe_name(voice.name)
        counts: Counter[str] = Counter()  # a label may have several texts
        for word in (word for word in words for _ in range(takes)):
            counts[word.label] += 1
            take, text = counts[word.label], word.text
            if as_numbers:
                path = f"{language}_numbers/{speaker}/{word.label}{f'_{take}' * (take > 1)}.wav"
            else:
                path = f"{folders[word.label]}/{speaker}_{language}_{take}.wav"
            if language in LANGUAGE_CODES and text in _NUMBER_TEXTS:
                text = number_word(int(text), language)
            rng = Random(f"{seed}:{path}")
            settings = engine.settings(voice, language, rng)
            peak_db = round(rng.uniform(*_PEAKS_DB), 1)
            clips.append(
                ClipRecord(
                    made_by=engine.name,
                    path=path,
                    label=word.label,
                    text=text,
                    speaker=voice.name,
                    sex=voice.sex,
                    language=language,
                    settings=settings | {"peak_db": peak_db, "rate_hz": rate_hz, "tail_s": TAIL_S},
                    versions=engine.versions,
                )
            )
    return clips


def _check(words: Sequence[Word], as_numbers: bool, languages: Sequence[str]) -> None:
    if odd := [language for language in languages if not _LANGUAGE.fullmatch(language)]:
        raise StapesError(f"{odd[0]!r} is not a language's name or code, such as german or es.")
    if as_numbers and (others := set(languages) - set(LANGUAGE_CODES)):
        raise StapesError(
            f"Numbers come in {', '.join(LANGUAGE_CODES)}. For {some_of(others)}, give --words."
        )
    if as_numbers and (others := {word.text for word in words} - _NUMBER_TEXTS):
        raise StapesError(f"--numbers takes 0 to 99. For {some_of(others)}, give --words.")
    in_latin = [a for a in languages if a.partition("-")[0] in _WRITTEN_IN_LATIN]
    if in_latin and (foreign := [word.text for word in words if not _is_latin(word.text)]):
        raise StapesError(
            f"{foreign[0]!r} can't be read as {in_latin[0]}. Name its language, as in --language "
            "mandarin or --language ru, or say in Latin letters what is spoken, after a tab."
        )
    labels: dict[str, str] = {}
    for word in words:
        if (first := labels.setdefault(name_key(word.label), word.label)) != word.label:
            raise StapesError(f"{first!r} and {word.label!r} would be one label. Keep one of them.")


def _is_latin(text: str) -> bool:
    """An engine would name the letters of another script, one by one."""
    plain = unicodedata.normalize("NFKC", text)
    letters = (c for c in plain if unicodedata.category(c) in ("Lu", "Ll", "Lo"))
    return all(unicodedata.name(c, "").startswith("LATIN") for c in letters)
