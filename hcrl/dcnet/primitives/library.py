"""A library: the laws that a data set admits, and the arrays that describe them.

What tells one primitive from another is data, in banks with a row for each. So a row can be
switched off or rewritten without compiling again; only a new word, layer or bank size needs that.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.names import check_unique, listed
from hcrl.dcnet.primitives.algebra import LAYERS
from hcrl.dcnet.primitives.flat import flattened
from hcrl.dcnet.primitives.law import Direction, Law
from hcrl.dcnet.primitives.seed import SEED_LIBRARY
from hcrl.dcnet.primitives.vocabulary import CUES, DIRECTIONS, FACTS, IMPLIES, TRAITS
from hcrl.dcnet.scenes.schema import Schema
from hcrl.dcnet.types import is_subtype

_GENERAL, FLAT = ("drift", "influence"), "flat"


class Bank(NamedTuple):
    """A row for each primitive.

    Attributes:
        directions: [primitive, term, direction], one-hot; an unused term is all 0.
        gains: [primitive, term, group], before training.
        needs: [primitive, fact].
        cue: [primitive, cue], one-hot.
        exclusive: [primitive, group], one-hot.
        feeds: [primitive, primitive]; whether the first's output may feed the second.
        blend: the neural channel's share in the fusion, and the symbolic one has the rest.
    """

    directions: np.ndarray
    gains: np.ndarray
    needs: np.ndarray
    cue: np.ndarray
    logit: np.ndarray
    exclusive: np.ndarray
    certain: np.ndarray
    signed: np.ndarray
    enabled: np.ndarray
    feeds: np.ndarray
    blend: np.ndarray = np.array(0.5, np.float32)


def closure(words: Sequence[object]) -> set[str]:
    """The named ones among `words`, and all that they imply."""
    found = {word for word in words if isinstance(word, str)}
    while more := {then for word, then in IMPLIES if word in found} - found:
        found |= more
    return found


def traits_needed(law: Law) -> set[str]:
    is_spatial = any(callable(direction) for direction in law.directions)
    words = [*law.directions, *law.needs, law.cue, *["space"] * is_spatial]
    return closure(words) & set(TRAITS)


def admitted_words(schema: Schema) -> list[str]:
    """The directions, facts and cues that presuppose nothing that the data lacks."""
    words = *DIRECTIONS, *FACTS, *CUES
    return [word for word in words if closure([word]) & set(TRAITS) <= set(schema.traits)]


def facts_needed(law: Law) -> list[str]:
    return [fact for fact in law.needs if fact in FACTS] + ["apart"] * ("alone" not in law.needs)


@dataclass(frozen=True, eq=False)
class Library:
    """Laws in the order of their layers.

    Attributes:
        words: directions, facts and cues to compute besides the laws' own, so that a row can be
            rewritten with them.
        least_terms: likewise, how many directions a row has room for.
    """

    laws: tuple[Law, ...]
    words: tuple[str, ...] = ()
    least_terms: int = 1

    @classmethod
    def choose(cls, schema: Schema, names: Sequence[str], own: Sequence[Law] = ()) -> "Library":
        """The seed laws in `names`, or by default all that the data admits, and `own` ones."""
        if tuple(names) == (FLAT,):
            return cls(tuple(flattened(cls.choose(schema, (), own).laws, schema)))
        if unknown := [name for name in names if name not in SEED_LIBRARY]:
            raise InputError(
                f"There is no primitive {unknown[0]!r}. Choose from: {listed(SEED_LIBRARY, 40)}."
            )
        seeds = [SEED_LIBRARY[name] for name in names or SEED_LIBRARY]
        seeds = [law for law in seeds if names or traits_needed(law) <= set(schema.traits)]
        if not names and not schema.axes and not schema.others:
            seeds = [law for law in seeds if law.name not in _GENERAL]
        for law in (*seeds, *own):
            if lacking := traits_needed(law) - set(schema.traits):
                raise InputError(
                    f"The primitive {law.name} needs data with {listed(sorted(lacking))}, and this "
                    f"has {listed(schema.traits)}. Leave it out."
                )
        check_unique([law.name for law in (*seeds, *own)], "The library")
        return cls(tuple(sorted((*seeds, *own), key=lambda law: LAYERS.index(law.layer))))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(law.name for law in self.laws)

    @cached_property
    def layers(self) -> dict[str, int]:
        """How many primitives each layer has, if any."""
        layers = [law.layer for law in self.laws]
        return {layer: layers.count(layer) for layer in dict.fromkeys(layers)}

    @cached_property
    def directions(self) -> tuple[Direction, ...]:
        return self._spoken((each for law in self.laws for each in law.directions), DIRECTIONS)

    @cached_property
    def facts(self) -> tuple[str, ...]:
        return self._spoken((fact for law in self.laws for fact in facts_needed(law)), FACTS)

    @cached_property
    def cues(self) -> tuple[str, ...]:
        return self._spoken((law.cue for law in self.laws), CUES)

    def _spoken(self, used: Iterable[Any], among: Container[str]) -> tuple[Any, ...]:
        return tuple(dict.fromkeys([*(word for word in self.words if word in among), *used]))

    @cached_property
    def terms(self) -> int:
        return max(self.least_terms, *(len(law.directions) for law in self.laws))

    def bank(self, schema: Schema) -> Bank:
        laws, groups = self.laws, len(schema.groups)
        directions = np.zeros((len(laws), self.terms, len(self.directions)), np.float32)
        gains = np.zeros((len(laws), self.terms, groups), np.float32)
        for row, law in enumerate(laws):
            for term, (direction, gain) in enumerate(law.directions.items()):
                directions[row, term, self.directions.index(direction)] = 1
                gains[row, term] = np.ravel(gain)[-1]
                gains[row, term, : bool(schema.axes)] = np.ravel(gain)[0]
        exclusive = np.array([law.exclusive or f"only {law.name}" for law in laws])
        return Bank(
            directions,
            gains,
            needs=np.array([np.isin(self.facts, facts_needed(law)) for law in laws]),
            cue=np.array([np.isin(self.cues, law.cue) for law in laws], np.float32),
            logit=np.array([law.logit for law in laws], np.float32),
            exclusive=exclusive[:, None] == np.unique(exclusive),
            certain=np.array([law.certain for law in laws]),
            signed=np.array([law.signed for law in laws]),
            enabled=np.ones(len(laws), bool),
            feeds=np.array([[is_subtype(a.returns, b.takes) for b in laws] for a in laws]),
        )
