"""What each primitive proposes for a target: its logit of firing, its effect and its uncertainty.

Primitives in the vocabulary's words are rows of a bank, and are computed together. A composition
has a row too, whose values come from its parts, each of which is a library of one row.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcrl.dcnet.layers import Params, dense, mlp
from hcrl.dcnet.model import NEVER, Model
from hcrl.dcnet.primitives.executors import FAMILIES
from hcrl.dcnet.primitives.pair import Pair, readings, recent_changes
from hcrl.dcnet.primitives.primitive import Primitive, Response
from hcrl.dcnet.primitives.vocabulary import CUES, DIRECTIONS, FACTS
from hcrl.dcnet.scenes.encoding import Entity, pick
from hcrl.dcnet.scenes.free import LEAST_NOISE, usual_noise

FIRST_SLOPE, LOGIT_SCALE = 4.0, 3.0
_CERTAIN_LOGIT, _CERTAIN_UNCERTAINTY = 60.0, 0.03
_COUNT_NOISE, _LEAST_SIZE = 0.1, 0.1


class Proposals(NamedTuple):
    """Every node that could act on one target. Leading axes are [source, primitive].

    Attributes:
        logits: of firing, against none of its exclusive group doing so.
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


def propose(model: Model, params: Params, scene: Entity, target: Array) -> Proposals:
    """`scene` has leaves [entity, ...]. A proposal depends on its source and target alone."""
    own = pick(scene, target)

    def from_source(source: Entity, alone: Array) -> tuple[Array, ...]:
        return _from_pair(model, params, model.pair(params, source, own, alone))

    is_own = jnp.arange(len(scene.alive)) == target
    logits, directions, gains, uncertainty, embedding = jax.vmap(from_source)(scene, is_own)
    logits = jnp.where((scene.alive & own.alive)[:, None], logits, NEVER)
    context, groups = embedding[target], model.schema.groups
    usual = usual_noise(own, model.schema, model.constants)
    learnt = usual * jnp.exp(dense(params["noise"], context))
    noise = jnp.where(groups @ model.schema.is_count > 0, _COUNT_NOISE, LEAST_NOISE / 2 + learnt)
    return Proposals(logits, directions, gains, uncertainty, noise, context, is_own)


def pair_logits(model: Model, params: Params, source: Entity, target: Entity) -> Array:
    """Those of `propose`, for two different entities that are both in the scene."""
    return _from_pair(model, params, model.pair(params, source, target, jnp.array(False)))[0]


def embed(params: Params, pair: Pair) -> Array:
    """The features of a pair that all primitives share."""
    return jax.nn.silu(mlp(params["trunk"], readings(pair)))


def value_gains(model: Model, gains: Array) -> Array:
    """[..., changing value] from [..., group]. On a count, a gain is whole."""
    return _whole_counts(model, gains @ model.schema.groups)


def effect_variance(uncertainty: Array | float, squares: Array) -> Array:
    """Of an effect whose groups have these sums of squares."""
    return uncertainty**2 * (_LEAST_SIZE**2 + squares)


def with_weights(model: Model, params: Params, row: int, widening: Array | float = 1) -> Primitive:
    """The library's primitive in `row`, ready to respond, with its deviation times `widening`."""

    def of_leaf(model: Model, params: Params, row: int) -> Primitive:
        law, trained = model.library.laws[row], partial(_respond, model, params, row, widening)
        return replace(law, params=_own(params, law), trained=trained)

    def of_part(law: Primitive, own: Params) -> Primitive:
        if not law.parts:
            return of_leaf(model.with_only(law), params | own, 0)
        return replace(law, parts=tuple(of_part(p, own[str(i)]) for i, p in enumerate(law.parts)))

    law = model.library.laws[row]
    return of_part(law, _own(params, law)) if law.parts else of_leaf(model, params, row)


def _own(params: Params, law: Primitive) -> Params:
    return params.get("own", {}).get(law.name, {})


def _whole_counts(model: Model, values: Array) -> Array:
    return values + model.schema.is_count * jax.lax.stop_gradient(values.round() - values)


def _from_pair(model: Model, params: Params, pair: Pair) -> tuple[Array, ...]:
    """The logits, directions, gains and uncertainty of every row, and the pair's embedding."""
    embedding, groups = embed(params, pair), model.schema.groups
    logits = _learnt_logits(model, params, pair, embedding)
    gains, uncertainty = _learnt_gains(model, params, pair, embedding)
    directions = [
        DIRECTIONS[each](pair) if isinstance(each, str) else pair.in_space(each(pair))
        for each in model.library.directions
    ]
    for row, law in enumerate(model.library.laws):
        terms, chance = law.own_terms(_own(params, law), pair, model.config), np.ones(len(groups))
        if law.parts:
            both = jax.tree.map(lambda *each: jnp.stack(each), pair.source, pair.target)
            response = with_weights(model, params, row).respond(both, pair.incoming)
            terms = {"condition": response.logit, "effect": response.move}
            chance, variance = (
                groups @ each / groups.sum(1) for each in (response.chance, response.variance)
            )
            squares = groups @ jax.lax.stop_gradient(response.move * response.chance.round()) ** 2
            uncertainty = uncertainty.at[row].set(jnp.sqrt(variance / effect_variance(1, squares)))
        if "condition" in terms:
            logit = jnp.maximum(terms["condition"], NEVER)
            logits = logits.at[row].set(jnp.where(logits[row] > NEVER, logit, NEVER))
        if "effect" in terms:  # The bank has a last direction for each of these.
            directions.append(terms["effect"])
            gains = gains.at[row].set(chance)
    return logits, jnp.stack(directions), gains, uncertainty, embedding


def _learnt_logits(model: Model, params: Params, pair: Pair, embedding: Array) -> Array:
    library, bank = model.library, model.bank
    cues = jnp.stack([CUES[name](pair) for name in library.cues])
    logits = bank.logit + FIRST_SLOPE * jnp.exp(params["slopes"]) * (bank.cue @ cues)
    logits += LOGIT_SCALE * dense(params["conditions"], embedding)
    unmet = bank.needs @ (1.0 - jnp.stack([FACTS[name](pair) for name in library.facts]))
    may_fire = bank.enabled & (unmet == 0)
    return jnp.where(may_fire, jnp.where(bank.certain, _CERTAIN_LOGIT, logits), NEVER)


def _learnt_gains(
    model: Model, params: Params, pair: Pair, embedding: Array
) -> tuple[Array, Array]:
    """Also gives the uncertainty, which the same executors learn."""
    library, bank = model.library, model.bank
    gains, uncertainties, start = [], [], 0
    for layer, size in library.layers.items():
        family, own = FAMILIES[layer], params["banks"][layer]
        code = family.apply(own["executor"], embedding, recent_changes(pair))
        rows = dense(own["rows"], code).reshape(size, library.terms + 1, -1)
        learnt = rows[:, 1:] * ~bank.certain[start : start + size, None, None]
        gains.append(family.link(jnp.asarray(bank.gains[start : start + size]), learnt))
        uncertainties.append(0.3 * jnp.exp(jnp.clip(rows[:, 0], -6, 4)))
        start += size
    gain, uncertainty = jnp.concatenate(gains), jnp.concatenate(uncertainties)
    gain = jnp.where(bank.signed[:, None, None], jnp.sign(bank.gains) * jnp.abs(gain), gain)
    # One that is certain may not explain its own absence away by its uncertainty.
    return gain, jnp.where(bank.certain[:, None], _CERTAIN_UNCERTAINTY, uncertainty)


def _respond(
    model: Model, params: Params, row: int, widening: Array | float, both: Entity, incoming: Array
) -> Response:
    """One uncomposed row, between `both` [source, target], once the target has had `incoming`."""
    schema, alone = model.schema, model.library.laws[row].is_alone
    incoming = _whole_counts(model, jnp.broadcast_to(incoming, (schema.changing,)))
    both = jax.tree.map(jnp.asarray, both)
    both = both._replace(state=both.state.at[1, : schema.changing].add(incoming))
    source, target = pick(both, int(alone)), pick(both, 1)
    pair = model.pair(params, source, target, jnp.array(alone), incoming)
    logits, directions, gains, uncertainty, _ = _from_pair(model, params, pair)
    logit = jnp.where(source.alive & target.alive, logits[row], NEVER)
    terms = model.bank.directions[row] @ directions
    effect = (terms * value_gains(model, gains[row])).sum(0)
    squares = schema.groups @ jax.lax.stop_gradient(effect) ** 2
    return Response(
        logit=logit,
        move=jnp.where(schema.is_count, terms[0], effect),
        chance=jnp.where(schema.is_count, gains[row, 0] @ schema.groups, 1),
        output=jax.nn.sigmoid(logit) * effect,
        variance=effect_variance(widening * uncertainty[row], squares) @ schema.groups,
    )
