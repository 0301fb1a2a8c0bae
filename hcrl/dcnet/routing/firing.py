"""The router's first half: which nodes fire, predicted from a step or inferred from its outcome."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcrl.dcnet.execution import Nodes
from hcrl.dcnet.model import NEVER, Model
from hcrl.dcnet.proposals import Proposals, effect_variance, value_gains

FREEDOM = 3.0
_TAILORED_UNCERTAINTY, _REQUIRED, _SUREST = 0.15, 100.0, 80.0
_LEAK, _UNEXPLAINED = 1e-3, 2e-6


class Observed(NamedTuple):
    """A target's change beyond free motion, and the bounds that its counts put on any change."""

    change: Array
    least: Array
    most: Array


def log_density(squares: Array, variance: Array, sizes: Array) -> Array:
    """Student's t for groups of `sizes` values with these sums of squares, up to a constant."""
    widened = jnp.log(variance + squares / FREEDOM)
    return (FREEDOM * jnp.log(variance) - (FREEDOM + sizes) * widened) / 2


def bind(model: Model, proposals: Proposals, index: Array, active: Array) -> Nodes:
    """The nodes at flat indices into [source, primitive]."""
    source, primitive = jnp.divmod(index, proposals.logits.shape[1])
    groups = model.schema.groups
    terms = jnp.asarray(model.bank.directions)[primitive][..., None]
    directions = (terms * proposals.directions[source][:, None]).sum(2)
    gains = value_gains(model, proposals.gains[source, primitive])
    effect = (directions * gains).sum(1) * active[:, None]
    squares = jax.lax.stop_gradient(effect) ** 2 @ groups.T
    variance = effect_variance(proposals.uncertainty[source, primitive], squares) * active[:, None]
    return Nodes(source, primitive, active, effect, variance)


def group_logits(model: Model, logits: Array) -> Array:
    """[source, exclusive group]: the logit that one of the set fires."""
    total = jnp.exp(jnp.clip(logits, -_SUREST, _SUREST)) @ model.bank.exclusive.astype(jnp.float32)
    return jnp.log(total)


def select(model: Model, proposals: Proposals, logits: Array) -> Nodes:
    """The likeliest nodes under `logits`."""
    exclusive = model.bank.exclusive
    leader = jnp.where(exclusive, logits[..., None], 2 * NEVER).argmax(1)
    index = (jnp.arange(len(logits))[:, None] * len(exclusive) + leader).ravel()
    strength = group_logits(model, logits).ravel()
    slots = model.config.slots
    padding = (0, max(slots - len(index), 0))
    top, chosen = jax.lax.top_k(jnp.pad(strength, padding, constant_values=NEVER), slots)
    return bind(model, proposals, jnp.pad(index, padding)[chosen], top > 0)


def infer(
    model: Model,
    proposals: Proposals,
    logits: Array,
    observed: Observed,
    price: Array | float,
    required: Array | None = None,
    explores: Array | bool = False,
) -> Nodes:
    """The nodes that best explain what was observed, added one by one while the posterior rises.

    At `price` nats a group, a node may be tailored: in space it takes the best gain along its first
    direction, and a count it moves in full or not at all. That finds a mechanism before its gains
    are known. Any gain fits a lone continuous value, so that is tailored only while it `explores`.
    `required` [source] are true causes, which must each have a node.
    """
    schema, bank = model.schema, model.bank
    groups, given = schema.groups, jax.lax.stop_gradient(proposals)
    sources, count = logits.shape
    sizes, is_count = groups.sum(1, keepdims=True), schema.is_count[:, None]
    # Candidates lie along the last axis, where a CPU vectorises.
    directions = jnp.einsum("ptd,sdv->tvsp", bank.directions, given.directions)
    directions = directions.reshape(*directions.shape[:2], -1)
    gains = value_gains(model, given.gains).transpose(2, 3, 0, 1).reshape(directions.shape)
    effects, lead = (directions * gains).sum(0), directions[0]
    variances = effect_variance(given.uncertainty.reshape(-1, len(groups)).T, groups @ effects**2)
    source, primitive = jnp.divmod(jnp.arange(sources * count), count)
    exclusive = jnp.asarray(bank.exclusive).argmax(1)[primitive]
    change, least, most = (each[:, None] for each in observed)
    prices = jnp.where(jnp.asarray(bank.certain)[primitive], -NEVER, price)
    sense = jnp.asarray(bank.signed * bank.gains[:, 0, -1])[primitive]
    is_edge, felt = ~given.is_own[source], slice(schema.rate.start, None)

    def score(total: Array, variance: Array) -> Array:
        missed = change - jnp.clip(total, least, most)
        return log_density(groups @ missed**2, variance, sizes)

    def add_one(carry: tuple, _: None) -> tuple[tuple, tuple[Array, Array]]:
        total, variance, logits, wanted = carry
        left = change - total
        along = (groups @ (left * lead)) / (groups @ lead**2 + 1e-6)
        along = jnp.where(along * sense < 0, 0, along)
        in_space = groups.T @ (along * ((sizes > 1) | explores)) * lead
        on_counts = jnp.where(jnp.abs(left - lead) < jnp.abs(left), lead, 0)
        tailored = jnp.where(is_count, on_counts, in_space)
        spread = _TAILORED_UNCERTAINTY**2 * (groups @ (tailored * ~is_count) ** 2)
        plain = score(total + effects, variance + variances)
        fitted = score(total + tailored, variance + spread) - prices
        gain = (jnp.maximum(plain, fitted) - score(total, variance)).sum(0)
        moves = jnp.where(groups.T @ (fitted > plain) > 0, tailored, effects)
        is_faint = is_edge & ((moves[felt] ** 2).sum(0) < model.config.least_effect**2)
        merit = logits + gain + jnp.where(wanted, _REQUIRED, NEVER * is_faint)
        best = merit.argmax()
        fires, is_tailored = merit[best] > 0, (fitted > plain)[:, best, None]
        effect = moves[:, best, None]
        added = jnp.where(is_tailored, spread[:, best, None], variances[:, best, None])
        is_from = fires & (source == source[best])
        logits = jnp.where(is_from & (exclusive == exclusive[best]), NEVER, logits)
        carry = total + fires * effect, variance + fires * added, logits, wanted & ~is_from
        return carry, (best, fires)

    wanted = jnp.zeros(len(source), bool) if required is None else required[source]
    start = jnp.zeros_like(change), given.noise[:, None] ** 2, jax.lax.stop_gradient(logits).ravel()
    _, (index, active) = jax.lax.scan(add_one, (*start, wanted), length=model.config.slots)
    return bind(model, proposals, index, active)


def fired(nodes: Nodes, shape: tuple[int, ...]) -> Array:
    """[source, primitive]."""
    sources = (nodes.source[:, None] == jnp.arange(shape[0])) & nodes.active[:, None]
    pairs = sources[:, :, None] & (nodes.primitive[:, None] == jnp.arange(shape[1]))[:, None]
    return pairs.any(0)


def costs(
    model: Model, proposals: Proposals, nodes: Nodes, observed: Observed, effect: Array
) -> tuple[Array, Array]:
    """The negative log-likelihoods of what was observed given `effect`, and of `nodes` firing."""
    groups = model.schema.groups
    # The bounds on counts pass gradients, so that an effect beyond them can still learn.
    clipped = jnp.clip(effect, observed.least, observed.most)
    within = effect + jax.lax.stop_gradient(clipped - effect)
    variance = proposals.noise**2 + nodes.variance.sum(0)
    density = log_density((observed.change - within) ** 2 @ groups.T, variance, groups.sum(1))
    firing = jax.nn.softplus(group_logits(model, proposals.logits)).sum()
    # Capped as in `group_logits`, or ever higher logits would lower the cost without end.
    logits = jnp.minimum(proposals.logits, _SUREST)
    firing -= jnp.where(fired(nodes, logits.shape), logits, 0).sum()
    return -density.sum(-1).mean(), firing


# Small probabilities come out as differences of terms near 1, which shortened products lose.
@jax.default_matmul_precision("highest")
def count_cost(model: Model, proposals: Proposals, observed: Observed, sources: Array) -> Array:
    """The counts' negative log-likelihood for each choice of `sources` [choice, source] to act.

    It sums over every set of nodes that could fire. Each source and exclusive group moves a count
    independently, so their sum is a convolution, taken as a product of characteristic functions.
    """
    count, bank = model.schema.count, model.bank
    logits, exclusive = jnp.clip(proposals.logits, -80, 15), bank.exclusive.astype(np.float32)
    chance = (1 - _LEAK) * jnp.exp(logits) / (1 + jnp.exp(logits) @ exclusive @ exclusive.T)
    leads = jnp.einsum("pd,sdv->vsp", bank.directions[:, 0], proposals.directions[..., count])
    gates = jnp.einsum("spg,gv->vsp", proposals.gains[:, :, 0], model.schema.groups[:, count])
    change, least, most = (each[count, None] for each in observed)

    # A move is cut one past the count's bounds, so that sums stay within the period.
    reach = int(model.constants["high"][count].max()) + 1
    sizes, sums = np.arange(-reach, reach + 1), np.arange(-2 * reach, 2 * reach + 1)
    frequencies = 2 * np.pi * np.arange(2 * reach + 1) / len(sums)
    moves = jnp.clip(leads.round(), least[..., None] - 1, most[..., None] + 1)
    chances = (chance * jnp.clip(gates, 0, 1))[..., None] * (moves[..., None] == sizes)
    by_set = jnp.einsum("vspm,pr->vsrm", chances, exclusive)
    angles = sizes[:, None] * frequencies
    own = jax.lax.complex(1 + by_set @ (np.cos(angles) - 1), by_set @ np.sin(angles)).prod(2)
    joint = jnp.where(sources[:, None, :, None], own, 1).prod(2)
    inverse = np.exp(-1j * sums[:, None] * frequencies) * (1 + (frequencies > 0)) / len(sums)
    fitting = (jnp.clip(sums, least, most) == change) @ inverse
    likelihood = (joint * fitting).real.sum(-1)
    return -jnp.log(_UNEXPLAINED + jnp.abs(likelihood)).sum(-1)
