import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import hcrl
from hcrl.data.trajectories.windows import pieces
from hcrl.mechanics import algebra, smoothing
from hcrl.mechanics.layout import find_layout
from hcrl.mechanics.motion import decode, encode, find_units, world_spin
from hcrl.mechanics.neighbours import nearest

TIMES = 0.05 * np.arange(30)[:, None, None]


def flying(rng, axes):
    """Positions and velocities [episode, step, entity, axis]."""
    x, v = rng.normal(size=(2, 12, 1, 2, axes))
    return x + v * (TIMES + TIMES**2 / 20), v * (1 + TIMES / 10)


def test_rotations_agree_with_scipys():
    first, second = Rotation.random(20, rng=0), Rotation.random(20, rng=1)
    p, q = (each.as_quat(scalar_first=True) for each in (first, second))
    turn = (second * first.inv()).as_rotvec()
    np.testing.assert_allclose(algebra.rotation(p, 3), first.as_matrix(), atol=1e-9)
    np.testing.assert_allclose(algebra.turn_between(p, q), turn, atol=1e-7)
    np.testing.assert_allclose(np.abs((algebra.turned(p, turn) * q).sum(1)), 1, atol=1e-9)


@pytest.mark.parametrize(("name", "period"), [("angle", None), ("c", 2 * np.pi), ("Heading", 360)])
def test_an_angle_is_not_a_third_axis(name, period):
    rng = np.random.default_rng(0)
    (x, v), (angle, spin) = flying(rng, 2), (5 * each for each in flying(rng, 1))
    shown = angle if period is None else angle * period / (2 * np.pi) % period
    data = hcrl.Trajectories(
        np.concatenate([shown, x, v, spin], -1), [name, "a", "b", "u", "v", "w"]
    )
    layout = find_layout(data)
    found = [layout.roles[role] for role in ("positions", "rates", "orientation", "spin")]
    assert found == [("a", "b"), ("u", "v"), (name,), ("w",)]
    state = encode(data, layout, units := find_units(data, layout)).state
    np.testing.assert_allclose(state[..., layout.parts[3]], 0.05 * spin, atol=1e-4)
    np.testing.assert_allclose(decode(state, data, layout, units), data.states, atol=2e-3)


@pytest.mark.parametrize("order", ["wxyz", "xyzw"])
@pytest.mark.parametrize("frame", ["world", "body", None])
def test_a_quaternion_is_found_in_either_order_with_its_spin_in_either_frame(order, frame):
    rng = np.random.default_rng(0)
    (x, v), (_, spin) = flying(rng, 3), flying(rng, 3)
    turned = Rotation.from_rotvec((spin[:, :1] * (TIMES + TIMES**2 / 20)).reshape(-1, 3))
    first = np.broadcast_to(rng.normal(size=(12, 1, 2, 3)), x.shape).reshape(-1, 3)
    pose = turned * Rotation.from_rotvec(first.copy())
    quaternion = pose.as_quat(scalar_first=order == "wxyz").reshape(*x.shape[:3], 4)
    columns = [x, v, quaternion * rng.choice([-1, 1], (*x.shape[:3], 1))]
    names = ["x", "y", "z", "vx", "vy", "vz", *(f"q{axis}" for axis in order)]
    if frame:
        own = pose.inv().apply(spin.reshape(-1, 3)).reshape(x.shape) if frame == "body" else spin
        columns, names = [*columns, own], [*names, "p", "q", "r"]
    data = hcrl.Trajectories(np.concatenate(columns, -1), names)
    layout = find_layout(data)
    assert (layout.roles["orientation"], layout.in_body) == (
        ("qw", "qx", "qy", "qz"),
        frame == "body",
    )
    state = encode(data, layout, find_units(data, layout)).state
    np.testing.assert_allclose(world_spin(state, layout), 0.05 * spin, atol=1e-3)


def test_noisy_positions_are_still_a_space():
    rng = np.random.default_rng(0)
    x, _ = flying(rng, 2)
    data = hcrl.Trajectories(x + 0.02 * rng.normal(size=x.shape), ["first", "second"])
    assert find_layout(data).roles["positions"] == ("first", "second")


def test_the_smoother_keeps_an_impact_sharp_and_bridges_a_gap():
    rng, steps = np.random.default_rng(0), np.arange(40)[:, None, None]
    since = steps - (20 + rng.uniform(0.3, 0.7, (50, 1)))
    speed = np.where(since < 0, [1.0, 0.5], [-0.8, 0.5])
    tracks = since * speed + 0.05 * rng.normal(size=speed.shape)
    tracks[5:9] = np.nan
    noise = smoothing.noise_of(tracks)
    found = smoothing.smooth(tracks, noise, smoothing.best_floor(tracks, noise))
    assert noise == pytest.approx(0.05, rel=0.2)
    # A central difference would miss the two steps beside the impact by 0.45.
    assert np.median(np.abs(found.velocity - speed)[20:22, :, 0]) < 0.05
    assert np.abs(found.position - since * speed)[5:9].mean() < 0.03


def test_the_smoother_takes_no_lasting_acceleration_for_impacts():
    phase = 0.25 * np.arange(60)[:, None] + np.arange(20)
    tracks = 4 * np.stack([np.cos(phase), np.sin(phase)], -1)
    found = smoothing.smooth(tracks, 1e-3, smoothing.best_floor(tracks, 1e-3))
    np.testing.assert_allclose(found.velocity[3:-3], algebra.across(tracks)[3:-3] / 4, atol=0.01)


def test_neighbours_are_those_of_brute_force():
    rng = np.random.default_rng(0)
    x, alive = rng.normal(size=(3, 40, 2)), rng.random((3, 40)) < 0.8
    distance = np.linalg.norm(x[:, :, None] - x[:, None], axis=-1)
    distance[~alive[:, None] | np.eye(40, dtype=bool)] = np.inf
    np.testing.assert_array_equal(nearest(x, alive, 5)[alive], distance.argsort(-1)[alive][:, :5])


def test_pieces_of_a_long_recording_hold_only_those_who_are_there():
    states = np.full((1, 400, 40, 1), np.nan)
    for entity in range(40):
        states[0, 10 * entity : 10 * entity + 15, entity] = entity
    found = pieces(hcrl.Trajectories(states, ["x"]), 50, 50)
    assert found.states.shape == (8, 50, 6, 1)
    assert np.nansum(found.states) == np.nansum(states)


@pytest.mark.parametrize(
    ("names", "positions", "rates"),
    [
        ("x y px py", "x y", "px py"),
        ("qx qy px py", "qx qy", "px py"),
        ("px py vx vy", "px py", "vx vy"),
        ("theta omega", "theta", "omega"),
        ("angle angular_velocity", "angle", "angular_velocity"),
    ],
)
def test_a_rate_is_not_taken_for_a_position_by_its_name(names, positions, rates):
    both = flying(np.random.default_rng(0), len(positions.split()))
    roles = find_layout(hcrl.Trajectories(np.concatenate(both, -1), names.split())).roles
    assert (" ".join(roles["positions"]), " ".join(roles["rates"])) == (positions, rates)


@pytest.mark.parametrize(
    ("start", "speed", "period"), [(1.5, 0.5, 2 * np.pi), (90, 5, 360), (0, 15, 2 * np.pi)]
)
def test_an_angle_that_never_wraps_keeps_its_unit_and_its_branch(start, speed, period):
    rng = np.random.default_rng(0)
    x, _ = flying(rng, 2)
    angle = start + speed * rng.uniform(1, 2, (12, 1, 2, 1)) * TIMES
    layout = find_layout(hcrl.Trajectories(np.concatenate([x, angle], -1), ["x", "y", "angle"]))
    assert (layout.period, layout.wraps) == (period, False)


def test_a_height_that_only_jitters_does_not_cost_the_others_their_rates():
    rng = np.random.default_rng(0)
    x, v = flying(rng, 2)
    jitter = 1e-4 * rng.normal(size=x.shape)
    data = hcrl.Trajectories(np.concatenate([x, v, jitter], -1), ["x", "y", "vx", "vy", "z", "vz"])
    roles = find_layout(data).roles
    assert [roles[role] for role in ("positions", "rates", "others")] == [
        ("x", "y"),
        ("vx", "vy"),
        ("z", "vz"),
    ]
