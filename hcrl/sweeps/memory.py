"""How many seeds fit in memory at once."""

import math

import jax
from ml_collections import ConfigDict

from hcrl.data import Sequences
from hcrl.hercules.growing import INIT_ROWS
from hcrl.training.devices import memory_per_device

_ASSUMED_LATENTS = 32
# Arrays of a hidden layer's size that the backward pass keeps; a rough guess.
_KEPT = 8


def seed_bytes(config: ConfigDict, levels: tuple[Sequences, ...]) -> int:
    """An estimate of what one seed needs beyond the data that all seeds share."""
    autoencoder, level = config.autoencoder, config.level
    latents = autoencoder.latents or _ASSUMED_LATENTS
    passes = max(len(data.target_names) for data in levels) + 1 if level.prior == "made" else 2
    units = latents * (2 * level.flow_layers * level.flow_units + passes * level.prior_units)
    rows = max(map(len, levels))
    values = _KEPT * max(level.batch_size * level.draws, min(rows, INIT_ROWS) // 4) * units
    if not autoencoder.shared:
        values += 2 * rows * latents
        if autoencoder.kind == "conv":
            pixels = math.prod(levels[0].shape[:-1])
            maps = autoencoder.batch_size * pixels * autoencoder.channels * (autoencoder.blocks + 1)
            values = max(values, _KEPT * maps)
    return 4 * values


def wave_size(config: ConfigDict, levels: tuple[Sequences, ...]) -> int:
    """The config's `wave`, or as many seeds as fit in half of the devices' memory."""
    each = memory_per_device() // 2 // seed_bytes(config, levels)
    return config.wave or (jax.local_device_count() * each or 1)
