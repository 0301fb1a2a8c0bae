"""For small things on a backdrop: the scene's colours, where things are, and how they look.

A keypoint autoencoder follows what moves. What it leaves, such as a lamp or a digit in a fixed
place, is linear and gets principal components. A direction is kept if it changes held-out frames.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict
from scipy import ndimage

from hcrl.core.blocks import in_padded_blocks
from hcrl.core.errors import InputError
from hcrl.core.settings import Setting
from hcrl.data import Sequences
from hcrl.encoders import dense
from hcrl.encoders.architecture import Shape, Weights
from hcrl.encoders.backdrop import behind, fit_backdrop, off_grid, on_grid, scene_colours
from hcrl.encoders.encoder import Encoder, Fitted, Training
from hcrl.encoders.projection import in_blocks, principal_axes, spread
from hcrl.nets.sprites import Sprites
from hcrl.training.devices import exact_jit

OWN_SETTINGS = {
    "keypoints": Setting(12, "`objects`: the most things that it can follow", least=1, most=64),
    "looks": Setting(2, "`objects`: the numbers for each one's appearance", least=1, most=16),
    "keypoint_steps": Setting(2500, "`objects`: steps of training, on 16 frames each", least=1),
    "least_change": Setting(
        0.05,
        "`objects`: a direction is kept if one deviation of it changes a frame by this much, in "
        "squared pixel ranges; a lamp of one pixel has about 0.2",
    ),
}
_SETTINGS = {"latents": dense.SETTINGS["latents"], **OWN_SETTINGS}
# A thing moves if it travels this many times its own width.
_LEAST_TRAVEL = 1.25
LEAST_SIDE = 16
_BATCH, _LOOK_NOISE, _LOOK_PRICE, _SPRITE_SHARE = 16, 0.1, 0.05, 0.28
# The error is also taken after these blurs, in shares of the side, with these weights.
_BLURS = (1 / 16, 4.0), (3 / 16, 12.0)
_HELD_EVERY, _SAMPLE_ROWS, _JACOBIAN_ROWS, _MOST_COMPONENTS, _ROWS_AT_ONCE = 10, 4096, 128, 24, 256


def _network(backdrop: Weights, settings: ConfigDict) -> Sprites:
    shape = backdrop["still"].shape
    side = 2 * int(_SPRITE_SHARE * max(shape[:2]) / 2) + 1
    return Sprites(shape, settings.keypoints, settings.looks, side, float(backdrop["floor"]))


@cache
def _compiled(network: Sprites, method: str) -> Callable[..., Array]:
    return exact_jit(partial(network.apply, method=method))


def _apply(weights: Weights, settings: ConfigDict, method: str, rows: np.ndarray) -> np.ndarray:
    function = _compiled(_network(weights["backdrop"], settings), method)
    params = jax.device_put(weights["network"]["sprites"])
    return in_padded_blocks(partial(function, params), rows, _ROWS_AT_ONCE)


def _parts(weights: Weights, images: np.ndarray, settings: ConfigDict) -> list[np.ndarray]:
    """The scene's colours, the keypoints' codes, and the pixels that those leave unexplained."""
    frames = on_grid(images)
    colours = scene_colours(weights["backdrop"], frames)
    foreground = frames - behind(weights["backdrop"], colours)
    codes = _apply(weights, settings, "encode", foreground)
    rest = foreground - _apply(weights, settings, "decode", codes)
    return [colours, codes, rest.reshape(len(rest), -1)]


def _encode(weights: Weights, images: np.ndarray, settings: ConfigDict) -> np.ndarray:
    (colours, codes, rest), own = _parts(weights, images, settings), weights["network"]
    features = np.hstack([codes, (rest - own["rest"]["mean"]) @ own["rest"]["axes"].T])
    return np.hstack([colours, (features - own["mean"]) @ own["reduce"]])


def _decode(weights: Weights, z: np.ndarray, settings: ConfigDict, shape: Shape) -> np.ndarray:
    backdrop, own = weights["backdrop"], weights["network"]
    colours, z = np.hsplit(z, [len(backdrop["effects"])])
    codes, components = np.hsplit(z @ own["expand"] + own["mean"], [-len(own["rest"]["axes"])])
    rest = (components @ own["rest"]["axes"] + own["rest"]["mean"]).reshape(len(z), -1)
    change = behind(backdrop, colours) + _apply(weights, settings, "decode", codes)
    return off_grid(change + rest.reshape(change.shape), shape) + weights["detail"]


def _train_keypoints(backdrop: Weights, images: np.ndarray, training: Training) -> Fitted:
    network = _network(backdrop, training.settings)

    def blur(side: int, share: float) -> np.ndarray:
        deviation = share * max(network.shape[:2])
        return ndimage.gaussian_filter1d(np.eye(side, dtype="f4"), deviation, mode="constant")

    def foreground(batch: tuple[Array, Array]) -> Array:
        return batch[0] / 255 - behind(backdrop, batch[1])

    def loss(params: Any, batch: tuple[Array, Array], key: Array) -> tuple[Array, dict]:
        codes = jnp.asarray(network.apply(params, x := foreground(batch), method="encode"))
        looks = codes.reshape(len(x), network.keypoints, -1)[..., 2:]
        noise = jnp.pad(jax.random.normal(key, looks.shape), ((0, 0), (0, 0), (2, 0)))
        noisy = codes + _LOOK_NOISE * noise.reshape(codes.shape)
        gaps = jnp.asarray(network.apply(params, noisy, method="decode")) - x
        total = error = jnp.square(gaps).sum() / len(x)
        for share, weight in _BLURS:  # These lead a keypoint to a thing that it does not touch.
            rows, columns = (blur(side, share) for side in network.shape[:2])
            blurred = jnp.einsum("ah,rhwc,bw->rabc", rows, gaps, columns)
            total += weight * jnp.square(blurred).sum() / len(x)
        nats = 0.5 * jnp.log1p(looks.var(0) / _LOOK_NOISE**2).sum()
        return total + _LOOK_PRICE * nats, {"error": error}

    frames = in_blocks(lambda part: (255 * on_grid(part)).round().astype(np.uint8), images)
    colours = in_blocks(lambda part: scene_colours(backdrop, on_grid(part)), images)
    length = {"steps": training.settings.keypoint_steps, "epochs": 0, "batch_size": _BATCH}
    own = training._replace(settings=ConfigDict({**training.settings, **length, "weight_decay": 0}))
    return own.minimise(
        lambda key, rows: network.init(key, foreground(rows)), loss, (frames, colours)
    )


def _of_what_moves(weights: Weights, held: np.ndarray, settings: ConfigDict) -> Weights:
    """The keypoint network, with blank sprites for things that travel less than they are wide.

    Those are linear in the pixels, so principal components hold them more exactly.
    """
    params = weights["network"]["sprites"]["params"]
    codes = _parts(weights, held, settings)[1].reshape(len(held), settings.keypoints, -1)
    mixture = np.concatenate([np.ones_like(codes[..., :1]), codes[..., 2:]], -1)
    energy = np.square(np.einsum("rka,kastc->rkstc", mixture, params["sprites"])).sum(-1) + 1e-12

    def variance(places: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Of places [point, keypoint, 2], under weights [point, keypoint]."""
        weight = weight[..., None] / weight.sum(0)[:, None]
        return (weight * (places - (weight * places).sum(0)) ** 2).sum((0, 2))

    grid = np.indices(energy.shape[2:]).reshape(2, -1).T[:, None]
    width = variance(grid, energy.sum(0).reshape(settings.keypoints, -1).T)
    moves = variance(codes[..., :2], energy.sum((2, 3))) > _LEAST_TRAVEL**2 * width
    return {"params": params | {"sprites": params["sprites"] * moves[:, None, None, None, None]}}


def _directions(weights: Weights, held: np.ndarray, settings: ConfigDict, least: int) -> Weights:
    """Whitened directions of the codes and the components, by how much they change a frame."""
    colours, codes, rest = _parts(weights, held, settings)
    axes, deviations = principal_axes(rest - rest.mean(0), _MOST_COMPONENTS)
    features = np.hstack([codes, (rest - rest.mean(0)) @ axes.T]).astype(np.float64)
    variances, turn = np.linalg.eigh(np.cov(features.T))
    spreads = np.sqrt(variances.clip(1e-10))

    network, params = _network(weights["backdrop"], settings), weights["network"]["sprites"]

    def frame(code: Array) -> Array:
        return jnp.asarray(network.apply(params, code[None], method="decode")).ravel()

    def metric(code: Array) -> Array:
        slope = jax.jacfwd(frame)(code)
        return slope.T @ slope

    # The components' axes are orthonormal, so their metric is the identity.
    whole, size = np.eye(features.shape[1]), codes.shape[1]
    sample = spread(codes, _JACOBIAN_ROWS)
    whole[:size, :size] = exact_jit(lambda each: jax.lax.map(metric, each).mean(0))(sample)
    changes, order = np.linalg.eigh((turn * spreads).T @ whole @ (turn * spreads))
    # The last component is noise, whose others are never much stronger.
    floor = settings.least_change + 2 * deviations[-1] ** 2
    count = settings.latents - colours.shape[1] if settings.latents else (changes > floor).sum()
    kept = order[:, ::-1][:, : max(count, least - colours.shape[1], 1)]
    found = {"mean": features.mean(0), "reduce": turn / spreads @ kept}
    found |= {"expand": (turn * spreads @ kept).T, "rest": {"mean": rest.mean(0), "axes": axes}}
    return jax.tree.map(lambda leaf: np.ascontiguousarray(leaf, np.float32), found)


def _fit(data: Sequences, training: Training) -> Fitted:
    images = data.observations
    is_held = np.arange(len(images)) % _HELD_EVERY == 0
    backdrop = fit_backdrop(images)
    trained, history, diverged = _train_keypoints(backdrop, images[~is_held], training)
    sprites = jax.tree.map(lambda leaf: leaf[0], trained["network"])
    weights = {"backdrop": backdrop, "network": {"sprites": sprites}}
    held = spread(images[is_held], _SAMPLE_ROWS)
    weights["network"]["sprites"] = sprites = _of_what_moves(weights, held, training.settings)
    own = {"sprites": sprites, **_directions(weights, held, training.settings, training.variables)}
    sample = spread(images, _ROWS_AT_ONCE)
    detail = np.median(sample - off_grid(on_grid(sample), data.shape), 0).astype(np.float32)
    network = jax.tree.map(lambda leaf: leaf[None], own)
    return Fitted({"backdrop": backdrop, "detail": detail, "network": network}, history, diverged)


def _check(data: Sequences, settings: ConfigDict) -> None:
    if data.images is None or min(data.shape[:2]) < LEAST_SIDE or not settings.shared:
        raise InputError(
            f"{data.source}: autoencoder.kind=objects takes images of {LEAST_SIDE} pixels a side "
            "or more, and is shared by all seeds. Set autoencoder.kind=dense."
        )


OBJECTS = Encoder("objects", _fit, _encode, _decode, _SETTINGS, _check)
