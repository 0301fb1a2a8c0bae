"""What an episode says of its hidden properties: links, relations, frictions and masses."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcrl.dcnet.scenes.encoding import pick
from hcrl.mechanics import links, relations, touches
from hcrl.mechanics.algebra import norm, rotation
from hcrl.mechanics.layout import Layout
from hcrl.mechanics.model import Bodies, Model, solids
from hcrl.mechanics.motion import Constants, Motion, traits_of
from hcrl.mechanics.shapes import Solid, Surfaces, separation, surface_gaps
from hcrl.training.programs import Program

_PAIRS_AT_ONCE = 400_000


def by_episode(values: np.ndarray, episodes: int) -> np.ndarray:
    """[episode × entity, step, ...] as [episode, step, entity, ...]."""
    return values.reshape(episodes, -1, *values.shape[1:]).swapaxes(1, 2)


def counted(motion: Motion, layout: Layout, constants: Constants) -> np.ndarray:
    """[episode, step - 1, entity]: the steps of those that are seen, and that nothing holds."""
    ends, lengths = links.links_of(motion, layout, constants)
    is_linked = np.zeros(motion.kind.shape, bool)
    is_linked[np.nonzero(lengths)[0][:, None], ends[lengths > 0]] = True
    return motion.moves & (links.is_mobile(motion, constants["fixed"]) & ~is_linked)[:, None]


@Program
def _least_gap(
    placed: Solid, near: Array, alive: Array, flat: Surfaces | None, collides: bool
) -> Array:
    def of_scene(placed: Solid, near: Array, alive: Array) -> Array:
        gaps = jax.vmap(jax.vmap(separation, (None, 0)))(placed, pick(placed, near))[0]
        is_other = alive[near] & (near != jnp.arange(len(near))[:, None]) & collides
        least = jnp.where(is_other, gaps, jnp.inf).min(1)
        if flat is None:
            return least
        return jnp.minimum(least, jax.vmap(surface_gaps, (0, None))(placed, flat).min((1, 2)))

    return jax.vmap(jax.vmap(of_scene))(placed, near, alive)


def near_contact(motion: Motion, layout: Layout, constants: Constants) -> np.ndarray:
    """[episode, step - 1, entity]: whether it could reach a surface or a body within the step."""
    if "shapes" not in constants:
        return np.zeros_like(motion.moves)
    shapes, (x, v, pose, _, _) = constants["shapes"], layout.parts
    own = solids(shapes, shapes, traits_of(motion, layout, constants), motion.shape)
    state = motion.state[:, 1:]
    own = jax.tree.map(lambda leaf: np.repeat(np.asarray(leaf)[:, None], state.shape[1], 1), own)
    jolts = touches.jolts_of(motion, layout, state, motion.moves, 0)
    flat = Surfaces(**constants["surfaces"]) if "surfaces" in constants else None
    placed = own.placed(state[..., x], rotation(state[..., pose], layout.axes))
    gap = _least_gap(placed, jolts.near, motion.alive[:, 1:], flat, shapes["collides"])
    change = norm(np.diff(motion.state[..., v], axis=1) - constants["ambient"]["gravity"])
    return np.asarray(gap) < 0.1 * shapes["size"] + np.minimum(change, 2 * norm(state[..., v]))


def abduct(model: Model, motion: Motion) -> tuple[Bodies, np.ndarray]:
    """Leaves [episode, ...], and the deviation of each relation."""
    layout, constants = model.layout, model.constants
    ends, lengths = links.links_of(motion, layout, constants)
    partners = relations.most_partners(motion, model.config.neighbours) * model.has("relations")
    at_once = max(_PAIRS_AT_ONCE // (motion.alive[0].size * max(partners, 1)), 1)
    starts = range(0, len(motion.alive), at_once)
    parts = [_hidden(model, pick(motion, slice(i, i + at_once))) for i in starts]
    found, log_mass = jax.tree.map(lambda *each: np.concatenate(each), *parts)
    grip = 0 * log_mass
    if model.has("grip"):
        sliding = touches.sliding(motion, layout, constants["ambient"]["gravity"])
        grip = np.nan_to_num(sliding - constants["grip"][motion.shape]).clip(-1, 1)
    bodies = Bodies(
        traits=traits_of(motion, layout, constants),
        shape=motion.shape,
        is_mobile=links.is_mobile(motion, constants["fixed"]),
        log_mass=log_mass.astype(np.float32),
        friction=found.friction.astype(np.float32),
        log_grip=grip.astype(np.float32),
        partners=found.partners,
        relations=found.relations.astype(np.float32),
        links=ends,
        lengths=lengths,
    )
    return bodies, found.deviation


def _hidden(model: Model, motion: Motion) -> tuple[relations.Abducted, np.ndarray]:
    layout, constants = model.layout, model.constants
    log_mass = np.zeros(motion.kind.shape)
    if motion.alive.shape[1] < 2:  # One step shows no change, as two would with the second unseen.
        motion = motion._replace(
            **{
                name: np.repeat(getattr(motion, name), 2, 1)
                for name in ("state", "alive", "action")
            }
        )
        motion = motion._replace(
            measured=np.concatenate([motion.measured, motion.measured * np.nan], 1)
        )
    counts = counted(motion, layout, constants)
    is_smooth = counts
    if model.has("relations") or constants["roughness"]:
        is_smooth = counts & ~near_contact(motion, layout, constants)
    steps = relations.steps_of(
        motion,
        layout,
        is_smooth,
        relations.most_partners(motion, model.config.neighbours) * model.has("relations"),
    )
    found = relations.abduct(steps, motion, layout, constants)
    if constants["masses"]["scatter"]:
        pulls = steps.design(constants.get("relations"))
        pulled = pulls @ found.relations.reshape(len(pulls), 1, -1, 1)[:, :, : pulls.shape[-1]]
        slowed = steps.ambient["friction"][..., 0] * found.friction.reshape(-1, 1, 1)
        jolt = steps.change - steps.expected(constants["ambient"]) - pulled[..., 0] - slowed
        jolts = touches.jolts_of(
            motion, layout, by_episode(jolt, len(counts)), counts, constants["least_jolt"]
        )
        reach, noise = 2 * constants["shapes"]["size"], 10 * constants["least_change"]
        pairs = touches.exchanges(motion, layout, jolts, reach, noise)
        log_mass = touches.log_masses(
            traits_of(motion, layout, constants), pairs, constants["masses"]
        )
    return found, log_mass
