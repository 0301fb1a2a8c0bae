"""How numbers, flags and gaps are spelt in the cells of a table."""

import math
import re

FLAG_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "off"), 0.0),
}
MISSING = ("", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL")
_FORMULA = tuple("=+-@\t\r")
MISSING_WORDS = {word.lower() for word in MISSING} | {"none", "-", "--", "–", "—", "?"}

_PLAIN = {
    mark: re.compile(rf"[+-]?((\d+[{mark}]?\d*|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)")
    for mark in ".,"
}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}'’\s]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
# Such as (0.5), [1, 2], $3, <0.1, tensor(0.5) and np.float64(0.5).
_WRAPPED = re.compile(r"(tensor|array|np\.\w+)?[(\[$€£<>~][(\[\s]*[-+−]?[.,]?\d", re.IGNORECASE)


def number(cell: str, decimal: str) -> float | None:
    """The number in a cell, NaN for a gap, or None for anything else."""
    text = cell.strip().lower().replace("−", "-")
    if _PLAIN[decimal].fullmatch(text):
        return float(text.replace(",", "."))
    if _GROUPED[decimal].fullmatch(text):
        return float(re.sub(rf"[^-\d{decimal}]", "", text).replace(",", "."))
    return math.nan if text in MISSING_WORDS else FLAG_WORDS.get(text)


def is_ambiguous(cell: str) -> bool:
    """Whether a cell is one number with a decimal point and another with a decimal comma."""
    return bool(re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", cell.strip()))


def is_word(cell: str) -> bool:
    """Whether a cell looks like a name rather than a number, a date, a flag or a gap."""
    text = cell.strip().lower()
    if len(text) == 1:
        return text.isalpha()
    return number(text, ".") is None and not re.match(r"[-+−]?[.,]?\d", text)


def is_remark(cell: str) -> bool:
    """Whether a cell is blank, or a word that is not just a number in some wrapping."""
    text = cell.strip()
    return not text or (is_word(text) and not _WRAPPED.match(text))


def as_text(value: object) -> object:
    """Keep a spreadsheet from taking text for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA) else value


def from_text(cell: str) -> str:
    """Undo `as_text`, and drop any padding."""
    return (cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA) else cell).strip()


def dot_text(text: str) -> str:
    """A quoted label that Graphviz shows as it is."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'
