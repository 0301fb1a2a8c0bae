"""A trained autoencoder: level 0 of the hierarchy (HERCULES, Eq. 1)."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from ml_collections import ConfigDict

from hcrl.data.records import pack, unpack
from hcrl.hercules.glimpse import count_components, look, paint
from hcrl.hercules.projection import project, unproject
from hcrl.nets.conv import ConvAutoencoder
from hcrl.nets.dense import DenseAutoencoder, ResidualAutoencoder
from hcrl.training.devices import exact_jit

_VALUES_AT_ONCE = 2**20


def make_network(
    config: ConfigDict, shape: tuple[int, ...], width: int, dtype: DTypeLike = jnp.float32
) -> nn.Module:
    """The network for inputs of `shape`: images, or a vector of principal components."""
    if len(shape) > 1:
        return ConvAutoencoder(shape, width, config.channels, config.blocks, dtype)
    if config.kind == "glimpse":
        return ResidualAutoencoder(shape[0], width, config.units, config.blocks, dtype)
    return DenseAutoencoder(shape[0], width, config.units, dtype)


def prepare(weights: dict[str, Any], observations: np.ndarray) -> np.ndarray:
    """What the fixed steps make of some rows. Components of sensors follow those of images."""
    if "sensors" in weights:
        images, sensors = map(np.asarray, unpack(observations))
        of_images = {name: step for name, step in weights.items() if name != "sensors"}
        return np.hstack([prepare(of_images, images), project(weights["sensors"], sensors)])
    if "projection" in weights:
        return project(weights["projection"], observations)
    return look(weights["glimpse"], observations) if "glimpse" in weights else observations


@cache
def _compiled(network: nn.Module, method: str) -> Any:
    return exact_jit(partial(network.apply, method=method))


@dataclass(frozen=True, eq=False)
class Autoencoder:
    """One copy that all seeds share, or one copy a seed.

    Attributes:
        shape, observation_names: as in `Sequences`.
        weights: may hold a `projection` or a `glimpse`, and a `network` with leaves [copies, ...]
            and `used`, which marks its latents that are kept; the others are decoded as 0.
            Sensors beside images have a projection of their own, `sensors`.
        history, diverged: as the training loop returns them, for each copy.
    """

    config: ConfigDict
    shape: tuple[int, ...]
    observation_names: tuple[str, ...]
    weights: dict[str, Any]
    history: dict[str, np.ndarray]
    diverged: np.ndarray

    @property
    def latents(self) -> int:
        return int(self.weights["used"].sum()) if "network" in self.weights else self.shape[0]

    def encode(self, observations: np.ndarray) -> np.ndarray:
        """Observations [rows, ...] to [copies, rows, latents]."""
        x, weights = prepare(self.weights, observations), self.weights
        if "network" not in weights:
            return x[None]
        codes = [self._apply("encode", copy, x) for copy in range(len(self.diverged))]
        return np.stack(codes)[..., weights["used"]]

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """[seeds, rows, latents] to [seeds, rows, ...]: uint8 images, sensors, or both."""
        x, weights, sensors = codes, self.weights, None
        if "network" in weights:
            wide = np.zeros((*codes.shape[:2], len(weights["used"])), np.float32)
            wide[..., weights["used"]] = codes
            x = np.stack(
                [self._apply("decode", i % len(self.diverged), z) for i, z in enumerate(wide)]
            )
        if "sensors" in weights:
            x, own = np.split(x, [-len(weights["sensors"]["axes"])], axis=-1)
            sensors = unproject(weights["sensors"], own)
        if "glimpse" in weights:
            x = paint(weights["glimpse"], x.reshape(-1, x.shape[-1]), self.shape)
        else:
            x = unproject(weights["projection"], x) if "projection" in weights else (x + 1) * 127.5
        x = x.reshape(*codes.shape[:2], *self.shape)
        if x.ndim == 3:
            return x
        return pack(np.nan_to_num(x).round().clip(0, 255).astype(np.uint8), sensors)

    def _apply(self, method: str, copy: int, rows: np.ndarray) -> np.ndarray:
        """Run the network on padded blocks of one size, which compile once."""
        weights, inputs = self.weights, self.shape
        if "projection" in weights:
            inputs = weights["projection"]["axes"].shape[:1]
        elif "glimpse" in weights:
            inputs = (count_components(weights["glimpse"]),)
        if "sensors" in weights:
            inputs = (inputs[0] + len(weights["sensors"]["axes"]),)
        function = _compiled(make_network(self.config, inputs, len(weights["used"])), method)
        variables = jax.tree.map(lambda leaf: jnp.asarray(leaf[copy]), weights["network"])
        size = int(np.clip(_VALUES_AT_ONCE // np.prod(inputs), 1, 1024))
        blocks = (np.arange(i, i + size).clip(max=len(rows) - 1) for i in range(0, len(rows), size))
        return np.concatenate([np.asarray(function(variables, rows[b])) for b in blocks])[
            : len(rows)
        ]
