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
    def has_charges(self) -> bool:
        return bool(self.values["charges"].any())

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

    def expected_signs(self, pairs: np.ndarray) -> np.ndarray:
        """1 for pairs that should repel and -1 for those that attract, if a trait is a charge."""
        return self.tracks.signs[pairs].prod(1) @ self.values["charges"]

    def wall_gaps(self) -> np.ndarray:
        """[row, wall]."""
        place, radius = self.values["place"][:, None], self.radii[self.tracks.body, None]
        return laws.along(place, np.exp(1j * self.values["angle"])) - self.values["offset"] - radius

    def meetings(self) -> laws.Meeting:
        """At each contact."""
        (first, second, wall, _), own = self.contacts, self.values
        states = [own[name][rows] for rows in (first, second) for name in ("place", "velocity")]
        line = (np.append(own[name], 0)[wall] for name in ("angle", "offset"))
        pairs = laws.meeting(own["when"], *states)
        walls = laws.wall_meeting(own["when"], *states[:2], *line, own["gravity"])  # type: ignore[call-arg]
        return laws.Meeting(*(np.where(wall < 0, a, b) for a, b in zip(pairs, walls, strict=True)))

    def keep_contacts(self, which: Any) -> None:
        self.contacts = Contacts(*(each[which] for each in self.contacts))
        self.values |= {name: self.values[name][which] for name in ("when", "kick")}
