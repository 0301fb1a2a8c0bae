"""Forces at a distance, and the hidden relation of each pair, by abduction in closed form.

A partner accelerates an entity along the line between them, by a profile of their distance times
a coefficient of that pair. A step's change in velocity is linear in those coefficients. Their
prior is a mixture over both directions of a pair, so it learns types of relation and symmetry.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from hcrl.core.errors import InputError
from hcrl.mechanics.algebra import norm, unit
from hcrl.mechanics.forces import profiles
from hcrl.mechanics.layout import Layout
from hcrl.mechanics.motion import Constants, Motion, traits_of
from hcrl.mechanics.neighbours import nearest, of_others
from hcrl.mechanics.regression import Posterior, regress

# Gauss-Legendre quadrature over a step.
_TIMES, _SHARES = 0.5 + np.array([-1, 0, 1]) * 0.15**0.5, np.array([5, 8, 5]) / 18
BROAD, FAINT, ALL_PAIRS = 0.1, 0.12, 48
_PASSES, _SLIDING, _MOST_UNLIKE = 3, 0.05, 0.15


class Steps(NamedTuple):
    """Every entity's steps, with leaves [episode × entity, step, ...].

    Attributes:
        change: of its velocity.
        ambient: the acceleration [axis, column] of each ambient primitive with a unit coefficient.
        apart: [partner, moment, axis]; from each partner, at a few moments of the step.
        partners: [episode, entity, partner].
    """

    change: np.ndarray
    counts: np.ndarray
    ambient: dict[str, np.ndarray]
    apart: np.ndarray
    partners: np.ndarray

    def design(self, found: Constants | None) -> np.ndarray:
        """[entity, step, axis, partner × profile]."""
        if found is None:
            return np.zeros((*self.change.shape, 0))
        strength = profiles(found, norm(self.apart)) * _SHARES[:, None]
        columns = unit(self.apart).swapaxes(-1, -2) @ strength
        return columns.swapaxes(2, 3).reshape(*self.change.shape, -1)

    def expected(self, ambient: Constants) -> np.ndarray:
        return sum(own @ ambient[name].ravel() for name, own in self.ambient.items())  # type: ignore[return-value]


def by_entity(values: np.ndarray) -> np.ndarray:
    """[episode, step, entity, ...] as [episode × entity, step, ...]."""
    return values.swapaxes(1, 2).reshape(
        len(values) * values.shape[2], values.shape[1], *values.shape[3:]
    )


def most_partners(motion: Motion, neighbours: int) -> int:
    """All the others in a scene of modest size, since a spring may be of any length."""
    size = motion.alive.shape[2]
    return size - 1 if size <= ALL_PAIRS else neighbours


def steps_of(motion: Motion, layout: Layout, counts: np.ndarray, most: int) -> Steps:
    """An entity's partners are the `most` that are nearest on average."""
    x, v = (motion.state[..., part].astype(float) for part in layout.parts[:2])
    alive = motion.alive[..., None]
    partners = nearest((x * alive).sum(1) / np.maximum(alive.sum(1), 1), motion.alive.any(1), most)
    t = _TIMES[:, None]  # The cubic through both ends' positions and velocities.
    ends = (each[..., None, :] for each in (x[:, :-1], np.diff(x, axis=1), v[:, :-1], v[:, 1:]))
    cubics = 1, t * t * (3 - 2 * t), t * (1 - t) ** 2, t * t * (t - 1)
    path = np.sum([a * b + 0 * t for a, b in zip(ends, cubics, strict=True)], 0).swapaxes(1, 2)
    lasts = of_others((motion.alive[:, 1:] & motion.alive[:, :-1]).swapaxes(1, 2), partners)
    apart = (path[:, :, None] - of_others(path, partners)) * lasts[..., None, None]
    apart = by_entity(np.moveaxis(apart, 3, 1))
    x, middle = by_entity(x[:, 1:] + x[:, :-1]) / 2, by_entity(v[:, 1:] + v[:, :-1]) / 2
    speed, eye = norm(middle)[..., None], np.eye(layout.axes)
    is_class = (motion.shape.reshape(-1, 1) == np.arange(len(layout.classes))) * 1.0
    thrust = np.einsum("nc,ij,nta->nticja", is_class, eye, by_entity(motion.action[:, :-1]))
    ambient = {
        "gravity": np.broadcast_to(eye, (*x.shape, layout.axes)),
        "restoring force": -x[..., None],
        "friction": -(unit(middle) * (speed > _SLIDING))[..., None],
        "drag": -np.stack([middle, middle * speed], -1),
        "thrust": thrust.reshape(*x.shape, -1),
    }
    return Steps(by_entity(np.diff(v, axis=1)), by_entity(counts), ambient, apart, partners)


class Abducted(NamedTuple):
    """The hidden coefficients of episodes.

    Attributes:
        relations, deviation: [episode, entity, partner, profile]; the posterior's.
        friction: [episode, entity], beyond the usual.
    """

    partners: np.ndarray
    relations: np.ndarray
    deviation: np.ndarray
    friction: np.ndarray


def fit_own(steps: Steps, constants: Constants, found: Constants | None) -> Posterior:
    """Each entity's coefficients under a broad prior. The last is its friction."""
    own = np.concatenate([steps.design(found), steps.ambient["friction"]], -1)
    prior = np.append(np.full(own.shape[-1] - 1, BROAD), 1 / (constants["roughness"] ** 2 + 1e-12))
    change = steps.change - steps.expected(constants["ambient"])
    return regress(change, steps.counts, own[..., :0], own, prior, constants["least_change"])


def evidence(
    precision: np.ndarray, pull: np.ndarray, site: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """What all else says of each coefficient, as a mean and a variance, without its own prior.

    `site` is that prior's precision, and its mean times that.
    """
    covariance = np.linalg.inv(precision + site[0][..., None] * np.eye(pull.shape[1]))
    mean = (covariance @ (pull + site[1])[..., None])[..., 0]
    variance = np.einsum("nii->ni", covariance)
    rest = np.maximum(1 / variance - site[0], 1e-4)
    return (mean / variance - site[1]) / rest, 1 / rest


def likelihood(fit: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """The relations' precision and its product with their mean, without their broad prior."""
    whole, pull = fit.precision, (fit.precision @ fit.own[..., None])[..., 0]
    share = whole[:, :-1, -1] / whole[:, -1, -1:]
    precision = whole[:, :-1, :-1] - share[..., None] * whole[:, None, -1, :-1]
    return precision - BROAD * np.eye(share.shape[1]), pull[:, :-1] - share * pull[:, -1:]


def both_ways(values: np.ndarray, partners: np.ndarray, missing: float) -> np.ndarray:
    """[episode, entity, partner, 2 × profile]: each pair's values, and then its reverse's."""
    is_back = of_others(partners, partners) == np.arange(partners.shape[1])[:, None, None]
    back = values[np.arange(len(values))[:, None, None], partners, is_back.argmax(-1)]
    return np.concatenate([values, np.where(is_back.any(-1)[..., None], back, missing)], -1)


def pair_traits(
    motion: Motion, layout: Layout, constants: Constants, partners: np.ndarray
) -> np.ndarray:
    """[episode, entity, partner, trait]: products of the two's kinds, statics, and names."""
    traits, kinds = traits_of(motion, layout, constants), len(layout.kinds)
    names, statics = np.split(traits[..., kinds:], [len(layout.names)], -1)
    positive = constants["is_positive"]
    plain = [
        traits[..., :kinds],
        np.where(positive, np.exp(statics), statics),
        np.exp(-statics[..., positive]),
    ]
    products = [
        (own[:, :, None, :, None] * of_others(own, partners)[..., None, :]).reshape(
            *partners.shape, -1
        )
        for own in (np.concatenate(plain, -1), names)
    ]
    return np.concatenate(products, -1)


def abduct(steps: Steps, motion: Motion, layout: Layout, constants: Constants) -> Abducted:
    """Expectation propagation joins each entity's regression with the prior of each pair."""
    found, partners = constants.get("relations"), steps.partners
    fit = fit_own(steps, constants, found)
    friction, known = (
        each.reshape(partners.shape[:2]) for each in (fit.own[:, -1], fit.precision[:, -1, -1])
    )
    # One that hardly slid is taken to be like those of its episode that did.
    told = 1 - 1 / (known * (constants["roughness"] ** 2 + 1e-12))
    friction = friction + (1 - told) * friction.sum(1, keepdims=True) / (
        told.sum(1, keepdims=True) + 0.1
    )
    if found is None or not partners.size:
        nothing = np.zeros((*partners.shape, 1 if found is None else len(found["powers"])))
        return Abducted(partners, nothing, nothing, friction)
    usual = pair_traits(motion, layout, constants, partners) @ found["by_traits"]
    (precision, pull), count = likelihood(fit), usual.shape[-1]
    site = np.full(pull.shape, BROAD), BROAD * usual.reshape(pull.shape)
    size = np.abs(usual) + 1e-4 if found["is_relative"] else 1.0
    for _ in range(_PASSES):
        mean, variance = (each.reshape(usual.shape) for each in evidence(precision, pull, site))
        both = (
            both_ways((mean - usual) / size, partners, 0),
            both_ways(variance / size**2, partners, 1e4),
        )
        *moments, chances = _under_mixture(found, *both)
        better, narrower = (each[..., :count] for each in moments)
        better = usual + size * better
        narrower = np.clip(size**2 * narrower, 1e-10, variance / (1 + 1e-3))
        site = (
            (1 / narrower - 1 / variance).reshape(pull.shape),
            (better / narrower - mean / variance).reshape(pull.shape),
        )
    exists = of_others(motion.alive.any(1), partners) & (
        partners != np.arange(partners.shape[1])[:, None]
    )
    # Partners that stand in for missing ones get coefficients unlike any that training saw.
    is_partial = partners.shape[2] < partners.shape[1] - 1 and not found["is_relative"]
    if is_partial and exists.any() and chances[exists][:, -1].mean() > _MOST_UNLIKE:
        raise InputError(
            f"In a scene of {partners.shape[1]} entities, the {partners.shape[2]} nearest do not "
            f"explain what pulls on each. Give scenes of up to {ALL_PAIRS}, or train with a higher "
            "mechanics.neighbours."
        )
    acts = exists & (np.linalg.norm(better, axis=-1) > FAINT * found["strength"])
    return Abducted(partners, better * acts[..., None], np.sqrt(narrower), friction)


def _under_mixture(
    found: Constants, mean: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The posterior's means, variances and chance of each part, given a noisy look at a pair."""
    gap, spread = mean[..., None, :] - found["means"], found["covariances"]
    inverse = np.linalg.inv(spread + variance[..., None, :, None] * np.eye(mean.shape[-1]))
    pull = (inverse @ gap[..., None])[..., 0]
    logs = np.log(found["shares"]) + (np.linalg.slogdet(inverse)[1] - (gap * pull).sum(-1)) / 2
    chance = softmax(logs, -1)[..., None]
    means = found["means"] + (spread @ pull[..., None])[..., 0]
    variances = np.einsum("...ii->...i", spread - spread @ inverse @ spread)
    overall = (chance * means).sum(-2)
    variances = (chance * (variances + (means - overall[..., None, :]) ** 2)).sum(-2)
    return overall, variances, chance[..., 0]
