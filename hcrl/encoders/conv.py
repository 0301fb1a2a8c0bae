"""The paper's convolutional autoencoder (HERCULES, Table 2). Tables get the dense one."""

import math

import numpy as np
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Setting
from hcrl.data import Sequences
from hcrl.encoders import dense
from hcrl.encoders.architecture import Architecture, Shape, Weights
from hcrl.encoders.encoder import Encoder, Fitted, Training
from hcrl.encoders.reconstruction import fit_reconstruction
from hcrl.nets.conv import ConvAutoencoder

SETTINGS = dense.SETTINGS | {
    "channels": Setting(64, "`conv`: channels of the hidden layers", least=1),
    "blocks": Setting(1, "`conv`: residual blocks at each size", least=1),
}

ARCHITECTURE = Architecture(
    fit_step=lambda images, settings: {},
    step=lambda weights, images: images,
    undo_step=lambda weights, outputs, shape: (outputs + 1) * 127.5,
    input_shape=lambda weights, shape: shape,
    network=lambda settings, shape, latents, dtype: ConvAutoencoder(
        shape, latents, settings.channels, settings.blocks, dtype
    ),
)


def _architecture(shape: Shape) -> Architecture:
    return ARCHITECTURE if len(shape) > 1 else dense.ARCHITECTURE


def _fit(data: Sequences, training: Training) -> Fitted:
    return fit_reconstruction(_architecture(data.shape), data, training)


def _encode(weights: Weights, x: np.ndarray, settings: ConfigDict) -> np.ndarray:
    return _architecture(x.shape[1:]).encode(weights, x, settings)


def _decode(weights: Weights, z: np.ndarray, settings: ConfigDict, shape: Shape) -> np.ndarray:
    return _architecture(shape).decode(weights, z, settings, shape)


def _check(data: Sequences, settings: ConfigDict) -> None:
    if not settings.latents:
        raise InputError(
            "The conv autoencoder cannot choose its own size. "
            "Set autoencoder.latents, for example to 32."
        )


def _activations(settings: ConfigDict, shape: Shape) -> int:
    return settings.batch_size * math.prod(shape[:-1]) * settings.channels * (settings.blocks + 1)


CONV = Encoder(
    name="conv",
    fit=_fit,
    encode=_encode,
    decode=_decode,
    settings=SETTINGS,
    check=_check,
    activations=_activations,
    architecture=_architecture,
)
