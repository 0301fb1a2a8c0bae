"""What an encoder is, and what it is given to learn with."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
import optax
from flax.core import FrozenDict
from jax.typing import DTypeLike
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Setting
from hcrl.data import Sequences
from hcrl.encoders.architecture import Architecture, Shape, Weights
from hcrl.training.loop import HEALTHY, Metrics, PyTree, minimise, train
from hcrl.training.monitor import Monitor
from hcrl.training.optimisers import adamw, count_steps
from hcrl.training.stopping import Decay

MOST_LATENTS = 256
ENCODER_LIMITS = {"steps": 6000, "epochs": 0}


class Fitted(NamedTuple):
    """What an encoder's `fit` returns.

    Attributes:
        weights: a dict of arrays, nested at will. Those under "network" have a leading axis with
            a copy for each seed. All seeds share the rest.
        history: [copy, step] for each metric.
        diverged: the step at which each copy diverged, or -1.
    """

    weights: Weights
    history: Mapping[str, np.ndarray] = FrozenDict()
    diverged: Sequence[int] | np.ndarray = (HEALTHY,)


class Training(NamedTuple):
    """What an encoder's `fit` is given beside the data.

    Attributes:
        settings: the `autoencoder` section of the config, with the encoder's own keys.
        seeds: one for each copy to train.
        variables: how many variables the data's targets name.
        dtype: what hidden layers should multiply in.
        monitor: shows progress and keeps the checkpoints of one training loop.
    """

    settings: ConfigDict
    seeds: Sequence[int]
    variables: int
    dtype: DTypeLike
    monitor: Monitor

    def minimise(
        self,
        init: Callable[[jax.Array, PyTree], PyTree],
        loss: Callable[[PyTree, PyTree, jax.Array], tuple[jax.Array, Metrics]],
        rows: PyTree,
        **fixed: PyTree,
    ) -> Fitted:
        """Train with hcrl's loop, for every seed, with the optimiser that the settings describe.

        Args:
            init: (key, batch) -> the parameters of one seed.
            loss: (params, batch, key) -> (loss, further scalar metrics by name).
            rows: arrays [row, ...] to draw batches from.
            fixed: further weights, which are stored as they are.

        Returns:
            The weights `fixed`, and the trained parameters under "network".
        """
        settings = self.settings
        steps = count_steps(settings, len(jax.tree.leaves(rows)[0]))
        trainer = minimise(init, loss, optimiser(settings, steps))
        state, history, diverged = train(
            lambda _: trainer,
            rows,
            self.seeds,
            steps=steps,
            batch_size=settings.batch_size,
            monitor=self.monitor,
        )
        return Fitted({**fixed, "network": state.params}, history, diverged)


class Encoder(NamedTuple):
    """A way to turn observations into latents and back. Write it for one seed.

    Observations are sensors [row, sensor], or uint8 images [row, height, width, channel].

    Attributes:
        name: identifies the encoder in `autoencoder.kind` and in a saved run.
        fit: (data, training) -> Fitted. `training.minimise` runs hcrl's loop.
        encode: (weights, observations, settings) -> [row, latent], with one seed's weights.
        decode: (weights, latents, settings, shape of an observation) -> observations, in their
            own units. hcrl rounds images.
        settings: its own keys of the section `autoencoder`.
        check: (data, settings) raises `InputError` for what it cannot learn from.
        version: raise it when stored weights no longer fit the code. Older runs are then refused.
        joins_sensors: whether it takes images with sensors as records (`hcrl.data.with_sensors`).
            If not, it gets the images, and hcrl adds each sensor, standardised, to its latents.
        activations: (settings, shape) -> the values in one hidden layer of a training step, if
            they are many. A sweep sizes its waves by them.
        architecture: shape -> its network, if the variational baselines may train that.
        choose: (data, settings) -> the encoder that is to stand in for this one on that data.

    Example:
        >>> centred = hcrl.Encoder(
        ...     name="centred",
        ...     fit=lambda data, training: hcrl.Fitted({"mean": data.observations.mean(0)}),
        ...     encode=lambda weights, x, settings: x - weights["mean"],
        ...     decode=lambda weights, z, settings, shape: z + weights["mean"],
        ... )
        >>> run = hcrl.fit("log.csv", encoder=centred)
    """

    name: str
    fit: Callable[[Sequences, Training], Fitted]
    encode: Callable[[Weights, np.ndarray, ConfigDict], np.ndarray | jax.Array]
    decode: Callable[[Weights, np.ndarray, ConfigDict, Shape], np.ndarray | jax.Array]
    settings: Mapping[str, Setting] = FrozenDict()
    check: Callable[[Sequences, ConfigDict], None] | None = None
    version: int = 1
    joins_sensors: bool = False
    activations: Callable[[ConfigDict, Shape], int] | None = None
    architecture: Callable[[Shape], Architecture] | None = None
    choose: Callable[[Sequences, ConfigDict], "Encoder"] | None = None


def optimiser(settings: ConfigDict, steps: int | Decay) -> optax.GradientTransformation:
    """AdamW, with weight decay on the kernels of flax layers."""
    return adamw(settings, steps, decay=lambda path: settings.weight_decay * (path[-1] == "kernel"))


def check_storable(weights: Weights, origin: str) -> Weights:
    """Only dicts of arrays can be saved without running code to restore them."""
    paths = [path for path, _ in jax.tree.leaves_with_path(weights)]
    keys = [getattr(key, "key", None) for path in paths for key in path]
    if not keys or not all(isinstance(key, str) and "/" not in key for key in keys):
        raise InputError(
            f"{origin} must give a dict of arrays, or of such dicts, with at least one array and "
            "with keys that are text without '/'."
        )
    return weights
