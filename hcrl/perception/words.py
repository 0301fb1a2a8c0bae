"""From text to words. Numbers are read by rule, and a network sees only where they stand."""

import re
import unicodedata

NUMBER, LONGEST = "7", 40
_COUNTS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_SPELLINGS = {
    r"\bwon't\b": "will not",
    r"n't\b": " not",
    r"'ve\b": " have",
    r"[−‐‒–—-] ?(?=\.?\d)": "-",
    **{rf"\b{name}\b": str(value) for value, name in enumerate(_COUNTS, 2)},
    r"\b(twice|double)\b": "2 times",
    r"\b(thrice|triple)\b": "3 times",
    r"\b(a |one[ -])?half\b( of\b)?": "0.5 times",
    r"\b(a|one)[ -]third\b( of\b)?": f"{1 / 3!r} times",
    r"\b(a|one)[ -]quarter\b( of\b)?": "0.25 times",
    r"(?<=\d)[x×](?!\w)": " times",
    r"\bdoubled\b": "multiplied by 2",
    r"\btripled\b": "multiplied by 3",
    r"\bhalved\b": "multiplied by 0.5",
    r"\b(minus|negative) (?=\.?\d)": "-",  # last, when every number is in digits
}
_WORD = re.compile(r"(-?(?:\d+(?:\.\d+)?|\.\d+))|'s\b|[^\W\d]+|[^\s.,;:?!\"'—–-]")
# The only places where a word that turns a meaning round is understood.
_TURNS = re.compile(
    r"\b((not|never) (been )?(there|present|here|around|in the|exist|existed|charged)"
    r"|not (have|carry) (a|any) charge|less (heavy|massive|mass|weight|than)"
    r"|weigh\w* (7 times |much |far |a lot )?less)\b"
)


def stray_turns(words: list[str]) -> list[str]:
    """Each "not", "never" or "less" that would reverse a sentence if it were overlooked."""
    return re.findall(r"\b(?:not|never|less)\b", _TURNS.sub("", " ".join(words)))


def split(text: str) -> tuple[list[str], dict[int, float]]:
    """The words in lower case without punctuation, and the value at the place of each number."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())
    for pattern, plain in _SPELLINGS.items():
        text = re.sub(pattern, plain, text)
    found = list(_WORD.finditer(text))
    numbers = {place: float(each[1]) for place, each in enumerate(found) if each[1]}
    return [NUMBER if each[1] else each[0] for each in found], numbers
