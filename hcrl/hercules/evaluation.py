"""Scoring a level against ground truth."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from hcrl import metrics
from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data import Sequences, Triplets, load_triplets
from hcrl.data.groups import expand
from hcrl.data.names import listed, name_key, positions, without
from hcrl.data.scaling import shrunk_all
from hcrl.hercules.hierarchy import Level, Run
from hcrl.hercules.inputs import Data, for_run
from hcrl.hercules.latents import mix
from hcrl.hercules.layout import NOISE
from hcrl.hercules.outcome import empty_notes

Scores = dict[str, Any]
Judge = Callable[[np.ndarray], np.ndarray]


def evaluate(
    run: Run,
    test: Data,
    level: int | None = None,
    triplets: Triplets | Location | None = None,
    judge: Judge | None = None,
) -> Scores:
    """Score a level on `test`, which holds true factors. Each score is a list over seeds.

    As in the reference code, the probe sees the latents with the noise that they were trained
    with. `triplets` adds the triplet distance. Its `judge` reads the test set's factors off
    observations; by default it is a small encoder trained on `test`. A factor that is constant in
    `test` cannot be scored, and is left out with a warning.
    """
    chosen, data = run.up_to(level)[-1], for_run(run, test)
    if data.factors is None:
        raise InputError(
            f"{data.source} has no ground truth. Name its columns with --factors, or give an "
            ".npz with `latents`."
        )
    unnamed = np.asarray(~_members(chosen, data).any(1, keepdims=True))
    data, judge = _without_constants(data, judge)
    truth = np.asarray(data.factors), data.factor_kinds
    warnings = [*data.warnings, *empty_notes(run, level)]
    if triplets is not None:
        triplets = _aligned(
            triplets if isinstance(triplets, Triplets) else load_triplets(triplets), data
        )
    latents = run.lift(run.with_noise(run.codes(data), level), level)

    names, assignment = chosen.names or ("",), chosen.assignment  # An empty block scores 0.
    # One thread only, since a forest of scikit-learn changes the process's filters of warnings.
    beside = ThreadPoolExecutor(1)
    try:
        forests = beside.map(lambda z: metrics.dci(z, *truth), latents)
        found = metrics.correlations(latents, assignment, len(names), *truth)
        if triplets is not None and not judge:
            judge = metrics.fit_supervised(None, data.observations, *truth)
        disentanglement = list(forests)
    finally:
        beside.shutdown(cancel_futures=True)
    members = holds = _members(chosen, data) | (unnamed & metrics.match_blocks(found.r2))
    if chosen.kind.estimator:  # Each factor goes to a block, which may hold several.
        members = holds = metrics.match_blocks(found.r2.swapaxes(1, 2)).swapaxes(1, 2)
    elif not chosen.blocks.named_by_targets:
        names, assignment = tuple(data.factor_names), _merged(assignment, holds)
        found = metrics.correlations(latents, assignment, len(names), *truth)
        members = np.broadcast_to(np.eye(len(names), dtype=bool), found.r2.shape)
    elif unnamed.any():
        warnings.append(
            f"No factor is named like {listed(np.array(names)[unnamed[:, 0]])}, so each is scored "
            "against the factor it predicts best. Tie them together with --groups NAME=FACTORS."
        )

    scores: Scores = {"level": len(run.up_to(level)), "test": data.source, "seeds": list(run.seeds)}
    for name, matrices in found._asdict().items():
        scores |= _lists(f"{name}_", list(map(metrics.summarise, matrices, members)))
    scores["mcc"] = [metrics.mcc(z, *truth) for z in latents]
    scores |= _lists("dci_", disentanglement)
    if triplets is not None and judge:
        scores |= _triplet_scores(run, level, data, triplets, holds, judge)
    return scores | {
        "names": list(names),
        "factors": list(data.factor_names),
        "members": members.tolist(),
        "r2": found.r2.tolist(),
        "spearman": found.spearman.tolist(),
        "diverged": list(run.diverged),
        "warnings": warnings,
    }


def per_seed(scores: Scores) -> dict[str, list[float]]:
    """The scores that are one number a seed."""
    kinds = ("r2_", "spearman_", "mcc", "dci_", "triplet_distance")
    return {name: values for name, values in scores.items() if name.startswith(kinds)}


def _lists(prefix: str, rows: list[Any]) -> Scores:
    return {prefix + field: [getattr(row, field) for row in rows] for field in rows[0]._fields}


def _without_constants(data: Sequences, judge: Judge | None) -> tuple[Sequences, Judge | None]:
    """The test set and its judge, for the factors that vary."""
    factors, names = np.asarray(data.factors), np.array(data.factor_names)
    varies = np.ptp(factors, axis=0) > 0
    if varies.all():
        return data, judge
    if not varies.any():
        raise InputError(f"Every factor is constant in {data.source}. Give data where some vary.")
    note = f"Constant in {data.source}, and so left out of the scores: {listed(names[~varies])}."
    kept = replace(
        data,
        factors=factors[:, varies],
        factor_names=names[varies].tolist(),
        factor_kinds=np.array(data.factor_kinds)[varies].tolist(),
        warnings=(*data.warnings, note),
    )
    return kept, (lambda x: judge(x)[:, varies]) if judge else None


def _members(level: Level, data: Sequences) -> np.ndarray:
    """[block, factor]: the factors that share a name with a member of the block's group."""
    keys = [name_key(name) for name in data.factor_names]
    if not level.blocks.named_by_targets:
        return np.zeros((len(level.names) or 1, len(keys)), bool)
    groups = expand(level.blocks.groups, data.reading.groups)
    return np.array([np.isin(keys, [name_key(name) for name in group]) for group in groups])


def _merged(assignment: np.ndarray, holds: np.ndarray) -> np.ndarray:
    """Give each latent the factor that its block `holds` [seed, block, factor]."""
    factor = np.take_along_axis(holds.argmax(-1), assignment, axis=1)
    return np.where(assignment == NOISE, NOISE, factor)


def _aligned(triplets: Triplets, data: Sequences) -> Triplets:
    """The triplets with the test set's size of frame, and their factors in its order."""
    if triplets.observations.ndim == 5 and data.reading.side:
        frames = triplets.observations.reshape(-1, *triplets.observations.shape[2:])
        frames = shrunk_all(frames, data.reading.side, triplets.source)
        triplets = replace(triplets, observations=frames.reshape(-1, 3, *frames.shape[1:]))
    if triplets.observations.shape[2:] != data.observations.shape[1:]:
        raise InputError(
            f"{triplets.source} holds observations of shape {triplets.observations.shape[2:]}, but "
            f"the run needs {data.observations.shape[1:]}. Give triplets of the same system."
        )
    if missing := without(data.factor_names, triplets.factor_names):
        raise InputError(
            f"{triplets.source} has no factor {listed(missing)}, which the test set has. Give "
            "triplets of the same system, or leave the factor out with --ignore."
        )
    order = np.array(positions(data.factor_names, triplets.factor_names))
    columns = triplets.factors[..., order], triplets.from_second[:, order]
    return Triplets(
        triplets.observations, *columns, data.factor_names, data.factor_kinds, triplets.source
    )


def _triplet_scores(
    run: Run,
    level: int | None,
    data: Sequences,
    triplets: Triplets,
    holds: np.ndarray,
    judge: Judge,
) -> Scores:
    """Only triplets that take each block's factors from one side can be asked of a level."""
    from_second = np.einsum("rf,sbf->srb", triplets.from_second.astype(int), holds.astype(int))
    whole = ((from_second == 0) | (from_second == holds.sum(-1)[:, None])).all((0, 2))
    if not whole.any():
        raise InputError(
            f"Every triplet of {triplets.source} splits a group of this level. "
            "Score a finer level, or give triplets that keep its groups whole."
        )
    (first, second, third), truth = (
        triplets.observations[whole].swapaxes(0, 1),
        triplets.factors[whole, 2],
    )

    def distance(observations: np.ndarray) -> np.ndarray:
        return metrics.triplet_distance(judge(observations), truth, data.factor_kinds)

    each = np.array(
        [distance(x) for x in mix(run, first, second, from_second[:, whole] > 0, level)]
    )
    return {
        "triplet_distance": each.mean(1).tolist(),
        "triplet_by_factor": each.tolist(),
        "triplet_floor": float(distance(third).mean()),
        "triplet_count": int(whole.sum()),
    }
