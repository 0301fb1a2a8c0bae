"""Choosing, with no ground truth, whether a level needs effects within a step.

Without them, a block that is intervened on tells nothing about the other blocks' present values
that the past does not. A level that leaves such effects out cannot make that so, and one that
models them can. Only data that shows the symptom pays for training both.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.sparse import csgraph

from hcrl.data import Sequences
from hcrl.data.groups import group_targets
from hcrl.hercules.growing import Plan, add_level
from hcrl.hercules.hierarchy import Level, Run
from hcrl.hercules.kinds.citris import CITRIS
from hcrl.hercules.kinds.icitris import ICITRIS, has_clear_effect
from hcrl.hercules.layout import NOISE
from hcrl.hercules.storage import stage_name
from hcrl.training.monitor import Monitor

# The share of an intervened block's variance that the present must explain beyond the past.
_LEAST_SHARE, _STANDARD_ERRORS = 0.1, 4.0
_FEWEST_ROWS, _MOST_ROWS, _MOST_FEATURES, _ROWS_A_FEATURE = 100, 4000, 64, 20
_FROZEN = (
    "{source} shows effects within a step, which the earlier levels do not model, so they may have "
    "mixed its variables. Fit all levels again with --kind icitris."
)


def add_chosen_level(run: Run, plans: Sequence[Plan], monitor: Monitor) -> Run:
    """Add the last of `plans`, with `ICITRIS` for the paper's kind if the data needs it.

    The other plans are of the run's last levels. Coarse groups can hide effects that finer ones
    show, and what they mixed stays mixed, so those levels are then trained again. All seeds get
    one kind. The paper's own way to train, with no warm start, is left as it is.
    """
    *earlier, plan = plans
    is_open = plan.kind is CITRIS and run.config.level.warm_start
    if is_open and any(level.instantaneous_graph.any() for level in run.levels):
        return _with_effects(run, plan, monitor, "icitris")
    lagged = add_level(run, plan, monitor.stage(stage_name(len(run.levels) + 1)))
    if not (is_open and lagged.levels[-1].params) or lagged.has_diverged.any():
        return lagged
    codes = run.codes(plan.data)
    symptom = _symptom(lagged, codes, plan.data)
    if symptom < _LEAST_SHARE:
        return lagged
    tried = _with_effects(run, plan, monitor, "trial")
    is_better = (
        not tried.has_diverged.any()
        and _final_nll(tried.levels[-1]) < _final_nll(lagged.levels[-1])
        and has_clear_effect(tried.levels[-1].params).all()
    )
    if not is_better:
        return lagged
    left = _symptom(tried, codes, plan.data)
    frozen = run.levels[: len(run.levels) - len(earlier)]
    if earlier and all(each.kind is CITRIS for each in earlier):
        tried = replace(run, levels=frozen)
        for each in plans:
            tried = _with_effects(tried, each, monitor, "icitris")
        if tried.has_diverged.any():
            return lagged
        left = min(left, _symptom(tried, codes, plan.data))
    if left >= max(symptom / 2, _LEAST_SHARE):
        return lagged
    notes = [note for note in tried.warnings if note not in run.warnings]
    if any(level.kind is CITRIS for level in frozen):
        notes.append(_FROZEN.format(source=plan.data.source))
    return replace(tried, warnings=(*run.warnings, *notes))


def _with_effects(run: Run, plan: Plan, monitor: Monitor, label: str) -> Run:
    stage = f"{stage_name(len(run.levels) + 1)}_{label}"
    return add_level(run, plan._replace(kind=ICITRIS, following=None), monitor.stage(stage))


def _final_nll(level: Level) -> float:
    nll = level.history["nll"]
    return float(nll[:, -max(1, nll.shape[1] // 20) :].mean())


def _symptom(run: Run, codes: np.ndarray, data: Sequences) -> float:
    """How much the last level's worst block follows the present of blocks that it does not act on.

    It is that of the best seed, since one that mixes its variables shows the symptom too.
    """
    level, at = run.levels[-1], data.transitions
    flags = group_targets(data, level.blocks.groups)[at]
    steps = [at[on][:_MOST_ROWS] for on in flags.T]
    actions = level.actions_in(data).astype(np.float32)

    def of_seed(z: np.ndarray, assignment: np.ndarray, graph: np.ndarray) -> float:
        shares = [0.0]
        for block, rows in enumerate(steps):
            reached = csgraph.breadth_first_order(graph, block, return_predecessors=False)
            own, others = assignment == block, ~np.isin(assignment, [NOISE, *reached])
            if len(rows) >= _FEWEST_ROWS and own.any() and others.any():
                past = np.hstack([z[rows - 1], actions[rows]])
                shares.append(follows_present(z[rows][:, own], z[rows][:, others], past))
        return max(shares)

    return min(map(of_seed, run.lift(codes), level.assignment, level.instantaneous_graph))


def follows_present(values: np.ndarray, present: np.ndarray, past: np.ndarray) -> float:
    """The share of what `past` leaves of `values` that `present` explains, in the worst direction.

    It is 0 if chance could explain it. So it is if the past alone explains more than the present
    alone, as under a soft intervention, where the present stands in for a badly fitted past.
    """
    count = min(_MOST_FEATURES, len(values) // _ROWS_A_FEATURE)
    before, now = _features(past, count), _features(present, count // 2)
    total, given_past, given_present, given_both = (
        _left(inputs, values) for inputs in (now[:, :0], before, now, np.hstack([before, now]))
    )
    free = len(values) - before.shape[1] - now.shape[1] - 1
    if free < _FEWEST_ROWS / 2 or _share(given_present, total) < _share(given_past, total):
        return 0.0
    share, error = _share(given_both, given_past), np.sqrt(2 * now.shape[1] * len(total)) / free
    return share if share > _STANDARD_ERRORS * error else 0.0


def _features(x: np.ndarray, count: int) -> np.ndarray:
    rng, x = np.random.default_rng(0), (x - x.mean(0)) / (x.std(0) + 1e-6)
    weights = rng.normal(size=(x.shape[1], count)) / np.sqrt(x.shape[1])
    return np.hstack([x, np.tanh(x @ weights + rng.normal(size=count))])


def _left(inputs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The unbiased covariance of the residuals of a regression."""
    x = np.column_stack([np.ones(len(inputs)), inputs])
    errors = values - x @ np.linalg.solve(x.T @ x + 1e-3 * np.eye(x.shape[1]), x.T @ values)
    return errors.T @ errors / max(len(x) - x.shape[1], 1) + 1e-6 * np.eye(values.shape[1])


def _share(left: np.ndarray, of: np.ndarray) -> float:
    return float(1 - linalg.eigvalsh(left, of)[0])
