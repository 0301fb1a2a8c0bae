"""What held-out episodes say of each seed: its likelihood, its primitives' use and errors."""

from dataclasses import replace

import numpy as np

from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.counterfactual import abduct, predict_steps
from hcrl.dcnet.intervals import LEVEL, NORMAL_QUANTILE
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import Model
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scenes.encoding import Entity, pick
from hcrl.dcnet.stepping import Noise

_FEWEST, _BETTER = 20, 0.95


def explained(model: Model, params: Params, episode: Entity) -> Noise:
    """`abduct` without the noise on the logits, which is most of its size."""
    noise = abduct(model, params, episode)
    return noise._replace(logits=noise.cost)


def errors(run: Dynamics, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
    """Each fired node's primitive, and its error in deviations, on the value it moves most."""
    nodes = pick(noise.nodes, noise.nodes.active)
    value, each = np.abs(nodes.effect).argmax(1), np.arange(len(nodes.effect))
    variance = (nodes.variance @ run.model.schema.groups)[each, value]
    error = np.abs(noise.shares[noise.nodes.active][each, value]) / np.sqrt(variance)
    return np.asarray(nodes.primitive), np.asarray(error)


def calibrate(run: Dynamics, data: Trajectories) -> Dynamics:
    """Scale each primitive's deviation so that its 90% interval holds 90% of these errors."""
    scenes, count = [run.model.scenes(part)[0] for part in data.parts], len(run.primitives)
    costs, usage, factors = [], [], np.ones((len(run.seeds), count), np.float32)
    for row, seed in enumerate(run.seeds):
        found = []
        for part, own in zip(data.parts, scenes, strict=True):
            noise = run.over_episodes(explained, run.params_of(seed), own)
            recorded = part.present[:, 1:] & part.present[:, :-1]
            found.append((*errors(run, noise), noise.cost[recorded]))
        primitive, error, cost = map(np.concatenate, zip(*found, strict=True))
        costs.append(cost.mean())
        usage.append(np.bincount(primitive, minlength=count))
        for index in np.flatnonzero(usage[-1] >= _FEWEST):
            factors[row, index] = np.quantile(error[primitive == index], LEVEL) / NORMAL_QUANTILE
    params = run.params | {"calibration": factors}
    return replace(run, params=params, validation=np.array(costs), usage=np.array(usage))


def node_counts(run: Dynamics, data: Trajectories, seed: int | None = None) -> np.ndarray:
    """For each entity and step, how many nodes it takes to explain the change."""
    counts = []
    for part in data.parts:
        nodes = run.over_episodes(explained, run.params_of(seed), run.model.scenes(part)[0]).nodes
        counts.append(nodes.active.sum(-1)[part.present[:, 1:] & part.present[:, :-1]])
    return np.concatenate(counts)


def beats_persistence(run: Dynamics, data: Trajectories) -> bool:
    """Whether the best seed predicts some value's next step better than "nothing changes"."""
    ours = trivial = np.zeros(run.model.schema.changing)
    for part in data.parts:
        scenes, _ = run.model.scenes(part)
        recorded = part.present[:, 1:] & part.present[:, :-1]
        predicted, _ = run.over_episodes(predict_steps, run.params_of(), scenes)
        guess, before, after = (
            each[recorded][:, : len(ours)]
            for each in (predicted, scenes.state[:, :-1], scenes.state[:, 1:])
        )
        ours, trivial = ours + np.abs(guess - after).sum(0), trivial + np.abs(before - after).sum(0)
    return bool((ours < _BETTER * trivial).any())
