"""Abstraction: from a pattern of unexplained transitions to a law, with a first fit of it."""

import warnings
from typing import NamedTuple

import numpy as np

from hcrl.dcnet.evolution.sandbox import View
from hcrl.dcnet.evolution.tasks import MISS, NOTICED, losses, missed
from hcrl.dcnet.layers import Rng
from hcrl.dcnet.model import Model
from hcrl.dcnet.primitives.vocabulary import DIRECTIONS

FEWEST = 10  # The least number of rows that make a pattern.
_COVERED, _EXCLUDED, _WORTH_A_TERM = 0.97, 0.2, 0.95
_MOST_EXAMPLES, _REASSIGNMENTS = 1500, 3
_ON_COUNTS = (
    *("up", "down", "fill", "empty", "copy", "towards", "away"),
    *("again", "back", "likewise", "action"),
)


class Evidence(NamedTuple):
    """Rows with what a model leaves unexplained.

    Attributes:
        error: [row, changing value].
        relieved: likewise, the effect of a primitive whose work a new law may take over.
        sources: [2, row, source]; what could act: any other entity, or the target itself.
        causes: like `sources`, less what is known not to have acted.
    """

    error: np.ndarray
    relieved: np.ndarray
    view: View
    sources: np.ndarray
    causes: np.ndarray
    weight: np.ndarray

    @property
    def wanted(self) -> np.ndarray:
        return self.error + self.relieved

    @property
    def is_unexplained(self) -> np.ndarray:
        return missed(self.wanted)


class Hypothesis(NamedTuple):
    """A law that has no name yet.

    Attributes:
        gains: for each direction, [group].
        weights, bias: the logit of firing, from the cue and then the trunk's embedding.
        merit: the share of the evidence's loss that it is expected to save.
        is_fitted: whether those gains will do, or must first learn to vary from row to row.
        rows: those that it explains, or would wrongly fire in.
    """

    layer: str
    gains: dict[str, np.ndarray]
    needs: tuple[str, ...]
    cue: str
    weights: np.ndarray
    bias: float
    merit: float
    is_fitted: bool
    rows: np.ndarray

    @property
    def summary(self) -> str:
        source = "by itself" if "alone" in self.needs else "from another"
        return f"{next(iter(self.gains))} {source}"


def describe(model: Model, evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """What the VAE sees of a transition: its error, what that lies along, and what holds."""
    error, directions = evidence.error[rows], evidence.view.directions[rows]
    cosines = np.einsum("rsdv,rv->rsd", directions, error / np.linalg.norm(error, axis=1)[:, None])
    cosines /= np.linalg.norm(directions, axis=-1) + 1e-6
    words = np.concatenate([np.maximum(cosines, 0) ** 2, evidence.view.facts[rows]], -1)
    best = [(words * each[rows, :, None]).max(1) for each in evidence.causes]
    return np.hstack([np.log1p(error**2 @ model.schema.groups.T / MISS**2), *best])


def abstract(
    model: Model, evidence: Evidence, pattern: np.ndarray, alone: bool, rng: Rng
) -> Hypothesis | None:
    """The law, from the target itself or from another, that best explains the rows `pattern`."""
    schema, causes = model.schema, evidence.causes[int(alone)]
    if (pattern := pattern[causes[pattern].any(1)]).size < FEWEST:
        return None
    moved = losses(schema, evidence.error[pattern] * schema.is_count).sum()
    on_counts = moved > losses(schema, evidence.error[pattern]).sum() / 2
    names = [name for name in model.library.directions if name in DIRECTIONS]
    words = [i for i, name in enumerate(names) if name in _ON_COUNTS or not on_counts]
    gains, is_fitted = _pursuit(model, evidence, pattern, causes[pattern], words, on_counts)
    effect = sum(evidence.view.directions[:, :, i] * (g @ schema.groups) for i, g in gains.items())
    left = losses(schema, evidence.wanted[:, None] - effect).sum(-1)
    saved, gained = (
        losses(schema, each).sum(-1, keepdims=True) - left
        for each in (evidence.wanted, evidence.error)
    )
    helps = causes & (saved > NOTICED) & evidence.is_unexplained[:, None]
    if helps.any(1).sum() < FEWEST:
        return None
    harms = evidence.sources[int(alone)] & (saved < -NOTICED)
    needs = _needs(evidence.view.facts, helps[pattern], pattern, harms)
    holds = evidence.view.facts[..., needs].all(-1)
    helps, harms = helps & holds, harms & holds
    if not helps.any():
        return None
    cue, weights, bias = _condition(evidence, helps, harms, rng)
    logits = _logits(evidence.view, cue, weights, bias)
    chance = np.exp(-np.logaddexp(0, -logits))
    expected = (chance * gained * helps).sum(1) @ (1 / np.maximum(helps.sum(1), 1))
    facts = [model.library.facts[i] for i in needs]
    return Hypothesis(
        layer=("functional" if alone else "rule") if on_counts else "physical",
        gains={names[i]: gain for i, gain in gains.items()},
        needs=(*["alone"] * alone, *facts),
        cue=model.library.cues[cue],
        weights=weights,
        bias=bias,
        merit=float(expected / losses(schema, evidence.error).sum()),
        is_fitted=is_fitted,
        rows=np.flatnonzero((helps | (harms & (chance > 0.1))).any(1)),
    )


def _pursuit(
    model: Model,
    evidence: Evidence,
    pattern: np.ndarray,
    causes: np.ndarray,
    words: list[int],
    on_counts: bool,
) -> tuple[dict[int, np.ndarray], bool]:
    """Matching pursuit: the direction that saves most, and then others while they are worth it.

    Also says whether their gains, which are the same in every row, explain most of the pattern.
    """
    groups, each = model.schema.groups, np.arange(len(pattern))
    error, directions = evidence.wanted[pattern], evidence.view.directions[pattern]
    is_moved = (groups @ model.schema.is_count > 0) == on_counts

    def fit(terms: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss left by `terms` [row, term, value], and their gains [term, group]."""
        gains = np.zeros((terms.shape[1], len(groups)))
        for group in np.flatnonzero(is_moved):
            x, y = terms[..., groups[group] > 0], error[:, groups[group] > 0]
            if on_counts:
                gains[:, group] = np.abs(y - x[:, 0]).sum() < np.abs(y).sum()
            else:
                gains[:, group] = _robust_fit(x, y)
        left = error - np.einsum("rtv,tv->rv", terms, gains @ groups)
        return float(losses(model.schema, left).sum()), gains

    def source_of(word: int) -> np.ndarray:
        lead = directions[:, :, word]
        along = ((lead * error[:, None]) @ groups.T) ** 2 / (lead**2 @ groups.T + 1e-6)
        return np.where(causes, along.sum(-1), -1).argmax(1)

    chosen = [min(words, key=lambda word: fit(directions[each, source_of(word), word, None])[0])]
    directions = directions[each, source_of(chosen[0])]
    left, gains = fit(directions[:, chosen])
    while not on_counts and len(chosen) < model.library.terms:
        fits = {word: fit(directions[:, [*chosen, word]]) for word in words if word not in chosen}
        best = min(fits, key=lambda word: fits[word][0])
        if fits[best][0] >= _WORTH_A_TERM * left:
            break
        chosen, (left, gains) = [*chosen, best], fits[best]
    found = dict(zip(chosen, gains, strict=True))
    if on_counts or left < losses(model.schema, error).sum() / 2:
        return found, True
    # No fixed gains fit. So add the direction along which gains of each row's own would fit best.
    gains = ((directions * error[:, None]) @ groups.T) / (directions**2 @ groups.T + 0.01)
    free = losses(model.schema, error[:, None] - directions * (gains @ groups)).sum((0, 2))
    widest = min(words, key=free.__getitem__)
    if len(found) < model.library.terms:
        found.setdefault(widest, 0 * gains[0, 0])
    return found, False


def _robust_fit(terms: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Reweighted ridge regression, so that rows of another pattern have little say."""
    gram, pull = np.einsum("rtv,ruv->rtu", terms, terms), np.einsum("rtv,rv->rt", terms, error)
    weight = np.ones(len(error))
    for _ in range(4):
        gains = np.linalg.solve(gram.T @ weight + 0.01 * np.eye(terms.shape[1]), weight @ pull)
        weight = 1 / (1 + ((error - gains @ terms) ** 2).sum(1) / MISS**2)
    return gains


def _needs(facts: np.ndarray, helps: np.ndarray, rows: np.ndarray, harms: np.ndarray) -> list[int]:
    """Facts that hold in the `rows` where the law helps, each ruling out more of where it harms."""
    found, wanted = list[int](), _COVERED * helps.any(1).sum()
    while harms.any():
        covers = (facts[rows] & helps[..., None]).any(1).sum(0) >= wanted
        excluded = covers * (~facts[harms]).mean(0)
        if excluded.max() < _EXCLUDED:
            break
        found.append(best := int(excluded.argmax()))
        helps, harms = helps & facts[rows, :, best], harms & facts[..., best]
    return found


def _logits(view: View, cue: int, weights: np.ndarray, bias: float) -> np.ndarray:
    return weights[0] * view.cues[..., cue] + view.embedding @ weights[1:] + bias


def _condition(
    evidence: Evidence, helps: np.ndarray, harms: np.ndarray, rng: Rng
) -> tuple[int, np.ndarray, float]:
    """Logistic regression on the best cue and the embedding.

    Where several sources would help, the one that the last fit likes best takes the credit.
    """
    from sklearn.linear_model import LogisticRegression  # slow to import
    from sklearn.metrics import roc_auc_score

    view, rows, against = evidence.view, np.flatnonzero(helps.any(1)), np.argwhere(harms)
    if len(against) < FEWEST:
        return int(view.cues.std((0, 1)).argmin()), np.zeros(1 + view.embedding.shape[-1]), 3.0
    some = rng.permutation(against)[:_MOST_EXAMPLES]
    chosen = np.argwhere(helps)
    for _ in range(_REASSIGNMENTS if helps.sum() > len(rows) else 1):
        pairs = tuple(np.concatenate([chosen, some]).T)
        truth = np.arange(len(pairs[0])) < len(chosen)
        cue = int(np.argmax([roc_auc_score(truth, each) for each in view.cues[pairs].T]))
        inputs = np.column_stack([view.cues[pairs][:, cue], view.embedding[pairs]])
        weight = evidence.weight[pairs[0]] * np.where(truth, 1, len(against) / len(some))
        with warnings.catch_warnings(action="ignore"):  # A first fit need not converge.
            fit = LogisticRegression(max_iter=60).fit(inputs, truth, weight)
        weights, bias = fit.coef_[0], float(fit.intercept_[0])
        logits = np.where(helps, _logits(view, cue, weights, bias), -np.inf)
        chosen = np.column_stack([rows, logits[rows].argmax(1)])
    return cue, weights, bias
