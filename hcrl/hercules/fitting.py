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
from hcrl.core.settings import Settings, flatten
from hcrl.core.storage import Location, digest
from hcrl.data import Sequences, conform
from hcrl.data import groups as grouping
from hcrl.data.mending import without_faults
from hcrl.data.names import listed, without
from hcrl.data.pixels import on_one_scale
from hcrl.data.summary import truth_warnings
from hcrl.hercules.config import configure, make_config
from hcrl.hercules.fingerprints import RESERVED, frozen_digests, is_custom, kind_digest
from hcrl.hercules.growing import Plan, add_level, chosen_blocks
from hcrl.hercules.hierarchy import Level, Run
from hcrl.hercules.inputs import Data, as_sequences, for_run
from hcrl.hercules.kind import LevelKind
from hcrl.hercules.kinds.biscuit import BISCUIT
from hcrl.hercules.kinds.citris import NAME
from hcrl.hercules.outcome import check_progress, check_variables
from hcrl.hercules.outliers import divergence_remedy, winsorised
from hcrl.hercules.pretraining import check_autoencoder, fit_autoencoder
from hcrl.hercules.projection import spread
from hcrl.hercules.storage import STORAGE, run_digest, stage_name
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
    kind: LevelKind | None = None,
    progress: bool = True,
) -> Run:
    """Learn a hierarchy of causal variables, with one level for each data set.

    Args:
        levels: `Sequences` or paths, from coarse interventions to fine ones. One alone is CITRIS.
        out: a folder to keep the run in. The same call resumes it if it was interrupted.
        seeds: how many, counted from 0, or which.
        preset: "quick", "scene" or "paper".
        settings: changes to the preset, such as `{"level.steps": 4000}`.
        kind: a kind of level other than the paper's. By default, data with actions and no targets
            gets `BISCUIT`.
        progress: whether to show progress bars.

    Raises:
        InputError: on bad input, or if no seed finds a variable at some level.
    """
    config, seeds = make_config(preset, settings), check_seeds(seeds)
    plans = plan_levels(levels, kind)
    run = Job(config, seeds, plans, plans[0]).run(out, progress)
    check_progress(run)
    return run


def refine(
    run: Run,
    data: Data,
    *,
    out: Location | None = None,
    only: Sequence[str] = (),
    settings: Settings | None = None,
    kind: LevelKind | None = None,
    progress: bool = True,
) -> Run:
    """Return `run` with one more level, learnt from `data`. Its earlier levels stay frozen.

    Groups that `data` does not split pass through unchanged, as do those that a non-empty `only`
    does not name. `settings` change those of the last level; the rest is as in `fit`.
    """
    check_variables(run)
    config, data = configure(run.config, settings), for_run(run, data)
    if config.autoencoder != run.config.autoencoder:
        raise InputError("A run's autoencoder is frozen. Set only level.* here, or fit a new run.")
    only = [only] if isinstance(only, str) else only
    plan = _plan(data, kind, run.levels[-1].blocks.groups, only)
    if plan.children is None:
        chosen_blocks(run.levels[-1].names, only)
    else:
        _check_room(run.levels[-1], plan.children, data.source)
    given = dict(flatten(settings or {}))
    varied = {key: values for key, values in run.varied.items() if f"level.{key}" not in given}
    run = Job(config, run.seeds, [plan], replace(run, varied=varied)).run(out, progress)
    check_progress(run, len(run.levels))
    return run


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
    if not plans:
        raise InputError("There is no data to fit. Give one data set for each level.")
    return plans


def _plan(
    data: Sequences,
    kind: LevelKind | None,
    parents: Sequence[grouping.Group],
    only: Sequence[str] = (),
) -> Plan:
    if kind and (kind.name == NAME or kind.name.startswith(RESERVED)):
        raise InputError(f"The name {kind.name!r} belongs to the built-in kinds. Choose another.")
    data = winsorised(without_faults(data) if data.input_rows is None else data)
    if notes := truth_warnings(data):
        data = replace(data, warnings=(*data.warnings, *notes))
    if kind is None and data.targets is None and data.actions is not None:
        kind = BISCUIT
    if kind is BISCUIT and data.actions is None:
        raise InputError(
            f"{data.source} has no actions for BISCUIT to learn from. Name them with --actions "
            "(in an .npz or in Python, an array `actions`)."
        )
    if kind and not kind.uses_targets:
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


@dataclass(frozen=True)
class Job:
    """Levels to train on `base`: a run, or the plan whose data a new autoencoder learns from."""

    config: ConfigDict
    seeds: tuple[int, ...]
    plans: Sequence[Plan]
    base: Run | Plan

    def run(self, out: Location | None, progress: bool) -> Run:
        """Train whatever `out` does not hold yet."""
        if self.config.tensorboard and not find_spec("tensorboardX"):
            raise InputError("Setting tensorboard needs the package tensorboardX. Install it.")
        if isinstance(self.base, Plan):
            groups = max(len(plan.groups) for plan in (self.base, *self.plans))
            check_autoencoder(self.config.autoencoder, self.base.data, groups)
        _warn(note for plan in self.plans for note in _notes(plan))
        actions = {"actions": [plan.data.action_names for plan in self.plans]}
        work = Work(
            storage=STORAGE,
            train=self._first_stage,
            grow=self._next_level,
            is_finished=lambda run: len(run.levels) == len(self._earlier) + len(self.plans),
            request=lambda: self.request() | actions,
            assumed=lambda: make_config().to_dict() | actions,
            code=self._code,
            plugins=[each.kind for each in (*self._earlier, *self.plans) if each.kind],
            checkpoint_seconds=self.config.checkpoint_seconds,
            has_events=self.config.tensorboard,
        )
        return resumable(work, out, "fit" if progress else None)

    def request(self) -> Request:
        """What decides the result, but code. Ground truth does not, nor how often it is saved."""
        settings = settings_request(self.config)
        if isinstance(self.base, Run):
            start, plans = [run_digest(self.base), sorted(self.base.varied.items())], self.plans
        else:
            start, plans = None, self.plans or [self.base]
        data = [plan.data for plan in plans]
        sets = [
            data_request(d.origin, d.observations, d.targets, d.episodes, d.actions) for d in data
        ]
        if any(WORLD in each for each in sets):
            settings[WORLD] = [each.get(WORLD, each[DATA]) for each in sets]
        if carried := jax.tree.leaves([plan.start for plan in plans]):
            settings["fine-tuned weights"] = digest(carried)
        return {
            "starting point": start,
            DATA: [each[DATA] for each in sets],
            "columns": [(d.observation_names, dict(d.reading.factors)) for d in data],
            "levels": [(p.kind and p.kind.name, p.children, p.only) for p in plans],
            "seeds": self.seeds,
            **settings,
        }

    def _code(self, so_far: Run | None) -> Request:
        """Custom kinds are traced with the autoencoder's latents, so not before it is trained."""
        if isinstance(run := so_far or self.base, Plan):
            return {}
        found = frozen_digests(self._earlier) + [
            kind_digest(plan.kind, plan, self.config.level, run.autoencoder.latents)
            for plan in self.plans
            if plan.kind and is_custom(plan.kind)
        ]
        return {CODE: found or None}

    @property
    def _earlier(self) -> tuple[Level, ...]:
        return self.base.levels if isinstance(self.base, Run) else ()

    def _first_stage(self, monitor: Monitor) -> Run:
        """The first new level of a run that has an autoencoder, or else a run of no levels."""
        if isinstance(self.base, Run):
            return self._next_level(self.base, monitor)
        data, variables = self.base.data, sum(map(len, self.base.groups))
        monitor = monitor.stage(stage_name(0))
        autoencoder = fit_autoencoder(data, self.config, self.seeds, variables, monitor)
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
        plan = self.plans[len(run.levels) - len(self._earlier)]
        notes = (*run.warnings, *_notes(plan))
        run = replace(run, config=self.config, reading=plan.data.reading, warnings=notes)
        run = add_level(run, plan, monitor.stage(stage_name(len(run.levels) + 1)))
        _warn(run.warnings[len(notes) :])
        return run


def _notes(plan: Plan) -> tuple[str, ...]:
    """A variable that an earlier level has set apart needs no interventions here."""
    data, families = plan.data, plan.children or ()
    settled = [f[0][0] for f in families if len(families) > 1 and sum(map(len, f)) == 1]
    names = without(data.target_names, settled)
    notes = tuple(data.warnings)
    if plan.kind is None and data.action_names:
        notes += (
            f"{data.source}: the action(s) {listed(data.action_names)} are not used, since a level "
            "with targets learns from those alone. --kind biscuit learns from the actions instead.",
        )
    if not (families and names):
        return notes
    flags = grouping.group_targets(data, [(name,) for name in names])
    own = replace(data, targets=flags, target_names=names)
    return (*notes, *grouping.target_warnings(own))


def _warn(notes: Iterable[str]) -> None:
    for note in notes:
        _log.warning(note)
