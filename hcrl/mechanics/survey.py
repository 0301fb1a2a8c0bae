"""All that is found before training: links, gravity, forces at a distance, surfaces and shapes."""

import numpy as np
from ml_collections import ConfigDict
from threadpoolctl import threadpool_limits

from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.scenes.encoding import pick, typical_size
from hcrl.dcnet.scenes.free import median_fit
from hcrl.mechanics import force_survey as forces, links, relations, touches
from hcrl.mechanics.abduction import by_episode, counted, near_contact
from hcrl.mechanics.algebra import norm
from hcrl.mechanics.layout import Layout
from hcrl.mechanics.model import Model
from hcrl.mechanics.motion import (
    Constants,
    Motion,
    encode,
    find_units,
    traits_of,
    world_spin,
)
from hcrl.mechanics.relations import most_partners
from hcrl.mechanics.shape_survey import find_shapes

# The pairs, over all steps, that a force at a distance is looked for in; and the bodies for shapes.
_PAIRS, _BODIES = 80_000, 150_000
# What such a force must take off the log-error: before contacts are known, and after.
_PLAIN, _CLEAR = 1.5, 0.25


def survey(data: Trajectories, layout: Layout, config: ConfigDict) -> tuple[Model, Motion]:
    """Of episodes in one part. It also returns them in the model's units."""
    motion, constants = _with_links(data, layout)
    with threadpool_limits(1):  # Its matrices are small, and threads only wait for each other.
        constants |= _forces_and_contacts(_some(motion, _BODIES), layout, constants, config)
    return Model(config, layout, constants), motion


def has_relations(data: Trajectories, layout: Layout, config: ConfigDict) -> bool:
    """Whether links, or forces at a distance, plainly move the bodies."""
    motion, constants = _with_links(data, layout)
    few = _few(motion, config)
    steps = relations.steps_of(
        few, layout, counted(few, layout, constants), most_partners(few, config.neighbours)
    )
    with threadpool_limits(1):
        return "links" in constants or forces.find_profiles(steps, constants, _PLAIN) is not None


def _few(motion: Motion, config: ConfigDict) -> Motion:
    return _some(motion, _PAIRS // max(most_partners(motion, config.neighbours), 1))


def _with_links(data: Trajectories, layout: Layout) -> tuple[Motion, Constants]:
    constants = find_units(data, layout)
    motion = encode(data, layout, constants)
    constants |= _ranges(motion, layout, constants)
    constants["fixed"] = links.immobile(motion, layout, constants["noise"][0])
    some = _some(motion, _BODIES)
    if (found := links.find_links(some, layout, constants["noise"][0])) is not None:
        constants["links"] = found
    return motion, constants


def _some(motion: Motion, most: int) -> Motion:
    count = int(np.clip(most // motion.alive[0].size, 1, len(motion.alive)))
    return pick(motion, np.linspace(0, len(motion.alive) - 1, count).astype(int))


def _ranges(motion: Motion, layout: Layout, constants: Constants) -> Constants:
    """How large things are, and how the other values change by themselves."""
    rows, (x, v, _, _, other) = motion.state[motion.alive], layout.parts
    change = np.diff(motion.state, axis=1)[motion.moves]
    some = _some(motion, _BODIES)
    near = touches.jolts_of(some, layout, 0 * some.state[:, 1:], some.moves, 1)
    place = some.state[:, 1:, :, x]
    distance = norm(place - near.of_near(place)[..., 0, :])[some.moves]
    inputs = np.pad(
        motion.state[:, :-1, :, other][motion.moves], [(0, 0), (0, 1)], constant_values=1
    )
    kick = max(np.quantile(norm(change[:, v]), 0.75), typical_size(norm(change[:, v])) / 10)
    return {
        "low": rows.min(0),
        "high": rows.max(0),
        "spread": np.sqrt((rows**2).mean(0)) + 1e-3,
        "spacing": np.maximum(np.median(distance), 0.1),
        "kick": kick,
        "twist": np.array(
            typical_size(np.diff(world_spin(motion.state, layout), axis=1)[motion.moves]) / 5
        ),
        "least_change": 1e-3 * kick + 0.05 * constants["noise"][0],
        "others": median_fit(inputs, change[:, other], 1e-3) if layout.others else np.zeros((1, 0)),
        "ambient": forces.no_ambient(layout),
        "roughness": np.zeros(()),
    }


def _forces_and_contacts(
    motion: Motion, layout: Layout, constants: Constants, config: ConfigDict
) -> Constants:
    """Contacts stand out once the forces are known, and weak forces once the contacts are."""
    constants, counts = dict(constants), counted(motion, layout, constants)
    few, partners = _few(motion, config), most_partners(motion, config.neighbours)
    speed = norm(np.diff(motion.state[..., layout.parts[0]], axis=1))
    change = np.diff(motion.state[..., layout.parts[1]], axis=1)
    gravity = forces.free_fall(change, counts & (speed > 0.05))
    if "links" in constants and not gravity.any():
        gravity = links.gravity_on_links(few, layout, constants)

    def with_forces(counts: np.ndarray, least_gain: float) -> None:
        steps = relations.steps_of(few, layout, counts, partners)
        found = forces.find_profiles(steps, constants, least_gain)
        if steps.counts.sum() > 50 and (found or not gravity.any() or least_gain == _CLEAR):
            constants.update(forces.fit_ambient(steps, constants, found))
        if found:
            constants["relations"] = forces.fit_prior(steps, few, layout, constants, found)
        elif least_gain == _CLEAR and (found := forces.by_statics(steps, few, layout, constants)):
            constants["relations"] = found

    constants["ambient"]["gravity"] = gravity
    with_forces(counted(few, layout, constants), _PLAIN)
    steps = relations.steps_of(motion, layout, counts, partners * ("relations" in constants))
    jolt = by_episode(
        relations.fit_own(steps, constants, constants.get("relations")).residual, len(counts)
    )
    fall = norm(constants["ambient"]["gravity"])
    constants["least_jolt"] = np.array(0.4 * fall if fall > 0.01 else 0.15)
    jolts = touches.jolts_of(motion, layout, jolt, counts, constants["least_jolt"])
    reach = touches.collision_distance(motion, layout, jolts)
    traits = traits_of(motion, layout, constants)
    if jolts.is_hit.any():
        samples = touches.touches_of(motion, layout, constants, jolts)
        size = reach / 2 or touches.lever(motion, layout, jolts)
        constants |= find_shapes(samples, layout, size, collides=reach > 0)
    if "shapes" in constants:
        constants["shapes"] |= touches.materials(motion, layout, jolts, reach)
    if "relations" not in constants and "links" not in constants:
        with_forces(counted(few, layout, constants) & ~near_contact(few, layout, constants), _CLEAR)
    if (
        "surfaces" in constants
        and fall
        and (grip := touches.fit_grip(motion, layout, gravity)) is not None
    ):
        constants["grip"] = grip
    if "links" in constants:
        constants["ambient"]["drag"] += [1e-4, 0]
    found = touches.exchanges(motion, layout, jolts, reach, 10 * constants["least_change"])
    return constants | {"masses": touches.fit_masses(traits, found)}
