"""For colour images of one object: a wide and a close view, and a network that learns from time."""

from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.encoders import conv, dense
from hcrl.encoders.architecture import Architecture
from hcrl.encoders.contrastive import fit_contrastive
from hcrl.encoders.encoder import Encoder, Fitted, Training
from hcrl.encoders.views import count_components, fit_glimpse, look, paint
from hcrl.nets.dense import ResidualAutoencoder

_FEWEST_COMPONENTS = 16

ARCHITECTURE = Architecture(
    fit_step=lambda images, settings: {"glimpse": fit_glimpse(images, settings.components)},
    step=lambda weights, images: look(weights["glimpse"], images),
    undo_step=lambda weights, components, shape: paint(weights["glimpse"], components, shape),
    input_shape=lambda weights, shape: (count_components(weights["glimpse"]),),
    network=lambda settings, inputs, latents, dtype: ResidualAutoencoder(
        inputs[0], latents, settings.units, settings.blocks, dtype
    ),
)


def _fit(data: Sequences, training: Training) -> Fitted:
    return fit_contrastive(ARCHITECTURE, data, training)


def _check(data: Sequences, settings: ConfigDict) -> None:
    if data.shape[2:] != (3,):
        raise InputError(
            f"{data.source}: autoencoder.kind=glimpse takes RGB images, but an observation has "
            f"shape {data.shape}. Use the preset quick, which takes any."
        )
    if settings.components < _FEWEST_COMPONENTS:
        raise InputError(f"A glimpse needs autoencoder.components of {_FEWEST_COMPONENTS} or more.")


GLIMPSE = Encoder(
    name="glimpse",
    fit=_fit,
    encode=ARCHITECTURE.encode,
    decode=ARCHITECTURE.decode,
    settings=dense.SETTINGS | {"blocks": conv.SETTINGS["blocks"]},
    check=_check,
    joins_sensors=True,
    architecture=lambda shape: ARCHITECTURE,
)
