"""Observations in time order, with what was intervened on and any ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data import arrays, limits
from hcrl.data.names import listed, positions, without
from hcrl.data.origin import Origin
from hcrl.data.reading import Reading
from hcrl.data.records import is_packed, pack, unpack
from hcrl.data.windows import places_in, window_ends

_BY_ROW = "observations", "targets", "actions", "factors", "rows", "skipped"


@dataclass(frozen=True, eq=False)
class Sequences:
    """Episodes laid end to end. Every array has one row per observation.

    The constructor checks plain arrays and brings them into the forms below. Images may also be
    grey, channels first, or floats in [0, 1] or [-1, 1]. Targets may lack their first row, as
    in CITRIS files. After construction `episodes` and `rows` are never None.

    Attributes:
        observations: [rows, sensors] float64, or [rows, height, width, channels] uint8, or both,
            as the [rows] records that `with_sensors` makes.
            Standardise sensors before casting them: float32 loses a signal on a large offset.
        observation_names: one name per sensor.
        targets: [rows, names] bool; row t's flags produced row t.
        target_names: one name per column of `targets`, without `do_`.
        episodes: [rows], counted from 0; an episode ends where the given value changes.
        actions: [rows, names] float64.
        factors: [rows, names] float64 ground truth, for scoring only.
        factor_kinds: "continuous", "circular" (radians) or "categorical" (class index) for each.
        rows: [rows], the position of each among the input's data rows. Some of those may be gone,
            and the rest in another order.
        input_rows: how many data rows the input has, if it was read from files.
        held: the sensors that report more slowly than the others, and keep their last reading.
        columns, ignored: the columns of a table, and those of the input that were not used.
        reading: the choices with which the input was read.
        labels, frames: [rows]; each row's episode as the input names it, and its place there, which
            dropped rows do not change. `places` gives them where they are None.
        skipped: [rows]; how many samples a clock shows to be missing before each, in all.
        periods: the usual step of each file's clock, where that tells the time.
        origin: what generated it, if hcrl did.

    Example:
        >>> data = Sequences([0.1, 0.9, 0.8], targets=[0, 1, 0], target_names=["valve"])
        >>> data.observations.shape, data.transitions.tolist()
        ((3, 1), [1, 2])
    """

    observations: np.ndarray
    targets: np.ndarray | None = None
    target_names: Sequence[str] = ()
    episodes: np.ndarray | None = None
    observation_names: Sequence[str] = ()
    actions: np.ndarray | None = None
    action_names: Sequence[str] = ()
    factors: np.ndarray | None = None
    factor_names: Sequence[str] = ()
    factor_kinds: Sequence[str] = ()
    source: str = "the data"
    warnings: Sequence[str] = ()
    rows: np.ndarray | None = None
    ignored: Sequence[str] = ()
    reading: Reading = field(default_factory=Reading)
    labels: np.ndarray | None = None
    frames: np.ndarray | None = None
    input_rows: int | None = None
    held: Sequence[str] = ()
    columns: Sequence[str] = ()
    skipped: np.ndarray | None = None
    periods: tuple[float, ...] = ()
    origin: Origin | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        source, checked = self.source, vars(self)  # The class is frozen, but its dict is not.
        checked["observations"], checked["observation_names"] = _observations(
            self.observations, self.observation_names, source, self.reading.stack
        )
        count = len(self)
        checked["targets"], checked["target_names"] = _targets(
            self.targets, self.target_names, count, f"{source}: targets"
        )
        checked["actions"], checked["action_names"] = _columns(
            self.actions, self.action_names, count, "a", f"{source}: actions"
        )
        place, kinds = f"{source}: factors", self.factor_kinds
        factors, names = _columns(self.factors, self.factor_names, count, "c", place)
        kinds = () if factors is None else arrays.factor_kinds(kinds, factors, names, place)
        checked.update(factors=factors, factor_names=names, factor_kinds=kinds)
        episodes = _episodes(self.episodes, count, source)
        if self.labels is None and self.episodes is not None and (episodes != self.episodes).any():
            checked["labels"] = np.asarray(self.episodes)
        rows = np.arange(count) if self.rows is None else self.rows
        rows = _vector(rows, count, f"{source}: rows").astype(np.int64)
        checked.update(episodes=episodes, rows=rows)
        checked.update({name: tuple(checked[name]) for name in ("warnings", "ignored", "held")})

    def __len__(self) -> int:
        return len(self.observations)

    @property
    def images(self) -> np.ndarray | None:
        return unpack(self.observations)[0]

    @property
    def sensors(self) -> np.ndarray | None:
        return unpack(self.observations)[1]

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one image or, where there are none, of one row of sensors."""
        return (self.observations if self.images is None else self.images).shape[1:]

    @property
    def transitions(self) -> np.ndarray:
        """The indices t such that rows t - 1 and t are in one episode."""
        return window_ends(np.asarray(self.episodes))

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """`labels` and `frames`. By default both count from 0."""
        episodes = np.asarray(self.episodes)
        labels = episodes if self.labels is None else self.labels
        return labels, places_in(episodes) if self.frames is None else self.frames

    def recordings(self) -> np.ndarray:
        """[row]: the episodes as the input has them, counted upwards. A gap ends none of these."""
        labels, frames = self.places()
        return np.r_[0, np.cumsum((labels[1:] != labels[:-1]) | (np.diff(frames) <= 0))]

    def thinned(self, rows: np.ndarray) -> "Sequences":
        """Like `take`, but each row keeps its label and its frame number."""
        labels, frames = self.places()
        return replace(self.take(rows), labels=labels[rows], frames=frames[rows])

    def take(self, rows: slice | Sequence[int] | np.ndarray) -> "Sequences":
        """Some rows, by a slice, a mask or their positions. A gap begins a new episode."""
        index = np.arange(len(self))[rows]
        breaks = (np.diff(index) != 1) | (np.diff(np.asarray(self.episodes)[index]) != 0)
        taken = {name: getattr(self, name) for name in _BY_ROW}
        taken = {name: values[index] for name, values in taken.items() if values is not None}
        episodes = np.concatenate([[0], np.cumsum(breaks)])
        return replace(self, episodes=episodes, labels=None, frames=None, **taken)


@dataclass(frozen=True, eq=False)
class Triplets:
    """Two observations, and a third that takes each factor from one of them.

    Attributes:
        observations: [triplets, 3, ...], each as in `Sequences`.
        factors: [triplets, 3, factors].
        from_second: [triplets, factors], true where the third takes the second's value.
    """

    observations: np.ndarray
    factors: np.ndarray
    from_second: np.ndarray
    factor_names: Sequence[str] = ()
    factor_kinds: Sequence[str] = ()
    source: str = "the data"

    def __post_init__(self) -> None:
        source = self.source
        observations = arrays.numeric(self.observations, f"{source}: observations")
        factors = arrays.numeric(self.factors, f"{source}: factors")
        mask = arrays.numeric(self.from_second, f"{source}: from_second")
        if (
            observations.ndim < 3
            or mask.ndim != 2
            or observations.shape[:2] != (len(mask), 3)
            or factors.shape != (len(mask), 3, mask.shape[1])
        ):
            raise InputError(
                f"{source}: observations, factors and from_second have shapes "
                f"{observations.shape}, {factors.shape} and {mask.shape}. Pass "
                "(triplets, 3, ...), (triplets, 3, factors) and (triplets, factors)."
            )
        flat = observations.reshape(3 * len(mask), *observations.shape[2:])
        flat, _ = _observations(flat, (), source)
        place = f"{source}: factors"
        names = arrays.column_names(self.factor_names, mask.shape[1], "c", place)
        vars(self).update(
            observations=flat.reshape(len(mask), 3, *flat.shape[1:]),
            factors=arrays.finite(factors, names, place),
            from_second=arrays.flags(mask, names, f"{source}: from_second"),
            factor_names=names,
            factor_kinds=arrays.factor_kinds(self.factor_kinds, factors, names, place),
        )

    def __len__(self) -> int:
        return len(self.observations)


def conform(data: Sequences, observation_names: Sequence[str], shape: Sequence[int]) -> Sequences:
    """Bring `data` into the layout of earlier data, which had these sensors and this `shape`.

    Sensors are matched by name and put in order; what is extra is ignored with a warning.
    """
    shape, has_images = tuple(shape), len(shape) > 1
    if data.shape != shape if has_images else data.sensors is None:
        raise InputError(
            f"{data.source} holds {_in_words(data.shape)}, but the earlier data held "
            f"{_in_words(shape)}. Record every file with the same sensors or camera, and read it "
            "with the same --stack and --side."
        )
    if tuple(observation_names) == data.observation_names and data.shape == shape:
        return data
    if missing := without(observation_names, data.observation_names):
        remedy = "Add or rename the columns."
        if not without(missing, (*data.factor_names, *data.ignored, *data.action_names)):
            remedy = "Leave out the option that gives it another role, or fit again with that."
        raise InputError(
            f"{data.source} has no observation named {listed(missing)}, which the earlier data "
            f"had; it has {listed(data.observation_names) or 'only images'}. {remedy}"
        )
    order = np.array(positions(observation_names, data.observation_names))
    sensors = np.asarray(data.sensors)[:, order] if len(order) else None
    extra = without(data.observation_names, observation_names)
    unused = extra + ["the images"] * (data.images is not None and not has_images)
    warning = f"{data.source}: ignored {listed(unused)}, which the earlier data did not have."
    return replace(
        data,
        observations=pack(data.images if has_images else None, sensors),
        observation_names=observation_names,
        ignored=(*data.ignored, *extra),
        warnings=(*data.warnings, warning) if unused else data.warnings,
    )


def _in_words(shape: tuple[int, ...]) -> str:
    return f"{shape[0]} sensors" if len(shape) == 1 else f"images of shape {shape}"


def _observations(
    values: Any, names: Sequence[str], source: str, stack: int | None = None
) -> tuple[np.ndarray, tuple[str, ...]]:
    place = f"{source}: observations"
    if is_packed(values):
        if values.ndim != 1 or values["image"].ndim != 4 or values["image"].dtype != np.uint8:
            raise InputError(f"{place} must be one record a row, as `with_sensors` makes them.")
        return values, _observations(values["sensors"], names, source)[1]
    array = arrays.numeric(values, place)
    if not 1 <= array.ndim <= 4 or array.size == 0:
        raise InputError(
            f"{place} has shape {array.shape}. Pass at least one row, as (rows, sensors) "
            "or (rows, height, width, channels)."
        )
    limits.check_rows(source, len(array))
    if array.ndim > 2:
        return arrays.images(array, place, limits.CHANNELS if (stack or 1) > 1 else 4), ()
    array = arrays.matrix(array, len(array), place)
    names = arrays.column_names(names, array.shape[1], "x", place)
    return arrays.finite(array, names, place), names


def _columns(
    values: Any, names: Sequence[str], count: int, prefix: str, place: str
) -> tuple[np.ndarray | None, tuple[str, ...]]:
    array = np.empty((count, 0)) if values is None else arrays.matrix(values, count, place)
    names = arrays.column_names(names, array.shape[1], prefix, place)
    return (arrays.finite(array, names, place) if names else None), names


def _targets(
    values: Any, names: Sequence[str], count: int, place: str
) -> tuple[np.ndarray | None, tuple[str, ...]]:
    array = np.empty((count, 0)) if values is None else arrays.numeric(values, place)
    missing_rows = int(array.shape[:1] == (count - 1,))
    array = arrays.matrix(array, count - missing_rows, place)
    names = arrays.column_names(names, array.shape[1], "c", place)
    if not names:
        return None, ()
    return np.pad(arrays.flags(array, names, place), ((missing_rows, 0), (0, 0))), names


def _episodes(values: Any, count: int, source: str) -> np.ndarray:
    if values is None:
        return np.zeros(count, np.int64)
    labels = _vector(values, count, f"{source}: episodes")
    if (missing := labels != labels).any():
        raise InputError(
            f"{source}: episodes, row {missing.argmax()} is NaN. Give every row its episode."
        )
    return np.concatenate([[0], np.cumsum(labels[1:] != labels[:-1])]).astype(np.int64)


def _vector(values: Any, count: int, place: str) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != (count,):
        raise InputError(
            f"{place} has shape {array.shape}, but ({count},) is needed. "
            "Give one value for each observation."
        )
    return array
