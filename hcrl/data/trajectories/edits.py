"""What interventions ask of episodes of entities, as arrays."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.interventions import Intervention
from hcrl.data.io.roles import ACTION
from hcrl.data.names import distinct, label, listed, name_key, positions
from hcrl.data.trajectories.container import Trajectories
from hcrl.data.trajectories.timing import steps_at


class Edits(NamedTuple):
    """At each step, a value becomes `scale * value + shift`, and then the world moves on.

    Attributes:
        scale, shift: [episode, step, entity, feature].
        removed: [episode, entity].
        cut: [episode, step, source, target].
        disabled: [episode, step, primitive].
    """

    scale: np.ndarray
    shift: np.ndarray
    removed: np.ndarray
    cut: np.ndarray
    disabled: np.ndarray

    @property
    def edited(self) -> np.ndarray:
        return (self.scale != 1) | (self.shift != 0)


def plan_edits(
    data: Trajectories,
    plans: Sequence[Sequence[Intervention]],
    features: Sequence[str],
    primitives: Sequence[str] = (),
) -> Edits:
    """Each episode's interventions as arrays over `features`, which may include hidden ones."""
    count, length, size, _ = data.states.shape
    shape = count, length, size, len(features)
    edits = Edits(
        np.ones(shape),
        np.zeros(shape),
        np.zeros((count, size), bool),
        np.zeros((count, length, size, size), bool),
        np.zeros((count, length, len(primitives)), bool),
    )
    present = data.present
    for index, plan in enumerate(plans):
        own = Edits(*(array[index] for array in edits))
        episode = _Episode(data, index, present[index])
        for item in plan:
            _apply(own, item, episode, features, primitives)
    return edits


def check_whole(edits: Edits, counts: Sequence[int]) -> None:
    """Refuse a fraction for the features at these places."""
    if any((each[..., list(counts)] % 1).any() for each in (edits.scale, edits.shift)):
        raise InputError(
            "A feature that the data has in whole numbers takes only whole values and factors."
        )


def check_hidden_mass(edits: Edits) -> None:
    """Refuse all but a positive factor on the last feature, which is a mass that is inferred."""
    if edits.shift[..., -1].any() or (edits.scale[..., -1] <= 0).any():
        raise InputError(
            "The run was trained without a column mass. Masses are inferred, and known only "
            "relative to each other, so multiply or divide one by a positive number: mass*=2."
        )


def with_actions(
    data: Trajectories, plans: Sequence[Sequence[Intervention]], properties: Sequence[str]
) -> tuple[Trajectories, list[list[Intervention]]]:
    """`data` with the actions that its plans set, and what is left of the plans.

    An action goes by its plain name, unless one of `properties` has that.
    """
    names = [*properties, *data.action_names, *(ACTION + name for name in data.action_names)]
    rest, parts = [list(plan) for plan in plans], []
    for part, places in zip(data.parts, data.places, strict=True):
        actions, present = part.actions.copy(), part.present
        for index, place in enumerate(places):
            episode = _Episode(part, index, present[index])
            for item in (item for item in plans[place] if item.verb.endswith("=")):
                name, column = _split(item, names)
                if column >= len(properties):
                    entity, column = episode.entity(name), column - len(properties)
                    own = actions[index, :, entity, column % len(data.action_names)]
                    _act(own, item, episode, episode.present[:, entity])
                    rest[place].remove(item)
        parts.append(replace(part, actions=actions))
    return data.with_parts(parts), rest


def _act(values: np.ndarray, item: Intervention, episode: "_Episode", present: np.ndarray) -> None:
    """Without a time, it lasts throughout."""
    steps = slice(None) if item.first is None else episode.span(item, present)
    value = item.value if item.frame is None else values[episode.step(item.frame, present)]
    scale, shift = _linear(item.verb, value)
    values[steps] = scale * values[steps] + shift


def _linear(verb: str, value: float) -> tuple[float, float]:
    scale = {"=": 0.0, "*=": value, "/=": 1 / (value or 1)}.get(verb, 1.0)
    return scale, {"=": value, "+=": value, "-=": -value}.get(verb, 0.0)


class _Episode(NamedTuple):
    data: Trajectories
    number: int
    present: np.ndarray

    @property
    def place(self) -> str:
        return f"Episode {self.data.episodes[self.number]} of {self.data.source}"

    def entity(self, name: str) -> int:
        names = self.data.entities[self.number, self.present.any(0)].tolist()
        [found] = positions([label(name)], self.data.entities[self.number].tolist())
        if found is None or not self.present[:, found].any():
            raise InputError(f"{self.place} has no entity {name!r}. It has {listed(names)}.")
        return found

    def check_feature(self, entity: int, feature: str) -> None:
        [column] = positions([feature], self.data.features)
        if column is not None and np.isnan(self.data.states[self.number, :, entity, column]).all():
            name = self.data.entities[self.number, entity]
            raise InputError(f"{self.place} gives {name} no {feature} to intervene on.")

    def step(self, value: float, present: np.ndarray) -> int:
        steps = self.data.steps[self.number]
        [found] = steps_at(steps[None], np.zeros(1, int), np.array([value]))
        if found < 0 or not present[found]:
            labels = steps[present]
            nearest = labels[np.abs(labels - value).argmin()]
            raise InputError(
                f"{self.place} has no step {value:.15g} to intervene at. Choose one from "
                f"{labels[0]:.15g} to {labels[-1]:.15g}, such as {nearest:.15g}."
            )
        return int(found)

    def span(self, item: Intervention, present: np.ndarray) -> slice:
        if item.first is None:
            first = int(present.argmax())
            return slice(first, first + 1 if item.verb.endswith("=") else None)
        first = self.step(item.first, present)
        if item.last == math.inf:
            return slice(first, None)
        return slice(first, (first if item.last is None else self.step(item.last, present)) + 1)

    def recorded(self, frame: float, entity: int, feature: str) -> float:
        [column] = positions([feature], self.data.features)
        if column is None:
            raise InputError(f"{self.place} has no record of {feature}. Give a number.")
        step = self.step(frame, self.present[:, entity])
        return float(self.data.states[self.number, step, entity, column])


def _apply(
    edits: Edits,
    item: Intervention,
    episode: _Episode,
    features: Sequence[str],
    primitives: Sequence[str],
) -> None:
    anyone = np.asarray(episode.present.any(1))
    if item.verb == "remove":
        edits.removed[episode.entity(item.subject)] = True
    elif item.verb == "cut":
        ends = episode.entity(item.subject), episode.entity(item.other)
        edits.cut[(episode.span(item, anyone), *ends)] = True
    elif item.verb == "disable":
        [found] = positions([item.other], primitives)
        if found is None:
            raise InputError(
                f"There is no primitive {item.other!r}. Choose from: {listed(primitives, 40)}."
            )
        edits.disabled[episode.span(item, anyone), found] = True
    else:
        if item.last is not None and item.verb != "=":
            raise InputError(f"{item.text!r} would compound at every step. Only '=' can be held.")
        name, feature = _split(item, features)
        entity, value = episode.entity(name), item.value
        episode.check_feature(entity, features[feature])
        if item.frame is not None:
            value = episode.recorded(item.frame, entity, features[feature])
        cells = episode.span(item, episode.present[:, entity]), entity, feature
        scale, shift = _linear(item.verb, value)
        edits.scale[cells] *= scale
        edits.shift[cells] = scale * edits.shift[cells] + shift


def _split(item: Intervention, features: Sequence[str]) -> tuple[str, int]:
    """The entity and the feature of "entity.feature". Either name may hold dots itself."""
    keys = [name_key(name) for name in features]
    for dot in (match.start() for match in re.finditer(r"\.", item.subject)):
        if (key := name_key(item.subject[dot + 1 :])) in keys:
            return item.subject[:dot].strip(), keys.index(key)
    raise InputError(
        f"{item.text!r} names no known property: write ENTITY.PROPERTY, with one of "
        f"{listed(distinct(features), 40)}."
    )
