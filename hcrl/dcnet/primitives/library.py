"""A library: the primitives that a data set admits, and the arrays that describe them.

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
from hcrl.dcnet.primitives.primitive import LAYERS, Direction, Primitive
from hcrl.dcnet.primitives.seed import SEED_LIBRARY, flattened
from hcrl.dcnet.primitives.vocabulary import CUES, DIRECTIONS, FACTS, IMPLIES, TRAITS
from hcrl.dcnet.scenes.schema import Schema
from hcrl.dcnet.types import is_subtype

_GENERAL, FLAT = ("drift", "influence"), "flat"


class Bank(NamedTuple):
    """A row for each primitive.

    Attributes:
        directions: [primitive, term, direction], one-hot; an unused term is all 0. After the
            library's directions comes one for each primitive that computes its own effect.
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


def closure(words: Iterable[str]) -> set[str]:
    """`words`, and all that they imply."""
    found = set(words)
    while more := {then for word, then in IMPLIES if word in found} - found:
        found |= more
    return found


def traits_needed(law: Primitive) -> set[str]:
    """What the data must have for it."""
    words = [word for leaf in law.leaves for word in (*leaf.directions, *leaf.needs, leaf.cue)]
    return closure(["space" if callable(word) else word for word in words]) & set(TRAITS)


def admitted_words(schema: Schema) -> list[str]:
    """The directions, facts and cues that presuppose nothing that the data lacks."""
    words = *DIRECTIONS, *FACTS, *CUES
    return [word for word in words if closure([word]) & set(TRAITS) <= set(schema.traits)]


def facts_needed(law: Primitive) -> list[str]:
    """What must hold of a pair for it to fire."""
    facts = [fact for fact in law.needs if fact in FACTS]
    return facts if law.is_alone else [*facts, "apart"]


def _check(law: Primitive, schema: Schema) -> None:
    """Refuse what cannot be trained on such data."""
    if lacking := traits_needed(law) - set(schema.traits):
        raise InputError(
            f"The primitive {law.name} needs data with {listed(sorted(lacking))}, and this "
            f"has {listed(schema.traits)}. Leave it out."
        )
    if "/" in law.name and (law.init or law.parts):
        raise InputError(f"The name of the primitive {law.name} may not hold '/'. Rename it.")
    if law.operator == "+":
        apart = "Give them as separate primitives, whose effects add up too."
        if law.parts[0].is_alone != law.parts[1].is_alone:
            raise InputError(f"In {law.name}, one part acts alone and one from another. {apart}")
        if schema.counts and any(part.leaves[-1].layer != "physical" for part in law.parts):
            raise InputError(f"The parts of {law.name} move counts, so cannot be one node. {apart}")
    for part in law.parts:
        _check(part, schema)


@dataclass(frozen=True, eq=False)
class Library:
    """Primitives in the order of their layers.

    Attributes:
        words: directions, facts and cues to compute besides the laws' own, so that a row can be
            rewritten with them.
        least_terms: likewise, how many directions a row has room for.
    """

    laws: tuple[Primitive, ...]
    words: tuple[str, ...] = ()
    least_terms: int = 1

    @classmethod
    def choose(
        cls, schema: Schema, names: Sequence[str], own: Sequence[Primitive] = ()
    ) -> "Library":
        """The `own` primitives, and the seeds in `names` or else all that the data admits."""
        if tuple(names) == (FLAT,):
            return cls(tuple(flattened(cls.choose(schema, (), own).laws, schema)))
        known = SEED_LIBRARY | {law.name: law for law in own}
        if unknown := [name for name in names if name not in known]:
            raise InputError(
                f"There is no primitive {unknown[0]!r}. Choose from: {listed(known, 40)}."
            )
        seeds = [known[name] for name in names] or [
            law
            for law in SEED_LIBRARY.values()
            if traits_needed(law) <= set(schema.traits)
            and (schema.axes or schema.others or law.name not in _GENERAL)
        ]
        laws = [*seeds, *(law for law in own if law not in seeds)]
        for law in laws:
            _check(law, schema)
        check_unique([law.name for law in laws], "The library")
        # A run finds its code again by name, so one name may not stand for different code.
        code = {(leaf.name, leaf.functions) for law in laws for leaf in law.leaves}
        check_unique([name for name, functions in code if functions], "The primitives' parts")
        return cls(tuple(sorted(laws, key=lambda law: LAYERS.index(law.layer))))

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
        return self._with_words((each for law in self.laws for each in law.directions), DIRECTIONS)

    @cached_property
    def facts(self) -> tuple[str, ...]:
        return self._with_words((fact for law in self.laws for fact in facts_needed(law)), FACTS)

    @cached_property
    def cues(self) -> tuple[str, ...]:
        return self._with_words((law.cue for law in self.laws), CUES)

    def _with_words(self, used: Iterable[Any], among: Container[str]) -> tuple[Any, ...]:
        return tuple(dict.fromkeys([*(word for word in self.words if word in among), *used]))

    @cached_property
    def terms(self) -> int:
        return max(self.least_terms, *(len(law.directions) for law in self.laws))

    def bank(self, schema: Schema) -> Bank:
        laws, groups = self.laws, len(schema.groups)
        computed = [row for row, law in enumerate(laws) if not law.directions]
        width = len(self.directions) + len(computed)
        directions = np.zeros((len(laws), self.terms, width), np.float32)
        gains = np.zeros((len(laws), self.terms, groups), np.float32)
        for column, row in enumerate(computed, len(self.directions)):
            directions[row, 0, column] = gains[row, 0] = 1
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
            feeds=np.array([[is_subtype(a.output_type, b.input_type) for b in laws] for a in laws]),
        )
