"""`fit` and `refine`: check everything, then train stage by stage, keeping each one."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec

import jax
import numpy as np
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.plugins import Plugin, load_plugins
from hcrl.core.settings import Settings
from hcrl.core.storage import Location, digest
from hcrl.data import Sequences, conform, groups as grouping
from hcrl.data.names import listed, without
from hcrl.data.pixels import on_one_scale
from hcrl.data.preparing import without_faults
from hcrl.data.summary import truth_warnings
from hcrl.data.windows import window_ends
from hcrl.encoders.encoder import Encoder
from hcrl.encoders.projection import spread
from hcrl.hercules.autoencoder import check_autoencoder, fit_autoencoder
from hcrl.hercules.config import make_config, next_config
from hcrl.hercules.control import add_action_level
from hcrl.hercules.fingerprints import frozen_digests, kind_digests
from hcrl.hercules.growing import (
    FEWEST_WINDOWS,
    Plan,
    add_level,
    chosen_blocks,
    has_windows,
    pipelined,
)
from hcrl.hercules.hierarchy import Level, Run
from hcrl.hercules.inputs import Data, as_sequences, for_run
from hcrl.hercules.instantaneous import add_chosen_level
from hcrl.hercules.kind import LevelKind
from hcrl.hercules.outcome import check_progress, check_variables
from hcrl.hercules.outliers import divergence_remedy, winsorised
from hcrl.hercules.parts import (
    check_names,
    choose_encoder,
    choose_kind,
    default_kind,
    encoder_named,
    is_custom,
    name_in_requests,
)
from hcrl.hercules.storage import STORAGE, run_digest, stage_name
from hcrl.runs.code import python_digest
from hcrl.runs.requests import CODE, DATA, WORLD, Request, data_request, settings_request
from hcrl.runs.resuming import Work, resumable
from hcrl.runs.seeds import check_seeds
from hcrl.training.monitor import Monitor

_EXAMPLES = 8
_log = logging.getLogger("hcrl")


def fit(
    levels: Data | Sequence[Data],
    *,
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    preset: str = "quick",
    settings: Settings | None = None,
    kind: LevelKind | Location | None = None,
    encoder: Encoder | Location | None = None,
    plugins: Sequence[Plugin] = (),
    progress: bool = True,
) -> Run:
    """Learn a hierarchy of causal variables, with one level for each data set.

    Args:
        levels: `Sequences` or paths, from coarse interventions to fine ones. One alone is CITRIS.
        out: a folder to keep the run in. The same call resumes it if it was interrupted.
        seeds: how many, counted from 0, or which.
        preset: "quick", "scene" or "paper".
        settings: changes to the preset, such as `{"level.steps": 4000}`.
        kind: a kind of level, its name, or the file that defines it. By default it is the
            paper's, `ICITRIS` if the data shows effects within a step, and for data with actions
            and no targets `STATE` or `BISCUIT`, whichever suits how the actions act.
        encoder: likewise an encoder, in place of the preset's.
        plugins: your own parts, or their files or modules, among which names are looked up.
        progress: whether to show progress bars.

    Returns:
        The trained run, with every seed.

    Raises:
        InputError: on bad input, or if no seed finds a variable at some level.

    Example:
        >>> run = hcrl.fit(["coarse.csv", "fine.csv"], out="runs/arm")
        >>> run.levels[-1].names
        ('shoulder', 'elbow', 'gripper')
    """
    parts, seeds = load_plugins(plugins), check_seeds(seeds)
    kind, encoder = choose_kind(kind, parts), choose_encoder(encoder, parts, settings)
    config = make_config(preset, settings, kind=kind, encoder=encoder)
    plans = plan_levels(levels, kind)
    run = Job(config, seeds, plans, plans[0], encoder, chooses_kind=not kind).run(out, progress)
    check_progress(run)
    return run


def refine(
    run: Run,
    data: Data,
    *,
    out: Location | None = None,
    only: Sequence[str] = (),
    settings: Settings | None = None,
    kind: LevelKind | Location | None = None,
    plugins: Sequence[Plugin] = (),
    progress: bool = True,
) -> Run:
    """Add a level to a run. Its earlier levels stay frozen, and `run` itself is untouched.

    Args:
        run: what `fit`, `refine` or `restore` returned.
        data: sequences with finer interventions. Groups that they do not split pass through.
        only: the groups to split; by default, all.
        settings: changes to those of the last level.
        out, kind, plugins, progress: as in `fit`.

    Returns:
        A run with one more level.

    Example:
        >>> finer = hcrl.refine(hcrl.restore("runs/coarse"), "fine.csv", only=["arm"])
    """
    check_variables(run)
    kind = choose_kind(kind, [*load_plugins(plugins), *(level.kind for level in run.levels)])
    only = [only] if isinstance(only, str) else only
    plan = _plan(for_run(run, data), kind, run.levels[-1].blocks.groups, only)
    _check_place(plan.kind)
    check_names([*(level.kind for level in run.levels), plan.kind])
    config, varied = next_config(run, settings, plan.kind)
    if plan.children is None:
        chosen_blocks(run.levels[-1].names, only)
    else:
        _check_room(run.levels[-1], plan.children, plan.data.source)
    base = replace(run, varied=varied)
    run = Job(config, run.seeds, [plan], base, chooses_kind=not kind).run(out, progress)
    check_progress(run, len(run.levels))
    return run


def _check_place(kind: LevelKind) -> None:
    """Refuse, for a level after the first, a kind that makes its own latents."""
    if kind.estimator:
        raise InputError(
            f"The kind {kind.name!r} can only be a run's first level. Fit that data set alone, "
            "and then refine it without --kind."
        )


def _check_room(level: Level, children: Sequence[Sequence[grouping.Group]], source: str) -> None:
    """Refuse to split a group into more parts than any seed has latents for."""
    for index, (group, family) in enumerate(zip(level.blocks.groups, children, strict=False)):
        most = (level.blocks.owner == index).sum(1).max()
        if len(family) > max(most, 1):
            raise InputError(
                f"{source} splits {grouping.group_name(group)} into {len(family)} parts, but it "
                f"holds only {most} latent(s). Fit again, naming its variables with --groups, or "
                "with more autoencoder.latents."
            )


def plan_levels(levels: Data | Sequence[Data], kind: LevelKind | None = None) -> list[Plan]:
    """Read each level's data, and check that it can be learnt and refines the one before."""
    sets: list[Sequences] = []
    for each in (
        [levels] if isinstance(levels, Sequences | str | os.PathLike | np.ndarray) else levels
    ):
        data = as_sequences(each, replace(sets[-1].reading, pixel_range=None) if sets else None)
        sets.append(conform(data, sets[0].observation_names, sets[0].shape) if sets else data)
    plans: list[Plan] = []
    for data in on_one_scale(sets):
        plans.append(_plan(data, kind, plans[-1].groups if plans else ()))
    for plan in plans[1:]:
        _check_place(plan.kind)
    if not plans:
        raise InputError("There is no data to fit. Give one data set for each level.")
    return plans


def _plan(
    data: Sequences,
    kind: LevelKind | None,
    parents: Sequence[grouping.Group],
    only: Sequence[str] = (),
) -> Plan:
    data = winsorised(without_faults(data) if data.input_rows is None else data)
    if notes := truth_warnings(data):
        data = replace(data, warnings=(*data.warnings, *notes))
    kind = kind or default_kind(data)
    if kind.check:
        kind.check(data)
    if not has_windows(data, kind):
        found = len(window_ends(np.asarray(data.episodes), kind.lags))
        raise InputError(
            f"{data.source} has {found} runs of {kind.lags + 1} consecutive rows, and the kind "
            f"{kind.name!r} needs {FEWEST_WINDOWS}. Record longer episodes."
        )
    if not kind.uses_targets:
        grouping.check_length(data)
        return Plan(data, kind, None, only)
    grouping.check_trainable(data)
    if not parents:
        return Plan(data, kind, (grouping.find_groups(data),))
    # A group may be asked for by the name that it had before --groups expanded it.
    before, parents = parents, grouping.expand(parents, data.reading.groups)
    renamed = {grouping.group_name(old): new[0] for old, new in zip(before, parents, strict=True)}
    only = [renamed.get(name, name) for name in only]
    return Plan(data, kind, grouping.refine_groups(parents, data, only))


@dataclass
class Job:
    """Levels to train on `base`: a run, or the plan whose data a new autoencoder learns from.

    `own_encoder` is the one that the config names, if that is a user's. With `chooses_kind`, a
    level may get another kind than its plan's, if that suits the data better.
    """

    config: ConfigDict
    seeds: tuple[int, ...]
    plans: Sequence[Plan]
    base: Run | Plan
    own_encoder: Encoder | None = None
    chooses_kind: bool = False

    def __post_init__(self) -> None:
        """A run's config names the encoder that it has, and not one that chooses another."""
        config, base = ConfigDict(self.config.to_dict()), self.base
        if isinstance(base, Plan) and (choose := self._encoder.choose):
            self.own_encoder = choose(base.data, config.autoencoder)
        config.autoencoder.kind = self._encoder.name
        self.config, self.plans = config.lock(), pipelined(self.plans)

    def run(self, out: Location | None, progress: bool) -> Run:
        """Train whatever `out` does not hold yet."""
        if self.config.tensorboard and not find_spec("tensorboardX"):
            raise InputError("Setting tensorboard needs the package tensorboardX. Install it.")
        if isinstance(self.base, Plan):
            groups = max(len(plan.groups) for plan in (self.base, *self.plans))
            check_autoencoder(self._encoder, self.config.autoencoder, self.base.data, groups)
        _warn(note for plan in self.plans for note in _notes(plan))
        newer = {
            "actions": [plan.data.action_names for plan in self.plans],
            "choice of kind": self.chooses_kind and any(p.kind.uses_targets for p in self.plans),
        }
        switches = {f"{k}.stop_early": self.config[k].stop_early for k in ("autoencoder", "level")}
        kinds = [level.kind for level in self._earlier] + [plan.kind for plan in self.plans]
        work = Work(
            storage=STORAGE,
            train=self._first_stage,
            grow=self._next_level,
            is_finished=lambda run: len(run.levels) == len(self._earlier) + len(self.plans),
            request=lambda: self.request() | newer,
            assumed=lambda: make_config().to_dict() | newer | switches,
            code=self._code,
            plugins=[self._encoder, *kinds],
            checkpoint_seconds=self.config.checkpoint_seconds,
            has_events=self.config.tensorboard,
        )
        return resumable(work, out, "fit" if progress else None)

    def request(self) -> Request:
        """What decides the result, but code. Ground truth does not, nor how often it is saved."""
        settings = settings_request(self.config)
        if not isinstance(self.base, Plan):
            start, plans = [run_digest(self.base), sorted(self.base.varied.items())], self.plans
        else:
            start, plans = None, self.plans or [self.base]
        data = [plan.data for plan in plans]
        sets = [
            data_request(d.origin, d.observations, d.targets, d.episodes, d.actions) for d in data
        ]
        if any(WORLD in each for each in sets):
            settings[WORLD] = [each.get(WORLD, each[DATA]) for each in sets]
        if is_custom(self._encoder):
            settings["encoder's code"] = python_digest(self._encoder)
        if carried := jax.tree.leaves([plan.start for plan in plans]):
            settings["fine-tuned weights"] = digest(carried)
        return {
            "starting point": start,
            DATA: [each[DATA] for each in sets],
            "columns": [(d.observation_names, dict(d.reading.factors)) for d in data],
            "levels": [(name_in_requests(p.kind), p.children, p.only) for p in plans],
            "seeds": self.seeds,
            **settings,
        }

    def _code(self, so_far: Run | None) -> Request:
        """Custom kinds are traced with the autoencoder's latents, so not before it is trained."""
        if isinstance(run := so_far or self.base, Plan):
            return {}
        found = frozen_digests(self._earlier)
        for plan in (plan for plan in self.plans if is_custom(plan.kind)):
            found += kind_digests(plan, self.config, run.latents)
        return {CODE: found or None}

    @property
    def _encoder(self) -> Encoder:
        if not isinstance(self.base, Plan):
            return self.base.autoencoder.encoder
        return self.own_encoder or encoder_named(self.config.autoencoder.kind)

    @property
    def _earlier(self) -> tuple[Level, ...]:
        return () if isinstance(self.base, Plan) else self.base.levels

    def _first_stage(self, monitor: Monitor) -> Run:
        """The first new level of a run that has an autoencoder, or else a run of no levels."""
        if not isinstance(self.base, Plan):
            return self._next_level(self.base, monitor)
        data, variables = self.base.data, sum(map(len, self.base.groups))
        monitor = monitor.stage(stage_name(0))
        autoencoder = fit_autoencoder(
            self._encoder, data, self.config, self.seeds, variables, monitor
        )
        examples = np.array(spread(data.observations, _EXAMPLES))
        run = Run(self.seeds, self.config, data.reading, autoencoder, examples)
        if not run.diverged:
            return run
        note = (
            f"The autoencoder diverged for seed(s) {listed(run.diverged)}; do not use them. "
            + divergence_remedy(data, "autoencoder.learning_rate")
        )
        _log.warning(note)
        return replace(run, warnings=(note,))

    def _next_level(self, run: Run, monitor: Monitor) -> Run:
        plans = self.plans[: len(run.levels) - len(self._earlier) + 1]
        plan = plans[-1]
        notes = (*run.warnings, *_notes(plan))
        run = replace(run, config=self.config, reading=plan.data.reading, warnings=notes)
        if self.chooses_kind and not (run.levels or plan.kind.uses_targets):
            run = add_action_level(run, plan, monitor)
        elif self.chooses_kind:
            run = add_chosen_level(run, plans, monitor)
        else:
            run = add_level(run, plan, monitor.stage(stage_name(len(run.levels) + 1)))
        _warn(run.warnings[len(notes) :])
        return run


def _notes(plan: Plan) -> tuple[str, ...]:
    """A variable that an earlier level has set apart needs no interventions here."""
    data, families = plan.data, plan.children or ()
    settled = [f[0][0] for f in families if len(families) > 1 and sum(map(len, f)) == 1]
    names = without(data.target_names, settled)
    notes = tuple(data.warnings)
    if data.action_names and not plan.kind.uses_actions:
        notes += (
            f"{data.source}: the action(s) {listed(data.action_names)} are not used by the kind "
            f"{plan.kind.name!r}. Built-in kinds learn from them, as does one with uses_actions.",
        )
    if not (families and names):
        return notes
    flags = grouping.group_targets(data, [(name,) for name in names])
    own = replace(data, targets=flags, target_names=names)
    return (*notes, *grouping.target_warnings(own))


def _warn(notes: Iterable[str]) -> None:
    for note in notes:
        _log.warning(note)
