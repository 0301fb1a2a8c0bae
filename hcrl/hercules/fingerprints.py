"""Fingerprints of a user's kinds of level, so that edited code gets no stale result."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from hcrl.hercules.growing import INIT_ROWS, Plan, initial_params, level_settings
from hcrl.hercules.hierarchy import Level
from hcrl.hercules.kind import Parent, Transitions
from hcrl.hercules.parts import is_custom
from hcrl.runs.code import program_digest, python_digest


def kind_digests(plan: Plan, config: ConfigDict, latents: int) -> list[str]:
    """Of the five functions, the gradient, which the loss' value does not settle, and the rest."""
    kind, groups, actions = plan.kind, len(plan.groups), len(plan.data.action_names)

    def batch(rows: int, draws: int) -> Transitions:
        windows = (kind.lags + 1, rows, draws, latents), (rows, groups), (rows, kind.lags, actions)
        return jax.eval_shape(Transitions.of, *(jax.ShapeDtypeStruct(s, "f4") for s in windows))

    def everything(key: jax.Array, first: Transitions, step: Transitions, parent: Parent) -> Any:
        params = initial_params(kind, key, first, parent)
        learnt = jax.value_and_grad(kind.loss, has_aux=True)(params, step, key, parent)
        moved = [move(params, step.after[:, 0], parent) for move in (kind.forward, kind.inverse)]
        return params, learnt, moved, kind.blocks(params, parent)

    mask, slots = np.ones((latents, latents), bool), np.ones((latents, groups + 1), bool)
    parent = Parent(mask, mask[0], slots, np.ones(groups, int), level_settings(config))  # type: ignore[arg-type]
    batches = batch(INIT_ROWS, 1), batch(config.level.batch_size, config.level.draws)
    traced = program_digest(kind, everything, jax.random.key(0), *batches, parent)
    return [traced, python_digest([kind.optimiser, kind.version, kind.lags, kind.splits_batches])]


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
