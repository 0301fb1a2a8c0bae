"""Fingerprints of a user's kinds of level, so that edited code gets no stale result."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from hcrl.hercules.growing import INIT_ROWS, Plan, check_params
from hcrl.hercules.hierarchy import Level
from hcrl.hercules.kind import LevelKind, Parent, Transitions
from hcrl.hercules.kinds.biscuit import BISCUIT
from hcrl.hercules.kinds.citris import NAME
from hcrl.runs.code import program_digest

# The start of the names of the baselines' kinds.
RESERVED = "hcrl."


def is_custom(kind: LevelKind) -> bool:
    """Whether `kind` is a user's own."""
    return kind.name != NAME and kind != BISCUIT and not kind.name.startswith(RESERVED)


def kind_digest(kind: LevelKind, plan: Plan, config: ConfigDict, latents: int) -> str:
    """Of all five functions, and of the gradient, which the loss' value does not settle."""
    groups, actions = len(plan.groups), len(plan.data.action_names)

    def batch(rows: int, draws: int) -> Transitions:
        shapes = (rows, draws, latents), (rows, draws, latents), (rows, groups), (rows, actions)
        return Transitions(*(jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes))  # type: ignore[arg-type]

    def everything(key: jax.Array, first: Transitions, step: Transitions, parent: Parent) -> Any:
        params = check_params(kind, kind.init(key, first, parent))
        learnt = jax.value_and_grad(kind.loss, has_aux=True)(params, step, key, parent)
        moved = [move(params, step.after[:, 0], parent) for move in (kind.forward, kind.inverse)]
        return params, learnt, moved, kind.blocks(params, parent)

    mask, slots = np.ones((latents, latents), bool), np.ones((latents, groups + 1), bool)
    parent = Parent(mask, mask[0], slots, np.ones(groups, int))  # type: ignore[arg-type]
    batches = batch(INIT_ROWS, 1), batch(config.batch_size, config.draws)
    return program_digest(kind, everything, jax.random.key(0), *batches, parent)


def frozen_digests(levels: Sequence[Level]) -> list[str]:
    """Of each custom level's `forward` and `inverse`, which are all that is used of it now."""
    found = []
    for level in levels:
        if is_custom(level.kind) and level.params:
            params, parent = jax.tree.map(lambda leaf: leaf[0], (level.params, level.parent))
            latents = np.zeros((2, len(parent.active)), np.float32)
            moves = level.kind.forward, level.kind.inverse
            found += [program_digest(move, move, params, latents, parent) for move in moves]
    return found
