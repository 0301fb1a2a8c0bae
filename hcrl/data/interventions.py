"""The grammar of `--do`, for entities and for variables. The generators speak it too."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from hcrl.core.errors import InputError

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_WHEN = rf"(?:\s*@\s*(?P<first>{_NUMBER})(?:\s*:\s*(?P<last>{_NUMBER}|))?)?"
_FORMS = (
    rf"(?P<subject>.+?)\s*(?P<verb>[*/+-]?=)\s*(?P<value>{_NUMBER}){_WHEN}",
    rf"(?P<subject>.+?)\s*(?P<verb>=)\s*frame\s*\(\s*(?P<frame>{_NUMBER})\s*\){_WHEN}",
    rf"(?P<verb>cut)\s+(?P<subject>.+?)\s*->\s*(?P<other>[^@]+?){_WHEN}",
    rf"(?P<verb>disable)\s+(?P<other>[^@]+?){_WHEN}",
    r"(?P<verb>remove)\s+(?P<subject>[^@]+)",
)
_EXAMPLES = (
    "'valve=0.7@500:', 'valve*=2@500:900', 'remove ball_2', 'hue_b=frame(40)@12', "
    "'cut ball_1->ball_2' or 'disable collision'"
)
_LONGEST = 500


class Intervention(NamedTuple):
    """One parsed `--do`.

    Attributes:
        verb: "=", "*=", "/=", "+=", "-=", "cut", "disable" or "remove".
        subject: a variable, an entity, or ENTITY.PROPERTY.
        other: the target of a cut, or the primitive to disable.
        frame: the step whose recorded value is imposed, in place of `value`.
        first, last: the steps that it lasts for, both included. `last` may be infinite.
    """

    text: str
    verb: str
    subject: str
    other: str
    value: float
    frame: float | None
    first: float | None
    last: float | None


def parse(text: str) -> Intervention:
    text = text.strip()
    forms = _FORMS if len(text) <= _LONGEST else ()
    match = next(filter(None, (re.fullmatch(form, text, re.I) for form in forms)), None)
    if not match:
        raise InputError(f"Cannot read the intervention {text[:80]!r}. Write it like {_EXAMPLES}.")
    part = match.groupdict()
    value, frame, first, last = (
        None if part.get(key) is None else float(part[key] or "inf")
        for key in ("value", "frame", "first", "last")
    )
    verb, numbers = part["verb"].lower(), (each or 0 for each in (value, frame, first))
    if not all(map(math.isfinite, numbers)) or (verb == "/=" and not value):
        raise InputError(f"{text!r} has no finite result. Choose another number.")
    if first is not None and last is not None and last < first:
        raise InputError(f"{text!r} ends before it begins. Write @FIRST:LAST.")
    subject, other = part.get("subject", ""), part.get("other", "")
    return Intervention(text, verb, subject, other, value or 0.0, frame, first, last)


def parse_all(do: str | Sequence[str]) -> list[Intervention]:
    """Interventions from a list of texts, in each of which ";" may join several."""
    texts = [do] if isinstance(do, str) else do
    return [parse(part) for text in texts for part in text.split(";") if part.strip()]
