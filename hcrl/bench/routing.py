"""The time of HCP-DCNet's step, and of its two kinds of attention."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hcrl.data.worlds import generate
from hcrl.dcnet.config import make_config
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import Model, init_params
from hcrl.dcnet.primitives.library import Library
from hcrl.dcnet.routing.attention import attend, find_clusters, full_attention
from hcrl.dcnet.routing.wiring import with_scores
from hcrl.dcnet.scenes.encoding import Entity, encode, pick
from hcrl.dcnet.scenes.survey import survey
from hcrl.dcnet.stepping import Step, predict
from hcrl.metrics import time_per_step
from hcrl.training.devices import exact_jit

_SIZES, _WIDTH = (32, 64, 128, 256, 512, 1024), 16


def _milliseconds(function: Any, *arguments: Any) -> float:
    compiled, arguments = exact_jit(function), jax.device_put(arguments)
    return round(time_per_step(lambda: jax.block_until_ready(compiled(*arguments)), 200), 3)


def time_scene_step() -> dict[str, Any]:
    """Routing and executing a step of six discs. Every slot is computed, whether active or not."""
    data = generate("collisions", episodes=200).train
    schema, constants = survey(data)
    model = Model.build(make_config(), schema, constants, Library.choose(schema, ()))
    params = with_scores(model, jax.tree.map(jnp.asarray, init_params(model, 0)))
    scenes, everyone = encode(data, schema, constants), jnp.arange(data.states.shape[2])

    def step(params: Params, scene: Entity) -> Step:
        return jax.vmap(partial(predict, model, params, scene))(everyone)

    episode = pick(scenes, int(scenes.alive.all((1, 2)).argmax()))
    return {
        "entities": len(everyone),
        "primitives": len(model.library.names),
        "slots": len(everyone) * model.config.slots,
        "ms": _milliseconds(step, params, pick(episode, 0)),
    }


def attention_curve() -> list[dict[str, Any]]:
    """Four heads over n primitives. Clusters are found once for a library, and are not timed."""
    rng, rows = np.random.default_rng(0), []
    for size in _SIZES:
        queries, keys = rng.standard_normal((2, size, _WIDTH), np.float32)
        clusters = find_clusters(keys, np.zeros(size))
        full = _milliseconds(partial(full_attention, mask=np.ones((), bool)), queries, keys)
        clustered = _milliseconds(partial(attend, clusters=clusters), queries, keys)
        times = {"full_ms": full, "hierarchical_ms": clustered}
        rows.append({"primitives": size, **times, "saving": round(1 - clustered / full, 3)})
    return rows
