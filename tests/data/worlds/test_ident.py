"""The teapot and seven-shape worlds, against a ray tracer and the closed form of their dynamics."""

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

from hcrl.core.errors import InputError
from hcrl.data import load
from hcrl.data.worlds import generate
from hcrl.data.worlds.ident.dynamics import Dynamics
from hcrl.data.worlds.ident.meshes import EXTENT, SHAPES, load_mesh

SIZE = 32
CAMERA = np.array([8.0, 0, 8])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shapes")


@pytest.fixture(scope="module")
def world(folder):
    settings = {"size": SIZE, "frames": 24, "test_frames": 8, "triplets": 2, "rotation": 20}
    return generate("shapes", folder, shear=0.1, **settings)


def draw(scene, **factors):
    row = dict.fromkeys(Dynamics(True, False).names, 0.0) | factors
    return scene.observe(np.array([list(row.values())]), None)[0].astype(float)


def rays():
    ticks = 25 / 35 * ((2 * np.arange(SIZE) + 1) / SIZE - 1)
    ahead, down, right = np.array([[-1, 0, -1], [1, 0, -1], [0, 2**0.5, 0]]) / 2**0.5
    return (ahead + ticks[:, None, None] * down + ticks[:, None] * right).reshape(-1, 3)


def hits(origin, directions, corners):
    """Whether each ray meets any triangle: it does if it passes all three edges on one side."""
    a, b, c = np.moveaxis(corners - origin, 1, 0)
    sides = np.stack([directions @ np.cross(p, q).T for p, q in ((a, b), (b, c), (c, a))])
    return ((sides > 0).all(0) | (sides < 0).all(0)).any(1)


def placed(shape, x, y, z, alpha, beta):
    mesh = load_mesh(SHAPES[shape])
    vertices = Rotation.from_euler("xy", [alpha, beta]).apply(mesh.vertices)
    return (vertices + np.array([x, y, z + EXTENT / 2]))[mesh.faces]


@pytest.mark.parametrize("shape", range(len(SHAPES)))
def test_the_outline_is_the_one_that_rays_find(world, shape):
    pose = {"x": 1.0, "y": -0.7, "z": 1.2, "alpha": 0.9 + shape, "beta": 2.2 * shape}
    # Only the object is pure red, so the green channel tells how much of a pixel is floor.
    image = draw(world.system.earlier, shape=shape, hue_b=2 * np.pi / 3, **pose)
    expected = hits(CAMERA, rays(), placed(shape, **pose)).reshape(SIZE, SIZE)
    green = image[..., 1] / np.median(image[..., 1])
    assert expected.sum() > 15
    assert not (green[~expected] < 0.3).any()
    assert (green[expected] < 0.95).mean() > 0.9


def test_the_spotlights_shadow_falls_where_rays_find_it(world):
    pose, angle = {"x": 0.0, "y": 0.0, "z": 1.5, "alpha": 0.3, "beta": 0.2}, 0.4
    floor = CAMERA + rays() * (-EXTENT - 8) / rays()[:, 2:]
    light, corners = np.array([4 * np.sin(angle), 4 * np.cos(angle), 6 + EXTENT]), placed(0, **pose)
    path, aim = floor - light, np.array([0, 0, 1.5 + EXTENT / 2]) - light
    cosine = path @ aim / np.linalg.norm(path, axis=1) / np.linalg.norm(aim)
    seen, shaded = ~hits(CAMERA, rays(), corners), hits(light, path, corners)
    # The spotlight's hue changes only what it lights.
    red, blue = (draw(world.system.earlier, rot_s=angle, hue_s=h, **pose) for h in (0, 4.2))
    change, inside = (red - blue)[..., 0].ravel(), cosine > np.cos(np.radians(16))
    assert (change[seen & (cosine < np.cos(np.radians(21)))] < 1).mean() > 0.97
    assert np.median(change[seen & inside & shaded]) < 0.2 * change[seen & inside & ~shaded].mean()


def test_the_last_level_and_the_test_set_see_a_sheared_and_turned_plane(world):
    x, y = Rotation.from_euler("z", 20, degrees=True).apply([1 + 0.1 * -1.5, -1.5, 0])[:2]
    moved = draw(world.system.observer, x=1, y=-1.5)
    assert np.abs(moved - draw(world.system.earlier, x=x, y=y)).mean() < 0.1
    for data, scene in zip(
        world.levels, (world.system.earlier, world.system.observer), strict=True
    ):
        assert np.array_equal(data.observations, scene.observe(data.factors, None))


def test_files_keep_each_factors_kind(world, folder):
    read = load(folder / "level_2.npz")
    assert read.factor_kinds == ("continuous",) * 3 + ("circular",) * 6 + ("categorical",)
    assert np.array_equal(read.observations, world.levels[1].observations)


def test_twins_differ_only_in_descendants(world):
    factual, counterfactual = world.twins({"z": -1.75}, 5, 8)
    differs = factual.factors != counterfactual.factors
    assert differs[5:8, 2].all()
    assert not differs[:5].any()
    assert not np.delete(differs, 2, axis=1).any()
    changed = (factual.observations != counterfactual.observations).any((1, 2, 3))
    assert changed[5:8].all()
    assert not changed[~differs.any(1)].any()
    with pytest.raises(InputError, match="whole number from 0 to 6"):
        world.twins({"shape": 2.5}, 5)


def step(state, targets, rows=20_000):
    dynamics = Dynamics(True, False)
    noise = dynamics.noise(np.random.default_rng(0), rows)
    return np.asarray(jax.jit(jax.vmap(dynamics.step, (None, None, 0)))(state, targets, noise))


def test_each_factor_moves_halfway_to_its_goal():
    state = x, y, z, alpha, beta, rot_s, hue_o, hue_s, hue_b, _ = np.array(
        [0.5, -1, 0.2, 6.0, 2.0, 3.0, 1.0, 0.4, 0.8, 2]
    )
    after = step(state, np.zeros(10, bool))
    places = np.array([x + 1.5 * np.sin(beta), y + 1.5 * np.sin(alpha), z + 1.5 * np.cos(alpha)])
    np.testing.assert_allclose(after[:, :3].mean(0), places / 2, atol=0.005)
    np.testing.assert_allclose(after[:, :3].std(0), 0.1, atol=0.005)
    angles = np.array([alpha, beta, rot_s, hue_o, hue_s, hue_b])
    goals = np.array([hue_b, hue_o, np.arctan2(x, y), (hue_s + hue_b) / 2, -hue_b, hue_b])
    errors = np.angle(np.exp(1j * after[:, 3:9]) / (np.exp(1j * angles) + np.exp(1j * goals)))
    np.testing.assert_allclose([errors.mean(0), errors.std(0) - 0.15], 0, atol=0.005)
    assert (after[:, 9] != 2).mean() == pytest.approx(0.05 * 6 / 7, abs=0.005)


def test_an_intervention_draws_uniformly():
    after = step(np.ones(10), np.ones(10, bool))
    units = np.hstack([(after[:, :3] + 2) / 4, after[:, 3:9] / (2 * np.pi)])
    assert stats.kstest(units, "uniform").pvalue.min() > 1e-3
    assert stats.chisquare(np.bincount(after[:, 9].astype(int), minlength=7)).pvalue > 1e-3


@pytest.mark.parametrize("shapes", [False, True])
def test_the_graph_is_what_a_step_depends_on(shapes):
    dynamics, rng = Dynamics(shapes, False), np.random.default_rng(0)
    size, advance = len(dynamics.names), jax.jit(jax.vmap(dynamics.step, (0, None, None)))
    states, others = np.asarray(dynamics.start(dynamics.noise(rng, 200))).reshape(2, 100, size)
    rest = np.zeros(size, bool), np.full(size, 0.5, "f4")
    found = [
        (advance(np.where(changed, others, states), *rest) != advance(states, *rest)).any(0)
        for changed in np.eye(size, dtype=bool)
    ]
    assert np.array_equal(found, dynamics.graph)
