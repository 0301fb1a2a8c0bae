"""A trained baseline, which `hcrl.dcnet.scoring` scores just as it does HCP-DCNet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from hashlib import sha256
from typing import Any

import jax
import numpy as np

from hcrl import metrics
from hcrl.baselines.dynamics import rollout, views
from hcrl.baselines.dynamics.inputs import Inputs
from hcrl.baselines.dynamics.method import Method
from hcrl.baselines.dynamics.training import Budget, Trial, train_trials
from hcrl.data.interventions import Intervention
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.edits import plan_edits
from hcrl.dcnet import outcomes
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import Model
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scenes.encoding import Entity, pick
from hcrl.dcnet.scoring import Steps

# Nearest to an even chance first, so that those win a tie.
_THRESHOLDS = sorted(np.arange(-3, 3.5, 0.5), key=abs)


@cache
def _bound(function: Callable[..., Any], method: Method) -> Callable[..., Any]:
    """One object for each pair, so that a method's seeds share its programs."""
    return partial(function, method)


@dataclass(frozen=True, eq=False)
class Baseline:
    """One trial of a method.

    Attributes:
        threshold: an explained edge counts if its logit exceeds this.
        keeps_noise: whether counterfactuals keep the factual residuals.
        records: the episodes explained so far, with these parameters and this threshold.
    """

    method: Method
    frame: Dynamics
    params: Params
    has_diverged: bool = False
    threshold: float = 0.0
    keeps_noise: bool = True
    records: dict[bytes, Any] = field(default_factory=dict, repr=False)

    @property
    def model(self) -> Model:
        return self.frame.model

    @property
    def size(self) -> int:
        """The number of trained parameters."""
        return sum(leaf.size for leaf in jax.tree.leaves(self.params)) - 1

    def _over(self, function: Callable[..., Any], scenes: Entity, *more: Any) -> Any:
        settings = {"threshold": self.threshold, "keeps_noise": self.keeps_noise}
        params = jax.device_put(self.params | settings)
        return self.frame.over_episodes(_bound(function, self.method), params, scenes, *more)

    def record(self, scenes: Entity) -> rollout.Record:
        """Each distinct episode is explained once, however often it is asked about."""
        episodes = (pick(scenes, index) for index in range(len(scenes.alive)))
        keys = [sha256(b"".join(map(np.ndarray.tobytes, each))).digest() for each in episodes]
        if new := {key: index for index, key in enumerate(keys) if key not in self.records}:
            found = self._over(rollout.abduct, pick(scenes, np.array([*new.values()])))
            self.records.update(zip(new, zip(*found, strict=True), strict=True))
        own = (rollout.Record(*self.records[key]) for key in keys)
        return jax.tree.map(lambda *each: np.stack(each), *own)

    def steps(self, data: Trajectories) -> Steps:
        record = self.record(self.frame.scenes(data)[0])
        graphs, predicted = record.explained > self.threshold, record.predicted > 0
        state, *edges = map(np.asarray, (record.state, graphs, predicted))
        return Steps(state, edges[0].swapaxes(2, 3), edges[1].swapaxes(2, 3), {})

    def counterfactuals(
        self, data: Trajectories, plans: Sequence[Sequence[Intervention]]
    ) -> Trajectories:
        frame, (scenes, _) = self.frame, self.frame.scenes(data)
        edits = plan_edits(data, plans, outcomes.properties(frame))
        inside = outcomes.in_model_units(frame, edits)
        rolled = self._over(rollout.roll_out, scenes, self.record(scenes), inside)
        states = outcomes.in_data_units(frame, data, scenes, edits, rolled)
        return replace(data, states=states, graphs=rolled.edges.swapaxes(2, 3))

    def stepper(self, data: Trajectories) -> Callable[[], object]:
        scenes, _ = self.frame.scenes(data)
        recalled = self.frame.over_episodes(views.memories, {}, scenes)
        first = jax.tree.map(lambda leaf: leaf[0, 0], (scenes, *recalled))
        arguments = jax.device_put((self.params, *first))
        program = self.frame.program(_bound(rollout.predict, self.method))
        return lambda: program(*arguments)


def fit_baseline(
    method: Method, inputs: Inputs, trials: Sequence[Trial], budget: Budget | None = None
) -> list[Baseline]:
    """Train all trials at once, and choose each one's threshold on training episodes."""
    trained = train_trials(method, inputs.rows, trials, budget or Budget())
    return [_calibrated(Baseline(method, inputs.frame, *each)) for each in trained]


def _calibrated(baseline: Baseline) -> Baseline:
    examples = baseline.frame.examples
    logits = np.swapaxes(baseline.record(baseline.frame.scenes(examples)[0]).explained, 2, 3)
    truth = np.asarray(examples.graphs)

    def cost(threshold: float) -> float:
        edges = logits > threshold
        return metrics.shd(edges.any(1), truth.any(1)) - metrics.edge_f1(edges, truth)

    return replace(baseline, threshold=float(min(_THRESHOLDS, key=cost)), records={})
