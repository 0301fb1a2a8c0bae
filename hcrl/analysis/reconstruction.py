"""What the encoder loses of each variable, judged on the observations and not on the latents.

An intervention adds to the change between two observations. If the encoder holds the variable, the
reconstructions change with it, and what they leave unexplained changes no more than usual.
"""

import numpy as np
from scipy import ndimage

from hcrl.data import Sequences
from hcrl.data.records import unpack
from hcrl.encoders.backdrop import on_grid
from hcrl.encoders.projection import spread
from hcrl.hercules.autoencoder import Autoencoder

_MOST_STEPS, _FEWEST_STEPS, _STANDARD_ERRORS = 300, 10, 4.0
# Images are compared after this blur, in shares of their side. A small thing that jumps then
# changes them more than one that drifts, and a soft decoder is blamed less.
_BLUR = 1 / 16


def missed_shares(autoencoder: Autoencoder, data: Sequences, flags: np.ndarray) -> np.ndarray:
    """[block]: the share of its interventions' effect that the reconstructions lack.

    `flags` is [row, block]. The share is NaN where the observations show no clear effect.
    """
    at, shares = data.transitions, np.full(flags.shape[1], np.nan)
    count = flags[at].sum(1)
    calm = _changes(autoencoder, data, at[count == count.min()])
    for block, own in enumerate(flags[at].T):
        if own.sum() < _FEWEST_STEPS:
            continue
        moved = _changes(autoencoder, data, at[own & (count == count[own].min())])
        seen, missed = moved.mean(1) - calm.mean(1)
        error = np.sqrt(moved[0].var(0) / moved.shape[1] + calm[0].var(0) / calm.shape[1])
        # Of the images and the sensors, the part that shows it and misses least speaks.
        if (shows := seen > _STANDARD_ERRORS * error).any():
            shares[block] = (missed[shows] / seen[shows]).clip(0, 1).min()
    return shares


def _changes(autoencoder: Autoencoder, data: Sequences, rows: np.ndarray) -> np.ndarray:
    """[observed or unexplained, step, part]: the squared change in the steps that end at `rows`."""
    rows = spread(rows, _MOST_STEPS)
    observed = data.observations[np.concatenate([rows - 1, rows])]
    [decoded] = autoencoder.decode(autoencoder.encode(observed))
    parts = []
    for seen, made in zip(*(_comparable(autoencoder, x) for x in (observed, decoded)), strict=True):
        before, after = np.split(np.stack([seen, seen - made]), 2, axis=1)
        parts.append(np.square(after - before).sum(-1))
    return np.stack(parts, -1)


def _comparable(autoencoder: Autoencoder, observations: np.ndarray) -> list[np.ndarray]:
    """Blurred images and standardised sensors, each as [row, value]."""
    images, sensors = unpack(observations)
    parts = []
    if images is not None:
        frames = on_grid(images)
        width = _BLUR * max(frames.shape[1:3])
        parts.append(ndimage.gaussian_filter(frames, (0, width, width, 0)).reshape(len(frames), -1))
    if sensors is not None:
        parts.append(sensors / np.where(autoencoder.deviations > 0, autoencoder.deviations, np.inf))
    return parts
