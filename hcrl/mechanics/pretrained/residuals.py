"""The factors of an estimate: its measurements, its laws of motion and contact, and its priors."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from hcrl.mechanics.pretrained import camera, laws
from hcrl.mechanics.pretrained.estimate import PROPERTIES, Estimate, Prior
from hcrl.mechanics.pretrained.factors import Factor, Term, residuals
from hcrl.mechanics.pretrained.laws import Meeting, meeting, wall_meeting

# Widths repeat their errors for many frames, so each counts for little.
_WIDTH_WEIGHT = 0.1
# The share of an error of position that is left a step later: in a table, and in a video.
_MEMORY = 0.3, 0.85
# In sums of radii: how close two bodies are when they may hide or shade each other.
_CROWDED = 1.4
# The scales of a contact or a force while it is on trial.
_ON_TRIAL = {"gap": 0.4, "normal": 2.0, "tangent": 0.2, "momentum": 0.05, "pull": 0.3}


def widths(estimate: Estimate) -> list[Factor]:
    """Apparent sizes, which show the perspective. Of a constant one, the middle row counts."""
    tracks, side = estimate.tracks, estimate.schema.side
    is_known = np.isfinite(tracks.log_width + tracks.place.real)
    is_constant = np.bincount(tracks.body, np.abs(np.diff(tracks.log_width, append=np.nan)) > 0) < 2
    middle = np.add(*tracks.ends) // 2
    is_known &= ~is_constant[tracks.body] | np.isin(np.arange(len(is_known)), middle)
    rows = np.flatnonzero(is_known & (tracks.is_whole | is_constant[tracks.body]))

    def error(size: np.ndarray, *view: Any) -> np.ndarray:
        expected = camera.Camera(side, *view).log_width(tracks.place[rows], size)
        return expected - tracks.log_width[rows]

    measured = Term(error, [("size", tracks.body[rows]), *camera.NAMES])
    alike = Term(np.subtract, ["size", "size_mean"])
    return [
        Factor("width", [measured], estimate.scales["width"], weight=_WIDTH_WEIGHT),
        Factor("size", [alike], estimate.scales["size"], 0.5),
    ]


def measurements(estimate: Estimate) -> Iterator[Factor]:
    tracks, schema, scales = estimate.tracks, estimate.schema, estimate.scales
    place, radii = estimate.values["place"], estimate.radii[tracks.body]
    first, second = tracks.near(place, 2 * _CROWDED * radii.max())
    is_close = np.abs(place[first] - place[second]) < _CROWDED * (radii[first] + radii[second])
    is_crowded = np.isin(np.arange(len(place)), [first[is_close], second[is_close]])
    is_crowded |= ~tracks.is_whole
    # An error of tracking lasts for a while, so what counts is the part of it that is new.
    is_seen, memory = np.isfinite(tracks.place), _MEMORY[bool(schema.frame)]
    follows = np.r_[False, is_seen[:-1] & (np.diff(tracks.body) == 0)]
    spread = tracks.jitter * np.where(follows, 1, (1 - memory**2) ** -0.5)
    for name, chosen in (("position", ~is_crowded), ("crowded", is_crowded)):
        rows = np.flatnonzero(chosen & is_seen)
        later = np.flatnonzero(follows[rows])
        terms = (
            seen_at(estimate, rows),
            seen_at(estimate, rows[later] - 1, -memory)._replace(rows=later),
        )
        yield Factor(name, terms, scales[name] * spread[rows], 0.7)
    if schema.rates:
        known = np.flatnonzero(np.isfinite(tracks.rate))
        term = Term(
            lambda v, tick: v - np.exp(tick) * tracks.rate[known], [("velocity", known), "tick"]
        )
        yield Factor("rate", [term], scales["rate"] * schema.speed, 0.5)
    if schema.frame:
        yield from widths(estimate)
        # A silhouette's centre is not quite the body's.
        yield Factor("bias", [Term(np.positive, ["bias"])], scales["bias"], 0.5)


def seen_at(estimate: Estimate, rows: np.ndarray, times: float = 1.0) -> Term:
    """How far the rows' places are from where they were seen."""
    tracks, schema = estimate.tracks, estimate.schema
    if not schema.frame:
        return Term(lambda place: times * (place - tracks.place[rows]), [("place", rows)])
    size = estimate.values["size"][tracks.body[rows]]
    seen = tracks.place[rows]

    def error(place: np.ndarray, bias: np.ndarray, *view: Any) -> np.ndarray:
        return times * (camera.Camera(schema.side, *view).pixels(place, size) + bias - seen)

    return Term(error, [("place", rows), ("bias", tracks.body[rows]), *camera.NAMES])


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
    """For each row, the way up if something bears the body for a few steps; or else 0."""
    tracks, gravity = estimate.tracks, estimate.values["gravity"]
    up = -laws.direction(gravity)
    is_slow = np.abs(laws.along(estimate.values["velocity"], up)) < 1.5 * np.abs(gravity)
    return up * is_slow[tracks.shifted(np.arange(len(is_slow))[:, None], np.arange(-2, 4))].all(1)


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


class _Blows:
    """The contacts between bodies, or those with walls, and what each leaves unexplained.

    Velocities count as shares of the speed of approach, so that a shrunken plane fits no better.
    """

    def __init__(self, estimate: Estimate, is_pair: bool) -> None:
        own = np.flatnonzero((estimate.contacts.wall < 0) == is_pair)
        first, second, wall, self.trial = (each[own] for each in estimate.contacts)
        ends = (first, second) if is_pair else (first,)
        self.bodies = [estimate.tracks.body[rows] for rows in ends]
        self.size = estimate.values["size"][np.array(self.bodies)]
        self.meet, self.slow = meeting if is_pair else wall_meeting, 0.1 * estimate.schema.speed
        self.where: list[Any] = [("when", own)]
        self.where += [(name, rows) for rows in ends for name in ("place", "velocity")]
        self.where += [] if is_pair else [("angle", wall), ("offset", wall), "gravity"]
        self.kicks = [("kick", (own, side)) for side in range(len(ends))]
        self.material = ["grip", *self.of("bounce")] if is_pair else ["wall_grip", "wall_bounce"]

    def of(self, name: str) -> list[Any]:
        return [(name, own) for own in self.bodies]

    def term(self, function: Callable[..., np.ndarray], *inputs: Any) -> Term:
        """`function` takes the `Meeting`, and then the further inputs."""
        count = len(self.where)
        return Term(
            lambda *own: function(self.meet(*own[:count]), *own[count:]), [*self.where, *inputs]
        )

    def gap(self, met: Meeting, *reaches: np.ndarray) -> np.ndarray:
        return met.distance - np.exp(self.size + reaches).sum(0)

    def missed(self, met: Meeting, *own: np.ndarray) -> np.ndarray:
        """Along the normal, and across it."""
        kicks, (grip, *bounce) = own[: len(self.kicks)], own[len(self.kicks) :]
        expected = laws.rebound(met.approach, met.normal, sum(bounce) / len(bounce), grip)
        error = (kicks[0] - sum(kicks[1:]) - expected) * np.conj(met.normal)
        return error / (np.abs(met.approach) + self.slow)

    def drift(self, met: Meeting, kick: Any, other_kick: Any, *masses: Any) -> np.ndarray:
        """The change in the velocity of the centre of mass."""
        return (kick + laws.share(*masses) * (other_kick - kick)) / (
            np.abs(met.approach) + self.slow
        )

    def terms(self) -> dict[str, Term]:
        law = *self.kicks, *self.material
        terms = {
            "gap": self.term(self.gap, *self.of("reach")),
            "normal": self.term(lambda *own: self.missed(*own).real, *law),
            "tangent": self.term(lambda *own: self.missed(*own).imag, *law),
        }
        if len(self.kicks) > 1:
            terms["momentum"] = self.term(self.drift, *self.kicks, *self.of("mass"))
        return terms


def blows(estimate: Estimate) -> Iterator[Factor]:
    """At each contact the two touch, part as the law says, and keep their momentum."""
    for prefix in ("", "wall_"):
        if not (own := _Blows(estimate, is_pair=not prefix)).trial.size:
            continue
        for name, term in own.terms().items():
            usual = estimate.scales[prefix + name]
            scale = np.where(own.trial, max(_ON_TRIAL[name], usual), usual)
            yield Factor(prefix + name, [term], scale, np.where(own.trial, 0.5, 1.0))


def _own_part(estimate: Estimate, name: str) -> Term:
    """A body's property, less the world's mean and what its traits and its episode add."""
    tracks = estimate.tracks
    given, size = (tracks.log_mass, estimate.values["size"]) if name == "mass" else (0, 0)

    def rest(value: Any, scene: Any, mean: Any, density: Any, *effects: Any) -> np.ndarray:
        return value - given - mean - scene - density * size - tracks.traits @ np.array(effects)

    effects = [(f"{name}_traits", k) for k in range(tracks.traits.shape[1])]
    return Term(
        rest, [name, (f"{name}_scene", tracks.episode), f"{name}_mean", "density", *effects]
    )


def properties(estimate: Estimate) -> Iterator[Factor]:
    """How bodies, episodes and forces differ from what is usual in their world."""
    values, scales = estimate.values, estimate.scales
    for name in PROPERTIES:
        yield Factor(name, [_own_part(estimate, name)], scales[name], 0.5)
        yield Factor(scene := f"{name}_scene", [Term(np.positive, [scene])], scales[scene], 0.5)
    if estimate.world.has_charges:
        signs = estimate.expected_signs(estimate.pairs)
    elif estimate.are_forces_on_trial:
        yield Factor("", [Term(np.positive, ["pull"])], _ON_TRIAL["pull"], 0.5)
        return
    else:
        signs = np.sign(values["pull"])
    term = Term(lambda pull, mean: pull - signs * mean, ["pull", "pull_mean"])
    yield Factor("pull", [term], scales["pull"], 0.5)


def world_priors(estimate: Estimate, prior: Prior) -> Iterator[Factor]:
    for name, (mean, deviation) in prior.values.items():
        yield Factor("", [Term(partial(np.add, -mean), [name])], deviation, 0)
    for name in PROPERTIES:
        scale = max(prior.scales[name], prior.values[f"{name}_mean"][1] / 2)
        yield Factor("", [Term(np.positive, [f"{name}_traits"])], scale, 0.5)
    yield Factor("", [Term(np.positive, ["gravity"])], estimate.schema.speed / 10, 0.5)
    knots = np.arange(1, len(laws.KNOTS))
    yield Factor("", [Term(np.subtract, [("profile", knots), ("profile", knots - 1)])], 0.1, 0.5)
    yield Factor("", [Term(lambda first: first - 1, [("profile", 3)])], 0.05, 0)
