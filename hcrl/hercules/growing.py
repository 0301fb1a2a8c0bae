"""Adding one level to a hierarchy whose earlier levels stay frozen."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.data.groups import Group, group_targets
from hcrl.data.names import listed, positions
from hcrl.hercules import layout
from hcrl.hercules.hierarchy import Level, Run, move
from hcrl.hercules.kind import LevelKind, Params, Parent, Transitions
from hcrl.hercules.kinds.citris import hercules_level, optimiser
from hcrl.hercules.layout import NOISE, Blocks
from hcrl.hercules.outcome import level_notes
from hcrl.training.devices import compute_dtype, exact_jit
from hcrl.training.loop import HEALTHY, Metrics, PyTree, Result, Trainer, minimise, train
from hcrl.training.monitor import Monitor
from hcrl.training.optimisers import adamw, count_steps

INIT_ROWS = 16384
_PIECE_ROWS = 512


class Plan(NamedTuple):
    """A level to be trained.

    Attributes:
        kind: None for the paper's, which is built from the config.
        children: the groups that each earlier group splits into; None without targets.
        only: without targets, the names of the blocks to split; all if empty.
        start: a flow and more to fine-tune, with leaves [seeds, ...]; see `hercules_level`.
    """

    data: Sequences
    kind: LevelKind | None
    children: tuple[tuple[Group, ...], ...] | None
    only: Sequence[str] = ()
    start: Params | None = None

    @property
    def groups(self) -> tuple[Group, ...]:
        return tuple(group for family in self.children or () for group in family)


class Given(NamedTuple):
    """What differs between the seeds of a level, besides their random numbers."""

    parent: Parent
    frozen: tuple[tuple[Params, Parent], ...]
    varied: dict[str, Array]
    start: Params | None = None


def level_trainer(
    config: ConfigDict, kind: LevelKind | None, earlier: Sequence[LevelKind], steps: int
) -> Callable[[Given], Trainer]:
    """Train `kind` on rows ((targets, actions, shared codes), own codes), one of the codes None.

    Noise is added to the autoencoder's codes [row, 2, latent] and passes through `earlier`.
    """

    def build(given: Given) -> Trainer:
        settings = ConfigDict({**config.level, **given.varied})
        mine = kind or hercules_level(settings, compute_dtype(config.precision), given.start)
        tx = adamw(settings, steps) if kind else optimiser(settings, steps)

        def transitions(rows: PyTree, key: Array, draws: int) -> Transitions:
            (targets, actions, shared), own = rows
            codes = jnp.swapaxes(own["codes"] if shared is None else shared, 0, 1)[:, :, None]
            noise = jax.random.normal(key, (*codes.shape[:2], draws, codes.shape[-1]))
            latents = codes + settings.noise * noise
            for frozen, (params, parent) in zip(earlier, given.frozen, strict=True):
                latents = move(frozen.forward, params, latents, parent)
            return Transitions(latents[0], latents[1], targets, actions)

        def init(key: Array, rows: PyTree) -> Params:
            noise_key, key = jax.random.split(key)
            return check_params(mine, mine.init(key, transitions(rows, noise_key, 1), given.parent))

        def loss(params: Params, rows: PyTree, key: Array) -> tuple[Array, Metrics]:
            noise_key, key = jax.random.split(key)
            return mine.loss(
                params, transitions(rows, noise_key, settings.draws), key, given.parent
            )

        return minimise(init, loss, tx, 1 if kind else _pieces(settings))

    return build


def _pieces(config: ConfigDict) -> int:
    """How many pieces a CPU takes a batch in. An accelerator takes it whole."""
    wanted = max(1, config.batch_size * config.draws // _PIECE_ROWS)
    return math.gcd(config.batch_size, wanted) if jax.default_backend() == "cpu" else 1


def check_params(kind: LevelKind, params: Params) -> Params:
    """Only dicts of arrays can be saved without running code to restore them."""
    paths = [path for path, _ in jax.tree.leaves_with_path(params)]
    keys = [getattr(key, "key", None) for path in paths for key in path]
    if not keys or not all(isinstance(key, str) and "/" not in key for key in keys):
        raise InputError(
            f"The init of the kind {kind.name!r} must return a dict of arrays, or of such dicts, "
            "with at least one array and with keys that are text without '/'."
        )
    return params


def _train(run: Run, plan: Plan, parent: Parent, monitor: Monitor) -> Result:
    data, config, at = plan.data, run.config, plan.data.transitions
    codes = run.autoencoder.encode(data.observations)
    pairs = np.stack([codes[:, at - 1], codes[:, at]], 2)
    targets = group_targets(data, plan.groups)[at].astype("f4")
    actions = (targets[:, :0] if data.actions is None else data.actions[at]).astype("f4")
    steps, is_shared = count_steps(config.level, len(at)), len(codes) == 1
    varied = {key: jnp.array(values, "f4") for key, values in run.varied.items()}
    frozen = tuple((level.params, level.parent) for level in run.levels)
    return train(
        level_trainer(config, plan.kind, [level.kind for level in run.levels], steps),
        (targets, actions, pairs[0] if is_shared else None),
        run.seeds,
        seed_data={} if is_shared else {"codes": pairs},
        given=Given(parent, frozen, varied, plan.start),
        steps=steps,
        batch_size=config.level.batch_size,
        init_rows=INIT_ROWS,
        stream=len(run.levels) + 1,
        monitor=monitor,
    )


def chosen_blocks(names: Sequence[str], only: Sequence[str]) -> list[int]:
    """The indices of the blocks that `only` names; of all, if it is empty."""
    chosen = [index for index in positions(only, names) if index is not None]
    if len(chosen) < len(only):
        raise InputError(f"Cannot refine only {listed(only)}. Choose from {listed(names)}.")
    return chosen or list(range(len(names)))


def add_level(run: Run, plan: Plan, monitor: Monitor) -> Run:
    """Train the next level with `run.config`, and return the longer run."""
    seeds, kind = len(run.seeds), plan.kind or hercules_level(run.config.level)
    before = run.levels[-1].blocks if run.levels else Blocks.whole(seeds, run.autoencoder.latents)
    chosen = chosen_blocks(before.names, () if plan.children else plan.only)
    if plan.children:
        parent = layout.split_by_targets(before, plan.children, plan.data)
    else:
        parent = layout.split_freely(before, chosen)

    params, history = Params(), dict[str, np.ndarray]()
    diverged, found = np.full(seeds, HEALTHY), before.assignment
    if parent.active.any():
        state, history, diverged = _train(run, plan, parent, monitor)
        params = state.params
        found = np.asarray(exact_jit(jax.vmap(kind.blocks))(params, parent))
        _check_blocks(kind, found, parent)

    if plan.children:
        blocks = layout.name_by_targets(before, plan.children, parent, found)
    else:
        blocks = layout.name_freely(before, chosen, found)
    about = run.config.level, plan.data.source, history, diverged, tuple(plan.data.action_names)
    run = replace(run, levels=(*run.levels, Level(kind, params, parent, blocks, *about)))
    notes = [f"Level {len(run.levels)}: {note}" for note in level_notes(run, plan.data)]
    return replace(run, warnings=(*run.warnings, *notes))


def _check_blocks(kind: LevelKind, found: np.ndarray, parent: Parent) -> None:
    limit = parent.sizes.shape[1] if kind.uses_targets else parent.active.shape[1]
    fits = found.shape == parent.active.shape and np.issubdtype(found.dtype, np.integer)
    if not fits or found.min() < NOISE or found.max() >= limit:
        raise InputError(
            f"The blocks of the kind {kind.name!r} must be one whole number for each latent, "
            f"from -1 to {limit - 1}."
        )
