"""A user's own functions in a primitive: calling them, and checking what they return."""

from collections.abc import Mapping

import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.dcnet.layers import Params
from hcrl.dcnet.primitives.pair import Pair
from hcrl.dcnet.primitives.primitive import Primitive


def settings_of(law: Primitive, config: ConfigDict) -> ConfigDict:
    """Its section of a run's config."""
    return config[law.name] if law.settings else ConfigDict()


def first_params(law: Primitive, key: Array, pair: Pair, config: ConfigDict) -> Params:
    """What its `init` gives, as arrays that a run can store."""
    params = law.init(key, pair, settings_of(law, config)) if law.init else {}
    flat = flatten_dict(dict(params)) if isinstance(params, Mapping) else None
    if flat is None or not all(isinstance(k, str) and "/" not in k for path in flat for k in path):
        raise InputError(
            f"The init of {law.name} must return a dict of arrays, whose keys are text without "
            "'/'. Return, for example, {'gain': 1.0}."
        )
    return unflatten_dict({path: jnp.asarray(value, jnp.float32) for path, value in flat.items()})


def own_terms(law: Primitive, params: Params, pair: Pair, config: ConfigDict) -> dict[str, Array]:
    """The values of those of "condition" and "effect" that it has."""
    terms = {}
    for name, function, shape, remedy in (
        ("condition", law.condition, (), "Return one logit"),
        ("effect", law.effect, (pair.schema.changing,), "Return pair.in_space(vector)"),
    ):
        if function:
            terms[name] = jnp.asarray(function(params, pair, settings_of(law, config)), jnp.float32)
            if terms[name].shape != shape:
                raise InputError(
                    f"The {name} of {law.name} has shape {terms[name].shape}, and must have "
                    f"{shape}. {remedy}."
                )
    return terms
