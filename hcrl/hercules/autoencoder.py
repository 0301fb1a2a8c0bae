"""A trained encoder: level 0 of the hierarchy (HERCULES, Eq. 1)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.data.records import is_packed, pack
from hcrl.encoders.architecture import Shape, Weights, as_pixels
from hcrl.encoders.encoder import MOST_LATENTS, Encoder, Fitted, Training, check_storable
from hcrl.encoders.projection import fit_projection, in_blocks, project, spread, unproject
from hcrl.training.devices import compute_dtype
from hcrl.training.monitor import Monitor

# Among the weights: what standardises the sensors that pass by an encoder of images alone.
_BYPASS = "bypass"


@dataclass(frozen=True, eq=False)
class Autoencoder:
    """One copy that all seeds share, or one copy a seed.

    Attributes:
        config: the `autoencoder` section that it was trained with.
        shape, observation_names: as in `Sequences`.
        deviations: each sensor's standard deviation in training.
        weights, history, diverged: as in `Fitted`.
    """

    encoder: Encoder
    config: ConfigDict
    shape: Shape
    observation_names: tuple[str, ...]
    deviations: np.ndarray
    weights: Weights
    history: dict[str, np.ndarray]
    diverged: np.ndarray

    @property
    def copies(self) -> int:
        return len(self.diverged)

    @cached_property
    def latents(self) -> int:
        """How many latents it gives."""
        image = np.zeros((1, *self.shape), np.uint8) if len(self.shape) > 1 else None
        sensors = np.zeros((1, len(self.observation_names))) if self.observation_names else None
        return self._encode(0, pack(image, sensors)).shape[1]

    def pick(self, index: np.ndarray) -> "Autoencoder":
        """That of the seeds at these positions."""
        if self.copies == 1:
            return self
        own = self.weights["network"], self.history, self.diverged
        network, history, diverged = jax.tree.map(lambda leaf: leaf[index], own)
        weights = self.weights | {"network": network}
        return replace(self, weights=weights, history=history, diverged=diverged)

    def encode(self, observations: np.ndarray) -> np.ndarray:
        """Observations [rows, ...] to [copies, rows, latents]."""
        return np.stack([self._encode(copy, observations) for copy in range(self.copies)])

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """[seeds, rows, latents] to [seeds, rows, ...]: uint8 images, sensors, or both."""
        return np.stack([self._decode(seed % self.copies, z) for seed, z in enumerate(codes)])

    def _weights(self, copy: int) -> Weights:
        if "network" not in self.weights:
            return self.weights
        return self.weights | {"network": jax.tree.map(lambda x: x[copy], self.weights["network"])}

    @property
    def _has_bypass(self) -> bool:
        has_both = len(self.shape) > 1 and bool(self.observation_names)
        return has_both and not self.encoder.joins_sensors

    @jax.default_matmul_precision("highest")
    def _encode(self, copy: int, x: np.ndarray) -> np.ndarray:
        weights = self._weights(copy)

        def block(rows: np.ndarray) -> np.ndarray:
            return np.asarray(self.encoder.encode(weights, rows, self.config), np.float32)

        if not self._has_bypass:
            return in_blocks(block, x)
        return np.hstack([in_blocks(block, x["image"]), project(weights[_BYPASS], x["sensors"])])

    @jax.default_matmul_precision("highest")
    def _decode(self, copy: int, codes: np.ndarray) -> np.ndarray:
        weights, sensors = self._weights(copy), None
        if self._has_bypass:
            codes, standardised = np.hsplit(codes, [-len(self.observation_names)])
            sensors = unproject(weights[_BYPASS], standardised)
        x = np.asarray(self.encoder.decode(weights, codes, self.config, self.shape))
        return x if is_packed(x) or len(self.shape) == 1 else pack(as_pixels(x), sensors)


def check_autoencoder(encoder: Encoder, settings: ConfigDict, data: Sequences, groups: int) -> None:
    """Refuse, before any training, data that `encoder` cannot give enough latents."""
    seen = _seen_by(encoder, data)
    if encoder.check:
        encoder.check(seen, settings)
    if (data.observations[0] == spread(data.observations, 4096)).all():
        raise InputError(f"{data.source}: the observations never change. Check the recording.")
    limits = {"observation values a row": count_values(data.shape, data.observation_names)}
    bypassed = len(data.observation_names) - len(seen.observation_names)
    for key in ("latents", "components"):
        if key in encoder.settings:
            limits[f"{key} (autoencoder.{key})"] = (settings[key] or MOST_LATENTS) + bypassed
    for what, limit in limits.items():
        if limit < groups:
            raise InputError(
                f"{data.source}: {groups} groups are to be told apart with {limit} {what}. "
                "Each group needs one at least: use more, or leave targets out with --ignore."
            )


def count_values(shape: Shape, sensors: Sequence[str]) -> int:
    """The numbers in one observation."""
    return len(sensors) + (int(np.prod(shape)) if len(shape) > 1 else 0)


def fit_autoencoder(
    encoder: Encoder,
    data: Sequences,
    config: ConfigDict,
    seeds: Sequence[int],
    variables: int,
    monitor: Monitor,
) -> Autoencoder:
    """Train on `data`, in which at least `variables` things vary."""
    settings, seen = config.autoencoder, _seen_by(encoder, data)
    seeds = [settings.seed] if settings.shared else seeds
    training = Training(settings, seeds, variables, compute_dtype(config.precision), monitor)
    autoencoder = assemble(encoder, settings, data, encoder.fit(seen, training))
    if autoencoder.latents > MOST_LATENTS:
        raise InputError(
            f"The encoder {encoder.name!r} gives {autoencoder.latents} latents, with any sensors "
            f"beside its images, and a level takes at most {MOST_LATENTS}. Give it fewer."
        )
    return autoencoder


def assemble(
    encoder: Encoder, settings: ConfigDict, data: Sequences, fitted: Fitted
) -> Autoencoder:
    """The autoencoder of weights that were learnt from `data`."""
    weights = check_storable(fitted.weights, f"The fit of the encoder {encoder.name!r}")
    weights, deviations = jax.tree.map(np.asarray, weights), np.zeros(0)
    if data.sensors is not None:
        scaling = fit_projection(data.sensors, None)
        deviations = scaling["scale"]
        if _is_bypassed(encoder, data):
            weights[_BYPASS] = scaling
    return Autoencoder(
        encoder=encoder,
        config=settings,
        shape=data.shape,
        observation_names=tuple(data.observation_names),
        deviations=deviations,
        weights=weights,
        history=dict(fitted.history),
        diverged=np.asarray(fitted.diverged),
    )


def _is_bypassed(encoder: Encoder, data: Sequences) -> bool:
    return is_packed(data.observations) and not encoder.joins_sensors


def _seen_by(encoder: Encoder, data: Sequences) -> Sequences:
    if not _is_bypassed(encoder, data):
        return data
    return replace(data, observations=data.observations["image"], observation_names=())
