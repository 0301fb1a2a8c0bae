"""No network: the latents are the sensors, standardised."""

from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.encoders.encoder import MOST_LATENTS, Encoder, Fitted
from hcrl.encoders.projection import fit_projection, project, unproject


def _check(data: Sequences, settings: ConfigDict) -> None:
    if data.images is not None or data.shape[0] > MOST_LATENTS:
        raise InputError(
            f"{data.source}: autoencoder.kind=none takes at most {MOST_LATENTS} sensors, and no "
            "images. Set autoencoder.kind=dense."
        )


NONE = Encoder(
    name="none",
    fit=lambda data, training: Fitted({"projection": fit_projection(data.observations, None)}),
    encode=lambda weights, sensors, settings: project(weights["projection"], sensors),
    decode=lambda weights, latents, settings, shape: unproject(weights["projection"], latents),
    check=_check,
)
