"""Targets for the blocks of a level that learnt without any, and infers none."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from hcrl.analysis.evidence import response
from hcrl.data import Sequences
from hcrl.data.groups import find_groups, group_name, group_targets
from hcrl.data.names import without
from hcrl.data.windows import take_windows
from hcrl.hercules.hierarchy import Run
from hcrl.structural.variables import Variables, of_level


def matched_variables(
    run: Run, data: Sequences, level: int | None
) -> tuple[Variables, list[dict[str, str]]]:
    """Pair blocks with the targets that no block is named like, one to one, by their response.

    Returns the variables with those flags, and for each seed the target of each paired block.
    """
    names = run.up_to(level)[-1].names
    spare = without(data.target_names, [member for name in names for member in name.split("+")])
    variables = of_level(
        run, _with_targets(data, without(data.target_names, spare)), level, with_noise=True
    )
    groups, flags = find_groups(_with_targets(data, spare)), np.array(variables.flags)
    free = np.flatnonzero(~flags[0, :, :-1].any(0))
    pairs: list[dict[str, str]] = [{} for _ in run.seeds]
    if not (groups and len(free)):
        return variables, pairs
    targets = group_targets(data, groups)
    for seed, paired in enumerate(pairs):
        responses = _responses(variables, seed, targets)[free]
        for block, target in zip(*linear_sum_assignment(responses, maximize=True), strict=True):
            flags[seed, :, free[block]] = targets[:, target]
            paired[names[free[block]]] = group_name(groups[target])
    return variables._replace(flags=flags), pairs


def _with_targets(data: Sequences, names: list[str]) -> Sequences:
    flags = group_targets(data, [(name,) for name in names]) if names else None
    return replace(data, targets=flags, target_names=names)


def _responses(variables: Variables, seed: int, targets: np.ndarray) -> np.ndarray:
    """[block, target]: how much each target raises the error of a linear forecast of the block."""
    before, after = take_windows(variables.values[seed], variables.transitions).swapaxes(0, 1)
    inputs = np.column_stack([np.ones(len(before)), before.reshape(len(before), -1)])
    errors = after - np.tensordot(inputs, np.tensordot(np.linalg.pinv(inputs), after, 1), 1)
    found = np.zeros((len(variables.names), targets.shape[1]))
    for block, target in np.ndindex(found.shape):
        own, on = (
            errors[:, block, variables.padding.held[seed, block]],
            targets[variables.transitions, target],
        )
        found[block, target] = response(own[on], own[~on]).max(initial=0)
    return np.log1p(found)
