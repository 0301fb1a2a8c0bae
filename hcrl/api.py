"""The documented functions that serve more than one kind of run."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, cast, overload

import numpy as np
import pandas as pd

from hcrl.analysis.selection import choose_seed
from hcrl.core.errors import InputError
from hcrl.core.plugins import Plugin, load_plugins
from hcrl.core.settings import Settings
from hcrl.core.storage import Location
from hcrl.data import Sequences, Triplets
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet import fitting as entities
from hcrl.dcnet.config import choose_primitives
from hcrl.dcnet.primitives.primitive import Primitive
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.whatif import WhatIf
from hcrl.hercules.evaluation import Judge
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.inputs import Data
from hcrl.hercules.kind import LevelKind
from hcrl.report.page import page
from hcrl.run_kinds import kind_of, restore_as
from hcrl.runs import folder
from hcrl.runs.scores import Results, Scores
from hcrl.runs.seeds import TrainedRun
from hcrl.structural.bridge.fitting import fit_bridge
from hcrl.structural.bridge.run import Bridge
from hcrl.structural.bridge.whatif import Replay

AnyRun = Run | Dynamics | Bridge


@overload
def fit_dynamics(
    data: Trajectories | Location,
    *,
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    laws: Sequence[Primitive | Location] = (),
    plugins: Sequence[Plugin] = (),
    supervised: bool = False,
    progress: bool = True,
) -> Dynamics: ...
@overload
def fit_dynamics(
    data: Data,
    *,
    variables: Run,
    level: int | None = None,
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    progress: bool = True,
) -> Bridge: ...
def fit_dynamics(
    data: Trajectories | Data,
    *,
    variables: Run | None = None,
    level: int | None = None,
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    laws: Sequence[Primitive | Location] = (),
    plugins: Sequence[Plugin] = (),
    supervised: bool = False,
    progress: bool = True,
) -> Dynamics | Bridge:
    """Learn how entities, or the learned variables of a run, act on each other.

    Args:
        data: trajectories; with `variables`, sequences.
        variables: a run whose blocks stand in for the entities. Of several seeds, the one that
            `diagnose` finds best on `data` is taken.
        level: the level of `variables` to take the blocks from; the last by default.
        out: a folder to keep the run in. The same call resumes it if it was interrupted.
        seeds: how many, counted from 0, or which.
        settings: changes to the defaults, such as `{"steps": 4000}`.
        laws: primitives of your own, or the files that define them, beside the seed library.
        plugins: files or modules whose primitives the setting `primitives` may name.
        supervised: train with `data.graphs`. Otherwise they are never looked at.
        progress: whether to show progress bars.

    Returns:
        A `Dynamics`, or with `variables` a `Bridge`.

    Example:
        >>> run = hcrl.fit_dynamics("data/collisions/train.csv", out="runs/collisions")
    """
    options: dict[str, Any] = {"out": out, "seeds": seeds, "settings": settings}
    if variables is None:
        if level is not None or isinstance(data, Sequences | np.ndarray):
            raise InputError("Sequences and a level go with --variables. Name a run of `hcrl fit`.")
        options |= {"laws": choose_primitives(laws, plugins, settings), "supervised": supervised}
        return entities.fit_dynamics(data, progress=progress, **options)
    if laws or supervised or isinstance(data, Trajectories):
        raise InputError("Learned variables take sequences, and no laws or true graphs.")
    return fit_bridge(data, variables, choose_seed, level=level, progress=progress, **options)


@overload
def whatif(
    run: Dynamics,
    data: Trajectories | Location,
    do: str | Sequence[str],
    *,
    episode: object = None,
    seed: int | None = None,
    samples: int | None = None,
) -> WhatIf: ...
@overload
def whatif(
    run: Bridge,
    data: Data,
    do: str | Sequence[str],
    *,
    episode: object = None,
    seed: int | None = None,
) -> Replay: ...
def whatif(
    run: Dynamics | Bridge,
    data: Trajectories | Data,
    do: str | Sequence[str],
    *,
    episode: object = None,
    seed: int | None = None,
    samples: int | None = None,
) -> WhatIf | Replay:
    """Say what would have happened in recorded episodes under an intervention.

    Args:
        run: what `fit_dynamics` or `restore` returned.
        data: the episodes, in the form that the run learnt from.
        do: such as "remove ball_2", or for a learned variable "hue_b=frame(40)@12".
        episode: the label of one episode; by default, all.
        seed: by default the one that explains the run's validation data best.
        samples: for `Dynamics`, how many worlds to draw for the uncertainty: 6, or 0 for none.

    Returns:
        The counterfactual episodes and the chain of causes behind them: a `WhatIf`, or for a
        `Bridge` a `Replay`.

    Example:
        >>> answer = hcrl.whatif(run, "data/collisions/test.csv", "remove ball_2")
        >>> answer.counterfactual.states, answer.chains[0]
    """
    answer = kind_of(run).check_whatif()
    kind_of(run).check_data(data)
    return _call(answer, run, data, do, episode=episode, seed=seed, samples=samples)


def save(run: AnyRun, path: Location) -> None:
    """Write a run to a folder, from which `restore` opens it.

    Args:
        run: a run of any kind.
        path: a folder that is new or empty.

    Example:
        >>> hcrl.save(run.pick(0), "runs/best")
    """
    folder.save(kind_of(run).storage, run, path)


def restore(
    path: Location,
    kinds: Sequence[LevelKind] = (),
    *,
    laws: Sequence[Primitive] = (),
    plugins: Sequence[Plugin] = (),
) -> AnyRun:
    """Open a finished run. It imports no code but what `plugins` names.

    Args:
        path: the `out` of a function that trains, or the `path` of `save`.
        kinds: your own kinds of level that are in the run.
        laws: your own primitives that are in it, if they hold functions.
        plugins: any of your own parts, or the files or modules that define them.

    Returns:
        A `Run`, a `Dynamics`, a `Bridge` or a `Perception`, whichever the folder holds.

    Example:
        >>> run = hcrl.restore("runs/sparse", plugins=["examples/sparse_level.py"])
    """
    return cast(AnyRun, restore_as(TrainedRun, path, load_plugins(kinds, laws, plugins)))


def evaluate(
    run: AnyRun,
    test: Data | Trajectories,
    level: int | None = None,
    triplets: Triplets | Location | None = None,
    judge: Judge | None = None,
    *,
    questions: pd.DataFrame | Location | None = None,
    twins: Trajectories | None = None,
) -> Scores:
    """Score a run against ground truth. A `Bridge` gets the scores of its variables.

    Args:
        run: a run of any kind.
        test: for a `Run`, data with true factors; for `Dynamics`, trajectories, whose graphs are
            scored if they have any.
        level: of a `Run`; the last by default.
        triplets: for a `Run`; they add the triplet distance.
        judge: reads the test set's factors off observations, for the triplet distance. By default
            it is a small encoder trained on `test`.
        questions: for `Dynamics`; what-if questions about `test`, with their true answers.
        twins: the true outcomes of the questions' distinct pairs of episode and intervention.
            They add the error of the effects.

    Returns:
        A dictionary that JSON can hold. Each score in it is a list over seeds.

    Example:
        >>> hcrl.evaluate(run, world.test)["r2_diag"]
    """
    kind_of(run).check_data(test)
    options = {"level": level, "triplets": triplets, "judge": judge}
    return _call(kind_of(run).evaluate, run, test, **options, questions=questions, twins=twins)


def render_report(
    run: AnyRun,
    results: Results | None = None,
    *,
    title: str = "hcrl run",
    episodes: Trajectories | None = None,
    episode: object = None,
    do: Sequence[str] = (),
) -> str:
    """Describe a run in one HTML page that needs no network, scripts or other files.

    Args:
        run: a run of any kind.
        results: scores, a graph and diagnoses to show with it.
        title: the page's heading.
        episodes: for `Dynamics`, data whose first episodes to show; by default the run's own.
        episode: for `Dynamics`, the label of the one episode to show.
        do: for `Dynamics`, the intervention to show; by default its busiest cause is removed.

    Returns:
        The page.

    Example:
        >>> results = hcrl.Results(scores=[hcrl.evaluate(run, world.test)])
        >>> Path("report.html").write_text(hcrl.render_report(run, results), "utf-8")
    """
    options = {"episodes": episodes, "episode": episode, "do": do or None}
    return page(title, _call(kind_of(run).sections, run, results or Results(), **options))


def _call(function: Callable[..., Any], run: AnyRun, *arguments: Any, **options: Any) -> Any:
    """Call one of a kind's functions with the options that are given. It must have them all."""
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := given.keys() - inspect.signature(function).parameters.keys():
        name = min(unknown)
        raise InputError(f"A run of `hcrl {kind_of(run).command}` takes no {name}. Leave that out.")
    return function(run, *arguments, **given)
