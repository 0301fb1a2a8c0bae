"""Evolution from a library that lacks a mechanism, beside a random policy and no evolution."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import hcrl
from experiments import store
from experiments.dcnet.cells import defaults
from experiments.dcnet.ours import trained
from experiments.dcnet.scores import FULL, UNEVOLVED
from hcrl.core.storage import as_path
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.evolution.actions import GENTLY
from hcrl.dcnet.evolution.config import make_config
from hcrl.dcnet.evolution.evolving import evolved, starting_point
from hcrl.dcnet.evolution.lab import Lab, rates
from hcrl.dcnet.evolution.record import ACCEPTED, UNSAFE, Evolution
from hcrl.dcnet.evolution.sandbox import Sandbox
from hcrl.dcnet.evolution.surgery import Variant, switched_off
from hcrl.dcnet.evolution.tasks import find_tasks, losses
from hcrl.dcnet.execution import Nodes
from hcrl.dcnet.primitives.primitive import Primitive
from hcrl.dcnet.sampling import Rows
from hcrl.dcnet.scenes.encoding import pick
from hcrl.sweeps.cells import fingerprint
from hcrl.training.devices import release_programs

RANDOM = "hcp-random-policy"


class Case(NamedTuple):
    """`laws` are the mechanism's own, and `others` general ones that would take their place."""

    world: str
    laws: tuple[str, ...] = ()
    others: tuple[str, ...] = ()
    episodes: int = 40

    @property
    def methods(self) -> tuple[str, ...]:
        return (FULL, UNEVOLVED, RANDOM) if self.laws else (FULL,)


CASES = {
    "bounce": Case("collisions", ("bounce_1", "bounce_2"), ("drift",)),
    "collision": Case("collisions", ("collision",), ("push", "influence")),
    "collision and attraction": Case(
        "collisions", ("collision", "attraction"), ("push", "influence")
    ),
    "making way": Case("si_blocks", ("make_way",)),
    "toppling": Case("chain", ("topple", "knock"), ("drift", "influence")),
    "nothing": Case("collisions", episodes=500),
}
_log = logging.getLogger("hcrl")


@dataclass(frozen=True, eq=False)
class Exam:
    """Every step of the test episodes.

    Attributes:
        needed: [row]; where the whole library's run predicts one of the withheld laws.
        ceiling: that run's error.
    """

    sandbox: Sandbox
    rows: Rows
    needed: np.ndarray
    ceiling: float

    def error(self, variant: Variant) -> float:
        return float(np.mean(self.sandbox.predict(variant, self.rows).error ** 2))

    def scores(self, start: Variant, end: Variant) -> dict[str, float]:
        before, after = (self.sandbox.predict(each, self.rows) for each in (start, end))
        first, last = (float(np.mean(each.error**2)) for each in (before, after))
        tasks = find_tasks(start.model, self.rows)
        was, now = (tasks.scores(losses(start.model.schema, e.error)) for e in (before, after))
        added = [row for row, law in end.laws.items() if law.name not in start.model.library.names]
        found = {
            **{"error_before": first, "error": last, "error_whole_library": self.ceiling},
            **{"fall": 1 - last / first, "largest_task_drop": (was - now).max()},
            "added": len(added),
            "junk": sum(self.error(switched_off(end, row)) <= last for row in added),
        }
        if self.needed.any():
            found["recall"] = _fires(after.nodes, added)[self.needed].mean()
        return found


def run(folder: Path, cache: Path, only: Sequence[str] = ()) -> None:
    path = folder / "evolution.csv"
    for name, case in CASES.items():
        for method in case.methods:
            store.retire(path, _settings(case), setting=name, method=method)
        if methods := store.missing(path, name, case.methods, only):
            _run_case(name, methods, path, cache)
            release_programs()


def _settings(case: Case) -> dict[str, Any]:
    return defaults(case.world) | {"case": case._asdict(), "evolve": make_config().to_dict()}


def _run_case(name: str, methods: Sequence[str], path: Path, cache: Path) -> None:
    case = CASES[name]
    whole, episodes = trained(case.world, cache)
    base = whole
    if case.laws:
        kept = [law for law in whole.primitives if law not in (*case.laws, *case.others)]
        settings = {"primitives": ",".join(kept), "recognition_steps": 0}
        base, _ = trained(case.world, cache, f"without {name}", **settings)
    config, test = make_config({"episodes": case.episodes}), episodes.twins((), split="test")
    starts = {seed: starting_point(base, seed, config.room) for seed in base.seeds}
    sandbox = Sandbox(starts[base.seeds[0]].model)
    labs = {s: Lab.of(base, start, episodes.train, config, sandbox) for s, start in starts.items()}
    exam = Exam(sandbox, _every_row(base, test), *_by_whole_library(whole, test, case))
    for method in methods:
        found = []
        for seed, lab in labs.items():
            _log.info("%s / %s / seed %s", name, method, seed)
            policy = "random" if method == RANDOM else "cpo"
            lab = replace(lab, config=make_config(config.to_dict() | {"policy": policy}))
            stem = f"evolving {name} {policy} {seed} {fingerprint(_settings(case))}"
            end, record = evolved(lab, seed, as_path(cache / f"{stem}.npz"))
            if method == UNEVOLVED:
                lines = store.lines(exam.scores(lab.start, _trained_on(lab, record, seed)))
            else:
                lines = pd.concat([store.lines(exam.scores(lab.start, end)), _told(record, end)])
            found.append(lines.assign(seed=seed))
        # An error in typical steps squared is small, and would not survive the rounding.
        lines = pd.concat(found).assign(setting=name, method=method)
        lines["value"] = lines.value.where(~lines.metric.str.startswith("error"), 1e3 * lines.value)
        store.record(path, lines, "make table NAME=evolution")


def _trained_on(lab: Lab, record: Evolution, seed: int) -> Variant:
    """The same library after as many steps as all of that evolution's trials took together.

    It tries both of evolution's learning rates, and keeps the best on the validation rows.
    """
    rng, start = np.random.default_rng(seed), lab.start
    batches = lab.batches(lab.pool, sum(entry.steps for entry in record.log), rng)
    peaks = (share * lab.config.learning_rate for share in (1, GENTLY))
    tried = [lab.sandbox.tune(start, rates(start, p, start.params), batches, rng) for p in peaks]
    return min([start, *tried], key=lambda each: lab.loss(lab.measure(each)))


def _told(record: Evolution, end: Variant) -> pd.DataFrame:
    """What the log says: totals, each new law with the gap that it fills, and the curve."""
    log, laws = record.log, {law.name: law for law in end.laws.values()}
    totals = {
        "accepted": sum(entry.outcome == ACCEPTED for entry in log),
        "unsafe": sum(entry.outcome == UNSAFE for entry in log),
        "below_floor": sum(any(np.less(entry.scores, record.floors)) for entry in log),
        "steps": sum(entry.steps for entry in log),
        "removed": len(record.removed),
    }
    new = [
        {
            "metric": "found_in_episode",
            "value": 1 + [name in entry.primitives for entry in log].index(True),
            "law": _worded(laws[name]),
            "gap": gap,
        }
        for name, gap in record.gaps.items()
    ]
    curve = pd.DataFrame({"value": [e.loss for e in log], "episode": np.arange(len(log)) + 1})
    curve = curve[(curve.value.round(4).diff() != 0) | (curve.episode == len(log))]
    return pd.concat([store.lines(totals), pd.DataFrame(new), curve.assign(metric="loss")])


def _worded(law: Primitive) -> str:
    directions = ", ".join(map(str, law.directions))
    return f"{directions} if {', '.join(law.needs)}" if law.needs else directions


def _every_row(run: hcrl.Dynamics, data: Trajectories) -> Rows:
    scenes, lasts = run.model.scenes(data)[0], data.present[:, 1:] & data.present[:, :-1]
    episode, step, target = np.nonzero(lasts)
    later, weight = scenes.state[episode, step + 1, target], np.ones(len(step), np.float32)
    return Rows(pick(scenes, (episode, step)), target.astype(np.int32), later, None, weight)


def _by_whole_library(
    whole: hcrl.Dynamics, test: Trajectories, case: Case
) -> tuple[np.ndarray, float]:
    variant = starting_point(whole, whole.best_seed, room=0)
    error, _, nodes = Sandbox(variant.model).predict(variant, _every_row(whole, test))
    rows = [whole.primitives.index(law) for law in case.laws]
    return _fires(nodes, rows), float(np.mean(error**2))


def _fires(nodes: Nodes, rows: Sequence[int]) -> np.ndarray:
    return (np.isin(nodes.primitive, rows) & np.asarray(nodes.active)).any(1)
