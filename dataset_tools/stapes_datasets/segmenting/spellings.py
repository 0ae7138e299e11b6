"""The ways in which a listed word may be written in marks, and how many parts it is said in."""

import re
import unicodedata

from stapes_datasets.number_words import LANGUAGE_CODES, NUMBERS, number_word
from stapes_datasets.words import Word

_PART = re.compile(r"[\u4e00-\u9fff]|[^\s\u4e00-\u9fff-]+")
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_NUMBERS = {str(number): number for number in NUMBERS}


def letters(text: str) -> str:
    """Equal for `Vingt-et-un,` and `vingt et un`."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(c for c in folded if unicodedata.category(c)[0] in "LMN") or folded


def spellings(word: Word, language: str | None) -> list[str]:
    """A number may be in words: those of its language if we know it, and else of any."""
    texts = [word.text, word.label]
    if word.text in _NUMBERS:
        languages = [language] if language in LANGUAGE_CODES else list(LANGUAGE_CODES)
        texts += [number_word(_NUMBERS[word.text], each) for each in languages]
    as_typed = (text.lower().translate(_UMLAUTS).replace("vingts", "vingt") for text in texts)
    return [*texts, *as_typed]


def most_parts(word: Word, language: str | None) -> int:
    return max(len(_PART.findall(text)) for text in spellings(word, language))
