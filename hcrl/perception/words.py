"""From text to words, and from a word to the number that it stands for."""

import re
import unicodedata

LONGEST = 64
_SPELLINGS = {
    r"\bwon'?t\b": "will not",
    r"\b(can'?t|cannot)\b": "can not",
    r"n't\b|(?<=\bdid)nt\b|(?<=\bdoes)nt\b|(?<=\bwas)nt\b|(?<=\bwere)nt\b": " not",
    r"\b(is|are|do|had|has|have|would|could)nt\b": r"\1 not",
    r"\b(what|that|there|it|who|where|when|how|here)'s\b|\b(what|that)s\b": r"\1\2 is",
    r"\blet's\b": "let us",
    r"'ve\b": " have",
    r"'re\b": " are",
    r"'ll\b": " will",
    r"'d\b": " would",
    r"\bi'?m\b": "i am",
    r"\bw/o\b": "without",
    r"\bw/": "with ",
    r"&": " and ",
    r"%": " percent",
    r" > ": " above ",
    r" < ": " below ",
    r"(?<![\w.])[−‐‒–-] ?(?=\.?\d)|\b(minus|negative) (?=\.?\d)": " -",
    r" -+ |[—–]|->|\.{2,}": " , ",
    r"(?<=\d)[x×](?!\w)": " times",
    r"(?<=\d),(?=\d{3}\b)": "",
}
_WORD = re.compile(r"\d(?:st|nd|rd)\b|-?(?:\d+(?:[./]\d+)?|\.\d+)|'s\b|[^\W\d_]+|[,.:;?=]")
_COUNTS = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMBERS: dict[str, float] = {
    **{word: value for value, word in enumerate(_COUNTS.split())},
    **{"once": 1, "twice": 2, "thrice": 3, "twenty": 20, "fifty": 50, "hundred": 100},
    **{"half": 1 / 2, "third": 1 / 3, "quarter": 1 / 4, "fifth": 1 / 5, "tenth": 1 / 10},
    **{
        stem + ending: value
        for stem, value in {"doubl": 2, "tripl": 3, "quadrupl": 4, "halv": 1 / 2}.items()
        for ending in ("e", "ed", "es", "ing")
    },
}


def split(text: str) -> list[str]:
    """The words and stops, in lower case and with contractions written out."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())
    for pattern, plain in _SPELLINGS.items():
        text = re.sub(pattern, plain, text.replace("⁄", "/"))
    return _WORD.findall(text)


def number(word: str) -> float | None:
    if found := re.fullmatch(r"(-?[\d.]*\d)(?:/([1-9]\d*))?", word):
        return float(found[1]) / float(found[2] or 1)
    return _NUMBERS.get(word)
