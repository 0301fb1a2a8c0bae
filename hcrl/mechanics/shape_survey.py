"""The surfaces of a world and the shapes of its bodies, from where they are jolted.

A body that is jolted touches something, and no body is ever inside anything. Planes are proposed
by random sample consensus. They and the shapes are then fitted to those two facts.
"""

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
from hcrl.mechanics.algebra import Leaf, dot, norm, unit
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


class _Fit(NamedTuple):
    """Shapes in units of `size`, the planes beside them, and each class's mean cost."""

    size: float
    form: _Form
    raw: Params
    flat: Constants
    cost: np.ndarray

    def start(self, form: _Form | None = None, **raw: Leaf) -> "_Fit":
        return self._replace(form=self.form if form is None else form, raw=self.raw | raw)


class _Search:
    """From balls to boxes to free vertices, as far as each class's cost falls."""

    def __init__(self, samples: Touches, layout: Layout, collides: bool) -> None:
        self.samples, self.layout, self.collides = samples, layout, collides
        self.program = exact_jit(partial(_fit, collides), compiler_options=PLAIN_SUMS)
        self.yes, self.no = (np.full(len(layout.classes), each, "f4") for each in (1, 0))

    def fitted(self, fit: _Fit, rough: float) -> _Fit:
        raw = jax.tree.map(lambda leaf: np.asarray(leaf, "f4"), fit.raw)
        own = self.samples.shape[:, 0]
        raw, costs = jax.device_get(
            self.program(fit.size, self.samples, fit.form, raw, fit.flat, rough)
        )
        total, count = (np.bincount(own, each, len(self.no)) for each in (costs, None))
        return fit._replace(raw=raw, cost=total / np.maximum(count, 1))

    def with_planes(self, fit: _Fit, tolerance: float) -> _Fit:
        samples = self.samples
        fit = fit.start(tilt=np.zeros((planes.MOST, self.layout.axes)), shift=np.zeros(planes.MOST))
        own = solids(*_geometry(fit.size, fit.form, fit.raw), samples.traits, samples.shape)
        placed = jax.device_get(own.placed(samples.x, samples.frame))
        return fit._replace(
            flat=planes.find_planes(samples, placed, fit.size, tolerance, self.collides)
        )

    def balls(self, size: float) -> _Fit:
        classes, axes, traits = len(self.no), self.layout.axes, self.samples.traits.shape[-1]
        raw = {
            "half": np.full((classes, axes), 0.9),
            "free": np.zeros((classes, *_template(axes).shape)),
            "radius": self.yes,
            "stretch": np.zeros((traits, axes)),
            "scale": np.zeros(traits),
        }
        return self.with_planes(
            _Fit(size, _Form(self.yes, self.no, self.no), raw, {}, self.no), 0.25
        )

    def or_boxes(self, first: _Fit, balls: _Fit) -> _Fit:
        boxes = self.fitted(first.start(_Form(self.no, self.yes, self.no)), 0.4)
        # A body that turns without ever showing its corners may as well have them.
        is_box = boxes.cost < balls.cost + (_BETTER if self.layout.turns else -_BETTER)
        form = _Form(self.yes * ~is_box, self.yes * is_box, self.no)
        return self.fitted(
            (boxes if is_box.all() else balls).start(form, half=boxes.raw["half"]), 0.2
        )

    def resized(self, fit: _Fit) -> _Fit:
        """With the size that was fitted, since tolerances are shares of it."""
        raw = fit.raw
        sizes = np.where(fit.form.is_box, np.abs(raw["half"]).mean(1), np.abs(raw["radius"]))
        by_kind = np.exp(raw["stretch"].mean(1) + raw["scale"])[: len(self.layout.kinds)].mean()
        ratio = float(np.clip(sizes.mean() * by_kind, 0.1, 10))
        fit = fit.start(half=raw["half"] / ratio, radius=raw["radius"] / ratio)
        return fit._replace(size=fit.size * ratio)

    def or_hulls(self, fit: _Fit) -> _Fit:
        is_round, is_box, _ = fit.form
        radius = fit.raw["radius"]
        box = _template(self.layout.axes)
        half = np.where(is_box[:, None], fit.raw["half"], radius[:, None])
        free = (is_round * radius)[:, None, None] * (unit(box) - box)
        hulls = self.fitted(
            fit.start(_Form(self.no, self.yes, self.yes), half=half, free=free), 0.3
        )
        if not (is_free := hulls.cost < fit.cost - _BETTER).any():
            return fit
        form = _Form(is_round * ~is_free, np.maximum(is_box, is_free), self.yes * is_free)
        half = np.where(is_free[:, None], hulls.raw["half"], fit.raw["half"])
        fit = self.fitted(hulls.start(form, half=half), 0.1)
        return self.or_balls(self.fitted(self.with_planes(fit, 0.1), 0.1))

    def or_balls(self, fit: _Fit) -> _Fit:
        """Vertices that lie all round a sphere may have been making up for its wrong size."""
        is_round, is_box, is_free = fit.form
        reach = norm(np.asarray(_geometry(1.0, fit.form, fit.raw)[0]["vertices"]))
        if not (is_ball := (is_free > 0) & (reach.max(1) < 1.2 * reach.min(1))).any():
            return fit
        form = _Form(np.maximum(is_round, is_ball), is_box * ~is_ball, is_free * ~is_ball)
        radius = np.where(is_ball, reach.mean(1), fit.raw["radius"])
        balls = self.fitted(fit.start(form, radius=radius), 0.1)
        return balls if (balls.cost < fit.cost + _BETTER).all() else fit


def find_shapes(samples: Touches, layout: Layout, size: float, collides: bool) -> Constants:
    """The sections "shapes" and "surfaces" of a model's constants, or those that there are."""
    search = _Search(samples, layout, collides)
    first = search.balls(size)
    if not collides and not planes.count(first.flat):
        return {}
    fit = search.fitted(first, 0.4)
    if layout.axes > 1 and (layout.turns or collides):
        fit = search.or_boxes(first, fit)
    fit = search.fitted(search.with_planes(fit if collides else search.resized(fit), 0.1), 0.15)
    if layout.turns:
        fit = search.or_hulls(fit)
    geometry = jax.device_get(_geometry(fit.size, fit.form, fit.raw)[0])
    shapes = _hulls(geometry["vertices"], fit.size, collides and layout.turns == 3)
    shapes |= {name: geometry[name] for name in ("radius", "stretch")}
    found = {"shapes": shapes | {"collides": np.array(collides), "size": np.array(fit.size)}}
    if count := planes.count(fit.flat):
        every = jax.device_get(surfaces(geometry, fit.flat))
        found["surfaces"] = pick(every._asdict(), slice(count))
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
