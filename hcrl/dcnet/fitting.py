"""`fit_dynamics`: survey the data, train every seed, and calibrate on episodes kept aside."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from ml_collections import ConfigDict

from hcrl.config import Settings
from hcrl.data.names import listed
from hcrl.data.trajectories import Trajectories, load_trajectories
from hcrl.dcnet import storage
from hcrl.dcnet.calibration import calibrate
from hcrl.dcnet.config import make_config, names
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import Model
from hcrl.dcnet.primitives.law import Law
from hcrl.dcnet.primitives.library import Library
from hcrl.dcnet.recognition import train_recognition
from hcrl.dcnet.request import labels_of, request_of
from hcrl.dcnet.run import Dynamics, check_scenes
from hcrl.dcnet.sampling import draw_rows
from hcrl.dcnet.scenes.encoding import Entity, encode
from hcrl.dcnet.scenes.free import residuals
from hcrl.dcnet.scenes.hidden import with_hidden
from hcrl.dcnet.scenes.survey import survey
from hcrl.dcnet.training import train_seeds
from hcrl.errors import InputError
from hcrl.fitting import check_seeds
from hcrl.runs.folder import claim
from hcrl.storage import Location, as_path, digest
from hcrl.training.monitor import Monitor

_MOST_KEPT, _EXAMPLES, _FEWEST_STEPS, _STEPS = 48, 3, 50, 1500
_log = logging.getLogger("hcrl")


def fit_dynamics(
    data: Trajectories | Location,
    *,
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    laws: Sequence[Law] = (),
    supervised: bool = False,
    progress: bool = True,
) -> Dynamics:
    """`hcrl.fit_dynamics` documents the arguments."""
    config, seeds = make_config(settings), check_seeds(seeds)
    data = data if isinstance(data, Trajectories) else load_trajectories(data)
    data = checked(data, config, supervised)
    training, kept = split(data)
    schema, constants = survey(training, names(config.space))
    config.steps = config.steps or _STEPS * (2 if schema.counts else 1)
    library = Library.choose(schema, names(config.primitives), laws)
    model = Model.build(config, schema, constants, library)
    for note in data.warnings:
        _log.warning(note)
    label = "dynamics" if progress else None
    if out is None:
        return _train(model, training, kept, seeds, Monitor(label))
    folder = as_path(out)
    request = {
        **request_of(model, data),
        "library": storage.describe_laws(library),
        "seeds": seeds,
        **{key: value for key, value in config.items() if key != "checkpoint_seconds"},
        "knowledge": config.knowledge and digest([model.knowledge.triples]),
    }
    with claim(
        folder, request, storage.KIND, make_config().to_dict() | labels_of(data)
    ) as manifest:
        if manifest["finished"]:
            return storage.read_dynamics(folder, manifest, laws)
        monitor = Monitor(label, folder / "checkpoints", config.checkpoint_seconds)
        run = _train(model, training, kept, seeds, monitor)
        storage.write_dynamics(folder, run, request)
        (folder / "checkpoints").rmtree(missing_ok=True)
    return run


def checked(data: Trajectories, config: ConfigDict, supervised: bool) -> Trajectories:
    """`data`, if it can be learnt from, with its graphs only if `supervised`."""
    if supervised and data.graphs is None:
        raise InputError(f"{data.source} has no true graphs to train with. Load it with some.")
    data = data if supervised else replace(data, graphs=None)
    check_scenes(data, config)
    if (steps := (data.present[:, 1:] & data.present[:, :-1]).sum()) < _FEWEST_STEPS:
        raise InputError(
            f"{data.source} has {steps} steps to learn from. Give {_FEWEST_STEPS} or more."
        )
    if data.graphs is not None and (causes := data.graphs.sum(2).max()) > config.slots:
        raise InputError(
            f"In the graphs, {causes} sources act on one target at once, and a target has "
            f"{config.slots} slots. Train with --set slots={causes + 1}."
        )
    return data


def split(data: Trajectories) -> tuple[Trajectories, Trajectories]:
    """A tenth of the episodes, evenly spaced, is kept aside; of under ten, none can be spared."""
    is_kept = np.zeros(len(data), bool)
    is_kept[np.linspace(0, len(data) - 1, min(len(data) // 10, _MOST_KEPT)).astype(int)] = True
    return data.take(~is_kept), data.take(is_kept) if is_kept.any() else data


def _train(
    model: Model, data: Trajectories, kept: Trajectories, seeds: tuple[int, ...], monitor: Monitor
) -> Dynamics:
    schema, constants = model.schema, model.constants
    scenes, _ = with_hidden(encode(data, schema, constants), schema, constants)
    notes = [*data.warnings, *(mistimed := _timing_notes(model, scenes, data))]
    for note in mistimed:
        _log.warning(note)
    result = train_seeds(model, draw_rows(model, scenes, data.present, data.graphs), seeds, monitor)
    shape = len(seeds), len(model.library.names)
    params = result.state.params | {"calibration": np.ones(shape, np.float32)}
    params |= recognition_of(model, scenes, data, seeds)
    examples = replace(kept.take(slice(_EXAMPLES)), graphs=None, table=None, rows=None, warnings=())
    run = Dynamics(
        *(seeds, model, params, result.history, result.diverged),
        *(np.zeros(len(seeds)), np.zeros(shape), examples),
        supervised=data.graphs is not None,
    )
    if run.diverged:
        notes.append(f"Seed(s) {listed(run.diverged)} diverged. Lower learning_rate.")
    return replace(calibrate(run, kept), warnings=tuple(notes))


def recognition_of(
    model: Model, scenes: Entity, data: Trajectories, seeds: Sequence[int]
) -> Params:
    """Counts show exactly what acted on them, so only continuous values need recognition."""
    has_edges = data.graphs is not None and data.graphs.any()
    if not (has_edges and model.config.recognition_steps and model.schema.count.start):
        return {}
    graphs = np.asarray(data.graphs)
    return {"recognition": train_recognition(model, scenes, data.present, graphs, seeds)}


def _timing_notes(model: Model, scenes: Entity, data: Trajectories) -> list[str]:
    """A warning if the graphs fit the changes far better when moved by a step."""
    if data.graphs is None or data.graphs.shape[1] < 3:
        return []
    jolt = np.minimum(np.abs(residuals(scenes, model.schema, model.constants)).max(-1), 1)
    is_hit = data.graphs.any(2)
    fits = [(jolt * np.roll(is_hit, shift, axis=1)).sum() for shift in (0, -1, 1)]
    if max(fits[1:]) <= 2 * fits[0]:
        return []
    timing = "end" if fits[1] > fits[2] else "start"
    return [f"The graphs seem to be one step out of line with the states. Try --timing {timing}."]
