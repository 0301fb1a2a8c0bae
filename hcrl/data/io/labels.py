"""The columns that say which recording a row belongs to: an episode, a subject, an environment."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.data.io.cells import Table
from hcrl.data.io.roles import EPISODE, PLAIN_LABEL, Role, is_text, role_by_name
from hcrl.data.names import label, name_key, typed, words

# Recordings that take turns more often than this are interleaved.
SHORTEST_BLOCK = 5
_SAMPLED_SENSORS = 20


def names_in(table: Table, column: str, *, needed: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Each row's index into a column's names, in their order of appearance, and those names."""
    codes, texts = table.texts(column)
    spelt = np.array([label(text) for text in texts])
    merged, _ = pd.factorize(np.array([name_key(text) for text in spelt]))
    if needed:
        table.refuse((spelt == "")[codes], column, f"Give every row its {name_key(column)}.")
    return merged[codes], spelt[np.unique(merged, return_index=True)[1]]


def combined(*codes: np.ndarray) -> np.ndarray:
    """One index for each combination of values, in their order of appearance."""
    total = np.zeros(len(codes[0]), np.int64)
    for each in codes:
        own, distinct = pd.factorize(each, use_na_sentinel=False)
        total, _ = pd.factorize(total * len(distinct) + own)
    return total


def groups_by(
    table: Table, columns: Sequence[str], *, needed: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Like `names_in`, for several columns together. Those that never change are not named."""
    found = [
        names_in(table, name, needed=needed or bool(EPISODE.fullmatch(words(name))))
        for name in columns
    ]
    found = [_carried_down(*each) for each in found]
    found = [each for each in found if len(each[1]) > 1] or found[:1]
    codes = combined(np.zeros(len(table), int), *(own for own, _ in found))
    first = np.unique(codes, return_index=True)[1]
    parts = zip(*(names[own[first]] for own, names in found), strict=True)
    return codes, np.array(["/".join(each) for each in parts] or ["0"])


def _carried_down(codes: np.ndarray, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A label that stands only on its first row, as in a spreadsheet, holds until the next."""
    given = (names != "")[codes]
    if given.all() or not given[0] or given.sum() >= len(names):
        return codes, names
    return np.cumsum(given) - 1, names[codes[given]]


def _take_turns(codes: np.ndarray) -> bool:
    """Whether labels come round in one order, row by row."""
    count = codes.max() + 1
    return is_interleaved(codes) and bool(np.mean(codes[count:] == codes[:-count]) > 0.9)


def is_interleaved(codes: np.ndarray) -> bool:
    blocks = 1 + np.count_nonzero(np.diff(codes))
    return bool(blocks > codes.max() + 1 and len(codes) < SHORTEST_BLOCK * blocks)


def is_label(table: Table, name: str) -> bool:
    """Whether a column that is named like a label plainly holds one. `run` may be a switch."""
    if EPISODE.fullmatch(spelt := words(name)):
        return True
    codes, names = names_in(table, name, needed=False)
    if len(names) == len(codes) > 2:
        return False
    is_stated = spelt.endswith((" id", " index", " idx")) or bool(PLAIN_LABEL.fullmatch(spelt))
    is_other_id = role_by_name(name) is Role.IDENTIFIER
    if is_interleaved(codes):
        return _take_turns(codes) or (is_stated and not is_other_id)
    blocks = 1 + int(np.count_nonzero(np.diff(codes)))
    if is_other_id and blocks > 3 * len(names):  # Such as the id of a mode.
        return False
    is_plain = blocks == len(names) or is_stated or is_text(table, name)
    is_given_once = len(_carried_down(codes, names)[1]) < len(names)
    return len(names) == 1 or (2 * len(names) <= len(codes) and (is_plain or is_given_once))


def refuse_unsure(table: Table, name: str) -> None:
    """Refuse a column with a label's name that may name recordings which take turns at random."""
    codes, names = names_in(table, name, needed=False)
    counts = np.bincount(codes)
    is_balanced = len(names) > 2 and counts.min() > 0.8 * counts.max()
    is_likely = words(name).endswith("id") or is_text(table, name) or is_balanced
    if is_likely and "" not in names and is_interleaved(codes) and 5 * len(names) <= len(codes):
        raise InputError(_either(table, name, "changes from row to row"))


def refuse_hidden(table: Table, names: Sequence[str], sensors: Sequence[str]) -> None:
    """Refuse a column of any name by which the sensors fall apart into much smoother series."""
    columns = [table.parse(name)[0] for name in sensors[:_SAMPLED_SENSORS]]
    values = pd.DataFrame(np.transpose(columns)).replace([-np.inf, np.inf], np.nan)
    for name in names if columns else ():
        codes, labels = names_in(table, name, needed=False)
        if "" in labels or 5 * len(labels) > len(codes) or not is_interleaved(codes):
            continue
        within, across = (each.diff().abs().median() for each in (values.groupby(codes), values))
        if (within < across / 2).mean() > 0.5:
            raise InputError(_either(table, name, "changes from row to row"))


def panel_label(
    table: Table, names: Sequence[str], groups: np.ndarray, times: np.ndarray
) -> str | None:
    """The column, among `names`, that tells apart the rows of a group which share a time."""
    moments = combined(groups, times)
    count = moments.max() + 1
    if 4 * count > 3 * len(times):
        return None
    for name in names:
        is_word, values = is_text(table, name), table.parse(name)[0]
        if not is_word and (values % 1 != 0).any():
            continue
        codes, labels = names_in(table, name, needed=False)
        if 2 * len(labels) > len(codes) or combined(moments, codes).max() + 1 < len(codes):
            continue
        if is_word or role_by_name(name) is not Role.OBSERVATION:
            return name
        if not is_interleaved(codes):
            if np.ptp(values) + 1 == len(labels):
                return name
        elif len(labels) * count <= 1.25 * len(codes):
            raise InputError(_either(table, name, "tells apart the rows that share a time"))
    return None


def _either(table: Table, name: str, reason: str) -> str:
    return (
        f"{table.source}: {name} {reason}. If it names separate recordings, pass "
        f"--roles {typed([f'episode={name}'])}. If all rows are of one, pass "
        f"--ignore {typed([name])}."
    )
