"""What the features of some data are taken for, and its episodes as rows of a body at a step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from hcrl.core.errors import InputError
from hcrl.data.names import among, listed, name_key, without, words
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.scenes.encoding import columns_of
from hcrl.mechanics.layout import Layout, agreement, find_layout
from hcrl.mechanics.motion import lifetimes

COLOURS = "red", "green", "blue"
# Motion is planar if a third coordinate varies by less than this share of the others.
_FLAT, _MOST_TRAITS = 0.05, 12
# In radii: a track that bends less from step to step does not shake.
_SMOOTH = 0.01


@dataclass(frozen=True)
class Schema:
    """The model's lengths are the data's, less `origin`, in `unit`s.

    Attributes:
        radius, mass: the features that give those, or "".
        others: the further features that change. The model gives only an apparent radius.
        traits, means, spreads: the statics that properties may depend on, with their usual values.
        speed, tick: a typical speed in the model's units, and a step's time in those of the rates.
        frame: the picture's width and height, if positions are its pixels.
    """

    features: tuple[str, ...]
    positions: tuple[str, ...]
    rates: tuple[str, ...]
    others: tuple[str, ...]
    statics: tuple[str, ...]
    radius: str
    mass: str
    kinds: tuple[str, ...]
    traits: tuple[str, ...]
    means: tuple[float, ...]
    spreads: tuple[float, ...]
    origin: tuple[float, ...]
    unit: float
    speed: float
    tick: float
    frame: tuple[int, ...]

    @property
    def side(self) -> float:
        return max(self.frame) / self.unit

    def vectors(self, data: Trajectories, names: tuple[str, ...]) -> np.ndarray:
        return data.states[..., columns_of(names, data.features)] @ [1, 1j]

    def column(self, data: Trajectories, name: str) -> np.ndarray:
        return data.states[..., columns_of([name], data.features)[0]]


def _plane_axes(states: np.ndarray, layout: Layout) -> list[int]:
    """Which two of the positions span the motion, if two do."""
    spans = np.array([np.nanstd(states[..., i]) for i in layout.positions])
    is_flat = len(spans) == 2 or (len(spans) == 3 and spans.min() <= _FLAT * spans.max())
    return sorted(np.argsort(-spans)[:2].tolist()) if is_flat else []


def is_planar(data: Trajectories, layout: Layout) -> bool:
    """Whether nothing changes but places on a plane and their rates, and a height that jitters."""
    if layout.actions or layout.poses or not _plane_axes(states := data.parts[0].states, layout):
        return False
    moving = max(np.nanstd(states[..., i]) for i in (*layout.positions, *layout.rates))
    is_height = (words(data.features[i]).endswith("z") for i in layout.others)
    return all(is_height) and all(np.nanstd(states[..., i]) < _FLAT * moving for i in layout.others)


def find_schema(data: Trajectories, space: tuple[str, ...] = (), frame: tuple = ()) -> Schema:
    """Of episodes in one part. It refuses motion that is not in a plane."""
    features, states = tuple(data.features), data.states
    if not (np.fmax.reduce(states, 1) > np.fmin.reduce(states, 1)).any():
        raise _nothing_moves(data)
    layout = find_layout(data, ("x", "y") if frame else space)
    if not (axes := _plane_axes(states, layout)):
        raise InputError(
            f"The pretrained model is for motion in a plane, and {data.source} has the positions "
            f"{listed(layout.roles['positions']) or 'none'}. Name two with --set space=NAME,NAME, "
            "or leave the setting model out."
        )
    positions, rates = (
        tuple(features[own[k]] for k in axes if own) for own in (layout.positions, layout.rates)
    )
    rates = () if frame else rates
    place = states[..., columns_of(positions, features)]
    step = typical_step(place @ [1, 1j])
    if not step:
        raise _nothing_moves(data)
    statics = [name for name in layout.roles["statics"] if name not in positions]
    radius = next((n for n in (features if frame else statics) if name_key(n) == "radius"), "")
    sizes = states[..., features.index(radius)] if radius else np.zeros(0)
    radius = radius if (sizes > 0).any() else ""
    unit = float(np.median(sizes[sizes > 0])) if radius else _usual_radius(place @ [1, 1j], step)
    mass = "" if layout.mass is None else layout.roles["statics"][layout.mass]
    values = np.fmax.reduce(states, 1)[data.present.any(1)]
    spread = {n: np.nan_to_num(np.nanstd(values[:, features.index(n)])) for n in statics}
    traits = [n for n in without(statics, [radius, mass, *COLOURS]) if spread[n]][:_MOST_TRAITS]
    changes = np.diff(place, axis=1)
    return Schema(
        features=features,
        positions=positions,
        rates=rates,
        others=tuple(without(features, [*positions, *rates, *statics])),
        statics=tuple(statics),
        radius=radius,
        mass=mass,
        kinds=tuple(sorted({name_key(kind) for kind in data.kinds.ravel().tolist()} - {""})),
        traits=tuple(traits),
        means=tuple(float(np.nanmean(values[:, features.index(n)])) for n in traits),
        spreads=tuple(float(spread[n]) for n in traits),
        origin=tuple(
            (np.subtract(frame, 1) / 2 if frame else np.nanmean(place, (0, 1, 2))).tolist()
        ),
        unit=unit,
        speed=step / unit,
        tick=agreement(changes, states[..., columns_of(rates, features)])[1] if rates else 1.0,
        frame=tuple(frame),
    )


def _nothing_moves(data: Trajectories) -> InputError:
    return InputError(f"Nothing moves in {data.source}. Give a recording in which things do.")


def typical_step(place: np.ndarray) -> float:
    """The median by distance covered, which neither jitter nor rest sways."""
    span = min(3, place.shape[1] - 1)
    strides = np.abs(place[:, span:] - place[:, :-span]) / span
    if not (strides := np.sort(strides[strides > 0])).size:
        return 0.0
    covered = np.minimum(strides, np.quantile(strides, 0.98)).cumsum()
    return float(strides[np.searchsorted(covered, covered[-1] / 2)])


def _usual_radius(place: np.ndarray, step: float) -> float:
    """Half the distance at which pairs suddenly part; without any, less than any came to."""
    first, second = np.triu_indices(min(place.shape[2], 32), 1)
    apart = np.abs(place[..., first] - place[..., second])
    if not (apart > 0).any():
        return 3 * step
    before, now, after = apart[:, :-2], apart[:, 1:-1], apart[:, 2:]
    turns = now[
        (now > 0) & (now <= before) & (now <= after) & (before + after - 2 * now > step / 4)
    ]
    least = apart[apart > 0].min()
    near = turns[turns < 1.5 * least]
    return float(np.median(near) / 2 if near.size else min(0.4 * least, 5 * step))


@dataclass(frozen=True, eq=False)
class Tracks:
    """A row for each body and step, from the body's first sight to its last, in the model's units.

    Attributes:
        episode, slot, traits, log_mass: for each body; the last is 0 unless the data gives it.
        signs: [body, static trait]; 0 for a value that is small beside the usual spread.
        body, step, place, rate, log_width: for each row. What was not measured is NaN.
        is_whole: false for a row in which a video shows only a part of the body.
    """

    episodes: int
    episode: np.ndarray
    slot: np.ndarray
    traits: np.ndarray
    signs: np.ndarray
    log_mass: np.ndarray
    body: np.ndarray
    step: np.ndarray
    place: np.ndarray
    rate: np.ndarray
    log_width: np.ndarray
    is_whole: np.ndarray

    @cached_property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Each body's first row and its last."""
        first = np.searchsorted(self.body, np.arange(len(self.episode) + 1))
        return first[:-1], first[1:] - 1

    @cached_property
    def moves(self) -> np.ndarray:
        """The rows that have a next one."""
        return np.flatnonzero(np.diff(self.body) == 0)

    @cached_property
    def time(self) -> np.ndarray:
        """A number for each row that only those of the same episode and step share."""
        return self.episode[self.body] * (self.step.max() + 1) + self.step

    @cached_property
    def jitter(self) -> np.ndarray:
        """For each row, how many times more than is usual its track shakes about then."""
        rows = np.arange(len(self.body))
        bends = np.abs(
            self.place[self.shifted(rows, -1)] - 2 * self.place + self.place[self.shifted(rows, 1)]
        )
        if not (bends > 0).any():
            return np.ones(len(rows))
        usual = np.median(bends[bends > 0])
        around = np.nan_to_num(bends, nan=usual)[self.shifted(rows[:, None], np.arange(-10, 11))]
        return np.sqrt(0.5 + 0.5 * (np.median(around, 1) / max(usual, _SMOOTH)) ** 2)

    def shifted(self, rows: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
        """The rows so many steps on, as far as their bodies last."""
        return np.clip(rows + steps, *(end[self.body[rows]] for end in self.ends))

    def near(self, place: np.ndarray, distance: float) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of rows that are so close at one step. The first has the earlier body."""
        points = np.c_[place.real, place.imag, 2 * distance * self.time]
        pairs = KDTree(points).query_pairs(distance, output_type="ndarray")
        return tuple(pairs[np.lexsort(pairs.T[::-1])].T)


def tracks_of(data: Trajectories, schema: Schema) -> Tracks:
    """Of episodes in one part."""
    if missing := without(schema.features, data.features):
        needed = [*schema.positions, *schema.rates, schema.radius, schema.mass]
        if missing := among(missing, needed):
            raise InputError(f"{data.source} has no {listed(missing)}, which the run needs.")
    place = (schema.vectors(data, schema.positions) - complex(*schema.origin)) / schema.unit
    alive = lifetimes(np.isfinite(place))
    bodies = np.nonzero(alive.any(1))
    body, step = np.nonzero(alive.swapaxes(1, 2)[bodies])
    cells = bodies[0][body], step, bodies[1][body]

    def column(name: str) -> np.ndarray:
        is_there = bool(among([name], data.features))
        return schema.column(data, name) if is_there else np.full(alive.shape, np.nan)

    def log(values: np.ndarray) -> np.ndarray:
        return np.log(np.where(values > 0, values, np.nan))

    keys = np.array([name_key(kind) for kind in data.kinds[bodies].tolist()], str)
    statics = np.zeros((len(keys), len(schema.traits))) + schema.means
    for k, name in enumerate(schema.traits):
        own = np.fmax.reduce(column(name), 1)[bodies]
        statics[:, k] = np.where(np.isnan(own), statics[:, k], own)
    log_mass = log(np.fmax.reduce(column(schema.mass), 1)[bodies])
    rate = schema.vectors(data, schema.rates) if schema.rates else place * np.nan
    return Tracks(
        episodes=len(data),
        episode=bodies[0],
        slot=bodies[1],
        traits=np.c_[
            keys[:, None] == np.array(schema.kinds, str),
            (statics - schema.means) / schema.spreads / 2,
        ],
        signs=np.sign(statics) * (np.abs(statics) > np.multiply(schema.spreads, 0.7)),
        log_mass=np.nan_to_num(log_mass),
        body=body,
        step=step,
        place=place[cells],
        rate=rate[cells] * schema.tick / schema.unit,
        log_width=log(column(schema.radius)[cells] / schema.unit),
        is_whole=column("whole")[cells] != 0,
    )
