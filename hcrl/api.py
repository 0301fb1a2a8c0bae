"""The documented functions that serve more than one kind of run.

Each imports only what its kind of run needs, since the others take seconds to load.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast, overload

import numpy as np

from hcrl.core.errors import InputError
from hcrl.core.plugins import Plugin, load_plugins
from hcrl.core.storage import Location
from hcrl.data import Reading, Sequences, Triplets
from hcrl.data.io.track_files import holds_trajectories
from hcrl.data.io.video_files import names_videos
from hcrl.data.trajectories import Trajectories
from hcrl.run_kinds import kind_of, restore_as
from hcrl.runs.scores import Results, Scores
from hcrl.runs.seeds import TrainedRun

if TYPE_CHECKING:
    import pandas as pd

    from hcrl.core.settings import Settings
    from hcrl.dcnet.episode_graphs import Relations
    from hcrl.dcnet.forecasts import Forecast
    from hcrl.dcnet.primitives.primitive import Primitive
    from hcrl.dcnet.rules.run import Rules
    from hcrl.dcnet.run import Dynamics
    from hcrl.dcnet.whatif import WhatIf
    from hcrl.hercules.evaluation import Judge
    from hcrl.hercules.hierarchy import Run
    from hcrl.hercules.inputs import Data
    from hcrl.hercules.kind import LevelKind
    from hcrl.mechanics.pretrained import Adapted
    from hcrl.mechanics.run import Mechanics
    from hcrl.structural.explanation import Replay
    from hcrl.structural.graph import Graph
    from hcrl.structural.graphs import Edges
    from hcrl.structural.model import Bridge, StructuralModel
    from hcrl.structural.plans import Plan
    from hcrl.structural.predicting import Prediction

    AnyRun = Run | Rules | Dynamics | Mechanics | Adapted | StructuralModel
    OfEntities = Rules | Dynamics | Mechanics | Adapted


@overload
def fit_dynamics(
    data: Data,
    *,
    variables: Run,
    level: int | None = None,
    require: Edges = (),
    forbid: Edges = (),
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    progress: bool = True,
) -> Bridge: ...
@overload
def fit_dynamics(
    data: Sequences | np.ndarray,
    *,
    require: Edges = (),
    forbid: Edges = (),
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    progress: bool = True,
) -> StructuralModel: ...
@overload
def fit_dynamics(
    data: Trajectories,
    *,
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    laws: Sequence[Primitive | Location] = (),
    plugins: Sequence[Plugin] = (),
    supervised: bool = False,
    progress: bool = True,
) -> OfEntities: ...
@overload
def fit_dynamics(data: Location, **options: Any) -> OfEntities | StructuralModel: ...
def fit_dynamics(  # type: ignore[misc]
    data: Trajectories | Data,
    *,
    variables: Run | None = None,
    level: int | None = None,
    require: Edges = (),
    forbid: Edges = (),
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    laws: Sequence[Primitive | Location] = (),
    plugins: Sequence[Plugin] = (),
    supervised: bool = False,
    progress: bool = True,
) -> OfEntities | StructuralModel:
    """Learn how a log's columns, entities, or the learned variables of a run act on each other.

    Args:
        data: a log, as `Sequences` or a table with no entity column; trajectories; or videos
            from one fixed camera, as a file, several or a folder.
        variables: a run whose blocks are the variables. Of several seeds, the one that `diagnose`
            finds best on `data` is taken.
        level: the level of `variables` to take the blocks from; the last by default.
        require, forbid: but for entities, edges that the graph must have, or must not: "a->b".
        out: a folder to keep the run in. The same call resumes it if it was interrupted.
        seeds: how many, counted from 0, or which.
        settings: changes to the defaults, such as `{"steps": 4000}`.
        laws: for entities, primitives of your own or their files, beside the seed library.
        plugins: files or modules whose primitives the setting `primitives` may name.
        supervised: train with the trajectories' `graphs`. Otherwise they are never looked at.
        progress: whether to show progress bars.

    Returns:
        A `StructuralModel` for a log, or with `variables` a `Bridge`. For entities, `Rules` if they
        have counts, a `Dynamics` if the named laws fit them, and else a `Mechanics`; for videos,
        and a few episodes of bodies that collide on a plane, an `Adapted`. The setting `model` can
        ask for each.

    Example:
        >>> run = hcrl.fit_dynamics(hcrl.load("plant.csv", actions="valve"), out="runs/plant")
        >>> run = hcrl.fit_dynamics("data/collisions/train.csv", out="runs/collisions")
    """
    options: dict[str, Any] = {"out": out, "seeds": seeds, "settings": settings}
    if level is not None and variables is None:
        raise InputError("A level goes with --variables. Name a run of `hcrl fit`.")
    if not variables and names_videos(data):
        from hcrl.tracker.footage import read_videos

        data = read_videos(cast(Location, data))
    is_path = not isinstance(data, Trajectories | Sequences | np.ndarray)
    if isinstance(data, Trajectories) or (
        is_path and not variables and holds_trajectories(cast(Location, data), Reading())
    ):
        if variables or require or forbid:
            raise InputError(
                "Trajectories take no learned variables, and no edges to require or forbid."
            )
        from hcrl.dcnet.config import choose_primitives
        from hcrl.mechanics.choice import fit_entities

        options |= {"primitives": choose_primitives(laws, plugins, settings), "progress": progress}
        return fit_entities(cast(Trajectories, data), supervised=supervised, **options)
    if laws or supervised:
        raise InputError("Logs and learned variables take no laws or true graphs. Entities do.")
    from hcrl.analysis.selection import choose_seed
    from hcrl.structural.fitting import fit_structural

    options |= {"level": level, "require": require, "forbid": forbid}
    return fit_structural(data, variables, choose_seed, progress=progress, **options)


@overload
def whatif(
    run: OfEntities,
    data: Trajectories | Location,
    do: str | Sequence[str] = (),
    *,
    plan: Plan | None = None,
    episode: object = None,
    seed: int | None = None,
    samples: int | None = None,
) -> WhatIf: ...
@overload
def whatif(
    run: StructuralModel,
    data: Data,
    do: str | Sequence[str] = (),
    *,
    plan: Plan | None = None,
    episode: object = None,
    seed: int | None = None,
) -> Replay: ...
def whatif(
    run: OfEntities | StructuralModel,
    data: Trajectories | Data,
    do: str | Sequence[str] = (),
    *,
    plan: Plan | None = None,
    episode: object = None,
    seed: int | None = None,
    samples: int | None = None,
) -> WhatIf | Replay:
    """Say what would have happened in recorded episodes under an intervention.

    Args:
        run: what `fit_dynamics` or `restore` returned.
        data: the episodes, in the form that the run learnt from.
        do: such as "valve=0.7@500:", "remove ball_2", or "hue_b=frame(40)@12".
        plan: a table whose action columns replace the record's, row for row.
        episode: the label of one episode; by default, all.
        seed: by default the one that explains the run's validation data best.
        samples: for `Dynamics`, how many worlds to draw: 6. With 0, entities get no intervals.

    Returns:
        The counterfactual episodes and the chain of causes behind them: a `WhatIf` for entities,
        or else a `Replay`. Both have intervals.

    Example:
        >>> answer = hcrl.whatif(run, "plant.csv", "valve=0.7@500:")
        >>> answer.counterfactual.observations, answer.low, answer.high
    """
    answer = kind_of(run).check_whatif()
    return _call(
        answer, run, _checked(run, data), do, plan=plan, episode=episode, seed=seed, samples=samples
    )


@overload
def predict(
    run: OfEntities, data: Trajectories | Location, after: int, *, seed: int | None = None
) -> Forecast: ...
@overload
def predict(
    run: StructuralModel, data: Data, after: int, *, seed: int | None = None
) -> Prediction: ...
def predict(
    run: OfEntities | StructuralModel,
    data: Trajectories | Data,
    after: int,
    *,
    seed: int | None = None,
) -> Forecast | Prediction:
    """Continue each episode from its first steps, under its recorded actions.

    Args:
        run: what `fit_dynamics` or `restore` returned.
        data: the episodes. Their states from step `after` on are not read, and may be empty.
        after: how many steps of each episode are given.
        seed: by default the one that explains the run's validation data best.

    Returns:
        The mean episodes, and the bounds of a 90% interval for each value: a `Forecast` for
        entities, or else a `Prediction`.

    Example:
        >>> hcrl.predict(run, "tomorrow.csv", after=20).mean.observations.shape
        (900, 2)
    """
    function = kind_of(run).check_predict()
    return cast("Forecast | Prediction", function(run, _checked(run, data), after, seed))


@overload
def graph(
    source: OfEntities, data: Trajectories | Location, *, seed: int | None = None
) -> Relations: ...
@overload
def graph(source: Any, data: Any = None, **options: Any) -> Graph: ...
def graph(  # type: ignore[misc]
    source: Run | OfEntities | Data,
    data: Data | Trajectories | None = None,
    *,
    level: int | None = None,
    require: Edges = (),
    forbid: Edges = (),
    settings: Settings | None = None,
    seed: int | None = None,
) -> Graph | Relations:
    """Learn which variables and actions cause which, and after how many steps.

    Args:
        source: a run, whose variables are read from `data`; or the variables themselves, as an
            array [row, variable], `Sequences` or a path. Targets are matched to columns by name.
        data: with a run, sequences with their targets; or trajectories, for a run on entities.
        level: of the run; the last by default. The levels before it get graphs too.
        require, forbid: edges that the graph must have, or must not: "valve->flow", or pairs.
        settings: changes to the defaults, such as `{"error_rate": 0.05}`.
        seed: of a run on entities; by default its best.

    Returns:
        The graph, with each link's lag, sign, strength and confidence. For entities, the
        `Relations` of each episode.

    Example:
        >>> hcrl.graph("plant.csv", forbid=["level->flow"]).links
    """
    options: dict[str, Any] = {
        "level": level,
        "require": require,
        "forbid": forbid,
        "settings": settings,
    }
    if isinstance(source, TrainedRun) and (function := kind_of(source).graph):
        if data is None:
            raise InputError("Relations are those of episodes. Give trajectories after the run.")
        data = _checked(source, data)
        return _call(
            function, source, data, seed=seed, **{k: v or None for k, v in options.items()}
        )
    if seed is not None:
        raise InputError("A seed goes with a run on entities. Of a `Run`, take one with `pick`.")
    from hcrl.structural import graphs

    return graphs.graph(cast("Data", source), cast("Data", data), **options)


def save(run: AnyRun, path: Location) -> None:
    """Write a run to a folder, from which `restore` opens it.

    Args:
        run: a run of any kind.
        path: a folder that is new or empty.

    Example:
        >>> hcrl.save(run.pick(0), "runs/best")
    """
    from hcrl.runs import folder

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
        The `Run`, `StructuralModel`, `Bridge`, `Dynamics`, `Rules`, `Mechanics`, `Adapted` or
        `Perception`.

    Example:
        >>> run = hcrl.restore("runs/sparse", plugins=["examples/sparse_level.py"])
    """
    return cast("AnyRun", restore_as(TrainedRun, path, load_plugins(kinds, laws, plugins)))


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
        test: for a `Run`, data with true factors; for entities, trajectories, whose graphs are
            scored if they have any; for a log's model, another log, to run freely through.
        level: of a `Run`; the last by default.
        triplets: for a `Run`; they add the triplet distance.
        judge: reads the test set's factors off observations, for the triplet distance. By default
            it is a small encoder trained on `test`.
        questions: for entities; what-if questions about `test`, with their true answers.
        twins: the true outcomes of the questions' distinct pairs of episode and intervention.
            They add the error of the effects.

    Returns:
        A dictionary that JSON can hold. Each score in it is a list over seeds.

    Example:
        >>> hcrl.evaluate(run, world.test)["r2_diag"]
    """
    test = _checked(run, test)
    options = {"level": level, "triplets": triplets, "judge": judge}
    return _call(kind_of(run).evaluate, run, test, **options, questions=questions, twins=twins)


def render_report(
    run: AnyRun,
    results: Results | None = None,
    *,
    title: str = "hcrl run",
    episodes: Trajectories | Sequences | None = None,
    episode: object = None,
    do: Sequence[str] = (),
) -> str:
    """Describe a run in one HTML page that needs no network, scripts or other files.

    Args:
        run: a run of any kind.
        results: scores, a graph and diagnoses to show with it.
        title: the page's heading.
        episodes: for entities or a log, data to show episodes of; by default the run's own.
        episode: the label of the one episode to show.
        do: the intervention to show on it; by default, one on its busiest cause.

    Returns:
        The page.

    Example:
        >>> results = hcrl.Results(scores=[hcrl.evaluate(run, world.test)])
        >>> Path("report.html").write_text(hcrl.render_report(run, results), "utf-8")
    """
    from hcrl.report.page import page

    options = {"episodes": episodes, "episode": episode, "do": do or None}
    return page(title, _call(kind_of(run).sections, run, results or Results(), **options))


def _checked(run: TrainedRun, data: Any) -> Any:
    """`data`, if it is of a form for this run. For a run on entities, videos become tracks."""
    (kind := kind_of(run)).check_data(data)
    if kind.graph and names_videos(data):
        return kind.read(run, data, Reading(), None)
    return data


def _call(function: Callable[..., Any], run: AnyRun, *arguments: Any, **options: Any) -> Any:
    """Call one of a kind's functions with the options that are given. It must have them all."""
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := given.keys() - inspect.signature(function).parameters.keys():
        name = min(unknown)
        raise InputError(f"A run of `hcrl {kind_of(run).command}` takes no {name}. Leave that out.")
    return function(run, *arguments, **given)
