"""How numbers, flags and gaps are spelt in the cells of a table."""

import math
import re
from collections.abc import Sequence

_FLAG_PAIRS = (("false", "true"), ("f", "t"), ("no", "yes"), ("n", "y"), ("off", "on"))
FLAG_WORDS = {word: float(value) for pair in _FLAG_PAIRS for value, word in enumerate(pair)}
MISSING = ("", "NaN", "nan", "-nan", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL")
_FORMULA = tuple("=+-@\t\r")
MISSING_WORDS = {word.lower() for word in MISSING} | {"none", "nat", r"\n", "--", "..", *"-–—?."}
# As C libraries print a NaN, and as spreadsheets show a failed formula.
_NOT_A_NUMBER = re.compile(
    r"[+-]?(nan(\(\w*\))?|1[.,]#(qnan|snan|ind|inf)0*)|-{3,}|n\.a\.|#(div/0|value|num|ref|null)!"
)

_PLAIN = {
    mark: re.compile(rf"[+-]?((\d+[{mark}]?\d*|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)")
    for mark in ".,"
}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}'’\s]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
# Such as (0.5), [1, 2], $3, <0.1, tensor(0.5), np.float64(0.5), 1.5 kV and 40%.
_WRAPPED = re.compile(
    r"(tensor|array|np\.\w+)?[(\[$€£<>~][(\[\s]*[-+−]?[.,]?\d|"
    r"[-+−]?\d*[.,]\d+(?![.,]?\d)(?! ?[^\d\s]+ [^\d\s])|[-+−]?\d+ ?[%°]",
    re.IGNORECASE,
)
_WITH_UNIT = re.compile(r"(.*\d)\s?(?!(?:st|nd|rd|th)$)((?:[%‰°]|[^\W\d_])[^\d\s]{0,6}[23]?)")


def number(cell: str, decimal: str) -> float | None:
    """The number in a cell, NaN for a gap, or None for anything else."""
    text = cell.strip().lower().replace("−", "-")
    if _PLAIN[decimal].fullmatch(text):
        return float(text.replace(",", "."))
    if _GROUPED[decimal].fullmatch(text):
        return float(re.sub(rf"[^-\d{decimal}]", "", text).replace(",", "."))
    is_gap = text in MISSING_WORDS or _NOT_A_NUMBER.fullmatch(text)
    return math.nan if is_gap else FLAG_WORDS.get(text)


def numbers(cells: Sequence[str], decimal: str) -> list[float | None]:
    """The `number` of each distinct cell of a column. A unit that all of them bear is taken off."""
    plain = [number(cell, decimal) for cell in cells]
    if None not in plain or any(value and not math.isnan(value) for value in plain):
        return plain
    split = [_WITH_UNIT.fullmatch(cell) for cell in cells]
    bare = [number(match[1], decimal) if match else None for match in split]
    units = [match[2] for match, x in zip(split, bare, strict=True) if match and x is not None]
    if len(set(units)) != 1 or (len(units) == 1 and units[0][0] not in "%°"):
        return plain
    return [value if x is None else x for value, x in zip(plain, bare, strict=True)]


def is_ambiguous(cell: str) -> bool:
    """Whether a cell is one number with a decimal point and another with a decimal comma."""
    return bool(re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", cell.strip()))


def is_word(cell: str) -> bool:
    """Whether a cell looks like a name rather than a number, a date, a flag or a gap."""
    text = cell.strip().lower()
    if len(text) == 1:
        return text.isalpha()
    return number(text, ".") is None and not re.match(r"[-+−]?[.,]?\d", text)


def is_wrapped(cell: str) -> bool:
    """Whether a cell is a number in some wrapping, rather than a note."""
    return bool(_WRAPPED.match(cell.strip()))


def is_signed(cell: str, decimal: str) -> bool:
    """Whether a cell that begins with a sign is a number or a gap, and so no formula."""
    unit = _WITH_UNIT.fullmatch(cell)
    return number(unit[1] if unit and unit[2] in ("%", "°C", "°F") else cell, decimal) is not None


def respelt(cell: str, value: float, decimal: str) -> str:
    """A cell with another number in it, and the same unit or kind of flag. NaN empties it."""
    if math.isnan(value):
        return ""
    for pair in _FLAG_PAIRS:
        if cell.lower() in pair and value in (0, 1):
            word = pair[int(value)]
            return word.upper() if cell.isupper() else word.title() if cell.istitle() else word
    unit = _WITH_UNIT.fullmatch(cell) if number(cell, decimal) is None else None
    digits = repr(value).removesuffix(".0").replace(".", decimal)
    return digits + (cell[unit.end(1) :] if unit else "")


def as_text(value: object) -> object:
    """Keep a spreadsheet from taking text for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA) else value


def from_text(cell: str) -> str:
    """Undo `as_text`, and drop any padding."""
    return (cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA) else cell).strip()


def dot_text(text: str) -> str:
    """A quoted label that Graphviz shows as it is."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'
