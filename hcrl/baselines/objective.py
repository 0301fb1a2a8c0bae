"""What sets one variational baseline apart from another, and the parts that they share."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hcrl.core.settings import Setting
from hcrl.hercules.kind import Params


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
