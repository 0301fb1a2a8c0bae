"""What the meta-actions work with: the rows to learn from, the tasks, and the constraints."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.splits import split
from hcrl.dcnet.evolution.performance import PerformanceGraph
from hcrl.dcnet.evolution.sandbox import CHUNK, Predicted, Sandbox
from hcrl.dcnet.evolution.surgery import Variant, columns_of_row
from hcrl.dcnet.evolution.tasks import Tasks, find_tasks, losses, missed
from hcrl.dcnet.layers import Params, Rng
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.sampling import Rows, joined, rows_of
from hcrl.dcnet.scenes.encoding import pick

_SCREENED, _EARLIER_ROWS, _FOCUS_SHARE, _LEAST_WEIGHT = 6, 200, 0.25, 0.1
# How far the nodes on a target, and the largest change, may grow beyond what was first seen.
_MOST_NODES, _MOST_CHANGE = 1.5, 2.0
_DISCOURAGED, _OWN_RATE = 0.2, 5.0


class Measure(NamedTuple):
    """A variant on the validation rows. `losses` [row] sum its parts; `scores` are by task."""

    predicted: Predicted
    losses: np.ndarray
    scores: np.ndarray

    @property
    def misses(self) -> float:
        return float(missed(self.predicted.error).mean())

    @property
    def nodes(self) -> float:
        return float(self.predicted.nodes.active.sum(1).mean())


class Focus(NamedTuple):
    """Rows to fill a quarter of each batch with. They stand for a `share` of all rows."""

    rows: Rows
    share: float


@dataclass(frozen=True, eq=False)
class Lab:
    """`start` is the variant that evolution begins with, and that the floors are set by."""

    config: ConfigDict
    sandbox: Sandbox
    start: Variant
    pool: Rows
    validation: Rows
    tasks: Tasks
    seek: Callable[[str], Rows] | None = None

    @classmethod
    def of(
        cls, run: Dynamics, start: Variant, data: Trajectories, config: ConfigDict, sandbox: Sandbox
    ) -> "Lab":
        training, kept = split(data)
        now = _distinct(rows_of(run.model, kept, _SCREENED * config.validation_rows))
        rows = joined(now, _distinct(rows_of(run.model, run.examples, _EARLIER_ROWS)))
        is_earlier = np.arange(len(rows.target)) >= len(now.target)
        is_missed = missed(sandbox.predict(start, rows).error)
        weight = _thinned(np.where(is_earlier, 2, is_missed), config.validation_rows // 2)
        validation = pick(rows._replace(weight=weight), weight > 0)
        tasks = find_tasks(run.model, validation, is_earlier[weight > 0])
        return cls(config, sandbox, start, rows_of(run.model, training), validation, tasks)

    @cached_property
    def first(self) -> Measure:
        return self.measure(self.start)

    @cached_property
    def floors(self) -> np.ndarray:
        return self.first.scores - self.config.tolerance

    def measure(self, variant: Variant) -> Measure:
        predicted = self.sandbox.predict(variant, self.validation)
        each = losses(variant.model.schema, predicted.error).astype(float)
        return Measure(predicted, each.sum(1) * self.validation.weight, self.tasks.scores(each))

    def loss(self, measure: Measure) -> float:
        """Relative to the first one."""
        return float(measure.losses.sum() / max(self.first.losses.sum(), 1.0))

    def broken(self, measure: Measure) -> str:
        """The first constraint that a variant breaks, if any."""
        first = self.first.predicted
        largest = np.abs([first.change, first.change + first.error]).max(initial=1)
        if not (np.abs(measure.predicted.change) <= _MOST_CHANGE * largest).all():
            return "it predicts a change far larger than any that was seen"
        if measure.nodes > _MOST_NODES * max(self.first.nodes, 1):
            return f"{measure.nodes:.1f} nodes a target take too long to execute"
        if (measure.scores < self.floors).any():
            task = self.tasks.names[(measure.scores - self.floors).argmin()]
            return f"{task} falls below its floor"
        return ""

    def batches(self, pool: Rows, steps: int, rng: Rng, focus: Focus | None = None) -> Rows:
        """[step, row], with the steps rounded up to whole chunks. Weights undo the focus."""
        steps, size = -(-steps // CHUNK) * CHUNK, self.config.batch_size
        rows = sample(pool, steps * size, rng)
        if focus and len(focus.rows.target):
            count = int(_FOCUS_SHARE * size) * steps
            more = sample(focus.rows, count, rng)
            less = np.float32(np.clip(focus.share / _FOCUS_SHARE, _LEAST_WEIGHT, 1))
            rows = joined(more._replace(weight=less * more.weight), pick(rows, slice(count, None)))
        return pick(rows, np.arange(steps * size).reshape(size, steps).T)


def sample(rows: Rows, count: int, rng: Rng) -> Rows:
    return pick(rows, rng.choice(len(rows.target), count, replace=count > len(rows.target)))


def _thinned(strata: np.ndarray, most: int) -> np.ndarray:
    """Weights that keep `most` rows of a stratum at most, and stand for all of it.

    So no miss of a rare mechanism is lost among the many rows that are predicted well.
    """
    weight, rng = np.zeros(len(strata), np.float32), np.random.default_rng(0)
    for stratum in np.unique(strata):
        own = rng.permutation(np.flatnonzero(strata == stratum))
        weight[own[: max(most, 1)]] = len(own) / len(own[: max(most, 1)])
    return weight


def _distinct(rows: Rows) -> Rows:
    """A row that was drawn twice would count twice in a test. Its causes are dropped too."""
    keys = np.column_stack([rows.scene.state.reshape(len(rows.target), -1), rows.target])
    _, first = np.unique(keys, axis=0, return_index=True)
    return pick(rows._replace(causes=None), np.sort(first))


class Context(NamedTuple):
    """The model as it stands. `failures` counts the trials that were rolled back, by subject."""

    lab: Lab
    variant: Variant
    measure: Measure
    pool: Rows
    graph: PerformanceGraph
    failures: Mapping[str, int]
    rng: Rng

    def priority(self, subject: str) -> float:
        return _DISCOURAGED ** self.failures.get(subject, 0)


class Trial(NamedTuple):
    """A changed model, yet to be judged.

    Attributes:
        steps: of training that it took, those of any control included.
        rejection: why its own validation failed, if it did.
        sought: rows that were newly gathered.
    """

    variant: Variant
    subject: str
    steps: int = 0
    rejection: str = ""
    sought: Rows | None = None


def rates(variant: Variant, peak: float, parts: Collection[str], row: int | None = None) -> Params:
    """A learning rate for each parameter: `peak` in `parts`, more in a primitive's own `row`."""
    found = {
        part: jax.tree.map(lambda leaf, part=part: np.full_like(leaf, peak * (part in parts)), own)
        for part, own in variant.params.items()
    }
    if row is not None:
        law = variant.model.library.laws[row]
        rows = found["banks"][law.layer]["rows"]
        rows["bias"][columns_of_row(variant.model, row)] = _OWN_RATE * peak
        for leaf in (*found["conditions"].values(), found["slopes"]):
            leaf[..., row] = _OWN_RATE * peak
        for leaf in jax.tree.leaves(found.get("own", {}).get(law.name)):
            leaf[...] = peak
    return found
