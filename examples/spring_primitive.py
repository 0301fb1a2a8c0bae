"""A composed primitive: a spring between two bodies, whose force has a limit.

    hcrl dynamics springs.csv --primitive examples/spring_primitive.py --out runs/springs
    hcrl whatif runs/springs springs.csv --plugin examples/spring_primitive.py --do "disable spring"

`--set limit.first=0.5` changes a setting, and `--set primitives=spring` leaves the seed library
out. Lengths are in typical steps, and effects are changes in one step.
"""

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from hcrl import Primitive, Setting
from hcrl.dcnet import Pair

Params = dict[str, jax.Array]


def towards_source(pair: Pair) -> jax.Array:
    return -0.1 * pair.offset


def init_limit(key: jax.Array, pair: Pair, settings: ConfigDict) -> Params:
    return {"log_limit": jnp.log(settings.first)}


def limited(params: Params, pair: Pair, settings: ConfigDict) -> jax.Array:
    """The incoming change of velocity, with its length squashed to below the limit."""
    kick, limit = pair.incoming[pair.schema.rate], jnp.exp(params["log_limit"])
    length = jnp.sqrt((kick**2).sum() + 1e-8)
    return pair.in_space(kick * limit * jnp.tanh(length / limit) / length)


# Networks learn when the pull acts, and its gain. The limit always acts, and learns one number.
_pull = Primitive("pull", "physical", {towards_source: 1.0}, logit=2.0)
_limit = Primitive(
    "limit",
    "physical",
    certain=True,
    settings={"first": Setting(0.3, "the limit before training", above=0)},
    init=init_limit,
    effect=limited,
)
SPRING = (_pull >> _limit).named("spring")
