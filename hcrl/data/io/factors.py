"""A table's columns of ground truth."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hcrl.data.io import spelling
from hcrl.data.io.cells import Table
from hcrl.data.io.gaps import find_codes
from hcrl.data.names import name_key, natural_key
from hcrl.data.reading import Reading

COMMON_CLASS = 5


class Factors(NamedTuple):
    """`classes` holds the labels behind the indices of each categorical factor."""

    values: np.ndarray
    kinds: list[str]
    classes: dict[str, tuple[str, ...]]
    notes: list[str]


def read_factors(table: Table, names: Sequence[str], reading: Reading) -> Factors:
    """A column of words is categorical."""
    given = {name_key(name): kind for name, kind in reading.factors.items()}
    values, classes = np.empty((len(table), len(names))), dict(reading.classes)
    kinds, notes = [], list[str]()
    for i, name in enumerate(names):
        key = name_key(name)
        numbers, unread = table.parse(name)
        words = key in classes or (unread.any() and np.isnan(numbers).all())
        kind = given[key] or ("categorical" if words else "continuous")
        if kind == "categorical":
            values[:, i], classes[key] = _class_indices(table, name, classes.get(key, ()))
            notes += _class_notes(table, name, values[:, i])
        else:
            values[:, i] = table.complete(name)
            remedy = "That is a fill code: delete the row, or pass --missing none if it is true."
            table.refuse(find_codes(numbers, reading.missing), name, remedy)
        kinds.append(kind)
    return Factors(values, kinds, classes, notes)


def _class_notes(table: Table, name: str, indices: np.ndarray) -> Iterator[str]:
    """A word that only one row has, among classes that are common, may be misspelt."""
    _, first, counts = np.unique(indices, return_index=True, return_counts=True)
    if table.is_text(name) and counts.min() == 1 and counts.max() >= COMMON_CLASS:
        row = first[counts.argmin()]
        word = table.frame[name].iloc[row]
        yield f'{table.place(row)}: no other {name} is "{word}". Check its spelling.'


def _class_indices(
    table: Table, name: str, known: tuple[str, ...]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Known labels keep their index; new ones follow in natural order."""
    codes, texts = table.texts(name)
    decimal = table.decimal if table.is_text(name) else "."
    labels = [_label(text, decimal) for text in texts]
    table.refuse(np.array([not label for label in labels])[codes], name, "Give every row a class.")
    classes = (*known, *sorted(set(labels) - set(known), key=natural_key))
    index = {label: i for i, label in enumerate(classes)}
    return np.array([index[label] for label in labels])[codes], classes


def _label(text: str, decimal: str) -> str:
    """One spelling for each class: 1 and 1.0 are the same, and so are Cube and cube."""
    value = None if spelling.is_word(text) else spelling.number(text, decimal)
    return name_key(text) if value is None or np.isnan(value) else f"{value:.15g}"
