"""Training the encoder that the committed tables of the scenes were measured with.

hcrl has retired it, and only opens its runs.
"""

from functools import partial

import numpy as np
from ml_collections import ConfigDict

from experiments.hercules.contrastive import fit_contrastive
from hcrl.encoders.encoder import Encoder
from hcrl.encoders.glimpse import ARCHITECTURE, GLIMPSE, Glimpse, take_views
from hcrl.encoders.projection import principal_axes, spread

# Each view's share of the components. The close view's place takes three more.
_SHARES = {"overview": 0.38, "colour": 0.11, "value": 0.19, "saturation": 0.32}
_SAMPLE_ROWS = 8192


def fit_glimpse(images: np.ndarray, components: int) -> Glimpse:
    """Components are scaled halfway to equal variance, so that fine detail counts too."""
    sample = take_views(spread(images, _SAMPLE_ROWS))
    ends = np.round(np.cumsum([0, *_SHARES.values()]) * (components - 3)).astype(int)
    place = sample["place"]
    glimpse = {"place": (place.mean(0), np.eye(3), place.std(0) / 2 + 1e-4)}
    for name, count in zip(_SHARES, np.diff(ends), strict=True):
        mean = sample[name].mean(0)
        axes, deviations = principal_axes(sample[name] - mean, count)
        glimpse[name] = mean, axes, np.sqrt(deviations * deviations[0]) / 2 + 1e-4
    # Laid out as a restored run has them, so that both round alike.
    stored = partial(np.ascontiguousarray, dtype=np.float32)
    return {
        name: dict(zip(("mean", "axes", "scale"), map(stored, parts), strict=True))
        for name, parts in glimpse.items()
    }


_ARCHITECTURE = ARCHITECTURE._replace(
    fit_step=lambda images, settings: {"glimpse": fit_glimpse(images, settings.components)}
)
_TRAINABLE = GLIMPSE._replace(fit=partial(fit_contrastive, _ARCHITECTURE), check=None)


def own_encoder(config: ConfigDict) -> Encoder | None:
    """The encoder that `config` names, if hcrl cannot train it."""
    return _TRAINABLE if config.autoencoder.kind == GLIMPSE.name else None
