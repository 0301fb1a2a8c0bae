"""The default: the simplest encoder whose kind of model explains held-out frames."""

import numpy as np
from ml_collections import ConfigDict
from scipy import ndimage

from hcrl.data import Sequences
from hcrl.data.groups import find_groups
from hcrl.encoders.backdrop import LEAST_FLOOR, behind, fit_backdrop, on_grid, scene_colours
from hcrl.encoders.dense import DENSE
from hcrl.encoders.encoder import Encoder
from hcrl.encoders.figure import outlines
from hcrl.encoders.objects import LEAST_SIDE, OBJECTS
from hcrl.encoders.projection import principal_axes, spread
from hcrl.encoders.scene import SCENE

# In shares of a pixel's range, beyond the noise: what is not backdrop, and what is plain to see.
_FOREGROUND, _VISIBLE = 0.05, 0.1
_MOST_FOREGROUND, _SAMPLE_ROWS, _OUTLINED_ROWS = 0.25, 2048, 512
# One thing has this share of what stands out. A sprite leaves this share of a rigid one, at most.
_ONE_THING, _RIGID = 0.75, 0.05


def _missed(frames: np.ndarray, components: int) -> np.ndarray:
    """What the principal components of the other frames leave of the last quarter."""
    seen, held = np.split(frames - frames.mean(0), [3 * len(frames) // 4])
    axes, _ = principal_axes(seen.reshape(len(seen), -1), components)
    return held - (held.reshape(len(held), -1) @ axes.T @ axes).reshape(held.shape)


def _largest_things(foreground: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's largest connected thing, centred, and its share of the frame's mask."""
    things, shares, middle = np.zeros_like(foreground), [], np.array(masks.shape[1:]) / 2
    for row in np.flatnonzero(masks.any((1, 2))):
        labels, _ = ndimage.label(ndimage.binary_dilation(masks[row]))
        areas = np.bincount(labels[masks[row]])
        thing = foreground[row] * (labels == areas.argmax())[..., None]
        centre = ndimage.center_of_mass(np.linalg.norm(thing, axis=-1))
        things[row] = ndimage.shift(thing, (*(middle - centre), 0), order=1)
        shares.append(areas.max() / areas.sum())
    return things, np.array(shares or [0.0])


def _changes_form(things: np.ndarray, looks: int) -> bool:
    """Whether a sprite with `looks` components fails. The blur hides where pixels' edges fall."""
    things = ndimage.gaussian_filter(things, (0, 0.8, 0.8, 0))
    missed = np.square(_missed(things, looks)).mean((1, 2, 3))
    return np.median(missed) > _RIGID * np.square(things).mean()


def _choose(data: Sequences, settings: ConfigDict) -> Encoder:
    """`dense` unless principal components miss something on a backdrop that is plain to see."""
    if data.images is None or min(data.shape[:2]) < LEAST_SIDE or not settings.shared:
        return DENSE
    frames = on_grid(spread(data.images, _SAMPLE_ROWS))
    # Over four pixels, so that noise and the edges of what is found count for little.
    missed = ndimage.uniform_filter(_missed(frames, settings.components), (1, 2, 2, 1))
    excess = np.median(np.abs(missed).max((1, 2, 3))) - _VISIBLE
    if excess <= LEAST_FLOOR or excess <= (backdrop := fit_backdrop(data.images))["floor"]:
        return DENSE
    foreground = frames - behind(backdrop, scene_colours(backdrop, frames))
    # `scene` leans on the targets to give each variable its latents.
    if find_groups(data):
        masks = outlines(backdrop, spread(frames, _OUTLINED_ROWS))
        things, shares = _largest_things(spread(foreground, _OUTLINED_ROWS), masks)
        is_one_thing = np.median(shares) > _ONE_THING and masks.mean() < _MOST_FOREGROUND
        if is_one_thing and _changes_form(things, settings.looks):
            return SCENE
    is_foreground = np.abs(foreground).max(-1) > _FOREGROUND + backdrop["floor"]
    return DENSE if is_foreground.mean() > _MOST_FOREGROUND else OBJECTS


AUTO = DENSE._replace(name="auto", choose=_choose)
