"""A step with known parameters, beside closed forms."""

from functools import partial
from itertools import product

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hcrl.mechanics.config import split_settings
from hcrl.mechanics.force_survey import no_ambient
from hcrl.mechanics.layout import Layout
from hcrl.mechanics.mechanism import Record, run_freely
from hcrl.mechanics.model import Bodies, Model, named_params
from hcrl.mechanics.neighbours import everyone
from hcrl.mechanics.unnamed import init_unnamed, unnamed
from tests.mechanics.worlds import bounces


def world(
    axes, vertices, radius, normal=None, gravity=0.0, friction=1e-6, restitution=1e-6, turns=True
):
    """One class of body, with a plane through the origin if it has a `normal`."""
    poses, spins = (turns * {2: n, 3: m}[axes] for n, m in ((1, 4), (1, 3)))
    parts = np.split(np.arange(2 * axes + poses + spins), np.cumsum([axes, axes, poses]))
    layout = Layout((), (), ("",), (), *map(tuple, parts), (), (), ())
    vertices, width = np.array([vertices], float), len(layout.columns)
    faces = np.vstack([np.eye(axes), -np.eye(axes)])[None]
    constants = {
        "ambient": no_ambient(layout) | {"gravity": -gravity * np.eye(axes)[-1]},
        "masses": {"weights": np.zeros(1)},
        "others": np.zeros((1, 0)),
        **{"phase": 0.5, "kick": 1.0, "twist": 1.0, "spacing": 1.0, "spread": np.ones(width)},
        **{"low": np.full(width, -1e3), "high": np.full(width, 1e3)},
        "shapes": {
            **{
                "vertices": vertices,
                "are_real": np.ones(vertices.shape[:2], bool),
                "normals": faces,
            },
            **{
                "radius": np.array([radius]),
                "stretch": np.zeros((1, axes)),
                "collides": normal is None,
            },
            **{"friction": np.full(2, friction), "restitution": np.full(2, restitution)},
        },
    }
    if normal is not None:
        far, tangents = np.full((1, axes - 1), 1e4), np.linalg.svd([normal])[2][None, 1:]
        constants["surfaces"] = {"normal": np.array([normal]), "anchor": np.zeros((1, axes))}
        constants["surfaces"] |= {"tangents": tangents, "low": -far, "high": far}
    return Model(split_settings({})[0], layout, constants)


def bodies_of(masses):
    size = len(masses)
    none, links = np.zeros((size, 0), int), np.zeros((1, 2), int)
    own = np.ones((size, 1)), np.zeros(size, int), np.ones(size, bool), np.log(masses)
    return Bodies(*own, *np.zeros((2, size)), none, none[..., None], links, np.zeros(1))


def simulate(model, start, steps, masses=(1.0,)):
    state = np.tile(np.array(start, "f4"), (steps, 1, 1))
    record = Record(state, np.ones(state.shape[:2], bool), state[..., :0])
    program = jax.jit(partial(run_freely, model))
    return np.asarray(program(named_params(model), bodies_of(masses), record, ~record.alive))


def slope(degrees):
    angle = np.radians(degrees)
    return (
        angle,
        np.array([np.sin(angle), np.cos(angle)]),
        np.array([np.cos(angle), -np.sin(angle)]),
    )


SQUARE = [(-1, -1), (1, -1), (1, 1), (-1, 1)]


def test_a_point_bounces_down_a_slope_as_it_does_event_by_event():
    _, normal, _ = slope(20)
    model = world(2, [(0, 0)], 0.0, normal, 0.1, restitution=0.7, turns=False)
    truth = bounces([0, 5, 0.2, 0], 40, normal, gravity=(0, -0.1), step=1.0)
    np.testing.assert_allclose(simulate(model, [truth[0]], 40)[:, 0, :2], truth[:, :2], atol=0.25)


@pytest.mark.parametrize("friction", [0.2, 0.6])
def test_a_box_on_a_slope_slides_or_sticks_by_coulombs_law(friction):
    angle, normal, down = slope(25)
    model = world(2, SQUARE, 0.0, normal, 0.05, friction)
    end = simulate(model, [[*normal, 0, 0, -angle, 0]], 21)[-1, 0]
    speed = 20 * 0.05 * max(np.sin(angle) - friction * np.cos(angle), 0)
    np.testing.assert_allclose(end[2:], [*(speed * down), -angle, 0], atol=5e-3)


def test_a_disc_rolls_down_with_two_thirds_of_gravitys_pull():
    angle, normal, down = slope(25)
    end = simulate(world(2, [(0, 0)], 2.0, normal, 0.05, 0.5), [[*2 * normal, 0, 0, 0, 0]], 21)[
        -1, 0
    ]
    speed = 20 * 0.05 * np.sin(angle) * 2 / 3
    np.testing.assert_allclose([*end[2:4], end[5]], [*(speed * down), -speed / 2], rtol=0.01)


def test_a_cube_slides_to_rest_in_the_distance_that_friction_gives():
    model = world(3, list(product((-1, 1), repeat=3)), 0.0, np.eye(3)[2], 0.1, 0.3)
    pose = Rotation.from_euler("z", 0.4).as_quat(scalar_first=True)
    end = simulate(model, [[0, 0, 1, 0.6, 0.8, 0, *pose, 0, 0, 0]], 45)[-1, 0]
    np.testing.assert_allclose(end[:3], [*np.array([0.6, 0.8]) / (2 * 0.03), 1], rtol=0.03)


def test_boxes_that_collide_off_centre_keep_their_momenta():
    model, masses = world(2, SQUARE, 0.0, friction=0.3, restitution=0.5), np.array([1.0, 3.0])
    states = simulate(model, [[-4, 0.7, 0.4, 0, 0.3, 0], [0, 0, 0, 0, 0, 0]], 15, masses)
    x, v, spin = states[..., :2], states[..., 2:4], states[..., 5]
    angular = (x[..., 0] * v[..., 1] - x[..., 1] * v[..., 0] + 2 / 3 * spin) @ masses
    assert abs(spin[-1]).min() > 0.005
    np.testing.assert_allclose(masses @ v[-1], [0.4, 0], atol=1e-5)
    np.testing.assert_allclose(angular, angular[0], atol=0.02)


def test_in_a_crowd_each_pair_of_discs_meets_as_it_would_alone():
    """Forty discs are past the size at which every pair is looked at."""
    model = world(2, [(0, 0)], 1.0, restitution=0.8, turns=False)
    rows = 5.0 * np.arange(20)
    start = [[x, y, v, 0] for y in rows for x, v in ((-3.1, 0.5), (0, 0))]
    end = simulate(model, start, 8, np.tile([1.0, 2.0], 20))[-1]
    np.testing.assert_allclose(
        end[:, 2], np.tile([0.5 * (1 - 1.8 * 2 / 3), 0.5 * 1.8 / 3], 20), atol=1e-4
    )


def test_unnamed_forces_turn_and_move_with_the_scene():
    rng, model, bodies = np.random.default_rng(0), world(3, [(0, 0, 0)], 1.0), bodies_of(np.ones(3))
    params = init_unnamed(model, bodies, 0)
    for name in ("pair", "own"):
        params[name] = jax.tree.map(lambda leaf: 0.3 * rng.normal(size=leaf.shape), params[name])
    (x, v, spin), pose = rng.normal(size=(3, 3, 3)), Rotation.random(3, rng=0)

    @jax.jit
    def forces(state):
        near = everyone(3)
        return unnamed(
            model, params, bodies, state, state[:, :0], near, near >= 0, 0 * state[:, :3]
        )

    turn = Rotation.random(rng=1)
    first = forces(np.hstack([x, v, pose.as_quat(scalar_first=True), spin]))
    moved = (
        turn.apply(x) + 7,
        turn.apply(v),
        (turn * pose).as_quat(scalar_first=True),
        turn.apply(spin),
    )
    for was, now in zip(first[:3], forces(np.hstack(moved))[:3], strict=True):
        assert np.abs(was).max() > 0.01
        np.testing.assert_allclose(now, was @ turn.as_matrix().T, atol=1e-4)
