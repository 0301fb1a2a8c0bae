"""The moments at which bodies are jolted, and what those say of sizes, materials and masses."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse

from hcrl.dcnet.scenes.encoding import pick
from hcrl.mechanics.algebra import Leaf, dot, norm, rotation, turned, unit
from hcrl.mechanics.layout import Layout
from hcrl.mechanics.motion import Constants, Motion, traits_of, world_spin
from hcrl.mechanics.neighbours import nearest

_SAMPLES, _NEAR, _FEWEST, _OPPOSED = 5000, 2, 12, -0.95


class Touches(NamedTuple):
    """A body at the moment of a step when it may touch. Leaves [sample, ...].

    Attributes:
        x, frame, traits, shape, is_there: [sample, body, ...]; of it, and of its nearest others.
        jolt: the change of its velocity that no smooth force explains.
        slack: by how much the moment's place may be off.
    """

    x: Leaf
    frame: Leaf
    traits: Leaf
    shape: Leaf
    is_there: Leaf
    jolt: Leaf
    is_hit: Leaf
    slack: Leaf


class Jolts(NamedTuple):
    """Leaves [episode, step - 1, entity, ...]. `near` are the nearest others at the step's end."""

    jolt: np.ndarray
    is_hit: np.ndarray
    counts: np.ndarray
    near: np.ndarray

    def of_near(self, values: np.ndarray) -> np.ndarray:
        """[episode, step - 1, entity, other, ...]."""
        episode, step = np.ogrid[: len(self.near), : self.near.shape[1]]
        return values[episode[..., None, None], step[..., None, None], self.near]


def jolts_of(
    motion: Motion, layout: Layout, jolt: np.ndarray, counts: np.ndarray, least: float
) -> Jolts:
    x, alive = motion.state[:, 1:, :, layout.parts[0]], motion.alive[:, 1:]
    near = nearest(x, alive, _NEAR) if alive.shape[2] > 1 else np.zeros((*alive.shape, 1), int)
    found = Jolts(jolt, counts & (norm(jolt) > least), counts, near)
    order = norm(x[..., None, :] - found.of_near(x)) + 1e9 * ~found.of_near(alive)
    return found._replace(near=np.take_along_axis(near, order.argsort(-1), -1))


def touches_of(motion: Motion, layout: Layout, constants: Constants, jolts: Jolts) -> Touches:
    """A sample in which rest is rare, and jolts are not."""
    rng, (x, v, pose, _, _) = np.random.default_rng(0), layout.parts
    moving = norm(np.diff(motion.state[..., x], axis=1)).clip(0.02, 0.3) * jolts.counts
    fall = norm(constants["ambient"]["gravity"])
    is_hard = jolts.is_hit & (norm(jolts.jolt) > 2 * fall)
    chance = moving * sum(
        each / max((each * moving).sum(), 1) for each in (jolts.is_hit, is_hard, 1)
    )
    order = (rng.exponential(size=chance.shape) / (chance + 1e-30)).argsort(None)
    episode, step, entity = place = np.unravel_index(
        order[: min(_SAMPLES, jolts.counts.sum())], chance.shape
    )
    every = np.column_stack([entity, jolts.near[place]])
    before, after = (motion.state[episode[:, None], step[:, None] + k, every] for k in (0, 1))
    jolt, gain = jolts.jolt[place], (after - before)[:, 0, v] - jolts.jolt[place]
    beyond = (after - before)[:, 0, x] - before[:, 0, v] - gain / 2
    when = (1 - dot(beyond, jolt) / norm(jolt) ** 2).clip(0, 1)[:, None, None]
    # An impact is met on the way, and a lasting contact is still there at the step's end.
    is_impact = (is_hard[place] & (constants["phase"] < 0.85))[:, None, None]
    met = before[..., x] + when * before[..., v] + when**2 / 2 * constants["ambient"]["gravity"]
    turn = turned(before[..., pose], when * world_spin(before, layout))
    is_there = motion.alive[episode[:, None], step[:, None], every] & (every != entity[:, None])
    samples = Touches(
        x=np.where(is_impact, met, after[..., x]),
        frame=rotation(np.where(is_impact, turn, after[..., pose]), layout.axes),
        traits=traits_of(motion, layout, constants)[episode[:, None], every],
        shape=motion.shape[episode[:, None], every],
        is_there=is_there,
        jolt=jolt,
        is_hit=jolts.is_hit[place],
        slack=0.08 * norm(jolt) + constants["noise"][0],
    )
    return Touches(
        *(np.asarray(each, "f4") if each.dtype.kind == "f" else each for each in samples)
    )


def _with_nearest(motion: Motion, layout: Layout, jolts: Jolts) -> tuple[np.ndarray, ...]:
    """The offset from the nearest other at each step's start, its rate, and whether it is there."""
    x, v = (motion.state[:, :-1, :, part] for part in layout.parts[:2])
    is_there = jolts.of_near(motion.moves)[..., 0] & (jolts.near[..., 0] != np.arange(x.shape[2]))
    return x - jolts.of_near(x)[..., 0, :], v - jolts.of_near(v)[..., 0, :], is_there & jolts.counts


def collision_distance(motion: Motion, layout: Layout, jolts: Jolts) -> float:
    """How close bodies are when they bounce off each other, or 0 if they pass through."""
    apart, closing, is_there = _with_nearest(motion, layout, jolts)
    distance, away = norm(apart + closing / 2), unit(apart)
    approach, gain = -dot(closing, away), np.diff(motion.state[..., layout.parts[1]], axis=1)
    comes, parting = is_there & (approach > 0.2), dot(gain - jolts.of_near(gain)[..., 0, :], away)
    bounces = (
        comes & (parting > approach / 2) & (jolts.is_hit | jolts.of_near(jolts.is_hit)[..., 0])
    )
    if bounces.sum() < _FEWEST:
        return 0.0
    closest = comes & (distance <= np.sort(distance[comes])[max(bounces.sum() // 10, _FEWEST) - 1])
    # A soft contact takes two steps.
    if (bounces | np.roll(bounces, -1, 1))[closest].mean() < 0.6:
        return 0.0
    return float(np.median(distance[bounces & (distance < 2 * np.median(distance[closest]))]))


def lever(motion: Motion, layout: Layout, jolts: Jolts) -> float:
    """About a body's size, from how much a jolt turns it; without a spin, a step's length."""
    twist = norm(np.diff(world_spin(motion.state, layout), axis=1))
    if not layout.turns or not jolts.is_hit.any():
        return 1.0
    is_hard = jolts.is_hit & (norm(jolts.jolt) >= np.quantile(norm(jolts.jolt)[jolts.is_hit], 0.8))
    size = np.median(norm(jolts.jolt)[is_hard] / twist[is_hard])
    return float(size) if size < 100 else 1.0


def materials(motion: Motion, layout: Layout, jolts: Jolts, reach: float) -> Constants:
    """First guesses at friction and restitution, against surfaces and between bodies."""
    apart, closing, is_there = _with_nearest(motion, layout, jolts)
    v = motion.state[:, :-1, :, layout.parts[1]]
    is_pair = is_there & (norm(apart) < 1.3 * reach + 1)
    both, restitution = jolts.jolt - jolts.of_near(jolts.jolt)[..., 0, :], []
    for own, jolt, speed in ((~is_pair, jolts.jolt, v), (is_pair, both, closing)):
        approach = -dot(speed, unit(jolt))
        own = own & jolts.is_hit & (approach > 0.5) & (norm(jolt) > approach / 2)
        restitution.append(np.median(norm(jolt)[own] / approach[own]) - 1 if own.any() else 0.3)
    friction = 0.2 if layout.turns else 0.05
    return {"restitution": np.clip(restitution, 0.1, 0.97), "friction": np.full(2, friction)}


class Exchanges(NamedTuple):
    """Pairs jolted in opposite directions. `ratio` is the log of first mass over second."""

    episode: np.ndarray
    first: np.ndarray
    second: np.ndarray
    ratio: np.ndarray
    variance: np.ndarray


def exchanges(
    motion: Motion, layout: Layout, jolts: Jolts, reach: float, noise: float
) -> Exchanges:
    """Momentum is conserved between two bodies that touch each other and nothing else."""
    apart, closing, is_there = _with_nearest(motion, layout, jolts)
    if not layout.rates:  # A smoother shares an impact among the steps around it.
        is_there &= norm(jolts.jolt) >= ndimage.maximum_filter1d(norm(jolts.jolt), 5, 1)
        jolts = jolts._replace(jolt=ndimage.convolve1d(jolts.jolt, np.ones(5), 1, mode="constant"))
    other = jolts.of_near(jolts.jolt)[..., 0, :]
    ours, theirs, cosine = norm(jolts.jolt), norm(other), dot(unit(jolts.jolt), unit(other))
    is_clean = (
        is_there & jolts.is_hit & (cosine < _OPPOSED) & (norm(apart) < 1.5 * reach + norm(closing))
    )
    episode, _, first = place = np.nonzero(is_clean & (ours >= theirs) & (theirs > 3 * noise))
    variance = 2 * (noise / theirs) ** 2 + 4 * (1 + cosine) + 1e-4
    return Exchanges(
        episode, first, jolts.near[..., 0][place], np.log(theirs / ours)[place], variance[place]
    )


def fit_masses(traits: np.ndarray, found: Exchanges) -> Constants:
    """How log-masses depend on traits, and how far they scatter about that."""
    if len(found.ratio) < 2 * _FEWEST:
        return {"weights": np.zeros(traits.shape[-1]), "scatter": np.zeros(())}
    found = pick(found, found.variance <= np.median(found.variance))
    contrast = traits[found.episode, found.first] - traits[found.episode, found.second]

    def fitted(prior: float) -> np.ndarray:
        trust = np.ones(len(contrast))
        for _ in range(10):
            weighed = contrast.T * trust / trust.mean()
            weights = np.linalg.solve(
                weighed @ contrast + prior * np.eye(len(weighed)), weighed @ found.ratio
            )
            missed = np.abs(found.ratio - contrast @ weights)
            trust = 1 / (missed**2 + 4 * np.median(missed) ** 2 + 1e-6)
        return weights

    weights = fitted(0.01)
    scatter = np.median(np.abs(found.ratio - contrast @ weights)) / 0.6745 / np.sqrt(2)
    if scatter < 0.1 + np.sqrt(np.median(found.variance)) / 2:
        return {"weights": weights, "scatter": np.zeros(())}
    # What is seen is not the mass, so a few noisy weights must not grow.
    return {"weights": fitted(10.0), "scatter": np.minimum(scatter, 1)}


def log_masses(traits: np.ndarray, found: Exchanges, masses: Constants) -> np.ndarray:
    """[episode, entity]: the posterior mean, beyond what the traits say."""
    count, size = traits.shape[:2]
    rows = np.arange(len(found.ratio))
    ends = found.episode * size + np.stack([found.first, found.second])
    sides = sparse.csr_array(
        (np.repeat([1.0, -1.0], len(rows)), (np.tile(rows, 2), ends.ravel())),
        (len(rows), count * size),
    )
    surplus, variance = found.ratio - sides @ (traits @ masses["weights"]).ravel(), found.variance
    for _ in range(3):  # A ratio that disagrees with the rest, as at a wall, loses its say.
        weighed = sides.T / variance
        precision = weighed @ sides + sparse.eye_array(count * size) / masses["scatter"] ** 2
        mass = np.atleast_1d(sparse.linalg.spsolve(precision.tocsc(), weighed @ surplus))
        variance = found.variance + (surplus - sides @ mass) ** 2
    return mass.reshape(count, size)


def sliding(motion: Motion, layout: Layout, gravity: np.ndarray) -> np.ndarray:
    """[episode, entity]: the log of the friction by which each slides on level ground, or NaN."""
    v, down = motion.state[..., layout.parts[1]], unit(gravity)
    change, before, after = np.diff(v, axis=1), v[:, :-1], v[:, 1:]
    slows = (dot(unit(change), unit(before)) < -0.98) & (norm(change) > 1e-4) & motion.moves
    slows &= (np.abs(dot(unit(before), down)) < 0.05) & (norm(after) > norm(change).clip(0.05))
    slows &= norm(np.diff(motion.state[..., layout.parts[2]], axis=1)) < 0.02
    logs = np.ma.array(np.log(norm(change) / norm(gravity)), mask=~slows)
    return np.ma.filled(np.ma.median(logs, 1), np.nan)


def fit_grip(motion: Motion, layout: Layout, gravity: np.ndarray) -> np.ndarray | None:
    """Each class's usual `sliding`, if its bodies differ in that."""
    logs, classes = sliding(motion, layout, gravity), range(len(layout.classes))
    own = [logs[(motion.shape == i) & np.isfinite(logs)] for i in classes]
    usual = np.array([np.median(each) if len(each) >= _FEWEST else np.nan for each in own])
    gaps = np.abs(logs - usual[motion.shape])
    gaps = gaps[np.isfinite(gaps)]
    return usual if len(gaps) and np.median(gaps) > 0.12 else None
