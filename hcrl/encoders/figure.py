"""A frame as figure and ground: the thing that stands out from the backdrop, and all else.

The figure is cut out, centred and scaled, and its form is kept apart from its colour. So its
shape and pose show alike wherever it is. The ground is a ratio to the backdrop, in which shadows
and pools of light show alike on any floor. Every view is a fixed function of one frame.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hcrl.core.blocks import in_padded_blocks
from hcrl.encoders.backdrop import Backdrop, off_grid, on_grid, scene_colours
from hcrl.training.devices import exact_jit

Views = dict[str, Any]
GRID = 128
_FORM, _TINT, _GROUND = 24, 12, 24
# The close view reaches this many deviations of the figure to each side.
_REACH = 2.8
_DARK, _ROWS_AT_ONCE = 0.05, 256


def ticks(count: int) -> Array:
    """The centres of `count` pixels on an axis from -1 to 1."""
    return (2 * jnp.arange(count) + 1) / count - 1


def _resample(
    planes: Float[Array, "c h w"], rows: Float[Array, " H"], columns: Float[Array, " W"]
) -> Float[Array, "c H W"]:
    """Read `planes` at evenly spaced places, through a triangle as wide as the coarser grid."""

    def filters(places: Array, pixels: int) -> Array:
        width = jnp.maximum(places[1] - places[0], 2 / pixels)
        weights = jnp.maximum(1 - jnp.abs(places.clip(-1, 1)[:, None] - ticks(pixels)) / width, 0)
        return weights / weights.sum(1, keepdims=True)

    return filters(rows, planes.shape[1]) @ planes @ filters(columns, planes.shape[2]).T


def _place(weights: Float[Array, "h w"]) -> Float[Array, " 3"]:
    """The mean row and column, and the log of the deviation about them."""
    profiles = weights.sum(1) / weights.sum(), weights.sum(0) / weights.sum()
    means = [each @ ticks(len(each)) for each in profiles]
    variances = [p @ (ticks(len(p)) - mean) ** 2 for p, mean in zip(profiles, means, strict=True)]
    return jnp.array([*means, jnp.log(sum(variances) / 2 + 1 / len(weights) ** 2) / 2])


def _from_centre(place: Float[Array, " 3"], shape: tuple[int, ...]) -> list[Array]:
    """Each row's and each column's place in the close view, which spans -1 to 1."""
    return [(ticks(shape[axis]) - place[axis]) / (_REACH * jnp.exp(place[2])) for axis in (0, 1)]


def _still(backdrop: Backdrop, scene: Array) -> Float[Array, "c h w"]:
    """The frame with nothing in it, lifted so that ratios to it stay moderate."""
    still, effects = (jnp.moveaxis(backdrop[key], -1, -3) for key in ("still", "effects"))
    return (still + sum(map(jnp.multiply, scene, effects))).clip(0) + _DARK


def _mask(ratio: Float[Array, "c h w"]) -> Float[Array, "h w"]:
    """From 0 to 1: the pixels that have about half of the frame's highest contrast, or more."""
    contrast = jnp.sqrt(sum(plane**2 for plane in ratio) + 1e-8)
    high = (contrast**5).sum() / (contrast**4).sum() + 0.01
    return (2.5 * contrast / high - 0.75).clip(0, 1)


def _patches(ground: Float[Array, "c h w"]) -> tuple[Array, Array]:
    """Where the ground is lighter than the backdrop and where darker, and the colours there."""
    places, colours = [], []
    for change in (ground.mean(0), -ground.mean(0)):
        weights = change.clip(0) ** 2 + 1e-7
        places.append(_place(weights))
        colours.append((ground * weights).sum((1, 2)) / weights.sum())
    return jnp.concatenate(places), jnp.concatenate(colours)


def _outline(backdrop: Backdrop, x: Float[Array, "c h w"], scene: Array) -> Float[Array, "h w"]:
    return _mask(jnp.log((x + _DARK) / _still(backdrop, scene)))


def _views(backdrop: Backdrop, x: Float[Array, "c h w"], scene: Array) -> Views:
    mask = _mask(ratio := jnp.log((x + _DARK) / _still(backdrop, scene)))
    place = _place(weights := mask**2 + 1e-7)
    for _ in range(2):  # Let go of specks that lie far from the rest.
        rows, columns = (jnp.exp(-((0.8 * each) ** 4)) for each in _from_centre(place, mask.shape))
        place = _place(near := weights * jnp.outer(rows, columns))
    colour = x.reshape(len(x), -1) @ near.ravel() / near.sum()
    window = place[:2, None] + _REACH * jnp.exp(place[2]) * ticks(_FORM)
    close = _resample(jnp.concatenate([mask[None], mask * x]), *window)
    shade = jnp.tensordot(colour, close[1:], 1) / (colour @ colour + 1e-3)
    tint = _resample(close[1:] - colour[:, None, None] * shade, ticks(_TINT), ticks(_TINT))

    rows, columns = (jnp.abs(each) < 1 for each in _from_centre(place, mask.shape))
    ground = _resample(ratio * (1 - mask * jnp.outer(rows, columns)), *[ticks(_GROUND)] * 2)
    patches, patch_colours = _patches(ground)
    return {
        "scene": scene,
        "place": place,
        "colour": colour,
        "form": jnp.stack([close[0], shade]).ravel(),
        "tint": tint.ravel(),
        "light": ground.mean(0).ravel(),
        "hues": _resample(ground - ground.mean(0), *[ticks(_GROUND // 2)] * 2).ravel(),
        "patches": patches,
        "patch_colours": patch_colours,
    }


def _frame(backdrop: Backdrop, views: Views) -> Float[Array, "h w c"]:
    """Lay the figure over the ground."""
    still = _still(backdrop, views["scene"])

    def planes(name: str, side: int, places: list[Array]) -> Array:
        return _resample(views[name].reshape(-1, side, side), *places)

    whole = [ticks(side) for side in still.shape[1:]]
    ratio = planes("light", _GROUND, whole) + planes("hues", _GROUND // 2, whole)
    close = _from_centre(views["place"], still.shape[1:])
    inside = jnp.outer(jnp.abs(close[0]) < 1, jnp.abs(close[1]) < 1)
    mask, shade = inside * planes("form", _FORM, close)
    tint = planes("tint", _TINT, close)
    figure = (views["colour"][:, None, None] * shade + tint) / mask.clip(0.1)
    # A form that is decoded from latents is soft, and its outline lies at about one half.
    cover = (2 * mask - 0.5).clip(0, 1)
    return jnp.moveaxis((1 - cover) * (still * jnp.exp(ratio) - _DARK) + cover * figure, 0, -1)


@cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Map `function(backdrop, *row)`. A CPU takes one frame at a time, which fits its cache."""
    batch = None if jax.default_backend() == "cpu" else _ROWS_AT_ONCE

    def mapped(backdrop: Backdrop, *rows: Any) -> Any:
        return jax.lax.map(lambda row: function(backdrop, *row), rows, batch_size=batch)

    return exact_jit(mapped)


def _of_frames(function: Callable[..., Any], backdrop: Backdrop, frames: np.ndarray) -> Any:
    step = max(1, min(frames.shape[1:3]) // 16)
    scene = scene_colours(backdrop, frames[:, step // 2 :: step, step // 2 :: step])
    return _compiled(function)(backdrop, np.moveaxis(frames, -1, 1), scene)


def outlines(backdrop: Backdrop, frames: np.ndarray) -> np.ndarray:
    """[row, height, width]: whether a pixel stands out, for frames on the backdrop's grid."""
    return np.asarray(_of_frames(_outline, backdrop, frames)) > 0.5


def take_views(backdrop: Backdrop, images: np.ndarray) -> Views:
    """Each view [row, value] of uint8 images, before a backdrop on the grid of side `GRID`."""
    return in_padded_blocks(
        lambda rows: _of_frames(_views, backdrop, on_grid(rows, GRID)), images, _ROWS_AT_ONCE
    )


def join_views(backdrop: Backdrop, views: Views, shape: tuple[int, ...]) -> np.ndarray:
    """The images of `shape`, from 0 to 255, that have these views."""
    frames = in_padded_blocks(lambda rows: _compiled(_frame)(backdrop, rows), views, _ROWS_AT_ONCE)
    return off_grid(frames, shape, GRID)
