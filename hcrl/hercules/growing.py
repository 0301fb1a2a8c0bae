"""Adding one level to a hierarchy whose earlier levels stay frozen."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax.core import FrozenDict
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.data.groups import Group, group_targets
from hcrl.data.names import listed, positions
from hcrl.data.windows import take_windows, window_ends
from hcrl.encoders.encoder import check_storable
from hcrl.hercules import layout, uniform
from hcrl.hercules.hierarchy import Level, Run, move
from hcrl.hercules.kind import LEVEL_LIMITS, LevelKind, LevelSettings, Params, Parent, Transitions
from hcrl.hercules.kinds.citris import CITRIS
from hcrl.hercules.layout import NOISE, Blocks
from hcrl.hercules.outcome import level_notes
from hcrl.training.devices import cpu_options, exact_jit
from hcrl.training.loop import (
    HEALTHY,
    Loop,
    Metrics,
    Programs,
    PyTree,
    Result,
    State,
    Trainer,
    minimise,
)
from hcrl.training.monitor import Monitor
from hcrl.training.optimisers import count_steps, stops_early
from hcrl.training.stopping import Decay, Stopping

INIT_ROWS, FEWEST_WINDOWS = 16384, 200
_PIECE_ROWS = 512
# The nats by which the held-out loss must fall for training to go on.
_LEAST_GAIN = 0.03


class Plan(NamedTuple):
    """A level to be trained.

    Attributes:
        children: the groups that each earlier group splits into; None without targets.
        only: without targets, the names of the blocks to split; all if empty.
        start: what the kind's `init_from` gets, with leaves [seeds, ...], to fine-tune it.
        following: the next level's plan, whose programs are compiled while this one trains.
        programs: those that its levels have compiled so far, by trainer.
    """

    data: Sequences
    kind: LevelKind
    children: tuple[tuple[Group, ...], ...] | None
    only: Sequence[str] = ()
    start: Params | None = None
    following: "Plan | None" = None
    programs: dict[Hashable, Programs] | None = None

    @property
    def groups(self) -> tuple[Group, ...]:
        return tuple(group for family in self.children or () for group in family)


def pipelined(plans: Sequence[Plan]) -> list[Plan]:
    """Consecutive levels, each of which knows the next."""
    linked, programs = list[Plan](), dict[Hashable, Programs]()
    for plan in reversed(plans):
        linked.insert(0, plan._replace(following=next(iter(linked), None), programs=programs))
    return linked


class Given(NamedTuple):
    """What differs between the seeds of a level, besides their random numbers."""

    parent: Parent
    frozen: uniform.Frozen
    start: Params | None = None


class Windows(NamedTuple):
    """What all seeds learn from. `codes` is None if each has an autoencoder of its own."""

    targets: Float[np.ndarray, "row group"]
    actions: Float[np.ndarray, "row lag action"]
    codes: Float[np.ndarray, "row step latent"] | None


def level_settings(
    config: ConfigDict, varied: Mapping[str, Sequence[float]] | None = None
) -> LevelSettings:
    """What a kind's functions see of `config`. `varied` holds each seed's value of some keys."""
    fixed = FrozenDict[str, Any](config.level.to_dict() | {"precision": config.precision})
    return LevelSettings(fixed, {key: np.array(each, "f4") for key, each in (varied or {}).items()})


def level_trainer(
    kind: LevelKind, earlier: Sequence[LevelKind], steps: int | Decay, given: Given
) -> Trainer:
    """Train one seed on rows (`Windows`, {"codes": its own, if it has any}).

    Noise is added to the autoencoder's codes, and passes through the `earlier` levels.
    """
    parent, settings = given.parent, given.parent.settings

    def transitions(rows: PyTree, key: Array, draws: int) -> Transitions:
        shared, own = rows
        codes = jnp.swapaxes(own.get("codes", shared.codes), 0, 1)[:, :, None]
        shape = *codes.shape[:2], draws, codes.shape[-1]
        noise = jax.random.normal(key, (math.prod(shape),)).reshape(shape)  # Flat is quicker.
        latents = codes + settings.noise * noise
        for frozen, (params, its_parent) in zip(earlier, given.frozen, strict=True):
            latents = move(frozen.forward, params, latents, its_parent)
        return Transitions.of(latents, shared.targets, shared.actions)

    def init(key: Array, rows: PyTree) -> Params:
        noise_key, key = jax.random.split(key)
        first = transitions(rows, noise_key, 1)
        if given.start and kind.init_from:
            return kind.init_from(key, first, parent, given.start)
        return initial_params(kind, key, first, parent)

    def loss(params: Params, rows: PyTree, key: Array) -> tuple[Array, Metrics]:
        noise_key, key = jax.random.split(key)
        return kind.loss(params, transitions(rows, noise_key, settings.draws), key, parent)

    pieces = _pieces(settings) if kind.splits_batches else 1
    return minimise(init, loss, kind.optimiser(settings, steps), pieces)


def _pieces(settings: LevelSettings) -> int:
    """How many pieces a CPU takes a batch in. An accelerator takes it whole."""
    wanted = max(1, settings.batch_size * settings.draws // _PIECE_ROWS)
    return math.gcd(settings.batch_size, wanted) if jax.default_backend() == "cpu" else 1


def initial_params(kind: LevelKind, key: Array, first: Transitions, parent: Parent) -> Params:
    """The kind's `init`, checked."""
    return check_storable(kind.init(key, first, parent), f"The init of the kind {kind.name!r}")


def has_windows(data: Sequences, kind: LevelKind) -> bool:
    """Whether the episodes are long enough for a kind with several lags."""
    found = len(window_ends(np.asarray(data.episodes), kind.lags))
    return kind.lags == 1 or found >= FEWEST_WINDOWS


def action_windows(actions: np.ndarray, ends: np.ndarray, lags: int) -> np.ndarray:
    """[window, lag, action]: the actions that produced each step of a window but its first."""
    return take_windows(actions, ends, lags - 1).astype("f4")


def _train(run: Run, plan: Plan, parent: Parent, monitor: Monitor) -> Result:
    """The result's state is the parameters."""
    earlier = [level.kind for level in run.levels]
    frozen = tuple((level.params, level.parent) for level in run.levels)
    codes = run.codes(plan.data)
    loop = _loop(run, plan, earlier, Given(parent, frozen, plan.start), codes)
    loop.advance()
    if following := plan.following:
        # Only the shapes matter, and those are known before this level is trained.
        whole, data = Blocks.whole(*parent.active.shape), following.data
        blank = layout.split_freely(whole, [0])
        if following.children:
            blank = layout.split_by_targets(whole, [following.groups], data)
        frozen += ((_params(run, plan, loop.blank_state(), parent), parent),)
        given = Given(blank._replace(settings=parent.settings), frozen, following.start)
        codes = np.zeros((len(codes), len(data), codes.shape[2]), codes.dtype)
        _loop(run, following, [*earlier, plan.kind], given, codes).advance()
    result = loop.run(monitor, uniform.upgraded if _is_uniform(run, plan) else None)
    return result._replace(state=_params(run, plan, result.state, parent))


def _may_stop(run: Run, plan: Plan) -> bool:
    """Another kind's loss need not fall, and its optimiser expects a number of steps."""
    return plan.kind is CITRIS and stops_early(run.config.level, LEVEL_LIMITS)


def _is_uniform(run: Run, plan: Plan) -> bool:
    return _may_stop(run, plan) and uniform.has_room(run.config.level) and not plan.start


def _params(run: Run, plan: Plan, state: State, parent: Parent) -> Params:
    return uniform.trimmed(state.params, parent) if _is_uniform(run, plan) else state.params


def _loop(
    run: Run, plan: Plan, earlier: Sequence[LevelKind], given: Given, codes: np.ndarray
) -> Loop:
    data, config, lags, stream = plan.data, run.config.level, plan.kind.lags, len(earlier) + 1
    ends = window_ends(np.asarray(data.episodes), lags)
    codes = np.stack([take_windows(z, ends, lags) for z in codes])
    actions = np.zeros((len(data), 0)) if data.actions is None else data.actions
    steps, is_shared = count_steps(config, len(ends)), len(codes) == 1
    may_stop = _may_stop(run, plan)
    windows = Windows(
        targets=group_targets(data, plan.groups)[ends].astype("f4"),
        actions=action_windows(actions, ends, lags),
        codes=codes[0] if is_shared else None,
    )
    if _is_uniform(run, plan):
        earlier, frozen = uniform.stacked(earlier, given.frozen, given.parent)
        given = Given(uniform.padded(given.parent), frozen)
        windows = windows._replace(targets=uniform.padded_groups(windows.targets))
    trainer = *(kind.name for kind in (*earlier, plan.kind)), may_stop or steps
    return Loop(
        lambda given, decay=steps: level_trainer(plan.kind, earlier, decay, given),
        windows,
        run.seeds,
        seed_data={} if is_shared else {"codes": codes},
        given=given,
        steps=Stopping(steps, _LEAST_GAIN) if may_stop else steps,
        batch_size=config.batch_size,
        init_rows=INIT_ROWS,
        stream=stream,
        compiler_options=cpu_options("briefly" if may_stop else "long"),
        programs=None if plan.programs is None else plan.programs.setdefault(trainer, {}),
    )


def chosen_blocks(names: Sequence[str], only: Sequence[str]) -> list[int]:
    """The indices of the blocks that `only` names; of all, if it is empty."""
    chosen = [index for index in positions(only, names) if index is not None]
    if len(chosen) < len(only):
        raise InputError(f"Cannot refine only {listed(only)}. Choose from {listed(names)}.")
    return chosen or list(range(len(names)))


def add_level(run: Run, plan: Plan, monitor: Monitor) -> Run:
    """Train the next level with `run.config`, and return the longer run."""
    add = _estimated_level if plan.kind.estimator else _trained_level
    level, notes = add(run, plan, monitor)
    run = replace(run, levels=(*run.levels, level))
    notes = [f"Level {len(run.levels)}: {note}" for note in (*notes, *level_notes(run, plan.data))]
    return replace(run, warnings=(*run.warnings, *notes))


def _estimated_level(run: Run, plan: Plan, monitor: Monitor) -> tuple[Level, Sequence[str]]:
    assert plan.kind.estimator is not None
    data, settings = plan.data, level_settings(run.config, run.varied)
    found = plan.kind.estimator.fit(data, run.codes(data), settings, run.seeds, monitor)
    whole = Blocks.whole(*found.assignment.shape)
    parents = (NOISE,) * len(found.names)
    level = Level(
        kind=plan.kind,
        params=found.params,
        parent=layout.split_freely(whole, [0])._replace(settings=settings),
        blocks=whole._replace(names=found.names, assignment=found.assignment, parents=parents),
        config=run.config.level,
        source=data.source,
        history=found.history,
        diverged=found.diverged,
        actions=tuple(data.action_names),
    )
    return level, found.notes


def _trained_level(run: Run, plan: Plan, monitor: Monitor) -> tuple[Level, Sequence[str]]:
    seeds, kind = len(run.seeds), plan.kind
    before = run.levels[-1].blocks if run.levels else Blocks.whole(seeds, run.autoencoder.latents)
    chosen = chosen_blocks(before.names, () if plan.children else plan.only)
    if plan.children:
        parent = layout.split_by_targets(before, plan.children, plan.data)
    else:
        parent = layout.split_freely(before, chosen)
    parent = parent._replace(settings=level_settings(run.config, run.varied))

    params, history = Params(), dict[str, np.ndarray]()
    diverged, found = np.full(seeds, HEALTHY), before.assignment
    if parent.active.any():
        params, history, diverged = _train(run, plan, parent, monitor)
        found = np.asarray(exact_jit(jax.vmap(kind.blocks))(params, parent))
        _check_blocks(kind, found, parent)

    if plan.children:
        blocks = layout.name_by_targets(before, plan.children, parent, found)
    else:
        blocks = layout.name_freely(before, chosen, found)
    level = Level(
        kind=kind,
        params=params,
        parent=parent,
        blocks=blocks,
        config=run.config.level,
        source=plan.data.source,
        history=history,
        diverged=diverged,
        actions=tuple(plan.data.action_names),
    )
    return level, ()


def _check_blocks(kind: LevelKind, found: np.ndarray, parent: Parent) -> None:
    limit = parent.sizes.shape[1] if kind.uses_targets else parent.active.shape[1]
    fits = found.shape == parent.active.shape and np.issubdtype(found.dtype, np.integer)
    if not fits or found.min() < NOISE or found.max() >= limit:
        raise InputError(
            f"The blocks of the kind {kind.name!r} must be one whole number for each latent, "
            f"from -1 to {limit - 1}."
        )
