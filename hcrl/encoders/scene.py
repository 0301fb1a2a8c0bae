"""For a thing that moves, turns and changes its look: fixed views, and a loss over time.

Each group of level 1 has a share of the latents, which reads only the views that the group's
interventions change. Given more, it would fill with other variables, and learn frames by heart.
"""

from collections.abc import Callable
from functools import cache, partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array
from ml_collections import ConfigDict

from hcrl.core.blocks import in_padded_blocks
from hcrl.core.errors import InputError
from hcrl.core.settings import Setting
from hcrl.data import Sequences
from hcrl.data.groups import find_groups, group_targets
from hcrl.encoders import dense
from hcrl.encoders.architecture import Shape, Weights
from hcrl.encoders.backdrop import fit_backdrop, off_grid, on_grid
from hcrl.encoders.eigenmaps import fit_eigenmaps, interpolate, nearest
from hcrl.encoders.encoder import Encoder, Fitted, Training
from hcrl.encoders.figure import GRID, join_views, take_views
from hcrl.encoders.objects import LEAST_SIDE
from hcrl.encoders.projection import principal_axes, spread
from hcrl.encoders.pruning import choose_directions
from hcrl.encoders.shares import Frames, Shares, responses, shares_trainer
from hcrl.nets.dense import Residual
from hcrl.training.devices import exact_jit
from hcrl.training.loop import train
from hcrl.training.monitor import Monitor

OWN_SETTINGS = {"scene_steps": Setting(3000, "`scene`: steps of training, for each half", least=1)}
_SETTINGS = {key: dense.SETTINGS[key] for key in ("latents", "units", "noise")} | OWN_SETTINGS
# Each view's principal components, and the deviation of the first. With none it is standardised.
_VIEWS = {
    "form": (96, 0.8),
    "tint": (24, 1.0),
    "light": (48, 1.4),
    "hues": (24, 1.0),
    "place": (0, 1.5),
    **dict.fromkeys(("colour", "scene", "patches", "patch_colours"), (0, 1.0)),
}
# What a share needs to read a view: a centroid, for one, depends on the form.
_WITH = {
    "form": ("maps",),
    "place": ("maps", "patches"),
    **dict.fromkeys(("light", "hues", "patches"), ("light", "patches", "place")),
}
# The form is decoded from the training frames with the nearest latents, and these by a network.
_DECODED = "tint", "light", "hues", "place", "colour", "scene"
_BORROWED, _MAP_SCALE = ("form", "maps"), 0.2
# A view of less variance than this, in squared pixel ranges, is not scaled up in full.
_FAINT = 0.02
_VARIABLES_WITHOUT_TARGETS, _LATENTS_A_VARIABLE, _LAST_SHARE = 4, 3, 4
# In shares of the noise that the shares' own decoder gets, since the kept latents are scaled down.
_DECODER_NOISE = 0.2
_SAMPLE_ROWS, _ROWS_AT_ONCE = 4096, 1024


def _fit_projection(x: np.ndarray, components: int, deviation: float) -> Weights:
    """Components are scaled halfway to equal variance, so that fine detail counts too."""
    if components:
        axes, deviations = principal_axes(x - x.mean(0), components)
        scale = np.sqrt(deviations * deviations[0]) + _FAINT
    else:
        axes, scale = np.eye(x.shape[1]), np.hypot(x.std(0), _FAINT)
    return _stored({"mean": x.mean(0), "axes": axes, "scale": scale / deviation})


def _stored(weights: Weights) -> Weights:
    """Laid out as a restored run has them, so that both round alike."""
    return jax.tree.map(partial(np.ascontiguousarray, dtype=np.float32), weights)


def _components(weights: Weights, images: np.ndarray) -> dict[str, np.ndarray]:
    def block(rows: np.ndarray) -> dict[str, np.ndarray]:
        views, found = take_views(weights["backdrop"], images[rows]), weights["views"]
        return {k: (views[k] - v["mean"]) @ v["axes"].T / v["scale"] for k, v in found.items()}

    parts = map(block, np.array_split(np.arange(len(images)), -(-len(images) // _SAMPLE_ROWS)))
    return jax.tree.map(lambda *each: np.concatenate(each), *parts)


def choose_reads(response: np.ndarray) -> np.ndarray:
    """[group, view]: a group reads the views that it moves most, compared with the other groups."""
    relative = response / np.maximum(response.max(0), 0.25 * response.max() + 1e-9)
    return relative >= 0.5 * relative.max(1, keepdims=True)


def _network(weights: Weights, settings: ConfigDict, dtype: DTypeLike = jnp.float32) -> Shares:
    seen = ([name for name, on in zip(_VIEWS, row, strict=True) if on] for row in weights["reads"])
    reads = ({*names, *(more for n in names for more in _WITH.get(n, ()))} for names in seen)
    outputs = sum(len(weights["views"][name]["scale"]) for name in ("form", *_DECODED))
    widths = tuple(weights["widths"].tolist())
    return Shares(
        tuple(tuple(sorted(each)) for each in reads), widths, outputs, settings.units, dtype
    )


def _decoder(outputs: int, settings: ConfigDict, dtype: DTypeLike = jnp.float32) -> Residual:
    return Residual(outputs, 2 * settings.units, 2, dtype)


@cache
def _compiled(network: nn.Module, method: str) -> Callable[..., Array]:
    return exact_jit(partial(network.apply, method=method))


def _apply(network: nn.Module, params: Weights, method: str, rows: object) -> np.ndarray:
    function = partial(_compiled(network, method), jax.device_put(params))
    return in_padded_blocks(function, rows, _ROWS_AT_ONCE)


def _encode(weights: Weights, images: np.ndarray, settings: ConfigDict) -> np.ndarray:
    x, maps, own = _components(weights, images), weights["eigenmaps"], weights["network"]
    x["maps"] = _MAP_SCALE * interpolate(maps["maps"], nearest(maps["points"], x["form"]))
    z = _apply(_network(weights, settings), own["shares"], "encode", x)
    return (z - own["mean"]) @ own["reduce"]


def _decode(weights: Weights, z: np.ndarray, settings: ConfigDict, shape: Shape) -> np.ndarray:
    own, found = weights["network"], weights["views"]
    *ends, size = np.cumsum([len(found[name]["scale"]) for name in _DECODED]).tolist()
    outputs = _apply(_decoder(size, settings), own["decoder"], "__call__", z)
    parts = dict(zip(_DECODED, np.hsplit(outputs, ends), strict=True))
    alike = nearest(own["form_codes"], np.nan_to_num(z[:, own["of_form"]]))
    parts["form"] = interpolate(weights["eigenmaps"]["points"], alike)
    views = {
        k: (x * found[k]["scale"]) @ found[k]["axes"] + found[k]["mean"] for k, x in parts.items()
    }
    frames = join_views(weights["backdrop"], views, shape)
    return frames + weights["detail"]


def _fit_decoder(z: np.ndarray, outputs: np.ndarray, training: Training) -> Fitted:
    """The shares' own decoder is small, and relies on latents that have been dropped."""
    settings = training.settings
    network = _decoder(outputs.shape[1], settings, training.dtype)

    def loss(params: Weights, batch: tuple[Array, Array], key: Array) -> tuple[Array, dict]:
        noisy = batch[0] + _DECODER_NOISE * settings.noise * jax.random.normal(key, batch[0].shape)
        return jnp.square(jnp.asarray(network.apply(params, noisy)) - batch[1]).sum(1).mean(), {}

    length = {"steps": settings.scene_steps, "epochs": 0}
    own = training._replace(settings=ConfigDict({**settings, **length}), monitor=Monitor())
    return own.minimise(lambda key, batch: network.init(key, batch[0]), loss, (z, outputs))


def _fit_inputs(images: np.ndarray) -> tuple[Weights, dict, np.ndarray, np.ndarray]:
    """The fixed steps' weights, the inputs that they make, each row's neighbours, and the rows
    that are the eigenmaps' points.
    """
    weights: Weights = {"backdrop": fit_backdrop(images, GRID)}
    sample = take_views(weights["backdrop"], spread(images, _SAMPLE_ROWS))
    weights["views"] = {name: _fit_projection(sample[name], *_VIEWS[name]) for name in _VIEWS}
    x = _components(weights, images)
    weights["eigenmaps"], points = fit_eigenmaps(x["form"])
    neighbours = nearest(weights["eigenmaps"]["points"], x["form"])
    x["maps"] = _MAP_SCALE * interpolate(weights["eigenmaps"]["maps"], neighbours)
    few = spread(images, 256)
    detail = np.median(few - off_grid(on_grid(few, GRID), images.shape[1:], GRID), 0)
    others = points[neighbours[1][:, :3]]
    rows = np.column_stack([np.arange(len(images)), others]).astype("i4")
    return weights | {"detail": detail.astype(np.float32)}, x, rows, points


def _fit(data: Sequences, training: Training) -> Fitted:
    """Without targets there is one share, which reads every view."""
    settings, groups = training.settings, find_groups(data)
    weights, x, neighbours, points = _fit_inputs(data.observations)
    targets = group_targets(data, groups or [()]).astype("f4")
    sizes = [len(group) for group in groups] or [_VARIABLES_WITHOUT_TARGETS]
    # Any variable may be an angle, which needs two latents, and room to untangle itself in.
    widths = np.array([*(_LATENTS_A_VARIABLE * size + 1 for size in sizes), _LAST_SHARE])
    reads = choose_reads(responses([x[name] for name in _VIEWS], targets, data.transitions))
    weights["reads"] = np.vstack([reads, np.ones(len(_VIEWS), bool)])
    weights["widths"] = widths * max(1, -(-settings.latents // widths.sum()))

    ends = data.transitions.astype("i4")
    frames = Frames(
        own={name: each for name, each in x.items() if name not in _BORROWED},
        borrowed={name: x[name] for name in _BORROWED},
        neighbours=jnp.asarray(neighbours),
        outputs=jnp.hstack([x[name] for name in ("form", *_DECODED)]),
        targets=jnp.asarray(targets),
    )
    network, steps = _network(weights, settings, training.dtype), settings.scene_steps
    (state, _), history, diverged = train(
        partial(shares_trainer, network, settings, steps),
        ends,
        training.seeds,
        steps=steps,
        batch_size=settings.batch_size,
        given=jax.tree.map(lambda leaf: leaf[None], frames),
        monitor=training.monitor,
    )
    params = jax.tree.map(lambda leaf: leaf[0], state.params["network"])
    z = _apply(network, params, "encode", x)
    past = np.hstack([z, _apply(network, params, "predict", z)])[ends - 1]
    least = sizes if groups else [1]
    kept = choose_directions(z[ends], past, targets[ends], network.slices, least, settings.latents)
    own = {"shares": params, **_stored({"mean": z.mean(0), "reduce": kept})}
    z = (z - own["mean"]) @ own["reduce"]
    sees_form = np.repeat(["form" in names for names in network.reads], network.widths)
    # The latents of the shares that read the form, or all if none of theirs is kept.
    of_form = kept[sees_form].any(0) | ~kept[sees_form].any()
    own |= {"of_form": of_form, "form_codes": np.nan_to_num(z[points][:, of_form]).astype("f2")}
    decoder = _fit_decoder(z, np.hstack([x[name] for name in _DECODED]), training)
    own = jax.tree.map(lambda leaf: leaf[None], own) | {"decoder": decoder.weights["network"]}
    return Fitted(weights | {"network": own}, history, np.maximum(diverged, decoder.diverged))


def _check(data: Sequences, settings: ConfigDict) -> None:
    if data.images is None or min(data.shape[:2]) < LEAST_SIDE or not settings.shared:
        raise InputError(
            f"{data.source}: autoencoder.kind=scene takes images of {LEAST_SIDE} pixels a side "
            "or more, and is shared by all seeds. Set autoencoder.kind=dense."
        )


SCENE = Encoder("scene", _fit, _encode, _decode, _SETTINGS, _check)
