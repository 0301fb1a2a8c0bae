"""A level whose blocks act on each other within a step, after iCITRIS (Lippe et al., ICLR 2023).

The prior is autoregressive over blocks. Those that are intervened on come first and see nothing
else, which identifies them. The others see the past, the intervened blocks, and the blocks before
them in a causal order. Every order gives a proper density, so no acyclicity penalty is needed.

The graph is learnt alongside, where the paper uses ENCO or NOTEARS. A second network predicts the
same latents with one intervened block hidden. What it loses on another block is the gain of that
edge, and the gains set the order. An intervened value is random, so a common cause gives no gain.
"""

import jax
import jax.numpy as jnp
import optax
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from hcrl.hercules.kind import LevelKind, LevelSettings, Params, Parent, Transitions
from hcrl.hercules.kinds import action_effect
from hcrl.hercules.kinds.citris import CITRIS
from hcrl.hercules.kinds.exogeneity import allocate_exogenous
from hcrl.hercules.kinds.prior import gaussian_nll
from hcrl.nets.flow import BlockFlow
from hcrl.training.devices import compute_dtype
from hcrl.training.optimisers import Path, adamw

_SHARED = "flow_layers", "flow_units", "flow_gain", "prior_units", "weight_decay"
# The gain that makes an edge, in nats for each step that intervenes on its cause.
_LEAST_GAIN = 0.07
# By so much an effect must exceed its reverse to be clear.
_CLEAR_GAIN = 0.2
# A latent has about twice the parents that it has in the paper's kind of level.
_WIDER = 2


def causal_order(gains: Float[Array, "cause effect"]) -> Int[Array, " group"]:
    """Each group's rank. The next is always the one that the remaining ones act on least."""
    edges = jnp.where(gains > _LEAST_GAIN, gains, 0)

    def take(left: Array, _: None) -> tuple[Array, Array]:
        group = jnp.where(left, left @ edges, jnp.inf).argmin()
        return left.at[group].set(False), group

    return jax.lax.scan(take, jnp.ones(len(gains), bool), length=len(gains))[1].argsort()


def has_clear_effect(params: Params) -> Bool[Array, "..."]:
    """Whether some block acts on another one way. Two that are merely mixed gain both ways."""
    gains = jnp.maximum(params["gains"], 0)
    return (gains - gains.mT).max((-2, -1)) > _CLEAR_GAIN


def _init_prior(key: Array, latents: int, units: int) -> Params:
    in_key, hidden_key = jax.random.split(key)
    return {
        "in": jax.random.normal(in_key, (latents, 3 * latents, units)) / jnp.sqrt(2 * latents),
        "in_bias": jnp.zeros((latents, 1, units)),
        "hidden": jax.random.normal(hidden_key, (latents, units, units)) / jnp.sqrt(units),
        "hidden_bias": jnp.zeros((latents, 1, units)),
        "out": jnp.zeros((latents, units, 4)),
        "out_bias": jnp.zeros((latents, 1, 4)),
    }


def _nll(
    params: Params,
    pair: Float[Array, "2 row draw latent"],
    flags: Bool[Array, "row latent"],
    sees: Bool[Array, "latent row seen"],
    shift: Float[Array, "row draw latent"] | float,
    dtype: DTypeLike,
) -> Float[Array, "row latent"]:
    """Each latent has a network, with one head for being left alone and one for interventions."""
    (before, after), sees = pair, sees[:, :, None]
    parts = before * ~flags.T[..., None, None], after * sees, sees
    x = jnp.concatenate(jnp.broadcast_arrays(*parts), -1)
    h = x.reshape(len(x), -1, x.shape[-1]).astype(dtype)
    for layer in ("in", "hidden"):
        h = jax.nn.silu(h @ params[layer].astype(dtype) + params[f"{layer}_bias"].astype(dtype))
    out = h @ params["out"].astype(dtype) + params["out_bias"]
    alone, intervened = out.T.reshape(2, 2, *after.shape)
    mean, log_scale = jnp.where(flags[:, None], intervened, alone)
    return gaussian_nll(mean + shift, log_scale, after)


def _sees(
    slot: Int[Array, " latent"], rank: Int[Array, " group"], targets: Bool[Array, "row group"]
) -> Bool[Array, "latent row seen"]:
    """The present latents that each one is conditioned on. Noise comes after every block."""
    flags = jnp.pad(targets, ((0, 0), (0, 1)))[:, slot]
    rank = jnp.append(rank, len(rank))[slot]
    in_own_block = jnp.tril(slot[:, None] == slot, -1)[:, None]
    is_earlier = (rank[:, None] > rank)[:, None]
    return in_own_block | (~flags.T[..., None] & (flags | is_earlier))


def _init(key: Array, batch: Transitions, parent: Parent) -> Params:
    settings, groups = parent.settings, batch.targets.shape[1]
    flow_key, guess_key, prior_key = jax.random.split(key, 3)
    before, after = batch.before[:, 0], batch.after[:, 0]
    sizes = {"layers": settings.flow_layers, "units": settings.flow_units}
    flow = BlockFlow.init(flow_key, after, parent.mask, gain=settings.flow_gain, **sizes)
    pair = BlockFlow(flow, parent.mask).forward(jnp.stack([before, after]))
    causes = jnp.hstack([pair[0], action_effect.standardised(batch.actions)])
    guess = allocate_exogenous(guess_key, causes, pair[1], batch.targets, parent)
    prior = _init_prior(prior_key, after.shape[1], _WIDER * settings.prior_units)
    return {
        "flow": BlockFlow.turn(flow, guess.unmixing),
        "members": jax.nn.one_hot(guess.slot, groups + 1),
        "prior": prior,
        "ablated": prior,
        "gains": jnp.zeros((groups, groups)),
        **action_effect.init(prior_key, batch),
    }


def _loss(
    params: Params, batch: Transitions, key: Array, parent: Parent
) -> tuple[Array, dict[str, Array]]:
    stop, dtype = jax.lax.stop_gradient, compute_dtype(parent.settings.precision)
    flow = BlockFlow(params["flow"], parent.mask, dtype)
    pair, log_det = flow.forward_and_log_det(jnp.stack([batch.before, batch.after]))
    members, targets = stop(params["members"])[:, :-1], batch.targets > 0
    flags = targets @ members.T > 0
    sees = _sees(params["members"].argmax(-1), causal_order(stop(params["gains"])), targets)
    shift = action_effect.shift(params, pair[0], batch.actions, flags)
    each = _nll(params["prior"], pair, flags, sees, shift, dtype)
    nll = each.sum(1).mean() - log_det[1].mean()

    chosen = (targets * (1 + jax.random.uniform(key, targets.shape))).argmax(1)
    cause = jax.nn.one_hot(chosen, targets.shape[1]) * targets
    is_hidden = (cause @ members.T > 0) & ~flags.T[..., None]
    ablated = _nll(params["ablated"], stop(pair), flags, sees & ~is_hidden, stop(shift), dtype)
    gains = stop(ablated - each) @ members
    misfit = cause[..., None] * ~targets[:, None] * (params["gains"] - gains[:, None]) ** 2
    # These terms train their own parameters, and are left out of the value that is reported.
    of_graph = ablated.sum(1).mean() + misfit.mean(0).sum() / 2
    return nll + (of_graph - stop(of_graph)), {"nll": nll}


def _blocks(params: Params, parent: Parent) -> Int[Array, " latent"]:
    slot = params["members"].argmax(-1)
    return jnp.where(slot == len(params["gains"]), -1, slot)


def _graph(params: Params, parent: Parent) -> Bool[Array, "cause effect"]:
    """Two blocks can act on each other only if one of them has several latents."""
    gains, is_wide = params["gains"], params["members"].sum(0)[:-1] > 1
    return (gains > _LEAST_GAIN) & ((gains > gains.T) | is_wide | is_wide[:, None])


def _optimiser(settings: LevelSettings, steps: int) -> optax.GradientTransformation:
    def decay(path: Path) -> float:
        return settings.weight_decay * (path[-1] in ("in", "hidden", "out"))

    return adamw(settings, steps, decay=decay)


ICITRIS = LevelKind(
    name="icitris",
    init=_init,
    loss=_loss,
    forward=CITRIS.forward,
    inverse=CITRIS.inverse,
    blocks=_blocks,
    uses_targets=True,
    uses_actions=True,
    settings={key: CITRIS.settings[key] for key in _SHARED},
    optimiser=_optimiser,
    splits_batches=True,
    instantaneous_graph=_graph,
)
"""The kind of level that also learns effects within a step (after Lippe et al., ICLR 2023).

Example:
    >>> hcrl.fit("log.csv", kind=hcrl.ICITRIS).levels[-1].instantaneous_graph
"""
