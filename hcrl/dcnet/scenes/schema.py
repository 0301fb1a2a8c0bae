"""The role of each feature, found from how it changes and never from its name."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

HIDDEN = ("mass", "friction")
HISTORY = 2


@dataclass(frozen=True)
class Schema:
    """The layout of the model's state: positions, their rates, others, counts, statics, hidden.

    Attributes:
        features: the data's features. The other tuples of numbers index them.
        positions, rates: the axes of space. Without rates, the positions' last changes stand in.
        others: the other continuous features that change.
        counts: those that change between a few whole numbers.
        statics: those that never change within an episode.
        labels: which of the statics are whole numbers, by which entities may be linked.
        traits: what the data has, such as "space" or "floor". A floor is on the last axis.
    """

    features: tuple[str, ...]
    actions: tuple[str, ...]
    kinds: tuple[str, ...]
    positions: tuple[int, ...]
    rates: tuple[int, ...]
    others: tuple[int, ...]
    counts: tuple[int, ...]
    statics: tuple[int, ...]
    labels: tuple[int, ...]
    traits: tuple[str, ...] = ()

    @property
    def axes(self) -> int:
        return len(self.positions)

    @property
    def position(self) -> slice:
        return slice(0, self.axes)

    @property
    def rate(self) -> slice:
        return slice(self.axes, 2 * self.axes)

    @property
    def other(self) -> slice:
        return slice(self.rate.stop, self.rate.stop + len(self.others))

    @property
    def count(self) -> slice:
        return slice(self.other.stop, self.other.stop + len(self.counts))

    @property
    def static(self) -> slice:
        return slice(self.changing, self.changing + len(self.statics))

    @property
    def changing(self) -> int:
        """How many of the state's values change, and so have effects on them."""
        return self.count.stop

    @property
    def width(self) -> int:
        return self.static.stop + len(HIDDEN)

    @property
    def roles(self) -> dict[str, tuple[str, ...]]:
        """The features in each role, and the actions, by name."""
        roles = "positions", "rates", "others", "counts", "statics"
        named = {role: tuple(self.features[i] for i in getattr(self, role)) for role in roles}
        return named | {"actions": self.actions}

    @cached_property
    def columns(self) -> np.ndarray:
        """The feature behind each value of the state but the hidden; a derived rate's position."""
        rates = self.rates or self.positions
        return np.array([*self.positions, *rates, *self.others, *self.counts, *self.statics], int)

    @cached_property
    def places(self) -> np.ndarray:
        """Each feature's place in the state."""
        return np.unique(self.columns, return_index=True)[1]

    @cached_property
    def groups(self) -> np.ndarray:
        """One-hot [group, changing value]: the position, the rate, and each other value alone."""
        space = [0] * self.axes + [1] * self.axes
        first = 2 * bool(self.axes)
        index = np.array([*space, *range(first, first + self.changing - len(space))])
        return (np.arange(index.max() + 1)[:, None] == index).astype(np.float32)

    @cached_property
    def is_count(self) -> np.ndarray:
        """[changing value]."""
        return np.arange(self.changing) >= self.count.start
