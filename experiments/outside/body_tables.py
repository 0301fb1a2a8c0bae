"""The table of outside worlds for bodies: run what has no results yet, and write the page.

`python -m experiments.outside.body_tables --data DIR`. The rigid scenes need the extra `peers`.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hcrl
from experiments import store, writer
from experiments.dcnet.pages import MISSING, cell
from experiments.outside import bodies, body_baselines
from experiments.outside.bodies import KICK, REMOVE, World
from experiments.outside.body_baselines import COASTING, GRAPH_NETWORK, NRI, STILL, Learner
from experiments.outside.body_tuning import TUNED
from hcrl import Trajectories
from hcrl.training.devices import release_programs

COMMAND = "python -m experiments.outside.body_tables"
OURS, SEEDS = "hcrl", (0, 1, 2)
METHODS = OURS, GRAPH_NETWORK, NRI, COASTING, STILL
_ROOT = Path(__file__).parents[2]
_RELATED = [world for world, method in TUNED if method == NRI]
Scores = Iterator[tuple[int, dict[str, float]]]


def methods_of(world: str) -> list[str]:
    return [method for method in METHODS if method != NRI or world in _RELATED]


def relation_matrix(episodes: Sequence[Sequence[Any]], data: Trajectories, name: str) -> np.ndarray:
    """Listed relations as a world's `relations`. One that is listed one way counts both ways."""
    found = np.zeros((*data.entities.shape, data.entities.shape[1]))
    for matrix, names, listed in zip(found, data.entities.tolist(), episodes, strict=True):
        for each in sorted(listed, key=lambda each: abs(each.strength)):
            is_between = each.cause in names and each.effect in names
            if is_between and (name != "pendulum" or each.kind == "link"):
                value = each.sign if name == "charged" else 1
                matrix[names.index(each.cause), names.index(each.effect)] = value
    return np.where(found == 0, found.swapaxes(1, 2), found)


def _fit_ours(world: World, runs: Path) -> tuple[Any, float]:
    """The run, and the CPU seconds that it took, over all attempts until it was finished."""
    folder, note = runs / world.name, runs / f"{world.name}.json"
    runs.mkdir(parents=True, exist_ok=True)
    is_known = folder.exists() and note.exists()
    cost = json.loads(note.read_text()) if is_known else {"seconds": 0.0, "finished": False}
    start, run = time.process_time(), None
    try:
        run = hcrl.fit_dynamics(world.train, seeds=len(SEEDS), out=folder, progress=False)
    finally:
        if not cost["finished"]:
            seconds = cost["seconds"] + time.process_time() - start
            note.write_text(json.dumps(cost := {"seconds": seconds, "finished": run is not None}))
    return run, cost["seconds"]


def _ours(world: World, seeds: Sequence[int], runs: Path) -> Scores:
    (run, seconds), (test, relations, twins) = _fit_ours(world, runs), world.test
    for seed in seeds:
        found: Any = hcrl.predict(run, test, after=world.given, seed=seed)
        scores = bodies.rollout_errors(world, found.mean, test) | {"seconds": seconds / len(SEEDS)}
        scores["coverage"] = bodies.coverage(
            found.low, found.high, test, bodies.scored(world, test)
        )
        for name, twin in twins.items():
            answer: Any = hcrl.whatif(run, test, world.do(name), seed=seed)
            scores[name] = bodies.effect_error(answer.counterfactual, test, twin)
            where = bodies.changed(test, twin)
            scores[f"{name}_coverage"] = bodies.coverage(answer.low, answer.high, twin, where)
        if relations is not None and seed == SEEDS[0]:  # All seeds share the survey's relations.
            matrix = relation_matrix(hcrl.graph(run, test).episodes, test, world.name)
            scores |= body_baselines.relation_scores(matrix, relations)
        yield seed, scores


def _baseline(world: World, seeds: Sequence[int], method: str, seconds: float) -> Scores:
    if method == STILL:
        yield 0, body_baselines.score(body_baselines.nothing_changes(), world, world.test)
    elif method == COASTING:
        yield 0, body_baselines.score(body_baselines.constant_velocity(world), world, world.test)
    else:
        learner = Learner(world, TUNED[world.name, method], method == NRI)
        for seed in seeds:
            baseline, cost = learner.fit(seed, seconds)
            yield seed, body_baselines.score(baseline, world, world.test) | cost


def _run_cell(name: str, method: str, world: Callable[[], World], args: argparse.Namespace) -> None:
    labels, tuned = {"setting": name, "method": method}, TUNED.get((name, method))
    settings = tuned._asdict() | {"seconds": args.seconds} if tuned else {}
    if args.again:
        store.retire(args.results, {"again": True}, None, **labels)
    store.retire(args.results, settings, None, **labels)
    done = set(store.current(args.results, settings, None, **labels).seed)
    seeds = [s for s in (SEEDS if tuned or method == OURS else SEEDS[:1]) if s not in done]
    if not seeds:
        return
    command = f"{COMMAND} --worlds {name} --methods '{method}'"
    command += " --data DIR" * (name in bodies.RECORDED)
    command += f" --seconds {args.seconds:g}" * bool(tuned)
    if method == OURS:
        results = _ours(world(), seeds, args.runs)
    else:
        results = _baseline(world(), seeds, method, args.seconds)
    for seed, scores in results:
        store.record(args.results, store.lines(scores, seed=seed, **labels), command)
        print(name, method, seed, {k: round(float(v), 3) for k, v in scores.items()}, flush=True)
    release_programs()


def _sheet(
    lines: pd.DataFrame,
    rows: dict[str, tuple[str, str]],
    methods: Sequence[str],
    digits: int | None = 3,
) -> pd.DataFrame:
    """A row for each world and metric. With no `digits`, large figures get fewer."""

    def text(world: str, metric: str, method: str) -> str:
        own = lines[(lines.setting == world) & (lines.metric == metric) & (lines.method == method)]
        if own.empty:
            return MISSING if method in methods_of(world) else "–"
        values = own.sort_values("seed").value.to_numpy(float)
        usual = 1 if values.min() >= 5 else 3 + (values.min() < 0.01)
        return cell(values, usual if digits is None else digits, every_seed=True)

    body = [[head, *(text(*row, method) for method in methods)] for head, row in rows.items()]
    return pd.DataFrame(body, columns=["world", *methods])


def _each(metric: str, worlds: Sequence[str] = (*bodies.GENERATED,)) -> dict[str, tuple[str, str]]:
    return {world: (world, metric) for world in worlds}


def _coverages(lines: pd.DataFrame) -> pd.DataFrame:
    table = _sheet(lines, _each("coverage", bodies.WORLDS), [OURS], 2)
    for name in REMOVE, KICK:
        found = _sheet(lines, _each(f"{name}_coverage"), [OURS], 2).set_index("world")[OURS]
        table[name] = table.world.map(found).fillna("–")
    return table.rename(columns={OURS: "prediction"})


def _settings() -> pd.DataFrame:
    rows = [{"world": w, "method": m, **own._asdict()} for (w, m), own in TUNED.items()]
    table = pd.DataFrame(rows).astype(str)
    table.loc[table.method != NRI, ["window", "null_type"]] = "–"
    return table


def page(lines: pd.DataFrame) -> str:
    def part(text: str, table: pd.DataFrame) -> str:
        return f"{text}\n\n{writer.rows(table)}"

    errors = {"cube, widths": ("cube", "error"), "cube, degrees": ("cube", "degrees")}
    errors |= {"pendulum, image units": ("pendulum", "error")} | _each("error")
    related = _each("relations", [world for world in _RELATED if world != "pendulum"])
    related["pendulum, episodes with exactly its two links"] = "pendulum", "exact"
    machines = " and ".join(sorted(set(lines.get("hardware", ["no machine"]))))
    caption = (
        f"Written by `make bodies ARGS='--data DIR'`, which runs `{COMMAND}`, at `small` scale, "
        f"from runs on {machines}. A cell has a figure for each seed, on test episodes. `DIR` "
        "holds the folders `cube_tosses` and `double_pendulum`, each with `train.csv.gz` and "
        "`test.csv.gz`. `--worlds` and `--methods` choose cells. No method is given true relations."
    )
    sections = {
        "Worlds": _WORLDS,
        "Rollout error": part(
            "The mean distance from the truth over the next 20 steps, given 10. The cube is given "
            "3 steps and scored on the next 77; the pendulum's pivot is not scored.",
            _sheet(lines, errors, METHODS, None),
        ),
        "Relations": part(
            "The share of pairs that are right: linked or not for springs, and the sign for "
            "charges. Chance is 0.5. NRI's two types get whichever labels score best.",
            _sheet(lines, related, (OURS, NRI)),
        ),
        "Removing a body": part(_EFFECTS, _sheet(lines, _each(REMOVE), METHODS[:3])),
        "A kick": part(
            f"The same error, when that body's `vx` is set to 0 at step {bodies.KICK_STEP}.",
            _sheet(lines, _each(KICK), METHODS[:4]),
        ),
        "What hcrl's 90% intervals cover": part(
            "The share of true position values inside: of those that a prediction is scored on, "
            "and of those that an intervention changes by more than 0.001.",
            _coverages(lines),
        ),
        "CPU seconds of training": part(
            "A baseline trains until `--seconds` are spent, not counting compilation, so its "
            "figures vary with the machine. hcrl's time is all of `fit_dynamics`, divided by its "
            "seeds.",
            _sheet(lines, _each("seconds", bodies.WORLDS), METHODS[:3], 0),
        ),
        "The baselines": part(_BASELINES, _settings()),
    }
    return writer.markdown("Bodies in outside worlds", caption, sections)


_WORLDS = """\
| world | what it is | episodes: training, validation, test |
| --- | --- | --- |
| cube | real tosses, from ContactNets (Pfrommer, Halm and Posa, 2020) | 411, 45, 57 |
| pendulum | IBM's real double pendulum, positions alone | 358, 39, 44 |
| springs, charged | five particles in a box, rebuilt from NRI (Kipf et al., 2018) | 500, 100, 100 |
| hidden_springs | five particles with springs and no walls | 300, 100, 30 |
| ramp | pymunk: a ball and two boxes, a slope and a floor | 300, 100, 30 |
| funnel | pymunk: two discs and two boxes fall between two slanted segments | 300, 100, 30 |
| table | pymunk, from above: two unequal discs, a plank and a triangle | 300, 100, 30 |"""
_EFFECTS = (
    "The root mean square distance from the exact twin, over all steps and remaining bodies, as a "
    'share of that of "nothing changes". A baseline answers by a plain rollout, or by the record '
    "plus the difference of two rollouts, whichever is better on validation episodes."
)
_BASELINES = (
    "The graph network passes messages between all pairs, and trains on noisy inputs through "
    "several steps of rollout. It has no hidden state, so on springs and charges it reads the "
    "forces from its history, and keeps some of a removed body's. NRI uses the same network as its "
    "decoder, with two types of edge. Its encoder also reads distances and changes of velocity. "
    "It has far fewer episodes and far less training than in its paper, and these are not the "
    "paper's figures.\n\n"
    "The settings were chosen on validation episodes, from one to nine trials of 8 CPU seconds "
    "for each cell, by `python -m experiments.outside.body_tuning`. The trials are in "
    "`experiments/results/bodies_tuning.csv`. `hidden_springs` takes the settings of `springs`."
)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add, path = parser.add_argument, writer.local_path
    add("--worlds", nargs="+", choices=bodies.WORLDS, default=bodies.WORLDS)
    add("--methods", nargs="+", choices=METHODS, default=METHODS)
    add("--data", type=path, help="the folder with cube_tosses and double_pendulum")
    add("--runs", type=path, default=Path("runs/bodies"), help="where hcrl's runs are kept")
    add("--seconds", type=float, default=30.0, help="a baseline's CPU seconds for a seed")
    add("--again", action="store_true", help="redo the chosen cells; finished --runs are reused")
    add("--write-only", action="store_true", help="run nothing")
    add("--results", type=path, default=_ROOT / "experiments/results/bodies.csv")
    add("--out", type=path, default=_ROOT / "docs/tables")
    args = parser.parse_args(argv)
    worlds = () if args.write_only else args.worlds
    if args.data is None and set(worlds) & set(bodies.RECORDED):
        parser.error("cube and pendulum need --data. Name their folder, or choose other --worlds.")
    for name in worlds:
        world = cache(partial(bodies.load, name, args.data))
        for method in methods_of(name):
            if method in args.methods:
                _run_cell(name, method, world, args)
    writer.publish(args.out, "bodies_small", {"md": page(store.read(args.results))})


if __name__ == "__main__":
    main()
