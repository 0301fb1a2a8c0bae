"""The model's structure and parameters, and what each primitive proposes for a target."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from hcrl.dcnet.execution import init_messages
from hcrl.dcnet.layers import Params, dense, init_dense, init_mlp, mlp, normal
from hcrl.dcnet.primitives.algebra import LAYERS
from hcrl.dcnet.primitives.executors import FAMILIES
from hcrl.dcnet.primitives.library import Bank, Library
from hcrl.dcnet.primitives.pair import Pair
from hcrl.dcnet.primitives.sensing import readings, recent_changes
from hcrl.dcnet.primitives.vocabulary import CUES, DIRECTIONS, FACTS
from hcrl.dcnet.routing.attention import Clusters, find_clusters
from hcrl.dcnet.routing.knowledge import Knowledge, gather
from hcrl.dcnet.routing.symbolic import init_symbolic
from hcrl.dcnet.scenes.encoding import Constants, Entity, pick
from hcrl.dcnet.scenes.free import LEAST_NOISE, usual_noise
from hcrl.dcnet.scenes.schema import HISTORY, Schema

Array = jax.Array
NEVER, CERTAIN = -1e4, 60.0
LEARNT_CONSTANTS = ("radius", "walls", "action_effect")
_CERTAIN_UNCERTAINTY = 0.03
_EMBEDDING, _COUNT_NOISE = 16, 0.1
FIRST_SLOPE, LOGIT_SCALE = 4.0, 3.0


@dataclass(frozen=True, eq=False)
class Model:
    """All but the trained parameters. Seeds share it."""

    config: ConfigDict
    schema: Schema
    constants: Constants
    library: Library
    bank: Bank
    knowledge: Knowledge
    clusters: Clusters

    @classmethod
    def build(
        cls, config: ConfigDict, schema: Schema, constants: Constants, library: Library
    ) -> "Model":
        bank = bank_of(config, library, schema)
        layers = np.array([LAYERS.index(law.layer) for law in library.laws])
        types = np.hstack([3 * np.eye(len(LAYERS))[layers], bank.directions.max(1), bank.needs])
        knowledge = gather(library, schema.traits, config.knowledge)
        return cls(
            config, schema, constants, library, bank, knowledge, find_clusters(types, layers)
        )

    def with_slots(self, slots: int) -> "Model":
        """No parameter depends on their number."""
        return replace(self, config=ConfigDict(self.config.to_dict() | {"slots": slots}).lock())

    def pair(self, params: Params, source: Entity, target: Entity, alone: Array) -> Pair:
        constants = {
            name: jnp.asarray(value, jnp.float32) for name, value in self.constants.items()
        }
        return Pair(self.schema, constants | params.get("constants", {}), source, target, alone)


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


class Proposals(NamedTuple):
    """Every node that could act on one target. Leading axes are [source, primitive].

    Attributes:
        logits: the log-odds of firing, against none of its exclusive group doing so.
        directions: [source, direction, changing value].
        gains: [source, primitive, term, group].
        uncertainty: [source, primitive, group]; the deviation of an effect, relative to its size.
        noise: [group]; the deviation of the target's change when nothing fires.
        context: the target's embedding, which no other entity enters.
        is_own: [source]; whether it is the target itself.
    """

    logits: Array
    directions: Array
    gains: Array
    uncertainty: Array
    noise: Array
    context: Array
    is_own: Array


def blank_entity(schema: Schema) -> Entity:
    return Entity(
        *(jnp.zeros(schema.width), jnp.zeros((HISTORY, len(schema.counts)))),
        *(jnp.zeros(len(schema.kinds)), jnp.zeros(len(schema.actions)), jnp.array(True)),
    )


def init_params(model: Model, seed: int) -> Params:
    rng, config, schema, bank = np.random.default_rng(seed), model.config, model.schema, model.bank
    blank = blank_entity(schema)
    seen = jax.eval_shape(lambda each: readings(model.pair({}, each, each, each.alive)), blank)
    count, terms, groups = bank.gains.shape
    banks = {
        layer: {
            "executor": FAMILIES[layer].init(
                rng, config.units, config.code, 2 * len(schema.counts)
            ),
            "rows": init_dense(rng, config.code, size * (terms + 1) * groups, 0.02),
        }
        for layer, size in model.library.layers.items()
    }
    learnt = {name: model.constants[name] for name in LEARNT_CONSTANTS if name in model.constants}
    return {
        "trunk": init_mlp(rng, (len(seen), config.units, config.units), 1.4),
        "conditions": init_dense(rng, config.units, count, 0.05),
        "slopes": np.zeros(count, np.float32),
        "banks": banks,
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
    }


def propose(model: Model, params: Params, scene: Entity, target: Array) -> Proposals:
    """`scene` has leaves [entity, ...]. A proposal depends on its source and target alone."""
    own = pick(scene, target)

    def from_source(source: Entity, alone: Array) -> tuple[Array, ...]:
        return _from_pair(model, params, model.pair(params, source, own, alone))

    is_own = jnp.arange(len(scene.alive)) == target
    logits, directions, gains, uncertainty, embedding = jax.vmap(from_source)(scene, is_own)
    logits = jnp.where((scene.alive & own.alive)[:, None], logits, NEVER)
    context, groups = embedding[target], model.schema.groups
    learnt = usual_noise(own, model.schema, model.constants) * jnp.exp(
        dense(params["noise"], context)
    )
    noise = jnp.where(groups @ model.schema.is_count > 0, _COUNT_NOISE, LEAST_NOISE / 2 + learnt)
    return Proposals(logits, directions, gains, uncertainty, noise, context, is_own)


def embed(params: Params, pair: Pair) -> Array:
    return jax.nn.silu(mlp(params["trunk"], readings(pair)))


def _from_pair(model: Model, params: Params, pair: Pair) -> tuple[Array, ...]:
    library, bank = model.library, model.bank
    embedding = embed(params, pair)
    cues = jnp.stack([CUES[name](pair) for name in library.cues])
    logits = bank.logit + FIRST_SLOPE * jnp.exp(params["slopes"]) * (bank.cue @ cues)
    logits += LOGIT_SCALE * dense(params["conditions"], embedding)
    unmet = bank.needs @ (1.0 - jnp.stack([FACTS[name](pair) for name in library.facts]))
    logits = jnp.where(bank.enabled & (unmet == 0), jnp.where(bank.certain, CERTAIN, logits), NEVER)

    gains, uncertainties, start = [], [], 0
    for layer, size in library.layers.items():
        family, own = FAMILIES[layer], params["banks"][layer]
        code = family.apply(own["executor"], embedding, recent_changes(pair))
        rows = dense(own["rows"], code).reshape(size, library.terms + 1, -1)
        learnt = rows[:, 1:] * ~bank.certain[start : start + size, None, None]
        gains.append(family.link(jnp.asarray(bank.gains[start : start + size]), learnt))
        uncertainties.append(0.3 * jnp.exp(jnp.clip(rows[:, 0], -6, 4)))
        start += size
    directions = [
        DIRECTIONS[each](pair) if isinstance(each, str) else pair.in_space(each(pair))
        for each in library.directions
    ]
    # A law that is certain may not explain its own absence away by uncertainty.
    uncertainty = jnp.where(
        bank.certain[:, None], _CERTAIN_UNCERTAINTY, jnp.concatenate(uncertainties)
    )
    gain = jnp.concatenate(gains)
    gain = jnp.where(bank.signed[:, None, None], jnp.sign(bank.gains) * jnp.abs(gain), gain)
    return logits, jnp.stack(directions), gain, uncertainty, embedding
