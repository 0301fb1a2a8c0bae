"""A trained baseline, which `hcrl.dcnet.scoring` scores just as it does HCP-DCNet.

Abduction, action and prediction are written for one episode, and go as HCP-DCNet's do.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from hashlib import sha256
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcrl import metrics
from hcrl.baselines.dynamics import network, views
from hcrl.baselines.dynamics.inputs import Inputs
from hcrl.baselines.dynamics.method import Method
from hcrl.baselines.dynamics.training import Budget, Trial, train_trials
from hcrl.causal import mechanism as causal
from hcrl.data.interventions import Intervention
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.edits import Edits, plan_edits
from hcrl.dcnet import outcomes
from hcrl.dcnet.counterfactual import Action, History, edited, intervened, recorded
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import Model
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scenes.encoding import Entity, Leaf, pick
from hcrl.dcnet.scenes.free import free_change
from hcrl.dcnet.scoring import Steps
from hcrl.dcnet.stepping import settle, shifted_history

_MARGIN = 0.5
# Nearest to an even chance first, so that those win a tie.
_THRESHOLDS = sorted(np.arange(-3, 3.5, 0.5), key=abs)


class Record(NamedTuple):
    """What a baseline makes of a recorded episode. Leaves are [step, target, ...].

    Attributes:
        predicted, explained: the logits [source] of an edge, before the outcome is seen and after.
        state: the next one, predicted.
        residual: the change that the explained edges leave unexplained.
    """

    predicted: Leaf
    explained: Leaf
    state: Leaf
    residual: Leaf


class Rolled(NamedTuple):
    """`state` [step, entity, value], and `edges` [step, target, source]."""

    state: Array
    edges: Array


def _moved(model: Model, scene: Entity, change: Array) -> Array:
    return settle(model, scene.state, free_change(scene, model.schema, model.constants) + change)


def predict(
    method: Method, model: Model, params: Params, scene: Entity, past: Array, evidence: Array
) -> tuple[Array, Array]:
    """One scene's next state, and its edges [target, source]."""

    def of(target: Array, past: Array) -> tuple[Array, Array]:
        view = views.view(model, scene, target, past, evidence)
        code = method.encode(params, view)
        return method.change(params, code, view, code.logits > 0), code.logits > 0

    change, edges = jax.vmap(of)(jnp.arange(len(scene.alive)), past)
    return _moved(model, scene, change), edges


def mechanism(method: Method, model: Model, params: Params) -> causal.Mechanism:
    """Its history comes with each entity's `past`, and its action with the `evidence`.

    An entity that no change has reached keeps its recorded states and edges. With `keeps_noise`,
    the others keep each edge's surprise, and their residual while the same edges lead to them.
    """
    threshold, keeps_noise = params["threshold"], params["keeps_noise"]

    def abduct(
        history: tuple[History, Array], action: tuple[Action, Array], later: Array
    ) -> Record:
        (_, past), (given, evidence) = history, action
        scene = given.scene(history[0])

        def of(target: Array, past: Array) -> tuple:
            view = views.view(model, scene, target, past, evidence)
            code = method.encode(params, view)
            logits = network.explain(params, code, view, views.seen(model, scene, target, later))
            both = jnp.stack([code.logits > 0, logits > threshold])
            changes = jax.vmap(method.change, (None, None, None, 0))(params, code, view, both)
            return code.logits, logits, *changes

        before, after, predicted, explained = jax.vmap(of)(jnp.arange(len(past)), past)
        residual = (later - _moved(model, scene, explained))[:, : model.schema.changing]
        return Record(before, after, _moved(model, scene, predicted), residual)

    def step(history: tuple[History, Array], action: tuple[Action, Array], own: Record) -> tuple:
        (now, past), (given, evidence) = history, action
        scene, touched = given.scene(now, ~given.edits.removed), now.touched
        factual = own.explained > threshold
        surprise = jnp.where(
            factual, jax.nn.relu(_MARGIN - own.predicted), -jax.nn.relu(_MARGIN + own.predicted)
        )

        def of(target: Array, past: Array) -> tuple[Array, Array]:
            view = views.view(model, scene, target, past, evidence)
            code = method.encode(params, view)
            predicted = code.logits + keeps_noise * surprise[target] > 0
            edges = jnp.where(touched | touched[target], predicted, factual[target])
            edges &= view.is_other & ~given.edits.cut[:, target]
            return method.change(params, code, view, edges), edges

        change, edges = jax.vmap(of)(jnp.arange(len(past)), past)
        is_same = (edges == factual).all(1)
        change += own.residual * (keeps_noise & is_same)[:, None]
        reached = (touched | ~is_same | (edges & touched).any(1)) & scene.alive
        moved = jnp.where(reached[:, None], _moved(model, scene, change), given.later.state)
        latest = views.trace(model, scene, views.beyond_free(model, scene, moved))
        moved, reached = edited(given.edits, moved, reached)
        changes = shifted_history(model, given.scene(now), now.changes, moved - now.state)
        past = jnp.concatenate([past[:, 1:], latest[:, None]], 1)
        return (History(moved, changes, reached, now.is_lost), past), Rolled(moved, edges)

    return causal.Mechanism(abduct, step)


def abduct(method: Method, model: Model, params: Params, episode: Entity) -> Record:
    histories, actions, states = recorded(episode)
    past, evidence = views.memories(model, params, episode)
    steps = (histories, past), (actions, evidence), states
    return causal.over_steps(mechanism(method, model, params).abduct, None, *steps)


def roll_out(
    method: Method, model: Model, params: Params, episode: Entity, record: Record, edits: Edits
) -> Rolled:
    """The episode under `edits`, in the model's units."""
    past, evidence = views.memories(model, params, episode)
    (start, actions), own = intervened(episode, edits), mechanism(method, model, params)
    _, rest = causal.roll_out(own, (start, past[0]), (actions, evidence), record)
    return rest._replace(state=jnp.concatenate([start.state[None], rest.state]))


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
    records: dict[bytes, Record] = field(default_factory=dict, repr=False)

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

    def record(self, scenes: Entity) -> Record:
        """Each distinct episode is explained once, however often it is asked about."""
        episodes = (pick(scenes, index) for index in range(len(scenes.alive)))
        keys = [sha256(b"".join(map(np.ndarray.tobytes, each))).digest() for each in episodes]
        if new := {key: index for index, key in enumerate(keys) if key not in self.records}:
            found = self._over(abduct, pick(scenes, np.array([*new.values()])))
            self.records.update({key: pick(found, row) for row, key in enumerate(new)})
        return jax.tree.map(lambda *each: np.stack(each), *(self.records[key] for key in keys))

    def steps(self, data: Trajectories) -> Steps:
        record = self.record(self.frame.model.scenes(data)[0])
        graphs, predicted = record.explained > self.threshold, record.predicted > 0
        return Steps(record.state, graphs.swapaxes(2, 3), predicted.swapaxes(2, 3), {})

    def counterfactuals(
        self, data: Trajectories, plans: Sequence[Sequence[Intervention]]
    ) -> Trajectories:
        frame, (scenes, _) = self.frame, self.frame.model.scenes(data)
        edits = plan_edits(data, plans, frame.properties)
        inside = outcomes.in_model_units(frame, edits)
        rolled = self._over(roll_out, scenes, self.record(scenes), inside)
        [states] = outcomes.in_data_units(frame, data, edits, (rolled.state - scenes.state)[None])
        return replace(data, states=states, graphs=rolled.edges.swapaxes(2, 3))

    def stepper(self, data: Trajectories) -> Callable[[], object]:
        scenes, _ = self.frame.model.scenes(data)
        recalled = self.frame.over_episodes(views.memories, {}, scenes)
        arguments = jax.device_put((self.params, *pick((scenes, *recalled), (0, 0))))
        program = self.frame.program(_bound(predict, self.method))
        return lambda: program(*arguments)


def fit_baseline(
    method: Method, inputs: Inputs, trials: Sequence[Trial], budget: Budget | None = None
) -> list[Baseline]:
    """Train all trials at once, and choose each one's threshold for edges on training episodes.

    Args:
        method: one of `METHODS`.
        inputs: what `prepare` returned.
        trials: the seed, learning rate and weight of each model.
        budget: the steps, batch size and width; by default HCP-DCNet's on continuous data.

    Returns:
        A trained baseline for each trial, to give to `hcrl.dcnet.scoring.score`.

    Example:
        >>> [baseline] = fit_baseline(METHODS["cophy"], inputs, [Trial(0, 0.008, 0.1)])
    """
    trained = train_trials(method, inputs.rows, trials, budget or Budget())
    return [_calibrated(Baseline(method, inputs.frame, *each)) for each in trained]


def _calibrated(baseline: Baseline) -> Baseline:
    examples = baseline.frame.examples
    logits = np.swapaxes(baseline.record(baseline.frame.model.scenes(examples)[0]).explained, 2, 3)
    truth = np.asarray(examples.graphs)

    def cost(threshold: float) -> float:
        edges = logits > threshold
        return metrics.shd(edges.any(1), truth.any(1)) - metrics.edge_f1(edges, truth)

    return replace(baseline, threshold=float(min(_THRESHOLDS, key=cost)), records={})
