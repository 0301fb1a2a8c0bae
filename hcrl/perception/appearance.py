"""Each object's colour, shape, material and spot, from a head on frozen ResNet-18 features.

`python -m experiments.perception.looks` makes the head's weights.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import softmax

from hcrl.nets.resnet import ResNet18
from hcrl.perception.backbones import Backbone, head
from hcrl.perception.scene import LOOKS
from hcrl.training.devices import exact_jit

WEIGHTS = "looks.npz"
# A crop's side in pixels, and in radii of its object.
SIDE, REACH = 64, 3.0
_VIEWS, _BATCH, _WIDTH, _CLEAR = 12, 24, 192, 1.3


class Looks(nn.Module):
    """The logits of each of `LOOKS`."""

    @nn.compact
    def __call__(self, features: Float[Array, "n feature"]) -> dict[str, Array]:
        x = nn.gelu(nn.Dense(_WIDTH)(features))
        x += nn.gelu(nn.Dense(_WIDTH)(nn.LayerNorm()(x)))
        return {look: nn.Dense(len(values), name=look)(x) for look, values in LOOKS.items()}


def crop(frame: np.ndarray, x: float, y: float, radius: float) -> np.ndarray:
    """[SIDE, SIDE, 3] around an object. The frame's edge is repeated outwards."""
    import cv2

    side = max(round(REACH * radius), 4)
    window = cv2.getRectSubPix(frame, (side, side), (float(x), float(y)))
    method = cv2.INTER_AREA if side > SIDE else cv2.INTER_CUBIC
    return cv2.resize(window, (SIDE, SIDE), interpolation=method)


@exact_jit
def _features(variables: Any, crops: jax.Array) -> jax.Array:
    def pooled(x: jax.Array, margin: int, cells: int) -> jax.Array:
        """[crop, cell, pixel, channel] of the middle."""
        side = (x.shape[1] - 2 * margin) // cells
        x = x[:, margin : x.shape[1] - margin, margin : x.shape[1] - margin]
        x = x.reshape(len(x), cells, side, cells, side, -1).swapaxes(2, 3)
        return x.reshape(len(x), cells**2, side**2, -1)

    maps: Any = ResNet18(3).apply(variables, crops)
    pixels = crops / 255
    parts = [
        pooled(maps[0], 3, 1).mean(2),
        pooled(maps[0], 3, 1).max(2) / 3,
        pooled(maps[0], 6, 1).mean(2),
        pooled(maps[1], 1, 2).mean(2),
        pooled(maps[2], 0, 2).mean(2),
        8 * (pooled(pixels, 17, 5).mean(2) - 0.45),
        8 * (pixels[:, :: SIDE - 1].mean((1, 2)) - 0.45),
    ]
    colours = pooled(pixels, 17, 3).mean(2)
    chroma = (colours - jnp.roll(colours, 1, -1)) / (colours.max(-1, keepdims=True) + 0.1)
    return jnp.concatenate([each.reshape(len(crops), -1) for each in (*parts, 6 * chroma)], 1)


def features(resnet: Backbone, crops: np.ndarray) -> np.ndarray:
    whole = np.resize(crops, (len(crops) + -len(crops) % _BATCH, *crops.shape[1:]))
    batches = np.split(whole, len(whole) // _BATCH)
    return np.concatenate([_features(resnet.variables, each) for each in batches])[: len(crops)]


@cache
def _program() -> Any:
    return exact_jit(Looks().apply)


def clear_views(circles: np.ndarray, size: tuple[int, int]) -> list[np.ndarray]:
    """For each object, frames in which it is whole and apart, spread over its time in view.

    `circles` is [frame, object, (x, y, radius)] in pixels, and NaN where an object is unseen.
    """
    places, radii = circles[..., :2], circles[..., 2]
    gaps = np.linalg.norm(places[:, :, None] - places[:, None], axis=-1)
    gaps = gaps / (radii[:, :, None] + radii[:, None]) + 9 * np.eye(radii.shape[1])
    margins = np.minimum(places, np.subtract(size, 1) - places).min(-1) / radii
    room = np.minimum(np.nan_to_num(gaps, nan=9).min(-1), margins).clip(max=_CLEAR)
    views = []
    for own in room.T:
        frames = np.flatnonzero(own >= np.nanquantile(own, 0.8) - 0.05)
        views.append(frames[np.linspace(0, len(frames) - 1, _VIEWS).round().astype(int)])
    return views


def looks_of(
    resnet: Backbone, frames: Iterable[np.ndarray], circles: np.ndarray, size: tuple[int, int]
) -> dict[str, np.ndarray]:
    """The probabilities [object, value] of each of `LOOKS`, from the mean logits of its views."""
    views = np.array(clear_views(circles, size))
    crops = np.zeros((*views.shape, SIDE, SIDE, 3), np.uint8)
    for number, frame in zip(range(views.max() + 1), frames, strict=False):
        for own, view in np.argwhere(views == number):
            crops[own, view] = crop(frame, *circles[number, own])
    variables, found = head(WEIGHTS, resnet), features(resnet, np.concatenate(crops))
    logits = [_program()(variables, each) for each in np.split(found, len(views))]
    return {look: softmax([np.mean(each[look], 0) for each in logits], -1) for look in LOOKS}
