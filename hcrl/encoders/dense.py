"""For sensors and smooth images: principal components, and a network that starts as identity."""

import numpy as np
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Setting
from hcrl.data import Sequences
from hcrl.encoders.architecture import Architecture, Shape, Weights
from hcrl.encoders.encoder import MOST_LATENTS, Encoder, Fitted, Training
from hcrl.encoders.projection import fit_projection, project, unproject
from hcrl.encoders.reconstruction import fit_reconstruction
from hcrl.nets.dense import DenseAutoencoder

SETTINGS = {
    "latents": Setting(
        0,
        "how many latents there are. 0 lets `objects`, `scene` or a shared `dense` choose",
        most=MOST_LATENTS,
    ),
    "components": Setting(64, "`dense`: the principal components it sees", least=1),
    "units": Setting(96, "`dense`, `scene`: width of the hidden layers", least=1),
    "rate_weight": Setting(
        1.5e-3,
        "`dense`: the price of a nat in the latents, in shares of the variance; lower it to keep "
        "fainter variables",
    ),
    "noise": Setting(0.1, "standard deviation of the noise on the latents that the decoder gets"),
}


def _unproject(weights: Weights, components: np.ndarray, shape: Shape) -> np.ndarray:
    return unproject(weights["projection"], components).reshape(-1, *shape)


ARCHITECTURE = Architecture(
    fit_step=lambda x, settings: {"projection": fit_projection(x, settings.components)},
    step=lambda weights, x: project(weights["projection"], x),
    undo_step=_unproject,
    input_shape=lambda weights, shape: (len(weights["projection"]["axes"]),),
    network=lambda settings, inputs, latents, dtype: DenseAutoencoder(
        inputs[0], latents, settings.units, dtype
    ),
)


def _fit(data: Sequences, training: Training) -> Fitted:
    return fit_reconstruction(ARCHITECTURE, data, training)


def _check(data: Sequences, settings: ConfigDict) -> None:
    if not (settings.latents or (settings.shared and settings.noise)):
        raise InputError(
            "Only a shared dense autoencoder with noise can choose its own size. "
            "Set autoencoder.latents, for example to 32."
        )


DENSE = Encoder(
    name="dense",
    fit=_fit,
    encode=ARCHITECTURE.encode,
    decode=ARCHITECTURE.decode,
    settings=SETTINGS,
    check=_check,
    joins_sensors=True,
    architecture=lambda shape: ARCHITECTURE,
)
