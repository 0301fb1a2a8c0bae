"""A Griffe extension that reads hcrl's docstrings as Google's style."""

import re
from typing import Any

import griffe

_SHARED = re.compile(r"^    (\w+(?:, \w+)+): (.*(?:\n {8}.*)*)", re.M)


class Docstrings(griffe.Extension):
    """Give each of several names that share a description its own, and show examples as code."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            text = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
            obj.docstring.value = _SHARED.sub(_apart, text)


def _apart(match: re.Match[str]) -> str:
    return "\n".join(f"    {name}: ({match[1]}) {match[2]}" for name in match[1].split(", "))
