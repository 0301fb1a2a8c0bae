"""The factors of an estimate: its measurements, its laws of motion and contact, and its priors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hcrl.mechanics.pretrained import camera, laws
from hcrl.mechanics.pretrained.estimate import PROPERTIES, Estimate, Prior
from hcrl.mechanics.pretrained.factors import Factor, Term, residuals

# Widths repeat their errors for many frames, so each counts for little.
_WIDTH_WEIGHT = 0.1
# In sums of radii: how close two bodies are when they may hide or shade each other.
_CROWDED = 1.4
# How far a contact on trial may be from touching, and from the law, and a force's strength from 0.
_TRIAL_GAP, _TRIAL_LAW, _TRIAL_PULL = 0.4, 2.0, 0.3


def widths(estimate: Estimate) -> list[Factor]:
    """Apparent sizes, which show the perspective. Of a constant one, the middle row counts."""
    tracks, side = estimate.tracks, estimate.schema.side
    is_known = np.isfinite(tracks.log_width + tracks.place.real)
    is_constant = np.bincount(tracks.body, np.abs(np.diff(tracks.log_width, append=np.nan)) > 0) < 2
    middle = np.add(*tracks.ends) // 2
    is_known &= ~is_constant[tracks.body] | np.isin(np.arange(len(is_known)), middle)
    rows = np.flatnonzero(is_known)

    def error(size: np.ndarray, *view: Any) -> np.ndarray:
        expected = camera.Camera(side, *view).log_width(tracks.place[rows], size)
        return expected - tracks.log_width[rows]

    measured = Term(error, [("size", tracks.body[rows]), *camera.NAMES])
    alike = Term(np.subtract, ["size", "size_mean"])
    return [
        Factor("width", [measured], estimate.scales["width"], weight=_WIDTH_WEIGHT),
        Factor("", [alike], 0.3),
    ]


def measurements(estimate: Estimate) -> Iterator[Factor]:
    tracks, schema, scales = estimate.tracks, estimate.schema, estimate.scales
    place, radii = estimate.values["place"], estimate.radii[tracks.body]
    first, second = tracks.near(place, 2 * _CROWDED * radii.max())
    is_close = np.abs(place[first] - place[second]) < _CROWDED * (radii[first] + radii[second])
    is_crowded = np.isin(np.arange(len(place)), [first[is_close], second[is_close]])
    if schema.frame:
        room = np.divide(schema.frame, 2 * schema.unit) - np.abs(tracks.place[:, None].view(float))
        is_crowded |= room.min(1) < 1.2 * np.exp(tracks.log_width)
    for name, chosen in (("position", ~is_crowded), ("crowded", is_crowded)):
        rows = np.flatnonzero(chosen & np.isfinite(tracks.place))
        yield Factor(name, [seen_at(estimate, rows)], scales[name], 0.5, 1 / scales["repeats"])
    if schema.rates:
        known = np.flatnonzero(np.isfinite(tracks.rate))
        term = Term(
            lambda v, tick: v - np.exp(tick) * tracks.rate[known], [("velocity", known), "tick"]
        )
        yield Factor("rate", [term], scales["rate"] * schema.speed, 0.5)
    if schema.frame:
        yield from widths(estimate)


def seen_at(estimate: Estimate, rows: np.ndarray) -> Term:
    """How far the rows' places are from where they were seen."""
    tracks, schema = estimate.tracks, estimate.schema
    seen = tracks.place[rows]
    if not schema.frame:
        return Term(lambda place: place - seen, [("place", rows)])
    size = estimate.values["size"][tracks.body[rows]]
    return Term(
        lambda place, *view: camera.Camera(schema.side, *view).pixels(place, size) - seen,
        [("place", rows), *camera.NAMES],
    )


def _whitened(shift: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Changes of place and velocity, as two parts that a random acceleration leaves independent."""
    return np.stack([gain, 12**0.5 * (shift - gain / 2)], -1)


def unwhitened(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return parts[..., 1] / 12**0.5 + parts[..., 0] / 2, parts[..., 0]


def motion(estimate: Estimate, slack: float = 0.0, is_new: Any = False) -> Factor:
    """What each step leaves unexplained. Its heavy tails allow for jolts of unknown cause.

    The rows that are `is_new` have a new contact near, which is to take over their jolts.
    """
    tracks, values, speed = estimate.tracks, estimate.values, estimate.schema.speed
    rows, floor = tracks.moves, _support(estimate)[tracks.moves]

    def glide(x: Any, v: Any, later_x: Any, later_v: Any, *own: Any) -> np.ndarray:
        friction, drag, gravity = own
        gain = gravity - v * laws.slowing(v, friction, drag, speed)
        gain = gain - floor * laws.along(v + gain, floor)
        return _whitened(later_x - x - v - gain / 2, later_v - v - gain)

    states = [(name, own) for own in (rows, rows + 1) for name in ("place", "velocity")]
    body = tracks.body[rows]
    terms = [Term(glide, [*states, ("friction", body), ("drag", body), "gravity"])]
    contacts = estimate.contacts
    for side, ends in enumerate(contacts[:2]):
        own = np.flatnonzero((contacts.wall < 0) | (side == 0))
        terms.append(
            Term(
                lambda kick, when: -_whitened(kick * (1 - when), kick),
                [("kick", (own, side)), ("when", own)],
                np.searchsorted(rows, ends[own]),
            )
        )
    if len(values["pull"]):
        terms.append(_forces(estimate))
    if estimate.schema.frame:
        terms.append(_in_view(estimate, residuals(Factor("", terms, 1), values)))
    tail = 1.0 - np.broadcast_to(is_new, len(tracks.body))[rows]
    return Factor("motion", terms, max(estimate.scales["motion"], slack) * speed, tail)


def _in_view(estimate: Estimate, errors: np.ndarray) -> Term:
    """Nothing, but it makes errors count as they look. Else a shrunken plane would fit better."""
    view, rows = estimate.world.camera, estimate.tracks.moves
    pixel = view.pixels(estimate.values["place"][rows], 0.0)
    now = view.magnification(pixel)

    def change(*own: Any) -> np.ndarray:
        growth = camera.Camera(view.side, *own).magnification(pixel) / now - 1
        return errors.real * growth[:, :1] + 1j * errors.imag * growth[:, 1:]

    return Term(change, camera.NAMES)


def _support(estimate: Estimate) -> np.ndarray:
    """For each row, the normal of a wall on which gravity keeps it, or 0."""
    values = estimate.values
    normal = np.exp(1j * values["angle"])
    weight = -laws.along(values["gravity"], normal)
    is_slow = np.abs(laws.along(values["velocity"][:, None], normal)) < 2 * weight
    rests = is_slow & (estimate.wall_gaps() < 0.2) & (weight > np.abs(values["gravity"]) / 3)
    return laws.direction(rests @ normal)


def pair_rows(estimate: Estimate) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair and step that it has: the pair, and the rows of its two bodies."""
    tracks, pairs = estimate.tracks, estimate.pairs
    first, last = (end[pairs] for end in tracks.ends)
    start, stop = tracks.step[first].max(1), tracks.step[last].min(1)
    counts = (stop - start).clip(0)
    pair = np.repeat(np.arange(len(pairs)), counts)
    step = start[pair] + np.arange(len(pair)) - (counts.cumsum() - counts)[pair]
    rows = (first - tracks.step[first])[pair] + step[:, None]
    return pair, rows[:, 0], rows[:, 1]


def _forces(estimate: Estimate) -> Term:
    """Distances are measured well, and so are taken as they are."""
    (pair, first, second), place = pair_rows(estimate), estimate.values["place"]
    pair, first, second = np.tile(pair, 2), np.r_[first, second], np.r_[second, first]
    apart = (place[first] + place[first + 1] - place[second] - place[second + 1]) / 2
    knot = np.interp(np.abs(apart), laws.KNOTS, np.arange(len(laws.KNOTS)))
    below = np.minimum(knot.astype(int), len(laws.KNOTS) - 2)
    push = laws.direction(apart) * laws.falloff(np.abs(apart), estimate.schema.speed)

    def pushed(pull: Any, mass: Any, low: Any, high: Any) -> np.ndarray:
        gain = push * (pull * np.exp(-mass) * (low + (high - low) * (knot - below)))
        return -_whitened(gain / 2, gain)

    own = ("mass", estimate.tracks.body[first])
    inputs = [("pull", pair), own, ("profile", below), ("profile", below + 1)]
    return Term(pushed, inputs, np.searchsorted(estimate.tracks.moves, first))


def blows(estimate: Estimate) -> Iterator[Factor]:
    """At each contact the two touch, part as the law says, and keep their momentum."""
    contacts, scales, body = estimate.contacts, estimate.scales, estimate.tracks.body
    violence = np.abs(estimate.meetings()[1]) + 0.1 * estimate.schema.speed
    for is_pair in (True, False):
        if not (own := np.flatnonzero((contacts.wall < 0) == is_pair)).size:
            continue
        first, second, wall, trial = (each[own] for each in contacts)
        ends = (first, second) if is_pair else (first,)
        size = estimate.values["size"][body[np.array(ends)]]
        where: list[Any] = [("when", own), *((k, r) for r in ends for k in ("place", "velocity"))]
        where += [] if is_pair else [("angle", wall), ("offset", wall), "gravity"]
        kicks = [("kick", (own, side)) for side in range(len(ends))]
        each = {name: [(name, body[rows]) for rows in ends] for name in ("reach", "bounce", "mass")}
        material = [*each["bounce"], "grip"] if is_pair else ["wall_bounce", "wall_grip"]
        meet, count = _meet if is_pair else _meet_wall, len(where)

        def gap(*all: Any, meet: Any = meet, n: int = count, size: Any = size) -> np.ndarray:
            return meet(*all[:n])[2] - np.exp(size + all[n:]).sum(0)

        def missed(*all: Any, meet: Any = meet, n: int = count, sides: int = len(ends)) -> Any:
            (normal, approach, _), kick, (*bounce, grip) = (
                meet(*all[:n]),
                all[n : n + sides],
                all[n + sides :],
            )
            expected = laws.rebound(approach, normal, sum(bounce) / len(bounce), grip)
            return (kick[0] - sum(kick[1:]) - expected) * np.conj(normal)

        inputs, prefix = [*where, *kicks, *material], "" if is_pair else "wall_"
        yield from _with_trials(
            prefix + "gap", Term(gap, where + each["reach"]), scales, 1.0, trial, _TRIAL_GAP
        )
        for name, part, loose in (("normal", np.real, _TRIAL_LAW), ("tangent", np.imag, 0.2)):
            term = Term(lambda *all, part=part, missed=missed: part(missed(*all)), inputs)
            yield from _with_trials(prefix + name, term, scales, violence[own], trial, loose)
        if is_pair:
            term = Term(_drift, [*kicks, *each["mass"]])
            yield from _with_trials("momentum", term, scales, violence[own], trial, 0.05)


def _with_trials(
    name: str, term: Term, scales: dict[str, float], unit: Any, trial: np.ndarray, loose: float
) -> Iterator[Factor]:
    scale = unit * np.where(trial, max(loose, scales[name]), scales[name])
    yield Factor("" if trial.any() else name, [term], scale, np.where(trial, 0.5, 1.0))


def _meet(when: Any, x: Any, v: Any, other_x: Any, other_v: Any) -> tuple[Any, Any, Any]:
    apart = x - other_x + when * (v - other_v)
    return laws.direction(apart), v - other_v, np.abs(apart)


def _meet_wall(when: Any, x: Any, v: Any, angle: Any, offset: Any, gravity: Any) -> tuple[Any, ...]:
    normal, fall = np.exp(1j * angle), gravity * when
    return normal, v + fall, laws.along(x + when * (v + fall / 2), normal) - offset


def _drift(kick: Any, other_kick: Any, mass: Any, other_mass: Any) -> np.ndarray:
    """The change in the velocity of the centre of mass."""
    return kick + laws.share(mass, other_mass) * (other_kick - kick)


def properties(estimate: Estimate) -> Iterator[Factor]:
    """A body's property is the world's mean, and what its traits, its episode and itself add."""
    tracks, values, scales = estimate.tracks, estimate.values, estimate.scales
    for name in PROPERTIES:
        given, size = (tracks.log_mass, values["size"]) if name == "mass" else (0, 0)

        def own(
            value: Any,
            scene: Any,
            mean: Any,
            density: Any,
            *effects: Any,
            given: Any = given,
            size: Any = size,
        ) -> Any:
            expected = given + mean + scene + density * size + tracks.traits @ np.array(effects)
            return value - expected

        effects = [(f"{name}_traits", k) for k in range(tracks.traits.shape[1])]
        inputs = [name, (f"{name}_scene", tracks.episode), f"{name}_mean", "density", *effects]
        yield Factor(name, [Term(own, inputs)], scales[name], 0.5)  # type: ignore[arg-type]
        yield Factor(scene := f"{name}_scene", [Term(np.positive, [scene])], scales[scene], 0.5)
    if estimate.are_forces_on_trial:
        yield Factor("", [Term(np.positive, ["pull"])], _TRIAL_PULL, 0.5)
    else:
        term = Term(lambda pull, mean: np.abs(pull) - mean, ["pull", "pull_mean"])
        yield Factor("pull", [term], scales["pull"], 0.5)


def world_priors(estimate: Estimate, prior: Prior) -> Iterator[Factor]:
    names = list(prior.values)
    mean, deviation = np.array(list(prior.values.values())).T
    # One term for each, since a term's input is the same variable in all its rows.
    for name, own, scale in zip(names, mean, deviation, strict=True):
        yield Factor("", [Term(lambda value, own=own: value - own, [name])], scale, 0.5)
    for name in PROPERTIES:
        scale = max(prior.scales[name], prior.values[f"{name}_mean"][1] / 2)
        yield Factor("", [Term(np.positive, [f"{name}_traits"])], scale, 0.5)
    yield Factor("", [Term(np.positive, ["gravity"])], estimate.schema.speed / 10, 0.5)
    knots = np.arange(1, len(laws.KNOTS))
    yield Factor("", [Term(np.subtract, [("profile", knots), ("profile", knots - 1)])], 0.1, 0.5)
    yield Factor("", [Term(lambda first: first - 1, [("profile", 3)])], 0.05, 0)
