"""The default: `objects` for small things on a backdrop, and `dense` for all else."""

import numpy as np
from ml_collections import ConfigDict
from scipy import ndimage

from hcrl.data import Sequences
from hcrl.encoders.backdrop import behind, fit_backdrop, on_grid, scene_colours
from hcrl.encoders.dense import DENSE
from hcrl.encoders.encoder import Encoder
from hcrl.encoders.objects import LEAST_SIDE, OBJECTS
from hcrl.encoders.projection import principal_axes, spread

# In shares of a pixel's range, beyond the noise: what is not backdrop, and what is plain to see.
_FOREGROUND, _VISIBLE = 0.05, 0.1
_MOST_FOREGROUND, _SAMPLE_ROWS = 0.25, 2048


def _choose(data: Sequences, settings: ConfigDict) -> Encoder:
    """`objects` if frames are mostly backdrop, and principal components miss what is on it."""
    if data.images is None or min(data.shape[:2]) < LEAST_SIDE or not settings.shared:
        return DENSE
    backdrop, frames = fit_backdrop(data.images), on_grid(spread(data.images, _SAMPLE_ROWS))
    foreground = np.abs(frames - behind(backdrop, scene_colours(backdrop, frames))).max(-1)
    if (foreground > _FOREGROUND + backdrop["floor"]).mean() > _MOST_FOREGROUND:
        return DENSE
    seen, held = np.split(frames - frames.mean(0), [3 * len(frames) // 4])
    axes, _ = principal_axes(seen.reshape(len(seen), -1), settings.components)
    missed = held - (held.reshape(len(held), -1) @ axes.T @ axes).reshape(held.shape)
    # Over four pixels, so that noise and the edges of what is found count for little.
    worst = np.abs(ndimage.uniform_filter(missed, (1, 2, 2, 1))).max((1, 2, 3))
    return OBJECTS if np.median(worst) > _VISIBLE + backdrop["floor"] else DENSE


AUTO = DENSE._replace(name="auto", choose=_choose)
