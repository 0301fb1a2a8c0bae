"""The optimiser and the length of training, from a config's section."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from hcrl.core.settings import Setting
from hcrl.training.stopping import Decay
from hcrl.training.trainer import PyTree

WARM_UP = 100
Path = tuple[str, ...]

_SETTINGS = {
    "steps": Setting(0, "limit on the steps of training"),
    "epochs": Setting(0, "limit on the passes over the data, rounded up to a hundred steps"),
    "batch_size": Setting(1, "examples in a step", least=1),
    "learning_rate": Setting(1.0, "the learning rate at its peak", above=0),
    "final_rate": Setting(0.0, "the share of the peak that the learning rate decays to"),
    "weight_decay": Setting(0.0, "AdamW's weight decay"),
    "clip": Setting(1.0, "limit on the gradient's global norm", above=0),
}
STOP_EARLY = Setting(
    True,
    "train for as long as the held-out loss improves, unless `steps` or `epochs` is set",
    unless=("steps", "epochs"),
)


def optimiser_settings(**defaults: float) -> dict[str, Setting]:
    """Those settings of the optimiser that are given a default.

    With both `steps` and `epochs`, 0 means no limit, and setting one lifts the other.
    """
    settings = {
        key: replace(_SETTINGS[key], default=_SETTINGS[key].parse(key, value))
        for key, value in defaults.items()
    }
    for key, other in (("steps", "epochs"), ("epochs", "steps")):
        if key in settings and other in settings:
            text = f"{settings[key].help}; 0 for none. Setting it lifts `{other}`"
            settings[key] = replace(settings[key], help=text, lifts=other)
        elif key in settings:
            settings[key] = replace(settings[key], least=1)
    return settings


def count_steps(config: ConfigDict, rows: int) -> int:
    """The earlier of the limits `steps` and `epochs`, the latter rounded up to a hundred steps."""
    by_epochs = 100 * math.ceil(config.epochs * rows / config.batch_size / 100)
    return min(limit for limit in (config.steps, by_epochs) if limit)


def stops_early(config: ConfigDict, usual: Mapping[str, int]) -> bool:
    """Whether the held-out loss decides, which it does only with the `usual` limits."""
    return config.stop_early and all(config[key] == value for key, value in usual.items())


def adamw(
    config: ConfigDict,
    steps: int | Decay,
    rate: Callable[[Path], float] = lambda path: 1.0,
    decay: Callable[[Path], float] = lambda path: 0.0,
) -> optax.GradientTransformation:
    """Clipped AdamW with a linear warm-up and a cosine decay to `final_rate` of the peak.

    `rate` multiplies the learning rate, and `decay` is the weight decay, of the parameter at a
    path of dict keys. Any of these numbers may be traced.
    """
    start, end = steps if isinstance(steps, Decay) else (0, steps)
    warm_up = WARM_UP if isinstance(steps, Decay) else min(WARM_UP, steps)

    def schedule(count: jax.Array) -> jax.Array:
        cosine = (1 + jnp.cos(jnp.pi * jnp.clip(count - start, 0, end - start) / (end - start))) / 2
        warm = jnp.minimum(1, (count + 1) / warm_up)
        return config.learning_rate * warm * (config.final_rate + (1 - config.final_rate) * cosine)

    def per_parameter(updates: PyTree, params: PyTree) -> PyTree:
        def one(keys: tuple, update: jax.Array, param: jax.Array) -> jax.Array:
            path = tuple(str(getattr(key, "key", key)) for key in keys)
            return rate(path) * (update + decay(path) * param)

        return jax.tree.map_with_path(one, updates, params)

    return optax.chain(
        # On one long vector, Adam is a few kernels instead of a few for every array.
        optax.flatten(optax.chain(optax.clip_by_global_norm(config.clip), optax.scale_by_adam())),
        optax.stateless(per_parameter),
        optax.scale_by_learning_rate(schedule),
    )
