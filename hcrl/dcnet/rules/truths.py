"""The truth of every candidate test on a sample of rows, as bits."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hcrl.dcnet.rules.expressions import COMPARISONS, SOURCE, TARGET, THIRD, Expression, number
from hcrl.dcnet.rules.grammar import LEVELS, NOBODY, SIGN, TRUTH, ZERO, Quantity
from hcrl.dcnet.rules.scenes import ABSENT, Scenes, View

WORD = 64
_TAIL = np.array([0.002, 0.008, 0.025, 0.07, 0.16, 0.32])
_QUANTILES = np.concatenate([_TAIL, [0.5], 1 - _TAIL[::-1]])
_MOST_LEVELS, _MOST_EQUALITIES, _SAMPLED = 16, 9, 1500


class Sample(NamedTuple):
    """Rows in whole words, each with its place among all, and how many of those it stands for.

    The rows of a word have one weight, but for padding, whose weight is 0.
    """

    places: np.ndarray
    weights: np.ndarray


def draw(strata: Sequence[np.ndarray], most: int, rng: np.random.Generator) -> Sample:
    """Up to `most` of each stratum, of which no two share a place."""
    places, weights = [], []
    for own in (each for each in strata if len(each)):
        chosen = own if len(own) <= most else np.sort(rng.choice(own, most, replace=False))
        padding = 0, -len(chosen) % WORD
        places.append(np.pad(chosen, padding, mode="edge"))
        weights.append(np.pad(np.full(len(chosen), len(own) / len(chosen)), padding))
    return Sample(np.concatenate(places), np.concatenate(weights))


def bound(
    scenes: Scenes, targets: np.ndarray, entities: int, columns: tuple[int, ...]
) -> tuple[View, np.ndarray]:
    """Every way to bind so many entities, as [binding, target], and which of those exist."""
    rows = {TARGET: targets[None]}
    if entities > 1:
        others = scenes.others(targets)
        # Those that are there come first, so that bindings which no target has can be left out.
        order = np.argsort(scenes.kinds[others] == ABSENT, axis=0, kind="stable")
        count = max((scenes.kinds[others] != ABSENT).sum(0).max(), entities - 1)
        rows[SOURCE] = others = np.take_along_axis(others, order, 0)[:count]
        if entities > 2:
            first, second = np.nonzero(~np.eye(count, dtype=bool))
            rows[SOURCE], rows[THIRD] = others[first], others[second]
    exists = np.broadcast_arrays(*(scenes.kinds[own] != ABSENT for own in rows.values()))
    return View(scenes, rows, columns), np.logical_and.reduce(exists)


def packed(truth: np.ndarray) -> np.ndarray:
    """[binding, word] from [binding, row]."""
    return np.packbits(truth, axis=-1).view(np.uint64)


class Truths(NamedTuple):
    """Distinct tests. Of those that agree on the whole sample, the cheapest is kept.

    Attributes:
        clusters: for each test, the number of the quantity that it cuts.
        bits: [binding, word, test].
        weights: [word].
    """

    tests: list[Expression]
    costs: np.ndarray
    clusters: np.ndarray
    bits: np.ndarray
    weights: np.ndarray

    def joined(self, other: "Truths") -> "Truths":
        return Truths(
            self.tests + other.tests,
            np.append(self.costs, other.costs),
            np.append(self.clusters, other.clusters + self.clusters.max(initial=0) + 1),
            np.concatenate([self.bits, other.bits], -1),
            self.weights,
        )


def tabulate(
    view: View,
    exists: np.ndarray,
    weights: np.ndarray,
    quantities: Sequence[Quantity],
    around: np.ndarray | None = None,
) -> Truths:
    """With `around`, each quantity is cut just outside its values at those bindings."""
    everything = packed(exists & (weights > 0))
    found: dict[bytes, tuple[float, Expression, int, np.ndarray]] = {}
    for cluster, quantity in enumerate(quantities):
        for test, truth, cost in (
            _cuts(quantity, view) if around is None else _edges(quantity, view, around)
        ):
            bits = (
                packed(np.broadcast_to(truth, (len(truth) if truth.ndim else 1, exists.shape[1])))
                & everything
            )
            if (key := bits.tobytes()) not in found or cost < found[key][0]:
                found[key] = cost, test, cluster, bits
    for trivial in (everything, 0 * everything):
        found.pop(trivial.tobytes(), None)
    costs, tests, clusters, bits = zip(*found.values(), strict=True) if found else [()] * 4
    table = np.stack(bits, -1) if found else np.zeros((*everything.shape, 0), np.uint64)
    return Truths(list(tests), np.array(costs), np.array(clusters, int), table, weights[::WORD])


def compared(operator: str, quantity: Expression, limit: float) -> Expression:
    """The test, inside any shift of time, so that it is false before an episode began."""
    if quantity[0] in ("before", "next"):
        return *quantity[:-1], compared(operator, quantity[-1], limit)
    return operator, quantity, number(limit + 0.0)


def threshold_of(test: Expression) -> tuple[str, Expression, float] | None:
    """The arguments of `compared` for a test of order."""
    if test[0] in ("before", "next"):
        inner = threshold_of(test[-1])
        return inner and (inner[0], (*test[:-1], inner[1]), inner[2])
    return (test[0], test[1], test[2][1]) if test[0] in ("<=", ">") else None


def _edges(
    quantity: Quantity, view: View, around: np.ndarray
) -> Iterator[tuple[Expression, np.ndarray, float]]:
    values = np.broadcast_to(view[quantity.expression], around.shape)[around]
    if len(values := np.sort(values[np.isfinite(values)])):
        for skipped in {0, len(values) // 50}:
            for operator, limit in (
                (">", values[skipped] - 1e-9 * abs(values[skipped])),
                ("<=", values[-1 - skipped]),
            ):
                test = compared(operator, quantity.expression, limit)
                yield test, view[test], quantity.cost


def _cuts(quantity: Quantity, view: View) -> Iterator[tuple[Expression, np.ndarray, float]]:
    expression, cuts, cost = quantity
    values = view[expression]
    if cuts == TRUTH:
        yield expression, values, cost
        yield ("not", expression), ~values, cost + 1
        return
    some = values.ravel()[:: max(values.size // _SAMPLED, 1) | 1]
    if not len(some := some[np.isfinite(some)]):
        return
    equal: Sequence[float] = ()
    limits: Sequence[float] = ()
    if cuts == ZERO:
        equal = [0]
    elif cuts == NOBODY:
        equal = [some.min()] * bool(some.min() <= 0)
    elif cuts == SIGN:
        equal, limits = ([0], [0, -1]) if (some % 1 == 0).all() else ([], [0])
    elif cuts == LEVELS and (low := np.nanmin(values)) + _MOST_LEVELS > (high := np.nanmax(values)):
        levels = np.arange(low, high + 1).tolist()
        equal = levels if len(levels) <= _MOST_EQUALITIES else [0]
        limits = levels[:-1]
        cost += np.log(len(levels) / 2 + 1e-9).clip(0) / 2
    else:
        limits = np.unique([*np.quantile(some, _QUANTILES, method="lower"), 0]).tolist()
    # A test of order is preferred, since it also says what to do past the levels that were seen.
    is_flag = len(limits) == 1 and len(equal) == 2
    for operator, own in (("==", equal), ("<=", () if is_flag else limits)):
        for limit, name in (
            (each, name) for each in own for name in (operator, COMPARISONS[operator])
        ):
            test = compared(name, expression, limit)
            more = (
                0.4 * (operator == "==" and cuts != ZERO and not is_flag)
                + 0.5 * (name == "!=")
                - 0.2 * (limit == 0)
            )
            yield test, view[test], cost + more
