"""Fingerprints of the code in a user's primitives, so that weights never meet other code.

A digest of the traced program decides whether training may resume. It changes with JAX's version,
so a finished run is checked by the values that the code gives, which do not.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcrl.core.errors import InputError
from hcrl.dcnet.layers import Params
from hcrl.dcnet.model import Model, blank_entity
from hcrl.dcnet.primitives.pair import Pair
from hcrl.dcnet.primitives.primitive import Primitive
from hcrl.dcnet.proposals import with_weights
from hcrl.dcnet.scenes.encoding import Constants, Entity
from hcrl.runs.code import program_digest
from hcrl.training.devices import exact_jit

_PROBE_SIZES = np.geomspace(0.1, 20, 8, dtype=np.float32)


def code_digests(model: Model) -> list[str]:
    """Of each function's values and derivatives, since either changes what is learnt."""
    constants = {name: np.asarray(value, np.float32) for name, value in model.constants.items()}
    blank = blank_entity(model.schema)
    arguments, digests = (constants, blank, blank, blank.alive), []
    for law in (leaf for each in model.library.laws for leaf in each.leaves):
        for direction in (each for each in law.directions if not isinstance(each, str)):
            traced = partial(_direction_program, model, direction)
            digests.append(program_digest(direction, traced, *arguments))
        if law.condition or law.effect:
            more = jax.random.key(0), np.zeros(model.schema.changing, np.float32)
            traced = partial(_own_program, model, law)
            digests.append(program_digest(law.functions, traced, *arguments, *more))
    return digests


def _direction_program(
    model: Model, direction: Callable[[Pair], Array], constants: Constants, *entities: Any
) -> Any:
    def value(constants: Constants) -> Array:
        pair = Pair(model.schema, constants, *entities)
        return pair.in_space(direction(pair))

    vector, pull_back = jax.vjp(value, constants)
    return vector, pull_back(vector)


def _own_program(
    model: Model,
    law: Primitive,
    constants: Constants,
    source: Entity,
    target: Entity,
    alone: Array,
    key: Array,
    incoming: Array,
) -> Any:
    def value(params: Params, constants: Constants, incoming: Array) -> dict[str, Array]:
        pair = Pair(model.schema, constants, source, target, alone, incoming)
        return law.own_terms(params, pair, model.config)

    params = law.first_params(key, model.blank_pair(), model.config)
    terms, pull_back = jax.vjp(value, params, constants, incoming)
    return params, terms, pull_back(terms)


def probes(model: Model, params: Params) -> dict[str, list[float]]:
    """For each primitive that has functions, their values on a few fixed pairs."""
    return {
        law.name: _probed(model, params, row).tolist()
        for row, law in enumerate(model.library.laws)
        if any(leaf.functions for leaf in law.leaves)
    }


def check_code(model: Model, params: Params, stored: Mapping[str, Sequence[float]]) -> None:
    """Refuse functions that do not give the `probes` that they gave in training."""
    for name, values in stored.items():
        try:
            found = _probed(model, params, model.library.names.index(name))
            is_same = np.allclose(found, values, rtol=1e-3, atol=1e-4)
        except (KeyError, TypeError, ValueError):  # It asks for parameters that the run lacks.
            is_same = False
        if not is_same:
            raise InputError(
                f"The code of the primitive {name} has changed since the run was trained. Give "
                "the code that it was trained with, or train again into another folder."
            )


def _probed(model: Model, params: Params, row: int) -> np.ndarray:
    def values(size: Array) -> Array:
        def wave(phase: int, like: Array) -> Array:
            return size * jnp.sin(phase * (size + jnp.arange(like.size))).reshape(like.shape)

        blank = blank_entity(model.schema)
        source, target = (
            jax.tree.map(partial(wave, phase), blank)._replace(alive=blank.alive)
            for phase in (1, 2)
        )
        incoming = wave(3, jnp.zeros(model.schema.changing))
        found = []
        for law in with_weights(model, params, row).leaves:
            pair = model.pair(params, source, target, jnp.array(law.is_alone), incoming)
            found += [each(pair) for each in law.directions if not isinstance(each, str)]
            found += law.own_terms(law.params, pair, model.config).values()
        return jnp.hstack([jnp.zeros(0), *found])

    return np.nan_to_num(exact_jit(jax.vmap(values))(_PROBE_SIZES)).ravel()
