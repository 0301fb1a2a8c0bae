"""`fit_dynamics`: survey the data, train every seed, and calibrate on episodes kept aside."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings
from hcrl.core.storage import Location, digest
from hcrl.data.io.track_files import load_trajectories
from hcrl.data.names import listed
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.ragged import tiled
from hcrl.data.trajectories.splits import held_out_of, split
from hcrl.dcnet import storage
from hcrl.dcnet.calibration import beats_persistence, calibrate, node_counts
from hcrl.dcnet.config import make_config, names
from hcrl.dcnet.entity_run import NOTHING_LEARNT, EntityRun
from hcrl.dcnet.fingerprints import code_digests
from hcrl.dcnet.forecasts import IN_SAMPLE, with_errors
from hcrl.dcnet.model import Model, init_params
from hcrl.dcnet.primitives.library import Library
from hcrl.dcnet.primitives.primitive import Primitive
from hcrl.dcnet.recognition import recognition_of
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.sampling import rows_of
from hcrl.dcnet.scenes.free import residuals
from hcrl.dcnet.scenes.survey import survey
from hcrl.dcnet.training import train_seeds
from hcrl.runs.requests import CODE, Request, data_request, settings_request
from hcrl.runs.resuming import Work, resumable
from hcrl.runs.seeds import check_seeds
from hcrl.training.monitor import Monitor

_EXAMPLES, _FEWEST_STEPS, _STEPS = 3, 50, 1500
_log = logging.getLogger("hcrl")


def fit_dynamics(
    data: Trajectories | Location,
    *,
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    laws: Sequence[Primitive] = (),
    supervised: bool = False,
    progress: bool = True,
) -> Dynamics:
    """`hcrl.fit_dynamics` documents the arguments."""
    work = dynamics_work(data, seeds, settings, laws, supervised)
    run = resumable(work, out, "dynamics" if progress else None)
    warn_of_shortfalls(run)
    return run


def dynamics_work(
    data: Trajectories | Location,
    seeds: int | Sequence[int],
    settings: Settings | None,
    laws: Sequence[Primitive] = (),
    supervised: bool = False,
) -> Work[Dynamics]:
    """Check the arguments of `fit_dynamics`, and build the model that is to be trained."""
    config, seeds = make_config(settings, laws), check_seeds(seeds)
    data = data if isinstance(data, Trajectories) else load_trajectories(data)
    data = checked(data, supervised)
    _check_size(data, config)
    training, kept = split(data)
    schema, constants = survey(training, names(config.space))
    config.steps = config.steps or _STEPS * (2 if schema.counts else 1)
    library = Library.choose(schema, names(config.primitives), laws)
    model = Model.build(config, schema, constants, library)
    for note in data.warnings:
        _log.warning(note)

    def request() -> Request:
        return {
            **request_of(model, data),
            "library": storage.describe_laws(library),
            "seeds": seeds,
            **settings_request(config),
            "knowledge": config.knowledge and digest([model.knowledge.triples]),
        }

    return Work(
        storage=storage.STORAGE,
        train=lambda monitor: _train(model, training, kept, seeds, monitor),
        request=request,
        assumed=lambda: make_config().to_dict() | labels_of(data),
        plugins=laws,
        checkpoint_seconds=config.checkpoint_seconds,
    )


def warn_of_shortfalls(run: EntityRun) -> None:
    """Say what the run did not learn, be it trained just now or found finished in its folder."""
    if not run.has_diverged.all():
        for note in run.shortfalls:
            _log.warning(note)


def checked(data: Trajectories, supervised: bool) -> Trajectories:
    """The episodes that can be learnt from, with their graphs only if `supervised`."""
    if supervised and not data.has_graphs:
        raise InputError(
            f"{data.source} has no true graphs to train with. Give `graphs` when you load it."
        )
    if (steps := data.transitions).sum() < _FEWEST_STEPS:
        raise InputError(
            f"{data.source} has {steps.sum()} steps to learn from, at which an entity is seen "
            f"twice in a row under one name and episode. Give {_FEWEST_STEPS} or more."
        )
    return (data if supervised else data.changed(graphs=None)).take(steps > 0)


def _check_size(data: Trajectories, config: ConfigDict) -> None:
    if (sizes := data.extents[:, 1]).max() > config.entities:
        raise InputError(
            f"Episode {data.episodes[sizes.argmax()]} of {data.source} has {sizes.max()} entities, "
            f"above the padded size of {config.entities}. Check that each keeps its name at all "
            f"its steps, and then train with --set entities={sizes.max()}, or with the "
            "default settings, whose general primitives take scenes of any size."
        )


def _train(
    model: Model, data: Trajectories, kept: Trajectories, seeds: tuple[int, ...], monitor: Monitor
) -> Dynamics:
    for note in (mistimed := _timing_notes(model, data)):
        _log.warning(note)
    run = _with_enough_slots(model, data, kept, seeds, monitor)
    notes = []
    if not run.has_diverged.all():
        has_learnt = beats_persistence(run, kept) or beats_persistence(run, data)
        notes += run.shortfalls if has_learnt else [NOTHING_LEARNT]
    if run.diverged:
        notes.append(f"Seed(s) {listed(run.diverged)} diverged. Lower learning_rate.")
    notes += [IN_SAMPLE] * (len(kept) == len(data))
    run = replace(run, warnings=(*data.warnings, *mistimed, *notes), held_out=held_out_of(kept))
    first = jax.tree.map(lambda leaf: leaf[None], init_params(model, seeds[0]))
    first = jax.tree.map(lambda leaf: leaf[:1], run.params) | first
    return with_errors(run, replace(run, seeds=seeds[:1], params=first))


def _with_enough_slots(
    model: Model, data: Trajectories, kept: Trajectories, seeds: tuple[int, ...], monitor: Monitor
) -> Dynamics:
    """Train, and start again with more slots if the result shows that the data needs them."""
    causes = [int(part.graphs.sum(2).max()) for part in data.parts if part.graphs is not None]
    slots, rows = max([model.config.slots, *causes]), rows_of(model, data)
    own_monitor = monitor
    recognition = recognition_of(model, data, seeds)
    examples = kept.parts[0].take(slice(_EXAMPLES))
    examples = replace(examples, graphs=None, table=None, rows=None, warnings=())
    shape = len(seeds), len(model.library.names)
    while True:
        model = model.with_slots(slots)
        result = train_seeds(model, rows, seeds, own_monitor)
        params = result.state.params | {"calibration": np.ones(shape, np.float32)} | recognition
        run = Dynamics(
            seeds=seeds,
            model=model,
            params=params,
            history=result.history,
            diverged_at=result.diverged,
            validation=np.zeros(len(seeds)),
            usage=np.zeros(shape),
            examples=examples,
            supervised=data.has_graphs,
        )
        run = calibrate(run, kept)
        # Counts are learnt from their marginal likelihood, which has no slots.
        if run.has_diverged.all() or not model.schema.count.start:
            return run
        if (needed := int(node_counts(run, data).max())) <= slots:
            return run
        slots = max(needed + 1, 2 * slots)
        _log.info("Up to %d primitives act at once. Training again, with room for them.", needed)
        own_monitor = monitor.stage(f"with_{slots}_slots")


def _timing_notes(model: Model, data: Trajectories) -> list[str]:
    """A warning if the graphs fit the changes far better when moved by a step."""
    if not data.has_graphs:
        return []
    data = tiled(data)
    if (graphs := np.asarray(data.graphs)).shape[1] < 3:
        return []
    scenes, _ = model.scenes(data)
    jolt = np.minimum(np.abs(residuals(scenes, model.schema, model.constants)).max(-1), 1)
    is_hit = graphs.any(2)
    fits = [(jolt * np.roll(is_hit, shift, axis=1)).sum() for shift in (0, -1, 1)]
    if max(fits[1:]) <= 2 * fits[0]:
        return []
    timing = "end" if fits[1] > fits[2] else "start"
    remedy = f"Try --timing {timing}"
    if timing == (data.reading.timing or "start"):
        remedy = f"List each edge one step {'earlier' if timing == 'end' else 'later'}"
    return [f"The graphs seem to be one step out of line with the states. {remedy}."]


def request_of(model: Model, data: Trajectories) -> Request:
    """The data, and the user's code in the primitives."""
    return {**data_entries(data), CODE: code_digests(model) or None}


def data_entries(data: Trajectories) -> Request:
    arrays = _of_parts(data, "states", "actions", "kinds", "graphs")
    return {**data_request(data.origin, *arrays), **labels_of(data)}


def labels_of(data: Trajectories) -> Request:
    return {
        "columns": [data.features, data.action_names],
        "entities, episodes or steps": digest(_of_parts(data, "entities", "episodes", "steps")),
    }


def _of_parts(data: Trajectories, *names: str) -> list[Any]:
    return [getattr(part, name) for part in data.parts for name in names]
