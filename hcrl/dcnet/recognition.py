"""Recognition: a network that tells from a step's outcome which entity acted on which.

It needs true graphs to learn from. Abduction then chooses among the primitives of those edges.
"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.ragged import tiled
from hcrl.dcnet.layers import Params, init_mlp, mlp
from hcrl.dcnet.model import Model
from hcrl.dcnet.primitives.pair import Pair, norm, readings
from hcrl.dcnet.primitives.vocabulary import DIRECTIONS, FACTS
from hcrl.dcnet.sampling import evenly_drawn
from hcrl.dcnet.scenes.encoding import Entity, pick
from hcrl.dcnet.scenes.free import free_change
from hcrl.training.devices import exact_jit
from hcrl.training.loop import Metrics, minimise, train
from hcrl.training.optimisers import adamw

_MOST_PAIRS, _BATCH_PAIRS, _FAVOURED, _AROUND, _FAINT = 600_000, 768, 5.0, 3, 0.02


def _kick(pair: Pair, jolt: Array) -> Array:
    """The target's change of velocity beyond what friction and gravity would make it."""
    known = FACTS["rubs"](pair) * DIRECTIONS["braking"](pair)
    if "floor" in pair.schema.traits:
        known += FACTS["airborne"](pair) * DIRECTIONS["fall"](pair)
    return (jolt - known)[pair.schema.rate]


def _of_pair(model: Model, now: Entity, later: Array) -> Array:
    """`now` and the states `later` have leaves [source or target, ...]."""
    schema, (source, target) = model.schema, (pick(now, 0), pick(now, 1))
    pair = partial(model.pair, {}, alone=jnp.array(False))
    before = pair(source, target)
    change = (later - now.state)[1, : schema.changing]
    jolt = change - free_change(target, schema, before.constants)
    parts = [jolt, jnp.sqrt(jolt**2 @ schema.groups.T)]
    if schema.axes:
        after = pair(source._replace(state=later[0]), target._replace(state=later[1]))
        kick, both = _kick(before, jolt), (before, after)
        parts += [kick, norm(kick), *(kick @ each.normal for each in both), after.offset]
        parts += [jnp.stack([p.distance - p.reach, p.closing, norm(p.relative)]) for p in both]
    outcome = jnp.arcsinh(jnp.concatenate([each.ravel() for each in parts]) / _FAINT) / 3
    return jnp.concatenate([readings(before), outcome])


def _features(model: Model, scene: Entity, later: Array) -> tuple[Array, Array]:
    """[target, source, feature], and where an edge is possible."""
    size = len(later)
    pairs = np.stack(np.meshgrid(np.arange(size), np.arange(size)), -1).reshape(-1, 2)
    features = jax.vmap(partial(_of_pair, model))(pick(scene, pairs), later[pairs])
    possible = scene.alive[:, None] & scene.alive & ~np.eye(size, dtype=bool)
    return jnp.where(possible[..., None], features.reshape(size, size, -1), 0), possible


def _logits(params: Params, features: Array, possible: Array) -> Array:
    """An edge sees its reverse, and the other edges into either end, which may explain it away."""
    own = jax.nn.silu(mlp(params["pair"], features)) * possible[..., None]
    others = own.sum(1, keepdims=True) - own
    both = jnp.concatenate([own, others[..., : own.shape[-1] // 2]], -1)
    return mlp(params["edge"], jnp.concatenate([both, both.swapaxes(0, 1)], -1))[..., 0]


def recognised(model: Model, params: Params, scene: Entity, later: Array) -> Array:
    """[target, source]: the edges of one step, from leaves [entity, ...]."""
    features, possible = _features(model, scene, later)
    return possible & (_logits(params["recognition"], features, possible) > 0)


def recognition_of(model: Model, data: Trajectories, seeds: Sequence[int]) -> Params:
    """Each seed's network, trained, if `data` has edges. Counts show what acted on them anyway."""
    from scipy.ndimage import maximum_filter1d

    config, has_edges = model.config, data.has_graphs and data.summary_graphs.any()
    if not (has_edges and config.recognition_steps and model.schema.count.start):
        return {}
    data = tiled(data)
    (scenes, _), graphs = model.scenes(data), np.asarray(data.graphs)
    lasts, pairs = data.present[:, :-1] & data.present[:, 1:], graphs.shape[-1] ** 2
    # Steps around an edge in time are drawn more often, and weigh less.
    is_eventful = maximum_filter1d(graphs.any((2, 3)), _AROUND, axis=1)
    favour = (np.where(is_eventful, _FAVOURED, 1) * (lasts.sum(-1) > 1)).ravel()
    drawn = evenly_drawn(favour, int(min(_MOST_PAIRS // pairs + 1, favour.sum())))
    episode, step = index = np.unravel_index(drawn, is_eventful.shape)
    now, later = pick(scenes, index)._replace(alive=lasts[index]), scenes.state[episode, step + 1]
    seen = jax.device_get(exact_jit(jax.vmap(partial(_features, model)))(now, later))
    weight = (1 / favour[drawn] / np.mean(1 / favour[drawn])).astype(np.float32)

    def loss(params: Params, batch: tuple[Array, ...], _: Array) -> tuple[Array, Metrics]:
        features, possible, truth, weight = batch
        logits = jax.vmap(partial(_logits, params))(features, possible)
        costs = optax.sigmoid_binary_cross_entropy(logits, truth) * possible
        return (costs.sum((1, 2)) * weight).mean(), {}

    def first(rng: np.random.Generator) -> Params:
        units = config.units
        return {
            "pair": init_mlp(rng, (seen[0].shape[-1], units, units), 1.4),
            "edge": init_mlp(rng, (2 * (units + units // 2), units, 1), 0.3),
        }

    tx = adamw(config, config.recognition_steps, decay=lambda _: config.weight_decay)
    given = (first(np.random.default_rng(seed)) for seed in seeds)
    result = train(
        lambda own: minimise(lambda *_: own, loss, tx),
        (*seen, graphs[index].swapaxes(1, 2), weight),
        seeds,
        steps=config.recognition_steps,
        batch_size=max(_BATCH_PAIRS // pairs, 8),
        given=jax.tree.map(lambda *each: np.stack(each), *given),
    )
    return {"recognition": result.state.params}
