"""Which smooth forces the data shows, judged on steps that were not fitted."""

import warnings

import numpy as np
from scipy.spatial import KDTree
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.mixture import GaussianMixture

from hcrl.mechanics import relations
from hcrl.mechanics.algebra import norm
from hcrl.mechanics.layout import Layout
from hcrl.mechanics.model import UNNAMED
from hcrl.mechanics.motion import Constants, Motion
from hcrl.mechanics.regression import regress
from hcrl.mechanics.relations import BROAD, Steps

_NAMES = {(1,): "spring", (1, 0): "spring", (-2,): "inverse-square force"}
_POWERS, _KNOTS, _TYPES, _CANDIDATES = (1, 0, -1, -2), 12, 5, 400
# What a richer model must take off the mean logarithm of the held-out error.
_BETTER, _FAINT = 0.15, 0.03


def free_fall(change: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """The largest change of velocity that lasts and recurs in `moving` steps, or 0 if none does."""
    # A fall goes on for more than a step, and an impact does not.
    change = change[moving & (norm(change - np.roll(change, 1, 1)) < 0.4 * norm(change))]
    every = -(-len(change) // 20_000) or 1
    if len(change := change[::every]) < (least := max(0.02 * moving.sum() / every, 10)):
        return np.zeros(change.shape[1])
    tree, tries = KDTree(change), change[:: -(-len(change) // _CANDIDATES)]
    close, around, opposite = (
        tree.query_ball_point(sign * tries, width * norm(tries), return_length=True)
        for sign, width in ((1, 0.2), (1, 0.4), (-1, 0.2))
    )
    is_peak = (
        (close > max(0.03 * len(change), least)) & (close > 4 * opposite) & (close > 0.55 * around)
    )
    if not (is_peak := is_peak & (norm(tries) > 1e-3)).any():
        return np.zeros(change.shape[1])
    peak = tries[(norm(tries) * is_peak).argmax()]
    for _ in range(5):
        peak = np.median(change[tree.query_ball_point(peak, 0.2 * norm(peak))], 0)
    return peak


def no_ambient(layout: Layout) -> Constants:
    shapes = {"gravity": layout.axes, "restoring force": (), "friction": (), "drag": 2}
    thrust = np.zeros((len(layout.classes), layout.axes, len(layout.actions)))
    return {name: np.zeros(shape) for name, shape in shapes.items()} | {"thrust": thrust}


def fit_ambient(steps: Steps, constants: Constants, found: Constants | None) -> Constants:
    """The coefficients of the ambient primitives that matter, and how much friction varies."""
    own, kick, floor = steps.design(found), constants["kick"], constants["least_change"]
    own = np.concatenate([own, steps.ambient["friction"]], -1)
    prior = np.append(np.full(own.shape[-1] - 1, BROAD), 1 / kick**2)
    before, names = constants["ambient"], list(steps.ambient)
    if falls := before["gravity"].any():  # What falls freely slides on nothing.
        names.remove("friction")
        prior[-1] = 1e12
        falling = norm(steps.change - before["gravity"]) < norm(before["gravity"]) / 2
        steps = steps._replace(counts=steps.counts & (falling | (found is not None)))
        if steps.counts.sum() < 50:
            return {}
    while True:
        design = np.concatenate([own[..., :0], *(steps.ambient[name] for name in names)], -1)
        fit = regress(steps.change, steps.counts, design, own, prior, floor)
        parts = np.split(fit.shared, np.cumsum([before[name].size for name in names]))
        values = dict(zip(names, parts, strict=False))
        friction = (fit.own[:, -1] + values.get("friction", 0))[
            fit.precision[:, -1, -1] > 25 * prior[-1]
        ]
        sizes = {
            name: np.sqrt(np.mean(norm(steps.ambient[name] @ values[name])[steps.counts] ** 2))
            for name in names
        }
        if "friction" in names:  # It varies from body to body, so its mean counts double.
            sizes["friction"] = 2 * max(friction.mean(), 0) if len(friction) else 0
        # A name is not given to what is faint beside the changes, or beside what is unexplained.
        usual, missed = (
            np.median(norm(each)[steps.counts]) for each in (steps.change, fit.residual)
        )
        least = max(_FAINT * (1 + 4 * falls) * usual, missed / 2, floor / 4)
        if falls:
            sizes["gravity"] = np.inf
        if not names or sizes[weakest := min(names, key=sizes.__getitem__)] > least:
            break
        names.remove(weakest)
        prior[-1] = 1e12 if weakest == "friction" else prior[-1]
    ambient = {
        name: values.get(name, 0 * each).reshape(each.shape) for name, each in before.items()
    }
    return {"ambient": ambient, "roughness": np.array(friction.std() if "friction" in names else 0)}


def _held_out(steps: Steps, constants: Constants, found: Constants | None) -> float:
    """The mean logarithm of the error on each entity's later steps, given its earlier ones."""
    early = np.cumsum(steps.counts, 1) <= 0.6 * steps.counts.sum(1, keepdims=True)
    own, shared = steps.design(found), np.concatenate(list(steps.ambient.values()), -1)
    floor = constants["least_change"]
    fit = regress(
        steps.change, steps.counts & early, shared, own, np.full(own.shape[-1], BROAD), floor
    )
    return float(np.log(norm(fit.residual) + 3 * floor)[steps.counts & ~early].mean())


def _power_laws(steps: Steps, powers: tuple[int, ...], kick: float) -> Constants:
    distance = norm(steps.apart)[steps.counts]
    distance = distance[distance > 1e-5]
    low, reach, high = np.quantile(distance, [0.002, 0.5, 0.998])
    return {
        "name": np.array(_NAMES.get(powers, UNNAMED)),
        "powers": np.array(powers),
        "tables": np.full((len(powers), _KNOTS), kick),
        "knots": np.linspace(np.log(low / reach), np.log(high / reach) + 1e-6, _KNOTS),
        "reach": reach,
        "nearest": np.array(low / reach if min(powers) < 0 else 1e-6),
    }


def _reshaped(steps: Steps, constants: Constants, found: Constants) -> Constants:
    """One profile of any shape, by alternating between it and the pairs' coefficients."""
    hats = [steps.design(found | {"tables": row[None]}) for row in np.eye(_KNOTS)]
    ambient, floor = np.concatenate(list(steps.ambient.values()), -1), constants["least_change"]
    prior, table = np.full(hats[0].shape[-1], BROAD), found["tables"][0]
    for _ in range(4):  # Gauss-Newton steps, in which the coefficients may move too.
        own = np.tensordot(table, hats, 1)
        fit = regress(steps.change, steps.counts, ambient, own, prior, floor)
        slopes = np.concatenate([hat @ fit.own[:, None, :, None] for hat in hats], -1)
        is_free = (
            np.arange(_KNOTS)
            != (
                np.abs(table) * np.sqrt((fit.weights[..., None, None] * slopes**2).sum((0, 1, 2)))
            ).argmax()
        )
        design = np.concatenate([slopes[..., is_free], ambient], -1)
        table = table.copy()
        table[is_free] += regress(steps.change, steps.counts, design, own, prior, floor).shared[
            : _KNOTS - 1
        ]
    return found | {"name": np.array(UNNAMED), "tables": table[None]}


def find_profiles(steps: Steps, constants: Constants, least_gain: float) -> Constants | None:
    """The simplest force at a distance that predicts about as well as any, if one gains enough."""
    if steps.counts.sum() < 100 or not (norm(steps.apart)[steps.counts] > 1e-5).any():
        return None

    def scored(found: Constants) -> tuple[float, Constants]:
        return _held_out(steps, constants, found), found

    def best_of(options: list[tuple[int, ...]]) -> tuple[float, Constants]:
        laws = (_power_laws(steps, powers, constants["kick"]) for powers in options)
        return min(map(scored, laws), key=lambda each: each[0])

    without, (error, found) = _held_out(steps, constants, None), best_of([(p,) for p in _POWERS])
    if error > without + _BETTER:
        return None
    first = int(found["powers"][0])
    two: list[tuple[int, ...]] = [(max(first, p), min(first, p)) for p in _POWERS if p != first]
    for own, richer in (scored(_reshaped(steps, constants, found)), best_of(two)):
        if own < error - _BETTER * (1 + 2 * (richer["name"] == UNNAMED != found["name"])):
            error, found = own, richer
    return found if error < without - least_gain else None


def fit_prior(
    steps: Steps, motion: Motion, layout: Layout, constants: Constants, found: Constants
) -> Constants:
    """`found` with what the traits of a pair say of its relation, and a mixture for the rest."""
    precision, pull = relations.likelihood(relations.fit_own(steps, constants, found))
    shape, partners = (*steps.partners.shape, -1), steps.partners
    mean, variance = (
        each.reshape(shape)
        for each in relations.evidence(precision, pull, (BROAD + 0 * pull, 0 * pull))
    )
    widest = relations.both_ways(variance, partners, np.inf).max(-1)
    is_told = widest < 1 / BROAD
    is_told = (
        widest <= np.quantile(widest[is_told], 0.7)
        if is_told.sum() > 10
        else variance.max(-1) <= np.median(variance.max(-1))
    )
    # Where few pairs act, the typical one of those is far above the typical one of all.
    sizes = np.linalg.norm(mean[is_told], axis=-1)
    sizes = np.minimum(sizes, np.quantile(sizes, 0.98))
    strength = (sizes**2).sum() / (sizes.sum() + 1e-12) + 1e-9
    traits = relations.pair_traits(motion, layout, constants, partners)
    values = mean[is_told].clip(-4 * strength, 4 * strength)
    half = len(values) // 2
    ridge = Ridge(1e-3, fit_intercept=False)
    missed = (
        ridge.fit(traits[is_told][:half], values[:half])
        .predict(traits[is_told][half:])
        .reshape(values[half:].shape)
        - values[half:]
    )
    weights = ridge.fit(traits[is_told], values).coef_.reshape(values.shape[1], -1).T
    weights *= (missed**2).mean() < 0.5 * values.var(0).mean()
    rest = relations.both_ways(mean - traits @ weights, partners, 0)[is_told].clip(
        -4 * strength, 4 * strength
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        options = [
            GaussianMixture(count, reg_covar=(0.003 * strength) ** 2, random_state=0).fit(rest)
            for count in range(1, min(_TYPES, max(len(rest) // 10, 1)) + 1)
        ]
    mixture = min(options, key=lambda each: each.bic(rest))
    # A broad part lets a pair be unlike any in the training data.
    broad = 4 * strength**2 * np.eye(rest.shape[1])
    return found | {
        "by_traits": weights,
        "strength": np.array(strength),
        "is_relative": np.array(False),
        "shares": np.append(mixture.weights_, 1e-3),
        "means": np.vstack([mixture.means_, 0 * rest[:1]]),
        "covariances": np.concatenate([mixture.covariances_, broad[None]]),
    }


def by_statics(
    steps: Steps, motion: Motion, layout: Layout, constants: Constants
) -> Constants | None:
    """A force that few pairs feel, and that their traits tell of, as charges do.

    Each product of traits gets a profile, and the one that predicts best is kept. A pair's hidden
    coefficient is then a multiple of that product.
    """
    if steps.counts.sum() < 100 or not (norm(steps.apart)[steps.counts] > 1e-5).any():
        return None
    found = _power_laws(steps, (0,), constants["kick"])
    traits = relations.pair_traits(motion, layout, constants, steps.partners)
    plain = traits.reshape(len(steps.change), 1, *traits.shape[2:])[
        ..., : traits.shape[-1] - len(layout.names) ** 2
    ]
    hats = np.stack([steps.design(found | {"tables": row[None]}) for row in np.eye(_KNOTS)], -2)
    change = (steps.change - steps.expected(constants["ambient"]))[steps.counts]
    sizes = np.sqrt((plain**2).mean((0, 1, 2))) + 1e-9
    design = (hats @ (plain / sizes)[:, :, None])[steps.counts]
    half, limit = len(change) // 2, 5 * constants["kick"]

    def fitted(columns: np.ndarray) -> tuple[np.ndarray, float]:
        """From the first half of the steps; and the share of the second's error that is left."""
        rows = columns[:half].reshape(half * layout.axes, -1)
        weights = (
            Ridge(1.0, fit_intercept=False)
            .fit(rows, change[:half].clip(-limit, limit).ravel())
            .coef_
        )
        missed = (
            np.minimum(norm(each), limit) ** 2
            for each in (change[half:] - columns[half:] @ weights, change[half:])
        )
        return weights, next(missed).sum() / next(missed).sum()

    tables, left = zip(*(fitted(design[..., k]) for k in range(len(sizes))), strict=True)
    if left[best := int(np.argmin(left))] > 0.95:
        return None
    peak = np.abs(tables[best]).max()
    weights = (
        (np.arange(traits.shape[-1]) == best)[:, None] * peak / (sizes[best] * constants["kick"])
    )
    usual = np.abs(traits @ weights)
    return found | {
        "tables": tables[best][None] * constants["kick"] / peak,
        "by_traits": weights,
        "strength": (usual**2).sum() / usual.sum(),
        "is_relative": np.array(True),
        "shares": np.ones(1),
        "means": np.zeros((1, 2)),
        "covariances": 0.4**2 * np.eye(2)[None],
    }
