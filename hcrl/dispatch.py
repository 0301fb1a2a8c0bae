"""The functions that serve both halves: each hands a run or a world to the half it belongs to."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from hcrl.analysis import evaluation
from hcrl.data import Triplets
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet import storage
from hcrl.dcnet.primitives.law import Law
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scoring import evaluate_dynamics
from hcrl.errors import InputError
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.kind import LevelKind
from hcrl.inputs import Data
from hcrl.runs import folder
from hcrl.runs.files import Location, as_path
from hcrl.runs.format import DYNAMICS, read_run


def save(run: Run | Dynamics, path: Location) -> None:
    """Write `run` to a folder that is new or empty."""
    if isinstance(run, Dynamics):
        storage.save(run, path)
    else:
        folder.save(run, path)


def restore(path: Location, kinds: Sequence[LevelKind] = (), *, laws: Sequence[Law] = ()) -> Any:
    """Open a finished `Run` or `Dynamics`.

    `kinds` of level, and `laws` with functions in them, are those in it that are not part of hcrl.
    """
    manifest = folder.finished_manifest(place := as_path(path))
    if manifest["kind"] == DYNAMICS:
        return storage.read_dynamics(place, manifest, laws)
    return read_run(place, manifest, kinds)


def evaluate(
    run: Run | Dynamics,
    test: Data | Trajectories,
    level: int | None = None,
    triplets: Triplets | Location | None = None,
    judge: evaluation.Judge | None = None,
    *,
    questions: pd.DataFrame | Location | None = None,
    twins: Trajectories | None = None,
) -> dict[str, Any]:
    """Score a run against ground truth. Each score is a list over seeds.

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
    return evaluation.evaluate(run, test, level, triplets, judge)


def _refuse(command: str, **options: object) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"A run of `hcrl {command}` takes no {given[0]}. Leave that out.")
