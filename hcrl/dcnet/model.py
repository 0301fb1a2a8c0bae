"""The model's structure, and its parameters before training."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.execution import init_messages
from hcrl.dcnet.layers import Params, Rng, init_dense, init_mlp, normal
from hcrl.dcnet.primitives.executors import FAMILIES
from hcrl.dcnet.primitives.library import Bank, Library
from hcrl.dcnet.primitives.pair import Pair, readings
from hcrl.dcnet.primitives.primitive import LAYERS, Primitive
from hcrl.dcnet.routing.attention import Clusters, find_clusters
from hcrl.dcnet.routing.symbolic import Knowledge, gather, init_symbolic
from hcrl.dcnet.scenes.encoding import Constants, Entity, encode
from hcrl.dcnet.scenes.hidden import with_hidden
from hcrl.dcnet.scenes.schema import HISTORY, Schema

NEVER = -1e4  # The logit of a node that cannot fire.
LEARNT_CONSTANTS = ("radius", "walls", "action_effect")
_EMBEDDING = 16


@dataclass(frozen=True, eq=False)
class Model:
    """All but the trained parameters. Seeds share it.

    Attributes:
        is_vectorised: whether its programs are for so much data that speed repays compiling.
    """

    config: ConfigDict
    schema: Schema
    constants: Constants
    library: Library
    bank: Bank
    knowledge: Knowledge
    clusters: Clusters
    is_vectorised: bool = False

    @classmethod
    def build(
        cls, config: ConfigDict, schema: Schema, constants: Constants, library: Library
    ) -> "Model":
        bank = bank_of(config, library, schema)
        layers = np.array([LAYERS.index(law.layer) for law in library.laws])
        types = np.hstack([3 * np.eye(len(LAYERS))[layers], bank.directions.max(1), bank.needs])
        knowledge = gather(library, schema.traits, config.knowledge)
        clusters = find_clusters(types, layers)
        return cls(config, schema, constants, library, bank, knowledge, clusters)

    def with_slots(self, slots: int) -> "Model":
        """No parameter depends on their number."""
        return replace(self, config=ConfigDict(self.config.to_dict() | {"slots": slots}).lock())

    def with_only(self, law: Primitive) -> "Model":
        """For the proposals of one part of a composition. The router stays that of the whole."""
        library = Library((law,))
        return replace(self, library=library, bank=bank_of(self.config, library, self.schema))

    def scenes(self, data: Trajectories) -> tuple[Entity, np.ndarray]:
        """Episodes in the model's units with hidden properties, and the masses' covariance."""
        return with_hidden(encode(data, self.schema, self.constants), self.schema, self.constants)

    def blank_pair(self) -> Pair:
        """A pair of the right shapes."""
        blank = blank_entity(self.schema)
        return self.pair({}, blank, blank, blank.alive)

    def pair(
        self, params: Params, source: Entity, target: Entity, alone: Array, incoming: Any = 0.0
    ) -> Pair:
        """With the constants as far as `params` has refined them."""
        constants: Any = {name: jnp.asarray(x, jnp.float32) for name, x in self.constants.items()}
        constants |= params.get("constants", {})
        return Pair(self.schema, constants, source, target, alone, incoming)


def bank_of(config: ConfigDict, library: Library, schema: Schema) -> Bank:
    """Without the symbolic channel there are no types, and no needs but whom a node is from.

    A law that is certain keeps its needs, since it has no other condition.
    """
    bank = library.bank(schema)
    if config.symbolic:
        return bank
    is_kept = np.isin(library.facts, ("alone", "apart")) | bank.certain[:, None]
    anything = np.ones_like(bank.feeds)
    return bank._replace(needs=bank.needs & is_kept, feeds=anything, blend=np.array(1, np.float32))


def blank_entity(schema: Schema) -> Entity:
    """An entity whose values are all 0."""
    return Entity(
        state=jnp.zeros(schema.width),
        changes=jnp.zeros((HISTORY, len(schema.counts))),
        kind=jnp.zeros(len(schema.kinds)),
        action=jnp.zeros(len(schema.actions)),
        alive=jnp.array(True),
    )


def init_params(model: Model, seed: int) -> Params:
    """The parameters before training."""
    rng, config = np.random.default_rng(seed), model.config
    seen = jax.eval_shape(lambda: readings(model.blank_pair()))
    count, _, groups = model.bank.gains.shape
    learnt = {name: model.constants[name] for name in LEARNT_CONSTANTS if name in model.constants}
    return {
        "banks": _init_banks(model, rng),
        "trunk": init_mlp(rng, (len(seen), config.units, config.units), 1.4),
        **_init_conditions(model, rng),
        "noise": init_dense(rng, config.units, groups, 0.02),
        "constants": {name: value.astype(np.float32) for name, value in learnt.items()},
        "symbolic": init_symbolic(rng, model.knowledge),
        "embeddings": normal(rng, (count, _EMBEDDING)),
        "attention": {
            "context": init_dense(rng, config.units, _EMBEDDING, 0.3),
            "heads": init_dense(rng, _EMBEDDING, 2 * _EMBEDDING),
            "gate": np.zeros((), np.float32),
        },
        "messages": init_messages(rng, _EMBEDDING, groups),
        **_init_own(model, rng),
    }


def _init_banks(model: Model, rng: Rng) -> Params:
    config, (_, terms, groups) = model.config, model.bank.gains.shape
    changes = 2 * len(model.schema.counts)
    return {
        layer: {
            "executor": FAMILIES[layer].init(rng, config.units, config.code, changes),
            "rows": init_dense(rng, config.code, size * (terms + 1) * groups, 0.02),
        }
        for layer, size in model.library.layers.items()
    }


def _init_conditions(model: Model, rng: Rng) -> Params:
    count = len(model.library.laws)
    conditions = init_dense(rng, model.config.units, count, 0.05)
    return {"conditions": conditions, "slopes": np.zeros(count, np.float32)}


def _init_own(model: Model, rng: Rng) -> Params:
    """Under "own" and its name, what a primitive's `init` gives, or the parameters of its parts."""

    def of_part(law: Primitive) -> Params:
        if law.parts:
            return {str(index): of_part(part) for index, part in enumerate(law.parts)}
        one = model.with_only(law)
        return {"banks": _init_banks(one, rng), **_init_conditions(one, rng), **_init_own(one, rng)}

    own = {}
    for law in model.library.laws:
        if law.parts:
            own[law.name] = of_part(law)
        elif law.init:
            key = jax.random.key(rng.integers(2**31))
            own[law.name] = jax.device_get(law.first_params(key, model.blank_pair(), model.config))
    return {"own": own} if own else {}
