"""Recognition: a network that tells from a pair's outcome whether one acted on the other.

It needs true graphs to learn from. Abduction then chooses among the primitives of those edges.
"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.ndimage import maximum_filter1d

from hcrl.dcnet.layers import Params, init_mlp, mlp
from hcrl.dcnet.model import Model
from hcrl.dcnet.primitives.pair import norm
from hcrl.dcnet.primitives.sensing import readings
from hcrl.dcnet.scenes.encoding import Entity, pick
from hcrl.dcnet.scenes.free import free_change
from hcrl.training.loop import Metrics, minimise, train
from hcrl.training.optimisers import adamw

Array = jax.Array
_MOST_PAIRS, _BATCH, _FAVOURED, _AROUND, _FAINT = 250_000, 512, 10.0, 7, 0.02


def _features(model: Model, now: Entity, later: Array) -> Array:
    """`now` and the states `later` have leaves [source or target, ...]."""
    schema, alone = model.schema, jnp.array(False)
    before, after = (
        model.pair({}, pick(each, 0), pick(each, 1), alone)
        for each in (now, now._replace(state=later))
    )
    change = (later - now.state)[:, : schema.changing]
    jolts = change - free_change(now, schema, before.constants)
    parts = [jolts, change, jnp.sqrt(jolts**2 @ schema.groups.T)]
    if schema.axes:
        kicks, both = jolts[:, schema.rate], (before, after)
        parts += [kicks @ pair.normal for pair in both] + [norm(kicks.sum(0))]
        parts += [jnp.stack([p.distance - p.reach, p.closing, norm(p.relative)]) for p in both]
        parts += [after.offset]
    outcome = jnp.arcsinh(jnp.concatenate([each.ravel() for each in parts]) / _FAINT) / 3
    return jnp.concatenate([readings(before), outcome])


def recognised(model: Model, params: Params, scene: Entity, later: Array) -> Array:
    """[target, source]: the edges of one step, from leaves [entity, ...]."""
    everyone = np.arange(len(later))
    pairs = np.stack(np.meshgrid(everyone, everyone), -1).reshape(-1, 2)
    features = jax.vmap(partial(_features, model))(pick(scene, pairs), later[pairs])
    is_edge = mlp(params["recognition"], features).reshape(len(later), -1) > 0
    return is_edge & scene.alive[:, None] & scene.alive & (everyone[:, None] != everyone)


def train_recognition(
    model: Model, scenes: Entity, recorded: np.ndarray, graphs: np.ndarray, seeds: Sequence[int]
) -> Params:
    """Each seed's network. Pairs around an edge in time are drawn more often, and weigh less."""
    lasts = recorded[:, :-1] & recorded[:, 1:]
    possible = lasts[..., None] & lasts[:, :, None] & ~np.eye(lasts.shape[-1], dtype=bool)
    favour = np.where(maximum_filter1d(graphs, _AROUND, axis=1), _FAVOURED, 1)[possible]
    count = min(_MOST_PAIRS, int(favour.sum()))
    drawn = np.searchsorted(np.cumsum(favour), (np.arange(count) + 0.5) / count * favour.sum())
    episode, step, *ends = np.argwhere(possible)[drawn].T
    index = episode[:, None], step[:, None], np.stack(ends, 1)
    later = scenes.state[index[0], index[1] + 1, index[2]]
    features = jax.jit(jax.vmap(partial(_features, model)))(pick(scenes, index), later)
    weight = (1 / favour[drawn] / np.mean(1 / favour[drawn])).astype(np.float32)
    rows = np.asarray(features), graphs[possible][drawn], weight

    def loss(params: Params, batch: tuple[Array, ...], _: Array) -> tuple[Array, Metrics]:
        costs = optax.sigmoid_binary_cross_entropy(mlp(params, batch[0])[:, 0], batch[1])
        return (costs * batch[2]).mean(), {}

    config = model.config
    tx = adamw(config, config.recognition_steps, decay=lambda _: config.weight_decay)
    sizes = features.shape[1], config.units, config.units, 1
    first = (init_mlp(np.random.default_rng(seed), sizes) for seed in seeds)
    result = train(
        lambda own: minimise(lambda *_: own, loss, tx),
        rows,
        seeds,
        steps=config.recognition_steps,
        batch_size=_BATCH,
        given=jax.tree.map(lambda *each: np.stack(each), *first),
    )
    return result.state.params
