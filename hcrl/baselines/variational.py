"""What sets one variational baseline apart from another, what they share, and their training."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hcrl.baselines.kind import widened
from hcrl.core.settings import Setting
from hcrl.hercules.kind import Params
from hcrl.nets.conv import to_unit_range
from hcrl.training.loop import Metrics, PyTree, Trainer
from hcrl.training.optimisers import adamw

# The posterior's log-scale starts at the first, and stays within the second of it.
_LOG_SCALE, _LOG_SCALE_REACH = -2.5, 4.0
_MEMORY = 0.95


class Pass(NamedTuple):
    """A batch of transitions after the encoder and the decoder. Frame 0 is the earlier one.

    Attributes:
        mean, log_scale: the Gaussian posterior, of which `sample` is a draw.
        error: the squared error of decoding `sample`, summed over an observation's `values`.
    """

    mean: Float[Array, "2 row latent"]
    log_scale: Float[Array, "2 row latent"]
    sample: Float[Array, "2 row latent"]
    error: Float[Array, "2 row"]
    values: int
    targets: Float[Array, "row group"]

    def misfit(self, deviation: Array | float) -> Float[Array, "2 row"]:
        """The negative log-likelihood under a Gaussian decoder, up to a constant."""
        return self.error / (2 * deviation**2) + self.values * jnp.log(deviation)

    def entropy(self) -> Float[Array, "2 row"]:
        return (self.log_scale + 0.5 * jnp.log(2 * jnp.pi * jnp.e)).sum(-1)

    def divergence(self, mean: Any = 0.0, log_scale: Any = 0.0) -> Float[Array, "2 row"]:
        """KL from the posterior to a diagonal Gaussian, by default the standard one."""
        ratio, gap = self.log_scale - log_scale, (self.mean - mean) * jnp.exp(-log_scale)
        return (0.5 * (jnp.exp(2 * ratio) + gap**2 - 1) - ratio).sum(-1)


class Objective(NamedTuple):
    """A method. Its functions get the section `vae` of the settings first.

    Attributes:
        settings: its own. `tuned` changes shared ones, and `paper` any under that preset.
        init: (settings, key, pass) -> params. A `flow` among them follows the encoder, and those
            under `free` learn at `free_rate` times the rate.
        loss: (settings, params, pass, key) -> the loss.
    """

    settings: Mapping[str, Setting]
    tuned: Mapping[str, float]
    paper: Mapping[str, float]
    init: Callable[[ConfigDict, Array, Pass], Params]
    loss: Callable[[ConfigDict, Params, Pass, Array], Array]


def prior_settings(units: int) -> dict[str, Setting]:
    return {
        "units": Setting(units, "width of the prior's networks", least=1),
        "layers": Setting(2, "their hidden layers", least=1),
    }


def leaky(x: Array) -> Array:
    return nn.leaky_relu(x, 0.2)


class Perceptron(nn.Module):
    """Its output starts at zero."""

    units: int
    layers: int
    outputs: int = 1
    activation: Callable[[Array], Array] = leaky

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for _ in range(self.layers):
            x = self.activation(nn.Dense(self.units)(x))
        return nn.Dense(self.outputs, kernel_init=nn.initializers.zeros)(x)


def one_per_latent(settings: ConfigDict) -> nn.Module:
    """Separate networks, from [latent, row, input] to [latent, row, 1]."""
    bank = nn.vmap(Perceptron, variable_axes={"params": 0}, split_rngs={"params": True})
    return bank(settings.units, settings.layers)


class State(NamedTuple):
    """`signal` is a running mean, for each latent, of its mean's variance less the posterior's."""

    params: PyTree
    statistics: PyTree
    opt_state: optax.OptState
    signal: Array


def vae_trainer(
    objective: Objective, network: nn.Module, settings: ConfigDict, steps: int, noise: float
) -> Trainer:
    """Train on rows (pairs [row, 2, ...], targets), with `noise` added to inputs that are codes."""
    tx = adamw(
        settings,
        steps,
        rate=lambda path: settings.free_rate if "free" in path else 1.0,
        decay=lambda path: settings.weight_decay * (path[-1] == "kernel"),
    )

    def through(module: nn.Module, rows: PyTree, key: Array) -> Pass:
        (pairs, targets), (noise_key, key) = rows, jax.random.split(key)
        x = pairs.swapaxes(0, 1).reshape(-1, *pairs.shape[2:])
        x = x + noise * jax.random.normal(noise_key, x.shape) if noise else x
        mean, raw = jnp.split(module.encode(x, train=True), 2, axis=-1)
        log_scale = _LOG_SCALE + _LOG_SCALE_REACH * jnp.tanh(raw / _LOG_SCALE_REACH)
        sample = mean + jnp.exp(log_scale) * jax.random.normal(key, mean.shape)
        gaps = module.decode(widened(sample), train=True) - (to_unit_range(x) if x.ndim > 2 else x)
        mean, log_scale, sample, gaps = (
            part.reshape(2, len(pairs), -1) for part in (mean, log_scale, sample, gaps)
        )
        return Pass(mean, log_scale, sample, jnp.square(gaps).sum(-1), x[0].size, targets)

    def init(key: Array, rows: PyTree) -> State:
        network_key, pass_key, key = jax.random.split(key, 3)
        batch, variables = network.init_with_output(network_key, rows, pass_key, method=through)
        statistics = dict(variables)
        params = {"network": statistics.pop("params"), "own": objective.init(settings, key, batch)}
        return State(params, statistics, tx.init(params), jnp.zeros(batch.mean.shape[-1]))

    def loss(params: PyTree, state: State, rows: PyTree, key: Array) -> tuple[Array, tuple]:
        variables = {"params": params["network"], **state.statistics}
        pass_key, key = jax.random.split(key)
        batch, statistics = network.apply(
            variables, rows, pass_key, method=through, mutable=list(state.statistics)
        )
        signal = batch.mean[1].var(0) - jnp.exp(2 * batch.log_scale[1]).mean(0)
        value = objective.loss(settings, params["own"], batch, key)
        return value, (statistics, signal, batch.error[1].mean())

    def step(state: State, rows: PyTree, key: Array) -> tuple[State, Metrics]:
        gradient = jax.value_and_grad(loss, has_aux=True)
        (value, (statistics, signal, error)), grads = gradient(state.params, state, rows, key)
        updates, opt_state = tx.update(grads, state.opt_state, state.params)
        params = optax.apply_updates(state.params, updates)
        signal = _MEMORY * state.signal + (1 - _MEMORY) * signal
        return State(params, statistics, opt_state, signal), {"loss": value, "error": error}

    return Trainer(init, step)
