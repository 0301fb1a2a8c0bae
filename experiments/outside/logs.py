"""The benchmark for logs: graphs and free runs, on random plants and real heaters, beside peers.

`python -m experiments.outside.logs` runs what has no results yet. It needs the extra `peers`.
"""

import argparse
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import hcrl
from experiments import store
from experiments.outside import forecast_peers, plants
from experiments.outside.graph_peers import PEERS, Edges
from experiments.outside.log_tables import OUR_GRAPH, OURS, PERSISTENCE, RESULTS, TWO_LAGS
from hcrl import Sequences
from hcrl.training.devices import release_programs

COMMAND = "python -m experiments.outside.logs"
PROGRAMMES = "sine30", "sine120", "sine300", "step"
_FORECASTS = {"ARX": forecast_peers.arx, "SysIdentPy": forecast_peers.narx}
_EXAMPLES, _TUNED_ON = Path(__file__).parents[2] / "examples", (101, 102, 104, 106, 108, 110)
_TEST_ROWS, _RUN, _GIVEN, _GIVEN_REAL, _HELD = 1000, 250, 50, 10, (500, 1.0)
Cell = Callable[[], pd.DataFrame]


def _f1(found: Edges, true: Edges) -> float:
    return 2 * len(found & true) / (len(found) + len(true))


@cache
def _threshold(peer: str) -> float:
    """That with the best mean F1 on some of the plants for tuning."""
    method, options = PEERS[peer]
    if store.missing(RESULTS, "tuning", [peer]):
        tuning = map(plants.plant, _TUNED_ON)
        scores = [[_f1(e, p.edges) for e in method(p.record(0), options)] for p in tuning]
        means = dict(zip((f"f1 at {x}" for x in options), np.mean(scores, 0), strict=True))
        store.record(RESULTS, store.lines(means, setting="tuning", method=peer, seed=0), COMMAND)
    lines = store.read(RESULTS).query("setting == 'tuning' and method == @peer")
    return float(lines.metric[lines.value.idxmax()].split()[-1])


def _graph(plant: plants.Plant, method: str) -> pd.DataFrame:
    data, options = plant.record(0), [] if method == OUR_GRAPH else [_threshold(method)]
    start = time.process_time()
    edges = next(PEERS[method][0](data, options)) if options else hcrl.graph(data).edges
    seconds, found = time.process_time() - start, {(a, b) for a, b in edges if a != b}
    return store.lines({"f1": _f1(found, plant.edges), "seconds": seconds}, seed=0)


def _errors(found: np.ndarray, train: Sequences, test: Sequences, after: int) -> dict[str, float]:
    """The mean over sensors, in their deviations; and the first sensor's, in its own unit."""
    gaps = (found - test.observations)[test.places()[1] >= after]
    errors = np.sqrt(np.square(gaps).mean(0))
    return {"error": (errors / train.observations.std(0)).mean(), "first_error": errors[0]}


def _baseline(method: str, train: Sequences, test: Sequences, after: int) -> pd.DataFrame:
    if method in _FORECASTS:
        found = forecast_peers.forecast(_FORECASTS[method], train, test, after)
    elif method == TWO_LAGS:
        found = forecast_peers.two_lags(train, test)[:, None]
    else:
        found = test.observations[np.arange(len(test)) - (test.places()[1] - after + 1).clip(0)]
    scores = _errors(found, train, test, after)
    return store.lines(scores, seed=0)[int(method == TWO_LAGS) :]


def _ours(
    train: Sequences, test: Sequences, after: int, plant: plants.Plant | None = None
) -> pd.DataFrame:
    model, lines = hcrl.fit_dynamics(train, progress=False), []
    for seed in model.seeds:
        found = hcrl.predict(model, test, after, seed=seed)
        inside = (found.low <= test.observations) & (test.observations <= found.high)
        scores = _errors(found.mean.observations, train, test, after)
        scores["coverage"] = inside[found.is_predicted].mean()
        lines.append(
            store.lines(scores | (_what_if(model, plant, seed) if plant else {}), seed=seed)
        )
    return pd.concat(lines)


def _what_if(model: hcrl.StructuralModel, plant: plants.Plant, seed: int) -> dict[str, float]:
    """The first action is held. The error is a share of that of "nothing changes"."""
    record, twin = plant.record(1, _TEST_ROWS), plant.record(1, _TEST_ROWS, _HELD)
    answer, true = hcrl.whatif(model, record, plan=twin, seed=seed), twin.observations
    scale = model.columns.scale[: true.shape[1]]
    gaps, changes = ((x.observations - true) / scale for x in (answer.counterfactual, record))
    inside = ((answer.low <= true) & (true <= answer.high))[np.abs(changes) > 1e-3]
    share = float(np.linalg.norm(gaps) / np.linalg.norm(changes))
    return {"whatif_error": share, "whatif_coverage": inside.mean(), "rows": plant.rows}


def _real_logs() -> Iterator[tuple[str, Sequences, Sequences]]:
    files = sorted((_EXAMPLES / "heater").rglob("*.csv"), key=lambda file: file.name)
    for programme in PROGRAMMES:
        own = [file for file in files if file.stem.split("_")[0] == programme]
        train = hcrl.load([file for file in files if file not in own], actions="Q1,Q2")
        yield f"heater {programme}", train, hcrl.load(own, actions="Q1,Q2")
    short = {"random_steps.csv": "Q1,Q2", "step_test.txt": "Heater 1 (%),Heater 2 (%)"}
    for name, actions in short.items():
        data = hcrl.load(_EXAMPLES / "two_heaters" / name, actions=actions)
        varies = np.ptp(data.observations, axis=0) > 0
        names = np.array(data.observation_names)[varies].tolist()
        data = replace(data, observations=data.observations[:, varies], observation_names=names)
        cut = 3 * len(data) // 4
        yield Path(name).stem, data.take(slice(cut)), data.take(slice(cut - _GIVEN_REAL, None))


def cells() -> Iterator[tuple[str, dict[str, Cell]]]:
    for name, train, test in _real_logs():
        methods = *_FORECASTS, PERSISTENCE, *[TWO_LAGS] * name.startswith("heater")
        own: dict[str, Cell] = {OURS: partial(_ours, train, test, _GIVEN_REAL)}
        yield name, own | {m: partial(_baseline, m, train, test, _GIVEN_REAL) for m in methods}
    for plant in map(plants.plant, plants.REPORTED):
        test = replace(plant.record(1, _TEST_ROWS), episodes=np.arange(_TEST_ROWS) // _RUN)
        job = plant.record(0), test, _GIVEN
        own = {OURS: partial(_ours, *job, plant)}
        own |= {m: partial(_baseline, m, *job) for m in (*_FORECASTS, PERSISTENCE)}
        own |= {m: partial(_graph, plant, m) for m in (OUR_GRAPH, *PEERS)}
        yield f"plant {plant.number:02}", own


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", help="cells with this in 'setting / method'")
    only = parser.parse_args().only or ()
    logging.getLogger("hcrl").setLevel(logging.ERROR)
    for setting, own in cells():
        for method in store.missing(RESULTS, setting, own, only):
            lines = own[method]().assign(setting=setting, method=method)
            store.record(RESULTS, lines, COMMAND)
            print(setting, method, lines.groupby("metric").value.mean().round(3).to_dict())
        release_programs()


if __name__ == "__main__":
    main()
