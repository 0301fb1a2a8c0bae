"""The surfaces of a world and the shapes of its bodies, from where they are jolted.

A body that is jolted touches something, and no body is ever inside anything. Planes are proposed
by random sample consensus. They and the shapes are then fitted to those two facts.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from scipy.spatial import ConvexHull, QhullError

from hcrl.dcnet.layers import Params
from hcrl.dcnet.scenes.encoding import pick
from hcrl.mechanics import planes
from hcrl.mechanics.algebra import dot, norm, unit
from hcrl.mechanics.layout import Layout
from hcrl.mechanics.model import solids, surfaces
from hcrl.mechanics.motion import Constants
from hcrl.mechanics.shapes import separation, surface_gaps
from hcrl.mechanics.touches import Touches
from hcrl.training.devices import PLAIN_SUMS, exact_jit

_STEPS, _BATCH, _OUTLIER = 240, 256, 0.02
# What a freer shape must take off the loss, and the share of a size that a vertex must add.
_BETTER, _FAINT = 0.04, 0.03


class _Form(NamedTuple):
    """For each class, 1 or 0: whether it has a radius, a box, and vertices that are free."""

    is_round: np.ndarray
    is_box: np.ndarray
    is_free: np.ndarray


def _template(axes: int) -> np.ndarray:
    """A box's corners, and the middles of its faces. In a plane they go round anticlockwise."""
    points = np.array([p for p in product((-1, 0, 1), repeat=axes) if np.abs(p).sum() in (1, axes)])
    return points[np.arctan2(points[:, -1], points[:, 0]).argsort()].astype(np.float32)


def _box_faces(axes: int, count: int) -> np.ndarray:
    return np.pad(np.vstack([np.eye(axes), -np.eye(axes)]), [(0, max(count - 2 * axes, 0)), (0, 0)])


def _geometry(size: float, form: _Form, raw: Params) -> tuple[Params, Constants]:
    """From parameters of about unit size."""
    classes, count, axes = raw["free"].shape
    half = jnp.abs(raw["half"]) * form.is_box[:, None]
    vertices = half[:, None] * _template(axes) + raw["free"] * form.is_free[:, None, None]
    geometry = {
        "vertices": size * vertices,
        "radius": size * raw["radius"] * form.is_round,
        "stretch": raw["stretch"] + raw["scale"][:, None],
        "tilt": raw["tilt"] / 10,
        "shift": size * raw["shift"],
    }
    normals = np.tile(_box_faces(axes, count * (axes == 2)), (classes, 1, 1))
    return geometry, {"are_real": np.ones((classes, count), bool), "normals": normals}


def _cost(
    geometry: Params, shapes: Constants, flat: Constants, collides: bool, width: Array, one: Touches
) -> Array:
    """Of one sample: that nothing is where it is jolted, and that something is inside it."""
    placed = solids(geometry, shapes, one.traits, one.shape).placed(one.x, one.frame)
    own, found = pick(placed, 0), surfaces(geometry, flat)
    gaps, normals = surface_gaps(own, found).min(-1), found.normal
    if collides:
        apart, away = jax.vmap(separation, (None, 0))(own, pick(placed, slice(1, None)))
        gaps = jnp.concatenate([gaps, jnp.where(one.is_there[1:], apart, 1e4)])
        normals = jnp.concatenate([normals, away])
    gaps /= width + one.slack
    agrees = jax.nn.sigmoid(10 * (dot(jax.lax.stop_gradient(normals), unit(one.jolt)) - 0.5))
    untouched = -jnp.log(_OUTLIER + (agrees / (1 + gaps**2)).max())
    return one.is_hit * untouched + jnp.log1p(jnp.minimum(gaps, 0) ** 2).sum()


def _fit(
    collides: bool,
    size: float,
    samples: Touches,
    form: _Form,
    raw: Params,
    flat: Constants,
    rough: float,
) -> tuple[Params, Array]:
    """The fitted parameters, and each sample's cost. The tolerance falls from `rough` sizes."""
    tx = optax.adam(optax.cosine_decay_schedule(0.03, _STEPS, 0.03), b2=0.95)

    def costs(raw: Params, width: Array, some: Touches) -> Array:
        each = partial(_cost, *_geometry(size, form, raw), flat, collides, size * width)
        return jax.vmap(each)(some)

    def loss(raw: Params, width: Array, some: Touches) -> Array:
        plain = 0.05 * jnp.abs(raw["stretch"]).sum() + 0.01 * jnp.abs(raw["scale"]).sum()
        plain += 0.02 * (raw["free"] ** 2).sum() + 0.01 * raw["half"].var(-1).sum()
        return costs(raw, width, some).mean() + plain

    def update(carry: tuple[Params, optax.OptState], step: Array) -> tuple[tuple, None]:
        raw, state = carry
        index = jax.random.randint(jax.random.key(step), (_BATCH,), 0, len(samples.x))
        width = rough * (0.03 / rough) ** jnp.minimum(1.3 * step / _STEPS, 1)
        updates, state = tx.update(jax.grad(loss)(raw, width, pick(samples, index)), state)
        return (optax.apply_updates(raw, updates), state), None

    raw = jax.lax.scan(update, (raw, tx.init(raw)), jnp.arange(_STEPS))[0][0]
    return raw, costs(raw, jnp.array(0.03), samples)


def find_shapes(samples: Touches, layout: Layout, size: float, collides: bool) -> Constants:
    """The sections "shapes" and "surfaces" of a model's constants, or those that there are."""
    classes, axes, traits = len(layout.classes), layout.axes, samples.traits.shape[-1]
    program: Callable[..., tuple[Params, Array]] = exact_jit(
        partial(_fit, collides), compiler_options=PLAIN_SUMS
    )
    yes, no, own = np.ones(classes, "f4"), np.zeros(classes, "f4"), samples.shape[:, 0]
    raw = {
        "half": np.full((classes, axes), 0.9),
        "free": np.zeros((classes, *_template(axes).shape)),
        "radius": yes,
        "stretch": np.zeros((traits, axes)),
        "scale": np.zeros(traits),
    }

    def fitted(
        form: _Form, raw: Params, flat: Constants, rough: float
    ) -> tuple[Params, np.ndarray]:
        raw = jax.tree.map(lambda leaf: np.asarray(leaf, "f4"), raw)
        raw, costs = jax.device_get(program(size, samples, form, raw, flat, rough))
        return raw, np.bincount(own, costs, classes) / np.maximum(
            np.bincount(own, None, classes), 1
        )

    def proposed(form: _Form, raw: Params, tolerance: float) -> tuple[Params, Constants]:
        raw = raw | {"tilt": np.zeros((planes.MOST, axes)), "shift": np.zeros(planes.MOST)}
        geometry, shapes = _geometry(size, form, raw)
        placed = solids(geometry, shapes, samples.traits, samples.shape).placed(
            samples.x, samples.frame
        )
        return raw, planes.find_planes(samples, jax.device_get(placed), size, tolerance, collides)

    form = _Form(yes, no, no)
    raw, flat = proposed(form, raw, 0.25)
    if not collides and not planes.count(flat):
        return {}
    raw, cost = fitted(form, first := raw, flat, 0.4)
    if axes > 1 and (layout.turns or collides):
        boxes, other = fitted(_Form(no, yes, no), first, flat, 0.4)
        # A body that turns without ever showing its corners may as well have them.
        is_box = other < cost + (_BETTER if layout.turns else -_BETTER)
        form = _Form(*np.array([~is_box, is_box, no], "f4"))
        raw = (boxes if is_box.all() else raw) | {"half": boxes["half"]}
        raw, cost = fitted(form, raw, flat, 0.2)
    if not collides:  # The first guess was rough, and tolerances are shares of it.
        own_size = np.where(form.is_box, np.abs(raw["half"]).mean(1), np.abs(raw["radius"]))
        by_kind = np.exp(raw["stretch"].mean(1) + raw["scale"])[: len(layout.kinds)].mean()
        ratio = float(np.clip(own_size.mean() * by_kind, 0.1, 10))
        size, raw = size * ratio, raw | {name: raw[name] / ratio for name in ("half", "radius")}
    raw, flat = proposed(form, raw, 0.1)
    raw, cost = fitted(form, raw, flat, 0.15)
    if layout.turns:
        rounded = raw["radius"][:, None, None] * (unit(_template(axes)) - _template(axes))
        start = raw | {
            "half": np.where(form.is_box[:, None], raw["half"], raw["radius"][:, None]),
            "free": form.is_round[:, None, None] * rounded,
        }
        freer, other = fitted(_Form(no, yes, yes), start, flat, 0.3)
        if (is_free := other < cost - _BETTER).any():
            form = _Form(
                *np.array(
                    [form.is_round * ~is_free, np.maximum(form.is_box, is_free), is_free], "f4"
                )
            )
            freer["half"] = np.where(is_free[:, None], freer["half"], raw["half"])
            raw, flat = proposed(form, fitted(form, freer, flat, 0.1)[0], 0.1)
            raw, cost = fitted(form, raw, flat, 0.1)
            # Vertices that lie all round a sphere may have been making up for its wrong size.
            reach = norm(np.asarray(_geometry(1.0, form, raw)[0]["vertices"]))
            if (is_ball := is_free & (reach.max(1) < 1.2 * reach.min(1))).any():
                simpler = _Form(
                    np.maximum(form.is_round, is_ball),
                    form.is_box * ~is_ball,
                    form.is_free * ~is_ball,
                )
                start = raw | {"radius": np.where(is_ball, reach.mean(1), raw["radius"])}
                rounder, other = fitted(simpler, start, flat, 0.1)
                if (other < cost + _BETTER).all():
                    form, raw = simpler, rounder
    geometry = jax.device_get(_geometry(size, form, raw)[0])
    shapes = _hulls(geometry["vertices"], size, collides and layout.turns == 3)
    shapes |= {name: geometry[name] for name in ("radius", "stretch")}
    found = {"shapes": shapes | {"collides": np.array(collides), "size": np.array(size)}}
    if count := planes.count(flat):
        found["surfaces"] = pick(jax.device_get(surfaces(geometry, flat))._asdict(), slice(count))
    return found if collides or count else {}


def _corners(points: np.ndarray, size: float) -> np.ndarray:
    """Without the points that add next to nothing to the hull."""
    directions = unit(np.random.default_rng(0).normal(size=(500, points.shape[1])))
    while len(points) > 1:
        reach = np.sort(heights := directions @ points.T, 1)
        adds = ((heights == reach[:, -1:]) * (reach[:, -1:] - reach[:, -2:-1])).max(0)
        if adds.min() > _FAINT * size:
            break
        points = np.delete(points, adds.argmin(), 0)
    return points[np.arctan2(*(points - points.mean(0))[:, [-1, 0]].T).argsort()]


def _hulls(vertices: np.ndarray, size: float, has_edges: bool) -> Constants:
    """Each class's corners and faces, padded. Edges that can cross get a point in their middle."""
    axes, every, faces = vertices.shape[-1], [], []
    for points in (_corners(own, size) for own in vertices):
        normals = _box_faces(axes, 0)
        if axes == 3 and len(points) > 3:
            try:
                hull = ConvexHull(points)
            except QhullError:  # It is flat.
                hull = ConvexHull(points, qhull_options="QJ")
            normals = hull.equations[:, :3]
            is_same = normals @ normals.T > 0.99
            edges = {
                tuple(sorted(set(hull.simplices[i]) & set(hull.simplices[j])))
                for i, near in enumerate(hull.neighbors)
                for j in near
                if has_edges and not is_same[i, j]
            }
            points = np.vstack([points, *(points[list(edge)].mean(0) for edge in sorted(edges))])
            normals = normals[~np.tril(is_same, -1).any(1)]
        every.append(points)
        faces.append(normals)
    count = max(map(len, every))
    count = max(count, 4) if axes == 2 and count > 2 else count
    sides = count if axes == 2 and count > 2 else max(map(len, faces))
    return {
        "vertices": np.array([np.pad(own, [(0, count - len(own)), (0, 0)]) for own in every]),
        "are_real": np.arange(count) < np.array([len(own) for own in every])[:, None],
        "normals": np.array([np.pad(own, [(0, sides - len(own)), (0, 0)]) for own in faces]),
    }
