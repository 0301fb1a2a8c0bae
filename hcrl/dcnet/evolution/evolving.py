"""`evolve`: open discovery on one seed of a run, or else meta-episodes, resumably."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict
from numpy.random import default_rng

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings
from hcrl.core.storage import Location, digest, to_json
from hcrl.data.io.video_files import names_videos
from hcrl.data.names import without
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.footage import Footage
from hcrl.data.trajectories.splits import held_out_of, split
from hcrl.dcnet import forecasts, storage
from hcrl.dcnet.calibration import beats_persistence, calibrate, node_counts
from hcrl.dcnet.entity_run import EntityRun
from hcrl.dcnet.evolution.config import make_config
from hcrl.dcnet.evolution.controller import Progress, advance, begin
from hcrl.dcnet.evolution.experiments import Simulator, remembered
from hcrl.dcnet.evolution.lab import Lab
from hcrl.dcnet.evolution.open_discovery import discover
from hcrl.dcnet.evolution.record import Evolution
from hcrl.dcnet.evolution.sandbox import Sandbox
from hcrl.dcnet.evolution.surgery import Variant, with_room, without_room
from hcrl.dcnet.fitting import checked, data_entries, fit_dynamics, labels_of, request_of
from hcrl.dcnet.recognition import recognition_of
from hcrl.dcnet.rules import storage as rule_storage
from hcrl.dcnet.rules.run import Rules
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.sampling import Rows, rows_of
from hcrl.dcnet.scenes.encoding import aligned
from hcrl.runs.code import python_digest
from hcrl.runs.format import damage_check, read_tree, write_tree
from hcrl.runs.requests import Request, settings_request
from hcrl.runs.resuming import Work, resumable
from hcrl.runs.seeds import seed_index
from hcrl.training.monitor import Monitor, progress_bar

_SOUGHT_ROWS, _ASKED = 2048, "interventions"
_STORAGE = storage.any_of({Rules: rule_storage.STORAGE, Dynamics: storage.STORAGE})
_log = logging.getLogger("hcrl")


def evolve(
    run: EntityRun,
    data: Trajectories | Location,
    *,
    out: Location | None = None,
    seed: int | None = None,
    settings: Settings | None = None,
    supervised: bool = False,
    source: Callable[[str], Trajectories] | None = None,
    simulator: Simulator | None = None,
    progress: bool = True,
) -> Dynamics | Rules:
    """Let one seed of `run` find the primitives that it lacks on `data`. `run` is untouched.

    Args:
        run: what `fit_dynamics` or `restore` returned.
        data: the episodes to learn from, or a file of them.
        out: a folder to keep the new run in. The same call resumes it if it was interrupted.
        seed: by default the one that explains its validation episodes best.
        settings: changes to the defaults, such as `{"episodes": 100}`.
        supervised: train networks with `data.graphs`. Otherwise they are never looked at.
        source: gives new episodes for the task that it is told, for the networks' training.
        simulator: takes an episode of `data` and interventions on its first step, such as
            `["remove ball_2"]`, and gives that episode as it then goes. A policy chooses them.
        progress: whether to show a progress bar.

    Returns:
        A run of that one seed, whose `evolution` lists each trial and the primitives it `added`.
        It is a `Rules` if `run` was, or if formulas were found, and else a `Dynamics`.

    Example:
        >>> hcrl.evolve(run, "train.csv").evolution.added
    """
    config = make_config(settings)
    if not isinstance(run, EntityRun):
        Dynamics.check(run, "run")
    if not config.formulas and (simulator or isinstance(run, Rules)):
        raise InputError("Rules and simulators need the search for formulas. Leave formulas on.")
    if isinstance(data, Footage) or (not isinstance(data, Trajectories) and names_videos(data)):
        raise InputError("Evolution takes no videos. Train a run on `hcrl track`'s table first.")
    data, seed = checked(run.read(data), supervised), run.usable(seed)
    seed_index(run.seeds, seed)
    for note in run.notes_on(data):
        _log.warning(note)
    laws = run if isinstance(run, Dynamics) else run.laws if isinstance(run, Rules) else None

    def train(monitor: Monitor) -> Dynamics | Rules:
        path = monitor.checkpoints
        if config.formulas and not (path and path.exists()):
            asked = path.parent / _ASKED if path else None
            own = remembered(simulator, asked) if simulator else None
            found = discover(run, data, seed, config, own, progress)
            if asked and asked.exists():
                asked.rmtree()
            if found:
                return found
            _log.info("No formula explains what the run misses. Trying networks.")
        named = run if isinstance(run, Dynamics) else _as_laws(run, data, seed, progress)
        return _with_networks(named, data, seed, config, source, path, progress)

    def request() -> Request:
        return {
            "run": _digest(run),
            **(request_of(laws.model, data) if laws else data_entries(data)),
            "seed": seed,
            "source": source is not None and python_digest(source),
            "simulator": simulator is not None and python_digest(simulator),
            **settings_request(config),
        }

    # Refuse what does not fit before a folder is claimed.
    if known := run.layout if isinstance(run, Rules) else laws and laws.model.schema:
        for part in data.parts:
            aligned(part, known)
    work = Work(
        storage=_STORAGE,
        train=train,
        request=request,
        assumed=lambda: make_config().to_dict() | labels_of(data) | {"simulator": False},
        plugins=laws.model.library.laws if laws else (),
        checkpoints="checkpoint.npz",
    )
    return resumable(work, out)


def _digest(run: EntityRun) -> str:
    """Other runs are known by their held-out errors."""
    if isinstance(run, Rules):
        return digest([repr(run.equations), _STORAGE.digest(run)])
    if isinstance(run, Dynamics):
        return storage.weights_digest(run)
    return digest([repr((type(run).__name__, run.errors, run.validation)), run.examples.states])


def _as_laws(run: EntityRun, data: Trajectories, seed: int, progress: bool) -> Dynamics:
    laws, trial = fit_dynamics(data, seeds=[seed], progress=progress), forecasts.trial(run.examples)
    _log.warning(
        "Networks evolve among the named laws, so those were trained first. Their held-out error "
        "is %.3g, and this run's is %.3g. Compare the two runs with `hcrl evaluate`.",
        *(forecasts.rollout_error(each, *trial, seed) for each in (laws, run)),
    )
    return laws


def _with_networks(
    run: Dynamics,
    data: Trajectories,
    seed: int,
    config: ConfigDict,
    source: Callable[[str], Trajectories] | None,
    path: epath.Path | None,
    progress: bool,
) -> Dynamics:
    """Meta-episodes, whose new primitives are networks."""

    def seek(task: str) -> Rows:
        assert source
        return rows_of(run.model, checked(run.read(source(task)), data.has_graphs), _SOUGHT_ROWS)

    slots = max(run.config.slots, int(node_counts(run, data, seed).max()))
    start = starting_point(replace(run, model=run.model.with_slots(slots)), seed, config.room)
    lab = Lab.of(run, start, data, config, Sandbox(start.model))
    variant, record = evolved(replace(lab, seek=seek if source else None), seed, path, progress)
    return finished(run, seed, data, variant, record)


def starting_point(run: Dynamics, seed: int, room: int) -> Variant:
    params = {key: own for key, own in run.weights_of(seed).items() if key != "calibration"}
    return with_room(Variant(run.model, {"constants": {}} | params), room, default_rng([seed, 0]))


def evolved(
    lab: Lab, seed: int, path: epath.Path | None = None, progress: bool = False
) -> tuple[Variant, Evolution]:
    """Go on from the checkpoint at `path`, which is also written when this is stopped."""
    now = begin(lab, default_rng([seed, 1]))
    if path and path.exists():
        try:
            now = _read_checkpoint(path, now)
        except InputError:
            _log.warning("%s is damaged, so the evolution starts again.", path)
    measure, saved_at, done = lab.measure(now.variant), time.monotonic(), len(now.record.log)
    try:
        with progress_bar("evolve" if progress else None, done, lab.config.episodes) as bar:
            for episode in range(done, lab.config.episodes):
                now, measure = advance(lab, now, measure, default_rng([seed, 2, episode]))
                bar.set_postfix_str(f"loss {lab.loss(measure):.3f}", refresh=False)
                bar.update()
                if path and time.monotonic() - saved_at >= lab.config.checkpoint_seconds:
                    _write_checkpoint(path, now)
                    saved_at = time.monotonic()
    finally:
        if path:
            _write_checkpoint(path, now)
    return now.variant, now.record


def finished(
    run: Dynamics, seed: int, data: Trajectories, variant: Variant, record: Evolution
) -> Dynamics:
    """An ordinary run of one seed, calibrated anew.

    Its old recognition network would not know a new law's edges. It learns again if it can.
    """
    model, params = without_room(variant, default_rng([seed, 3]))
    own = [run.seeds.index(seed)]
    params |= {"calibration": np.ones(len(model.library.laws), np.float32)}
    if any("alone" not in law.needs for law in model.library.laws if law.name in record.added):
        params.pop("recognition", None)
    (training, kept), params = split(data), jax.tree.map(lambda leaf: leaf[None], params)
    params |= recognition_of(model, training, [seed])
    result = Dynamics(
        seeds=(seed,),
        model=model,
        params=params,
        history={name: values[own] for name, values in run.history.items()},
        diverged_at=run.diverged_at[own],
        validation=run.validation[own],
        usage=run.usage[own],
        examples=run.examples,
        warnings=run.warnings,
        supervised=run.supervised or data.has_graphs,
        evolution=record,
        held_out=held_out_of(kept),
    )
    result = calibrate(result, kept)
    if run.learnt_nothing and not beats_persistence(result, kept):
        return result
    return replace(result, warnings=tuple(without(run.warnings, run.shortfalls)))


def _write_checkpoint(path: epath.Path, now: Progress) -> None:
    model = now.variant.model
    words = {"laws": storage.describe_laws(model.library), "record": now.record.to_json()}
    tree = storage.structure_of(model) | {
        "params": now.variant.params,
        "policy": now.policy,
        "states": now.states,
        "sought": {str(i): leaf for i, leaf in enumerate(jax.tree.leaves(now.sought))},
        "words": np.frombuffer(to_json(words).encode(), np.uint8),
    }
    write_tree(path, tree)


def _read_checkpoint(path: epath.Path, first: Progress) -> Progress:
    """`first` is the same evolution at its start."""
    model = first.variant.model
    with damage_check(path):
        saved = read_tree(path)
        words = json.loads(saved["words"].tobytes())
        laws = tuple(storage.rebuild(entry, model.library.laws) for entry in words["laws"])
        library = replace(model.library, laws=laws)
        model = replace(model, library=library, **storage.read_structure(saved))
        blank, shape = jax.tree.flatten(first.sought)
        return Progress(
            Variant(model, {"constants": {}} | saved["params"]),
            saved["policy"],
            saved["states"],
            Evolution.from_json(words["record"]),
            jax.tree.unflatten(shape, [saved["sought"][str(i)] for i in range(len(blank))]),
        )
