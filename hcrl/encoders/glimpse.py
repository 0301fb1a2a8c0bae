"""What stored runs of the retired encoder `glimpse` need to encode and decode.

It gave a dense network the principal components of a coarse view of the frame, and of a close one
about the pixels that differ most from the frame's mean colour.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from hcrl.core.blocks import in_padded_blocks
from hcrl.core.errors import InputError
from hcrl.encoders import conv, dense
from hcrl.encoders.architecture import Architecture
from hcrl.encoders.encoder import Encoder
from hcrl.encoders.figure import ticks
from hcrl.nets.dense import ResidualAutoencoder
from hcrl.training.devices import exact_jit

Glimpse = dict[str, Any]
_OVERVIEW, _CLOSE = 16, 20
# The close view reaches this many deviations of the salient pixels to each side.
_REACH = 3.4
_DARK, _ROWS_AT_ONCE = 0.05, 256


def _resample(
    planes: Float[Array, "c h w"], rows: Float[Array, " H"], columns: Float[Array, " W"]
) -> Float[Array, "c H W"]:
    """Read `planes` at evenly spaced places, through filters as wide as the coarser grid."""

    def filters(places: Array, pixels: int) -> Array:
        width = jnp.maximum(jnp.hypot(places[1] - places[0], 2 / pixels), 1e-6)
        gaps = places.clip(-1, 1)[:, None] - ticks(pixels)
        weights = jnp.maximum(1 - (gaps / width) ** 2, 0) ** 2
        return weights / weights.sum(1, keepdims=True)

    return filters(rows, planes.shape[1]) @ planes @ filters(columns, planes.shape[2]).T


def _extremes(x: Float[Array, "3 h w"]) -> tuple[Array, Array]:
    return jnp.minimum(jnp.minimum(x[0], x[1]), x[2]), jnp.maximum(jnp.maximum(x[0], x[1]), x[2])


def _place(x: Float[Array, "3 h w"]) -> Float[Array, " 3"]:
    """The mean row and column of the salient pixels, and their deviation."""
    light = jnp.log(x + _DARK)
    salience = jnp.square(light - light.mean((1, 2), keepdims=True)).sum(0) ** 3 + 1e-12
    profiles = salience.sum(1) / salience.sum(), salience.sum(0) / salience.sum()
    means = [each @ ticks(len(each)) for each in profiles]
    variances = [p @ (ticks(len(p)) - mean) ** 2 for p, mean in zip(profiles, means, strict=True)]
    return jnp.array([*means, jnp.sqrt(sum(variances) / 2)])


def _views(image: UInt8[Array, "h w 3"]) -> dict[str, Array]:
    """Value and saturation show an object's form whatever its hue."""
    x = jnp.moveaxis(image, -1, 0).astype(jnp.float32) / 255
    (least, value), place = _extremes(x), _place(x)
    saturation = (value - least) / (value + 0.02)
    planes = jnp.concatenate([x, value[None], saturation[None] ** 2])
    close = _resample(planes, *(place[:2, None] + _REACH * place[2] * ticks(_CLOSE)))
    overview = _resample(x, ticks(_OVERVIEW), ticks(_OVERVIEW))
    views = {"overview": overview, "colour": close[:3], "value": close[3], "saturation": close[4]}
    return {name: view.ravel() for name, view in views.items()} | {"place": place}


def _image(views: dict[str, Array], shape: tuple[int, ...]) -> Float[Array, "h w 3"]:
    """Lay the close view over the overview. Its colours lend their hues to the sharper planes."""
    colour = views["colour"].reshape(3, _CLOSE, _CLOSE)
    value, squared = (views[name].reshape(_CLOSE, _CLOSE) for name in ("value", "saturation"))
    least, most = _extremes(colour)
    chroma = jnp.sqrt(squared.clip(0, 1)) * (value + 0.02)
    close = value - chroma * (most - colour) / (most - least + 1e-3)
    place, grid = views["place"], [ticks(side) for side in shape[:2]]
    reach = _REACH * jnp.maximum(place[2], 1e-3)
    rows, columns = ((each - place[axis]) / reach for axis, each in enumerate(grid))
    fades = [(8 * (1 - jnp.abs(places))).clip(0, 1) for places in (rows, columns)]
    inside = jnp.outer(fades[0], fades[1])
    overview = _resample(views["overview"].reshape(3, _OVERVIEW, _OVERVIEW), *grid)
    return jnp.moveaxis(inside * _resample(close, rows, columns) + (1 - inside) * overview, 0, -1)


@cache
def _compiled(function: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
    """Map `function(row, *arguments)`. A CPU takes one frame at a time, which fits its cache."""
    batch = None if jax.default_backend() == "cpu" else _ROWS_AT_ONCE
    return exact_jit(
        lambda rows: jax.lax.map(lambda row: function(row, *arguments), rows, batch_size=batch)
    )


def take_views(images: np.ndarray) -> dict[str, np.ndarray]:
    return in_padded_blocks(_compiled(_views), images, _ROWS_AT_ONCE)


def look(glimpse: Glimpse, images: np.ndarray) -> np.ndarray:
    """[rows, height, width, 3] images to [rows, components] float32."""

    def block(rows: np.ndarray) -> np.ndarray:
        views = jax.device_get(_compiled(_views)(rows))
        ordered = sorted(glimpse.items())
        return np.hstack([(views[k] - v["mean"]) @ v["axes"].T / v["scale"] for k, v in ordered])

    return in_padded_blocks(block, images, _ROWS_AT_ONCE)


def paint(glimpse: Glimpse, components: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """[rows, components] back to images from 0 to 255."""
    ordered = dict(sorted(glimpse.items()))
    ends = np.cumsum([len(view["scale"]) for view in ordered.values()])

    def block(rows: np.ndarray) -> np.ndarray:
        parts = zip(ordered.items(), np.split(rows, ends[:-1], axis=1), strict=True)
        views = {k: (x * v["scale"]) @ v["axes"] + v["mean"] for (k, v), x in parts}
        return 255 * np.asarray(_compiled(_image, shape)(views))

    return in_padded_blocks(block, components, _ROWS_AT_ONCE)


def _refuse(*_: object) -> NoReturn:
    raise InputError("autoencoder.kind=glimpse is retired. Leave it out, or set it to scene.")


ARCHITECTURE = Architecture(
    fit_step=_refuse,
    step=lambda weights, images: look(weights["glimpse"], images),
    undo_step=lambda weights, components, shape: paint(weights["glimpse"], components, shape),
    input_shape=lambda weights, _: (sum(len(v["scale"]) for v in weights["glimpse"].values()),),
    network=lambda settings, inputs, latents, dtype: ResidualAutoencoder(
        inputs[0], latents, settings.units, settings.blocks, dtype
    ),
)
GLIMPSE = Encoder(
    name="glimpse",
    fit=_refuse,
    encode=ARCHITECTURE.encode,
    decode=ARCHITECTURE.decode,
    settings=dense.SETTINGS | {"blocks": conv.SETTINGS["blocks"]},
    check=_refuse,
    joins_sensors=True,
)
