"""For sensors and smooth images: principal components, and a network that starts as identity."""

from dataclasses import replace

import jax
import numpy as np
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Setting
from hcrl.data import Sequences
from hcrl.encoders.architecture import Architecture, Shape, Weights
from hcrl.encoders.encoder import MOST_LATENTS, Encoder, Fitted, Training
from hcrl.encoders.faint import faint_latents, fit_faint, unrelated_sensors
from hcrl.encoders.projection import fit_projection, project, unproject
from hcrl.encoders.reconstruction import fit_reconstruction
from hcrl.nets.dense import DenseAutoencoder
from hcrl.training.loop import HEALTHY

_MOST_ROWS = 30_000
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
    settings = training.settings
    if data.images is not None or settings.latents:
        return fit_reconstruction(ARCHITECTURE, data, training)
    # In a wide table, pure noise would take the place of other components.
    if data.shape[0] > settings.components and not (is_noise := unrelated_sensors(data)).all():
        x = data.observations
        data = replace(data, observations=np.where(is_noise, x.mean(0), x))
    fitted = fit_reconstruction(ARCHITECTURE, data, training)
    if fitted.diverged[0] != HEALTHY:
        return fitted
    return fitted._replace(weights=_with_faint(fitted.weights, data, training))


def _with_faint(weights: Weights, data: Sequences, training: Training) -> Weights:
    """Add any faint variables. Each takes the place of a silent latent, if one was kept."""
    data, settings = data.take(slice(_MOST_ROWS)), training.settings
    own = weights | {"network": jax.tree.map(lambda leaf: leaf[0], weights["network"])}
    codes = ARCHITECTURE.encode(own, data.observations, settings)
    is_live = codes.std(0) > 2 * settings.noise
    x, live, decoded, gaps = _evidence(own, data.observations, codes, is_live, settings)
    if (faint := fit_faint(x, live, decoded, gaps, data.transitions)) is None:
        return weights
    stays = is_live | (np.cumsum(~is_live) > len(faint["loadings"]))
    used = np.array(weights["used"])
    used[used] = stays
    return weights | {"used": used, "faint": faint | {"is_live": is_live[stays]}}


def _evidence(
    weights: Weights, x: np.ndarray, codes: np.ndarray, is_live: np.ndarray, settings: ConfigDict
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The first arguments of `fit_faint`."""
    scaling = {key: weights["projection"][key] for key in ("mean", "scale")}
    made = ARCHITECTURE.decode(weights, codes * is_live, settings, x.shape[1:])
    seen, decoded = project(scaling, x).astype(float), project(weights["projection"], made)
    return seen, codes[:, is_live].astype(float), decoded, seen - project(scaling, made)


def _encode(weights: Weights, x: np.ndarray, settings: ConfigDict) -> np.ndarray:
    codes = ARCHITECTURE.encode(weights, x, settings)
    if not (faint := weights.get("faint")):
        return codes
    seen, live, decoded, _ = _evidence(weights, x, codes, faint["is_live"], settings)
    return np.hstack([codes, faint_latents(faint, seen, live, decoded)])


def _decode(weights: Weights, z: np.ndarray, settings: ConfigDict, shape: Shape) -> np.ndarray:
    if not (faint := weights.get("faint")):
        return ARCHITECTURE.decode(weights, z, settings, shape)
    codes, more = np.hsplit(z, [-len(faint["loadings"])])
    added = more @ faint["loadings"] * weights["projection"]["scale"]
    return np.asarray(ARCHITECTURE.decode(weights, codes, settings, shape) + added)


def _check(data: Sequences, settings: ConfigDict) -> None:
    if not (settings.latents or (settings.shared and settings.noise)):
        raise InputError(
            "Only a shared dense autoencoder with noise can choose its own size. "
            "Set autoencoder.latents, for example to 32."
        )


DENSE = Encoder(
    name="dense",
    fit=_fit,
    encode=_encode,
    decode=_decode,
    settings=SETTINGS,
    check=_check,
    joins_sensors=True,
    architecture=lambda shape: ARCHITECTURE,
)
