"""The functions that serve both halves: each hands a run or a world to the half it belongs to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings
from hcrl.core.storage import Location, as_path
from hcrl.data import Sequences, Triplets
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet import fitting, storage
from hcrl.dcnet.primitives.law import Law
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scoring import evaluate_dynamics
from hcrl.dcnet.whatif import SAMPLES
from hcrl.dcnet.whatif import whatif as whatif_of_entities
from hcrl.hercules import evaluation
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.inputs import Data
from hcrl.hercules.kind import LevelKind
from hcrl.hercules.outcome import check_variables
from hcrl.runs import folder
from hcrl.runs.format import BRIDGE, DYNAMICS, read_run
from hcrl.structural.bridge import run as bridges
from hcrl.structural.bridge import whatif as replaying
from hcrl.structural.bridge.fitting import fit_bridge
from hcrl.structural.bridge.run import Bridge


def fit_dynamics(
    data: Trajectories | Data,
    *,
    variables: Run | None = None,
    level: int | None = None,
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    laws: Sequence[Law] = (),
    supervised: bool = False,
    progress: bool = True,
) -> Any:
    """Learn how entities act on each other: a `Dynamics`, or with `variables` a `Bridge`.

    Args:
        data: trajectories; with `variables`, sequences.
        variables: a run whose blocks at `level`, the last by default, are the entities. Of several
            seeds, the one that `diagnose` finds best on `data` is taken.
        out: a folder to keep the run in. The same call resumes it if it was interrupted.
        seeds: how many, counted from 0, or which.
        settings: changes to the defaults, such as `{"steps": 4000}`.
        laws: primitives of your own, beside those of the seed library.
        supervised: train with `data.graphs`. Otherwise they are never looked at.
    """
    options: dict[str, Any] = {"out": out, "seeds": seeds, "settings": settings}
    if variables is None:
        if level is not None or isinstance(data, Sequences | np.ndarray):
            raise InputError("Sequences and a level go with --variables. Name a run of `hcrl fit`.")
        options |= {"laws": laws, "supervised": supervised}
        return fitting.fit_dynamics(data, progress=progress, **options)
    if laws or supervised or isinstance(data, Trajectories):
        raise InputError("Learned variables take sequences, and no laws or true graphs.")
    return fit_bridge(data, variables, level=level, progress=progress, **options)


def whatif(
    run: Dynamics | Bridge,
    data: Trajectories | Data,
    do: str | Sequence[str],
    *,
    episode: object = None,
    seed: int | None = None,
    samples: int | None = None,
) -> Any:
    """What would have happened in recorded episodes: a `WhatIf`, or for a `Bridge` a `Replay`.

    Args:
        do: such as "remove ball_2", or for a learned variable "hue_b=frame(40)@12".
        episode: the label of one episode; by default, all.
        seed: by default the one that explains the run's validation data best.
        samples: for `Dynamics`, how many worlds to draw for the uncertainty: 6, or 0 for none.
    """
    if isinstance(run, Bridge) and not isinstance(data, Trajectories):
        _refuse("dynamics --variables", samples=samples)
        return replaying.whatif(run, data, do, episode, seed)
    if isinstance(run, Dynamics) and not isinstance(data, Sequences | np.ndarray):
        samples = SAMPLES if samples is None else samples
        return whatif_of_entities(run, data, do, episode=episode, seed=seed, samples=samples)
    raise InputError("Give a run of `hcrl dynamics`, with data of the kind that it learnt from.")


def save(run: Run | Dynamics | Bridge, path: Location) -> None:
    """Write `run` to a folder that is new or empty."""
    if isinstance(run, Dynamics):
        storage.save(run, path)
    elif isinstance(run, Bridge):
        bridges.save(run, path)
    else:
        folder.save(run, path)


def restore(path: Location, kinds: Sequence[LevelKind] = (), *, laws: Sequence[Law] = ()) -> Any:
    """Open a finished `Run`, `Dynamics` or `Bridge`.

    `kinds` of level, and `laws` with functions in them, are those in it that are not part of hcrl.
    """
    manifest = folder.finished_manifest(place := as_path(path))
    if manifest["kind"] == DYNAMICS:
        return storage.read_dynamics(place, manifest, laws)
    if manifest["kind"] == BRIDGE:
        return bridges.read_bridge(place, manifest, kinds)
    return read_run(place, manifest, kinds)


def evaluate(
    run: Run | Dynamics | Bridge,
    test: Data | Trajectories,
    level: int | None = None,
    triplets: Triplets | Location | None = None,
    judge: evaluation.Judge | None = None,
    *,
    questions: pd.DataFrame | Location | None = None,
    twins: Trajectories | None = None,
) -> dict[str, Any]:
    """Score a run against ground truth. Each score is a list over seeds.

    A `Bridge` gets the scores of its variables.

    Args:
        test: for a `Run`, data with true factors; for `Dynamics`, trajectories, whose graphs are
            scored if they have any.
        level: of a `Run`; the last by default.
        triplets: adds the triplet distance. Its `judge` reads the test set's factors off
            observations; by default it is a small encoder trained on `test`.
        questions: about `test`, for `Dynamics`. `twins` are the true outcomes of their distinct
            pairs of episode and intervention, and add the error of the effects.
    """
    if isinstance(run, Dynamics):
        _refuse("dynamics", level=level, triplets=triplets, judge=judge)
        return evaluate_dynamics(run, run.read(test), questions, twins)  # type: ignore[arg-type]
    _refuse("fit", questions=questions, twins=twins)
    if isinstance(test, Trajectories):
        raise InputError("Trajectories can only score a run of `hcrl dynamics`.")
    run = run.variables if isinstance(run, Bridge) else run
    check_variables(run, level)
    return evaluation.evaluate(run, test, level, triplets, judge)


def _refuse(command: str, **options: object) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"A run of `hcrl {command}` takes no {given[0]}. Leave that out.")
