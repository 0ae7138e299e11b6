"""The numbers 0 to 99 in SpokeN-100's four languages."""

from collections.abc import Callable

NUMBERS = range(100)
LANGUAGE_CODES = {"english": "en", "german": "de", "french": "fr", "mandarin": "cmn"}
_ALIASES = {code: name for name, code in LANGUAGE_CODES.items()} | {
    "de-de": "german",
    "fr-fr": "french",
    **dict.fromkeys(("zh", "zh-cn", "chinese"), "mandarin"),
}

_ENGLISH = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_ENGLISH_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_GERMAN = (
    "null eins zwei drei vier fünf sechs sieben acht neun zehn elf zwölf dreizehn vierzehn "
    "fünfzehn sechzehn siebzehn achtzehn neunzehn"
)
_GERMAN_TENS = "zwanzig dreißig vierzig fünfzig sechzig siebzig achtzig neunzig"
_FRENCH = (
    "zéro un deux trois quatre cinq six sept huit neuf dix onze douze treize quatorze quinze "
    "seize dix-sept dix-huit dix-neuf"
)
_FRENCH_TENS = "vingt trente quarante cinquante soixante"
_MANDARIN = "零一二三四五六七八九"


def language_named(name: str) -> str:
    """`german` for `de` or `German`. Any other language keeps its code, such as `es` or `en-gb`."""
    key = name.strip().lower().replace("_", "-")
    return _ALIASES.get(key, key)


def number_word(number: int, language: str) -> str:
    assert number in NUMBERS
    return _SPELLERS[language](number)


def _english(number: int) -> str:
    if number < 20:
        return _ENGLISH.split()[number]
    tens = _ENGLISH_TENS.split()[number // 10 - 2]
    return f"{tens}-{_english(number % 10)}" if number % 10 else tens


def _german(number: int) -> str:
    if number < 20:
        return _GERMAN.split()[number]
    tens, units = _GERMAN_TENS.split()[number // 10 - 2], number % 10
    return f"{'ein' if units == 1 else _german(units)}und{tens}" if units else tens


def _french(number: int) -> str:
    """As in France: from 60 it counts in twenties, and only 21 to 71 take `et`."""
    if number < 20:
        return _FRENCH.split()[number]
    if number >= 80:
        return f"quatre-vingt-{_french(number - 80)}" if number > 80 else "quatre-vingts"
    base = min(number // 10, 6)
    tens, rest = _FRENCH_TENS.split()[base - 2], number - 10 * base
    return f"{tens}{' et ' if rest in (1, 11) else '-'}{_french(rest)}" if rest else tens


def _mandarin(number: int) -> str:
    tens, units = divmod(number, 10)
    if not tens:
        return _MANDARIN[units]
    return _MANDARIN[tens] * (tens > 1) + "十" + _MANDARIN[units] * (units > 0)


_SPELLERS: dict[str, Callable[[int], str]] = {
    "english": _english,
    "german": _german,
    "french": _french,
    "mandarin": _mandarin,
}
