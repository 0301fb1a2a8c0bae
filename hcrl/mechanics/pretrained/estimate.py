"""What is believed of a world, and of each of its episodes, while they are fitted and after."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from hcrl.mechanics.pretrained import camera, laws
from hcrl.mechanics.pretrained.factors import Values
from hcrl.mechanics.pretrained.tracks import Schema, Tracks

PRIOR = "prior.json"
# Of each body. The mass is a logarithm, and `reach` that of its radius in contact over its size.
PROPERTIES = "mass", "friction", "drag", "reach", "bounce"


class Prior(NamedTuple):
    """A mean and a deviation for each of a world's numbers, and the usual size of each residual."""

    values: dict[str, list[float]]
    scales: dict[str, float]


@cache
def packaged_prior() -> Prior:
    return Prior(**json.loads((files(__package__) / PRIOR).read_text("utf-8")))


class World(NamedTuple):
    """What all episodes share: the camera, walls, forces, and how properties are distributed."""

    schema: Schema
    values: Values
    scales: dict[str, float]

    @property
    def camera(self) -> camera.Camera:
        """Without a frame it looks straight down, and so changes nothing."""
        side = self.schema.side if self.schema.frame else 1.0
        return camera.Camera(side, *(self.values[name] for name in camera.NAMES))

    @property
    def has_forces(self) -> bool:
        return bool(self.values["profile"].any())


class Contacts(NamedTuple):
    """Blows, each within the step that starts at the rows `first` and `second`.

    One against a `wall` has the same row twice, and one between bodies has the wall -1. While a
    contact is on `trial`, it need not follow the laws closely. The values "when" and "kick" have
    its time within the step, and the changes [contact, 2] of the two velocities.
    """

    first: np.ndarray
    second: np.ndarray
    wall: np.ndarray
    trial: np.ndarray


@dataclass
class Estimate:
    """`values` has the world's, each row's "place" and "velocity", and each body's properties.

    Attributes:
        pairs: [pair, 2]; the bodies with a force between them. The value "pull" has its strength.
        are_forces_on_trial: whether forces and gravity are yet to prove themselves.
    """

    schema: Schema
    tracks: Tracks
    values: Values
    scales: dict[str, float]
    contacts: Contacts
    pairs: np.ndarray
    are_forces_on_trial: bool = True

    @property
    def world(self) -> World:
        return World(self.schema, self.values, self.scales)

    @property
    def radii(self) -> np.ndarray:
        return np.exp(self.values["size"] + self.values["reach"])

    def wall_gaps(self) -> np.ndarray:
        """[row, wall]."""
        place, radius = self.values["place"][:, None], self.radii[self.tracks.body, None]
        return laws.along(place, np.exp(1j * self.values["angle"])) - self.values["offset"] - radius

    def meetings(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At each contact: the normal towards the first, their relative velocity, and distance."""
        (first, second, wall, _), own = self.contacts, self.values
        is_pair, when = wall < 0, own["when"]
        place, velocity = (own[k][first] - is_pair * own[k][second] for k in ("place", "velocity"))
        fall = ~is_pair * own["gravity"] * when
        place = place + when * (velocity + fall / 2)
        angle, offset = (np.append(own[name], 0)[wall] for name in ("angle", "offset"))
        normal = np.where(is_pair, laws.direction(place), np.exp(1j * angle))
        return normal, velocity + fall, laws.along(place, normal) - offset

    def keep_contacts(self, which: Any) -> None:
        self.contacts = Contacts(*(each[which] for each in self.contacts))
        self.values |= {name: self.values[name][which] for name in ("when", "kick")}
