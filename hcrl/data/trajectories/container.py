"""Episodes of entities, padded to one shape."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.io.cells import Table
from hcrl.data.names import check_unique, label, listed, positions
from hcrl.data.origin import Origin
from hcrl.data.reading import Reading
from hcrl.data.trajectories.timing import step_lengths

BY_EPISODE = ("states", "entities", "kinds", "actions", "graphs", "episodes", "steps", "rows")
# The constructor puts an array in its place.
_UNSET: Any = None


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Episodes of entities over time. Only `states` and `features` are needed.

    Episodes of very unlike size are read into several `parts`, and an array of them all is padded
    when it is asked for. Code that must scale with the rows works part by part.

    Attributes:
        states: [episode, step, entity, feature]. An entity is absent where all its features are
            NaN, and a feature that it never has is NaN throughout.
        entities, kinds: names [episode, entity], or one list for all episodes. "" is padding.
        actions: [episode, step, entity, action]; each acts between its step and the next.
        graphs: [episode, step - 1, source, target]; true where the source, as it is at that step,
            changes the target by the next.
        episodes, steps: the labels [episode] and [episode, step] that a table gives them.
        table, rows: the table that this was read from, and each state's row in it or -1.
        origin: what generated it, if hcrl did.

    Example:
        >>> data = Trajectories(np.zeros((5, 20, 2, 3)), ["x", "vx", "mass"], ["cart", "ball"])
        >>> len(data), data.entities.shape
        (5, (5, 2))
    """

    states: np.ndarray
    features: Sequence[str]
    entities: np.ndarray = _UNSET
    kinds: np.ndarray = _UNSET
    actions: np.ndarray = _UNSET
    action_names: Sequence[str] = ()
    graphs: np.ndarray | None = None
    episodes: Any = None
    steps: np.ndarray = _UNSET
    source: str = "the trajectories"
    warnings: Sequence[str] = ()
    reading: Reading = field(default_factory=Reading)
    table: Table | None = field(default=None, repr=False)
    rows: np.ndarray | None = field(default=None, repr=False)
    origin: Origin | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        states = np.asarray(self.states, np.float64)
        if states.ndim != 4 or states.shape[3] != len(self.features) or not states.size:
            raise InputError(
                f"states has shape {states.shape}. Pass an array [episode, step, entity, feature] "
                f"with {len(self.features)} features, one for each name."
            )
        count, length, size, _ = states.shape
        limits.check_entities(self.source, size)
        check_unique(self.features, self.source)
        by_entity, by_step = (count, size), (count, length)
        self._fill("states", None, states.shape, np.float64)
        self._fill("entities", [f"entity_{i}" for i in range(size)], by_entity, str)
        self._fill("kinds", "", by_entity, str)
        self._fill("actions", 0, (*states.shape[:3], len(self.action_names)), np.float64)
        self._fill("episodes", np.arange(count), (count,), str)
        self._fill("steps", np.arange(length), by_step, np.float64)
        if self.graphs is not None:
            self._fill("graphs", None, (count, length - 1, size, size), bool)
        for name in ("features", "action_names", "warnings"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if np.isinf(states).any() or not np.isfinite(self.actions).all():
            raise InputError(f"{self.source}: a state is infinite, or an action is not a number.")

    def _fill(self, name: str, default: Any, shape: tuple[int, ...], dtype: type) -> None:
        given = getattr(self, name)
        value: np.ndarray = np.asarray(default if given is None else given, dtype)
        try:
            object.__setattr__(self, name, np.broadcast_to(value, shape))
        except ValueError:
            raise InputError(f"{name} has shape {value.shape}, but states needs {shape}.") from None

    def __len__(self) -> int:
        return len(self.states)

    @property
    def parts(self) -> tuple["Trajectories", ...]:
        """Groups of episodes that share a shape."""
        return (self,)

    @property
    def places(self) -> tuple[np.ndarray, ...]:
        """For each part, the positions of its episodes among all."""
        return (np.arange(len(self)),)

    def with_parts(self, parts: Sequence["Trajectories"]) -> "Trajectories":
        """The same episodes, from a new version of each part."""
        return parts[0]

    def merged(self, arrays: Sequence[np.ndarray], empty: Any = 0) -> np.ndarray:
        """One array [episode, ...] from one for each part, padded with `empty`."""
        return arrays[0]

    def changed(self, **fields: Any) -> "Trajectories":
        """Like `dataclasses.replace` for what all episodes share, and without padding."""
        return self.with_parts([replace(part, **fields) for part in self.parts])

    @property
    def present(self) -> np.ndarray:
        """[episode, step, entity]."""
        return self.merged([~np.isnan(part.states).all(-1) for part in self.parts])

    @property
    def extents(self) -> np.ndarray:
        """[episode, 2]: at how many steps each has an entity, and how many entities it has."""
        every = (part.present for part in self.parts)
        return self.merged([np.stack([p.any(2).sum(1), p.any(1).sum(1)], 1) for p in every])

    @property
    def transitions(self) -> np.ndarray:
        """[episode]: how often an entity is seen at two steps in a row."""
        every = (part.present for part in self.parts)
        return self.merged([(each[:, 1:] & each[:, :-1]).sum((1, 2)) for each in every])

    @property
    def step_lengths(self) -> np.ndarray:
        """The distances between the labels of steps, but for pauses."""
        return step_lengths(*(part.steps for part in self.parts))

    @property
    def has_graphs(self) -> bool:
        return self.parts[0].graphs is not None

    @property
    def summary_graphs(self) -> np.ndarray:
        """[episode, source, target]: the edges of any step."""
        return self.merged([np.asarray(np.asarray(part.graphs).any(1)) for part in self.parts])

    def take(self, index: Any) -> "Trajectories":
        """The episodes at a slice or a list of positions."""
        arrays = {name: getattr(self, name) for name in BY_EPISODE}
        return replace(self, **{k: v[index] for k, v in arrays.items() if v is not None})

    def find(self, labels: Sequence[object]) -> np.ndarray:
        """The positions of the episodes with these labels."""
        found = positions([label(each) for each in labels], self.episodes.tolist())
        if None in found:
            raise InputError(
                f"{self.source} has no episode {labels[found.index(None)]}. "
                f"Choose from: {listed(self.episodes)}."
            )
        return np.array(found, int)
