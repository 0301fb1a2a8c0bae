"""Which variables are intervened on together at each level."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from hcrl.core.errors import InputError

Grouping = tuple[tuple[int, ...], ...]

_FORMS = (
    "Give a number of levels, or levels separated by ';' (quoted, in a shell), each of them "
    "halves, interleaved, single or groups such as '0,1,2|3,4,5'."
)


def parse_levels(text: str, variables: int) -> tuple[Grouping, ...]:
    """Read the `levels` setting, and check that each level covers and refines the one before."""
    text = "".join(text.split())
    if text.isdecimal():
        return _even_levels(int(text), variables)
    parts = re.split(r";|(?<=[a-z]),(?=[a-z])", text)
    levels = tuple(_parse_level(part, variables) for part in parts)
    for number, level in enumerate(levels, 1):
        _check_covers(level, number, variables)
    for number, (coarse, fine) in enumerate(pairwise(levels), 2):
        _check_nests(coarse, fine, number)
    return levels


def format_levels(levels: Iterable[Iterable[Iterable[int]] | str]) -> str:
    """Write levels, each a name or its groups, as `parse_levels` reads them."""
    try:
        return ";".join(
            level if isinstance(level, str) else "|".join(map(_format_group, level))
            for level in levels
        )
    except TypeError:
        raise InputError(f"Setting levels is {levels!r}. {_FORMS}") from None


def _format_group(group: Iterable[int]) -> str:
    return ",".join(map(str, group))


def _halve(grouping: Grouping) -> Grouping:
    cuts = ((group, (len(group) + 1) // 2) for group in grouping)
    return tuple(half for group, cut in cuts for half in (group[:cut], group[cut:]) if half)


def _even_levels(count: int, variables: int) -> tuple[Grouping, ...]:
    """Halve every group at each level but the last, which has single variables."""
    most = max(2, (variables - 1).bit_length())
    if not 1 <= count <= most:
        raise InputError(
            f"Setting levels is {count}, but halving {variables} variables gives 1 to {most} "
            "levels. Choose one of those, or list the groups, as in '0,1|2;0|1|2'."
        )
    levels: list[Grouping] = [(tuple(range(variables)),)]
    for _ in range(count - 1):
        levels.append(_halve(levels[-1]))
    return (*levels[1:], _parse_level("single", variables))


def _parse_level(text: str, variables: int) -> Grouping:
    everything = tuple(range(variables))
    named = {
        "halves": _halve((everything,)),
        "interleaved": (everything[::2], everything[1::2]),
        "single": tuple((variable,) for variable in everything),
    }
    if text in named:
        return named[text]
    if not re.fullmatch(r"c?\d+([,|]c?\d+)*", text):
        raise InputError(f"Setting levels has the level {text!r}. {_FORMS}")
    return tuple(tuple(map(int, re.findall(r"\d+", group))) for group in text.split("|"))


def _check_covers(level: Grouping, number: int, variables: int) -> None:
    counts = Counter(variable for group in level for variable in group)
    faults = {
        "has the unknown": [variable for variable in counts if variable >= variables],
        "repeats": [variable for variable in counts if counts[variable] > 1],
        "leaves out": [variable for variable in range(variables) if variable not in counts],
    }
    for fault, culprits in faults.items():
        if culprits:
            raise InputError(
                f"Setting levels: level {number} {fault} variable {_format_group(culprits)}. "
                f"Put each of 0 to {variables - 1} in exactly one group, or change variables."
            )


def _check_nests(coarse: Grouping, fine: Grouping, number: int) -> None:
    for group in fine:
        if not any(set(group) <= set(parent) for parent in coarse):
            raise InputError(
                f"Setting levels: group {_format_group(group)} of level {number} is not inside "
                f"one group of level {number - 1}. Order the levels from coarse to fine, and "
                "make each by splitting groups of the one before."
            )
