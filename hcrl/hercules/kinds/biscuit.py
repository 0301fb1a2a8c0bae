"""BISCUIT as a kind of level: variables from an action vector alone (Lippe et al., 2023).

Each variable has two mechanisms, and the action decides which one acts. The paper relaxes that
choice and anneals it; here the likelihood sums over both, so there is nothing to anneal.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.hercules.kind import LevelKind, Params, Parent, Transitions
from hcrl.hercules.kinds.allocation import allocate
from hcrl.nets.flow import BlockFlow

_LAYERS, _FLOW_UNITS, _PRIOR_UNITS, _GATE_UNITS = 4, 8, 16, 48
_CELLS, _PROBES = 32, 512
_STIFFNESS, _GATE_GAIN = 1e-3, 3.0
# A latent is a variable's if the action tells this many nats a step about its next value, and two
# are one variable's if their gates correlate this much.
_LEAST_INFORMATION, _SAME_GATE = 0.01, 0.8


def _init(key: Array, batch: Transitions, parent: Parent) -> Params:
    keys = jax.random.split(key, 8)
    pair, size = jnp.stack([batch.before, batch.after])[:, :, 0], len(parent.mask)
    flow = BlockFlow.init(keys[0], pair[1], parent.mask, layers=_LAYERS, units=_FLOW_UNITS, gain=0)
    unit = {"mean": batch.actions.mean(0), "scale": batch.actions.std(0) + 1e-6}
    actions = (batch.actions - unit["mean"]) / unit["scale"]
    moved = BlockFlow(flow, parent.mask).forward(pair)
    flow = BlockFlow.turn(flow, _first_guess(keys[1], moved, actions, parent))

    probes = _spread(len(actions), _PROBES)

    def normal(key: Array, *shape: int) -> Array:
        return jax.random.normal(key, shape) / jnp.sqrt(shape[-2])

    return {
        "flow": flow,
        "gate": {
            "in": 2 * normal(keys[2], actions.shape[1], _GATE_UNITS),
            "in_bias": jax.random.normal(keys[3], (_GATE_UNITS,)),
            "hidden": normal(keys[4], _GATE_UNITS, _GATE_UNITS),
            "out": jnp.zeros((_GATE_UNITS, size)),
            "out_bias": jnp.full(size, -0.5),
        },
        "prior": {
            "in": normal(keys[5], size, size, _PRIOR_UNITS),
            "in_bias": jnp.zeros((size, 1, _PRIOR_UNITS)),
            "hidden": normal(keys[6], size, _PRIOR_UNITS, _PRIOR_UNITS),
            "hidden_bias": jnp.zeros((size, 1, _PRIOR_UNITS)),
            "out": jnp.zeros((size, _PRIOR_UNITS, 4)),
            "out_bias": jnp.tile(jnp.array([0.0, 0.0, -0.7, 0.3]), (size, 1, 1)),
        },
        # Not trained: `blocks` judges the gates on these steps.
        "kept": unit | {"actions": batch.actions[probes], "pair": pair[:, probes]},
    }


def _spread(rows: int, count: int) -> np.ndarray:
    return np.arange(count) * rows // count


def _first_guess(key: Array, pair: Array, actions: Array, parent: Parent) -> Array:
    """Similar actions tend to move one variable, so cells of actions can stand in for targets."""
    nearest = ((actions[:, None] - actions[_spread(len(actions), _CELLS)]) ** 2).sum(-1).argmin(1)
    cells = parent._replace(
        slots=jnp.ones((len(parent.mask), _CELLS + 1), bool), sizes=jnp.ones(_CELLS, int)
    )
    return allocate(key, pair[0], pair[1], jax.nn.one_hot(nearest, _CELLS), cells).unmixing


def _gates(params: Params, actions: Float[Array, "row action"]) -> Float[Array, "row latent"]:
    """The logit of each latent's second mechanism."""
    gate, unit = params["gate"], jax.lax.stop_gradient(params["kept"])
    hidden = jnp.tanh((actions - unit["mean"]) / unit["scale"] @ gate["in"] + gate["in_bias"])
    return _GATE_GAIN * (jnp.tanh(hidden @ gate["hidden"]) @ gate["out"] + gate["out_bias"])


def _densities(params: Params, before: Array, after: Array) -> Float[Array, "2 row latent"]:
    """The log-density of each latent's next value under each of its mechanisms."""
    prior = params["prior"]
    hidden = jax.nn.silu(jnp.einsum("ri,liu->lru", before, prior["in"]) + prior["in_bias"])
    hidden = jax.nn.silu(hidden @ prior["hidden"] + prior["hidden_bias"])
    mean, log_scale = jnp.split((hidden @ prior["out"] + prior["out_bias"]).T, 2)
    return jax.scipy.stats.norm.logpdf(after, mean, jnp.exp(log_scale))


def _mixed(densities: Array, logits: Array) -> Array:
    return jnp.logaddexp(densities[0], densities[1] + logits) - jax.nn.softplus(logits)


def _loss(
    params: Params, batch: Transitions, key: Array, parent: Parent
) -> tuple[Array, dict[str, Array]]:
    pair = jnp.stack([batch.before, batch.after]).reshape(2, -1, len(parent.mask))
    moved, log_det = BlockFlow(params["flow"], parent.mask).forward_and_log_det(pair)
    logits = jnp.repeat(_gates(params, batch.actions), batch.after.shape[1], axis=0)
    nll = -_mixed(_densities(params, moved[0], moved[1]), logits).sum(1).mean() - log_det[1].mean()
    bend = sum((params["flow"]["affine"][name] ** 2).sum() for name in ("in", "hidden", "out"))
    return nll + _STIFFNESS * bend, {"nll": nll}


def _forward(params: Params, latents: Array, parent: Parent) -> Array:
    return BlockFlow(params["flow"], parent.mask).forward(latents)


def _inverse(params: Params, latents: Array, parent: Parent) -> Array:
    return BlockFlow(params["flow"], parent.mask).inverse(latents)


def _blocks(params: Params, parent: Parent) -> Array:
    """Latents that one pattern of actions moves form a block.

    Blocks are numbered by where their actions lie, so that seeds which agree use the same names.
    """
    kept, size = params["kept"], len(parent.mask)
    logits = _gates(params, kept["actions"])
    chance, densities = (
        jax.nn.sigmoid(logits),
        _densities(params, *_forward(params, kept["pair"], parent)),
    )
    blind = jax.scipy.special.logit(chance.mean(0))
    information = (_mixed(densities, logits) - _mixed(densities, blind)).mean(0)
    live = (information > _LEAST_INFORMATION) & parent.active
    alike = jnp.abs(jnp.nan_to_num(jnp.corrcoef(chance.T))) > _SAME_GATE
    alike = (alike & parent.mask & live) | jnp.eye(size, dtype=bool)
    leader = jnp.where(alike, information, -jnp.inf).argmax(1)
    is_leader = live & (leader[:, None] == jnp.arange(size)).any(0, where=live[:, None])
    rarer = jnp.where(blind > 0, 1 - chance, chance)
    slant = 0.37 ** jnp.arange(len(kept["mean"])) / kept["scale"]
    place = (kept["actions"] @ slant) @ rarer / rarer.sum(0)
    label = ((place < place[:, None]) & is_leader & parent.mask).sum(1)
    return jnp.where(live, label[leader], -1)


def _infer_targets(params: Params, batch: Transitions, parent: Parent) -> Array:
    """Whether the action set off the rarer of a latent's two mechanisms."""
    usual = (_gates(params, params["kept"]["actions"]) > 0).mean(0) > 0.5
    return (_gates(params, batch.actions) > 0) != usual


def _check(data: Sequences) -> None:
    if data.actions is None:
        raise InputError(
            f"{data.source} has no actions for BISCUIT to learn from. Name them with --actions "
            "(in an .npz or in Python, an array `actions`)."
        )


BISCUIT = LevelKind(
    name="biscuit",
    init=_init,
    loss=_loss,
    forward=_forward,
    inverse=_inverse,
    blocks=_blocks,
    uses_actions=True,
    check=_check,
    infer_targets=_infer_targets,
    failure_hint=(
        "The actions switch no latent between two mechanisms, which is all that BISCUIT learns "
        "from; it misses a force that acts at every step. Record steps with and without acting on "
        "each variable, mark them in do_NAME columns (in an .npz, `targets`), and fit that without "
        "--kind."
    ),
)
"""The kind of level that learns from actions alone (Lippe et al., UAI 2023).

Example:
    >>> run = hcrl.fit("robot.csv", kind=hcrl.BISCUIT)
"""
