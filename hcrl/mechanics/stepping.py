"""One step of a scene: the smooth forces, then the links, then the contacts, in a few substeps."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hcrl.dcnet.layers import Params
from hcrl.mechanics import contacts, forces
from hcrl.mechanics.algebra import dot, norm, rotation, times, turned, unit
from hcrl.mechanics.forces import Acts
from hcrl.mechanics.model import UNNAMED, Bodies, Model, solids, surfaces
from hcrl.mechanics.motion import world_spin
from hcrl.mechanics.shapes import Solid
from hcrl.mechanics.unnamed import unnamed

Trace = dict[str, Acts]


class Given(NamedTuple):
    """All that comes from outside in a step.

    Attributes:
        alive, action, near: each entity's presence, action and neighbours.
        cuts: [cut, 2]; sources that do not act on their targets.
        disabled: [primitive], in the model's order.
    """

    alive: Any
    action: Any
    near: Any
    cuts: Any = None
    disabled: Any = None

    def passes(self, source: Array, target: Array) -> Array:
        both = self.alive[source] & self.alive[target] & (source != target)
        if self.cuts is None:
            return both
        is_cut = (source[..., None] == self.cuts[:, 0]) & (target[..., None] == self.cuts[:, 1])
        return both & ~is_cut.any(-1)


class _Scene(NamedTuple):
    model: Model
    params: Params
    bodies: Bodies
    given: Given
    mass: Array

    @property
    def push(self) -> Array:
        """The acceleration by actions: a class's own, and less for a heavier body."""
        bodies, first = self.bodies, len(self.model.layout.kinds) + len(self.model.layout.names)
        heavier = jnp.exp(bodies.log_mass + bodies.traits[:, first:] @ self.params["mass"][first:])
        thrust = self.params["ambient"]["thrust"][bodies.shape]
        return times(thrust, self.given.action) / heavier[:, None]

    def is_on(self, name: str) -> Any:
        if self.given.disabled is None or name not in self.model.primitives:
            return name in self.model.primitives
        return ~self.given.disabled[self.model.primitives.index(name)]


def step(
    model: Model, params: Params, bodies: Bodies, state: Array, given: Given
) -> tuple[Array, Trace]:
    """The next state [entity, value], and what acted."""
    layout, span = model.layout, 1 / model.substeps
    x, v, pose, _, others = (state[:, part] for part in layout.parts)
    mass = jnp.exp(bodies.traits @ params["mass"] + bodies.log_mass)
    scene = _Scene(model, params, bodies, given, mass)
    own, free = jnp.arange(len(x)), (bodies.is_mobile & given.alive)[:, None]
    trace: Trace = {}
    extra, twist = jnp.zeros_like(v), jnp.zeros((len(x), layout.turns))
    later = others + jnp.pad(others, [(0, 0), (0, 1)], constant_values=1) @ params["others"]
    if "unnamed" in params:
        push = scene.is_on("thrust") * scene.push
        heard, on = given.passes(given.near, own[:, None]), scene.is_on(UNNAMED)
        found = unnamed(
            model, params["unnamed"], bodies, state, given.action, given.near, heard, push
        )
        pairs = on * found.pairs * jnp.exp(-bodies.log_mass)[:, None, None]
        extra = pairs.sum(1) + on * found.own
        twist = on * found.spin
        later = later + on * found.others
        trace[UNNAMED] = _joined(
            Acts(given.near, own[:, None], norm(pairs)), Acts(own, own, on * norm(found.own))
        )
    rods = None
    if model.has("links"):
        ends = bodies.links.T
        holds = given.passes(*ends) & given.passes(*ends[::-1]) & (bodies.lengths > 0)
        rods = forces.linkage(params["links"], bodies, scene.mass, holds & scene.is_on("link"))
    # This share of a substep's gain in speed moves the body too, so rates keep the data's phase.
    phase = 0.5 + model.substeps * (model.constants["phase"] - 0.5)

    def substep(now: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], Trace]:
        x, v, pose, w = now
        gain, mean, acts = _glide(scene, rods, x, v, extra, free)
        w_free = w + span * twist * free
        moving = after = jnp.concatenate([v + gain, w_free], -1)
        lag = (1.5 - phase) * gain - mean
        if model.has("shapes"):
            moving, after, more = _touch(scene, x, pose, jnp.concatenate([v, w], -1), after)
            # What a contact holds still has no gain to take back.
            lag *= jax.nn.relu(1 - norm(moving[:, : layout.axes] - v - gain) / norm(gain))[:, None]
            acts |= more
        x = x + span * (moving[:, : layout.axes] - lag)
        pose = turned(pose, span * moving[:, layout.axes :])
        return (x, after[:, : layout.axes], pose, after[:, layout.axes :]), acts

    start: tuple[Array, ...] = x, v * free, pose, world_spin(state, layout) * free
    (x, v, pose, w), acts = jax.lax.scan(substep, start, length=model.substeps)
    for name, each in acts.items():
        each = _over_substeps(each, name in ("contact", "collision"))
        trace[name] = _joined(trace[name], each) if name in trace else each
    w = times(rotation(pose, 3).swapaxes(1, 2), w) if layout.in_body else w
    low, high = (model.constants[end][layout.parts[4]] for end in ("low", "high"))
    later = jnp.clip(
        later, jnp.minimum(2 * low - high, others), jnp.maximum(2 * high - low, others)
    )
    moved = jnp.concatenate([x, v, pose, w, later], -1)
    return jnp.where(given.alive[:, None], moved, state), trace


def _joined(*parts: Acts) -> Acts:
    flat = [[each.ravel() for each in jnp.broadcast_arrays(*part)] for part in parts]
    return Acts(*map(jnp.concatenate, zip(*flat, strict=True)))


def _over_substeps(acts: Acts, are_impulses: bool) -> Acts:
    """A smooth force has the same nodes in every substep."""
    return (
        _joined(acts) if are_impulses else Acts(acts.source[0], acts.target[0], acts.size.mean(0))
    )


def _glide(
    scene: _Scene, rods: forces.Linkage | None, x: Array, v: Array, extra: Array, free: Array
) -> tuple[Array, Array, Trace]:
    """A substep under the smooth forces alone, by leapfrog: the last and the mean gain in speed."""
    cycles = scene.model.cycles
    span = 1 / (scene.model.substeps * cycles)

    def cycle(now: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, Trace]]:
        place, was = now
        # Tensions depend on the velocity, so links need it at the midpoint too.
        middle = (
            v + was + (span / 2 * _smooth(scene, rods, place, v + was, extra)[0] if rods else 0)
        )
        acceleration, acts = _smooth(scene, rods, place + span / 2 * (v + was), middle, extra)
        gain = was + span * acceleration * free
        return (place + span * (v + (was + gain) / 2), gain), ((was + gain) / 2, acts)

    (_, gain), (means, acts) = jax.lax.scan(cycle, (x, 0 * v), length=cycles)
    return gain, means.mean(0), {name: _over_substeps(own, False) for name, own in acts.items()}


def _smooth(
    scene: _Scene, rods: forces.Linkage | None, x: Array, v: Array, extra: Array
) -> tuple[Array, Trace]:
    model, params, bodies, given, mass = scene
    own, total, trace = jnp.arange(len(x)), extra, {}
    around = forces.ambient(params["ambient"], bodies, x, v, scene.push, 1 / model.substeps)
    for name in (name for name in around if name in model.primitives):
        total += scene.is_on(name) * around[name]
        trace[name] = Acts(own, own, scene.is_on(name) * norm(around[name]))
    if model.has("relations"):
        heard = given.passes(bodies.partners, own[:, None]) & scene.is_on(model.relation)
        each = heard[..., None] * forces.at_a_distance(model.constants["relations"], bodies, x)
        total += each.sum(1)
        trace[model.relation] = _joined(Acts(bodies.partners, own[:, None], norm(each)))
    if rods:
        total, tension = forces.constrained(rods, x, v, total)
        size = jnp.abs(tension)[:, None] / mass[bodies.links] * bodies.is_mobile[bodies.links]
        trace["link"] = _joined(Acts(bodies.links[:, ::-1], bodies.links, size))
    return total, trace


def _gyration(scene: _Scene, own: Solid) -> Array:
    """[entity, spin]: inertia for a unit of mass, about each of the body's axes."""
    squares = (own.vertices**2 * own.are_real[..., None]).sum(1) / own.are_real.sum(1)[:, None] / 3
    squares += own.radius[:, None] ** 2 / (2 + squares.shape[1]) + 1e-3
    about = squares.sum(1, keepdims=True) - squares * (scene.model.layout.turns == 3)
    return about[:, : scene.model.layout.turns] * jnp.exp(
        scene.params["inertia"][scene.bodies.shape]
    )


def _touch(
    scene: _Scene, x: Array, pose: Array, before: Array, free: Array
) -> tuple[Array, Array, Trace]:
    model, params, bodies, given, mass = scene
    (size, axes), span, turns = x.shape, 1 / model.substeps, model.layout.turns
    own = solids(params["geometry"], model.constants["shapes"], bodies.traits, bodies.shape)
    frame, gyration = rotation(pose, axes), _gyration(scene, own)
    placed, turning = own.placed(x, frame), jnp.eye(turns) / gyration[:, None]
    if turns == 3:
        turning = dot((frame / gyration[:, None])[:, :, None], frame[:, None])
        momentum = times(frame, gyration * times(frame.swapaxes(1, 2), before[:, 3:]))
        free = free.at[:, 3:].add(span * times(turning, jnp.cross(momentum, before[:, 3:])))
    inverse = jnp.pad(turning, [(0, 0), (axes, 0), (axes, 0)]) + jnp.diag(
        jnp.arange(axes + turns) < axes
    )
    inverse = jnp.pad(inverse * (bodies.is_mobile / mass)[:, None, None], [(0, 1), (0, 0), (0, 0)])
    found, felt = [], []
    if model.has("surfaces"):
        flat = surfaces(params["geometry"], model.constants["surfaces"])
        found.append(contacts.with_surfaces(placed, flat, given.alive, model.points))
        felt.append(jnp.full((2, len(found[-1].first)), scene.is_on("contact")))
    if model.collides and size > 1:
        found.append(contacts.with_bodies(placed, given.near, given.alive, model.points))
        ends = jnp.stack([found[-1].first, found[-1].second])
        felt.append(given.passes(ends[::-1], ends) & scene.is_on("collision"))
    if not found:
        return free, free, {}
    pairs = contacts.Contacts(*map(jnp.concatenate, zip(*found, strict=True)))
    is_pair, materials = pairs.surface < 0, params["materials"]
    other = jnp.where(is_pair, pairs.second, pairs.first)

    def material(name: str, column: int) -> Array:
        both = materials[name][bodies.shape[jnp.stack([pairs.first, other])], is_pair * 1]
        return both.mean(0) + materials["surfaces"][pairs.surface, column] * ~is_pair

    mobility = (
        inverse[jnp.stack([pairs.first, pairs.second])] * jnp.concatenate(felt, 1)[..., None, None]
    )
    friction = jnp.exp(material("friction", 0) + bodies.log_grip[pairs.first] * ~is_pair)
    restitution = jax.nn.sigmoid(material("restitution", 1))
    sweeps = 3 if len(pairs.first) == 1 or model.points == 1 else 5
    moving, after, change = contacts.resolve(
        pairs, x, mobility, before, free, friction, restitution, span, sweeps
    )
    count, trace = len(found[0].first) * model.has("surfaces"), {}
    if count:
        trace["contact"] = Acts(pairs.first[:count], pairs.first[:count], change[0, :count])
    if len(other) > count:
        ends = jnp.stack([pairs.first, other])[:, count:]
        trace["collision"] = _joined(Acts(ends[::-1], ends, change[:, count:]))
    return moving, after, trace


def bounded(model: Model, state: Array, widening: Array | float = 1.0) -> tuple[Array, Array]:
    """A state whose speed and spin are within a few times the data's, and whether they were not."""
    is_lost = jnp.array(False)
    for part in (model.layout.parts[1], model.layout.parts[3])[: 1 + bool(model.layout.turns)]:
        most = (
            4 * widening * norm(jnp.maximum(-model.constants["low"], model.constants["high"])[part])
        )
        size = norm(state[:, part])
        state = state.at[:, part].multiply(jnp.minimum(1, most / size)[:, None])
        is_lost |= ~(size <= most).all()
    if model.layout.turns == 3:
        state = state.at[:, model.layout.parts[2]].set(unit(state[:, model.layout.parts[2]]))
    return state, is_lost
