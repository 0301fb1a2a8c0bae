"""`hcrl track` on small rendered videos whose tracks are known."""

import subprocess
import sys
import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest

import hcrl
from experiments.tracker import pictures, scenes, scoring, training
from experiments.tracker.scenes import Body, Scene
from hcrl.cli import main
from hcrl.tracker import entities, following, network, plane, video
from hcrl.tracker.tracking import track_table

SMALL = {"size": (192, 128), "zoom": 1.8}


def film(scene, path):
    return scenes.write(scenes.render(scene), path, scene.quality)


def paths(*ends, frames=30):
    """Poses along straight lines, between pairs of (x, y, heading)."""
    return np.stack([np.linspace(start, end, frames) for start, end in ends], 1)


def check(table, scene, tolerance):
    score = scoring.score(table, scene.truth(), scene.size)
    assert score.tracks == score.objects and np.quantile(score.errors, 0.95) < tolerance
    return {body: table[table.entity == name] for name, body in score.owners.items()}


@pytest.fixture(scope="module")
def pucks(tmp_path_factory):
    """One puck strikes another of its colour, and a third never moves."""
    bodies = [Body("puck", "red"), Body("puck", "red"), Body("puck", "blue", 0.28)]
    start = [[-1.2, -0.3, 0.07, 0], [0, -0.2, 0, 0], [-0.6, 0.6, 0, 0]]
    poses, hits = scenes.simulate(bodies, start, 30, np.random.default_rng(0))
    scene = Scene(bodies, poses, "wood", shadows=[0.4], softness=0.01, **SMALL)
    path = film(scene, tmp_path_factory.mktemp("videos") / "pucks.mp4")
    return scene, hits, path, hcrl.track(path)


def test_moving_and_still_pucks_keep_their_identity_size_and_colour(pucks):
    scene, _, _, tracks = pucks
    assert tracks.features == ("x", "y", "radius", "red", "green", "blue")
    assert list(tracks.episodes) == ["pucks"] and not tracks.warnings
    assert not np.ptp(tracks.states[..., 2:], axis=1).any()
    own = check(scoring.table_of(tracks), scene, 2)
    assert own[2].radius.iloc[0] == pytest.approx(0.28 * 1.8 * 192 / 7, abs=1)
    assert own[2].blue.iloc[0] > 2 * own[2].red.iloc[0]


def test_the_collision_is_listed(pucks):
    _, [(step, _, _)], _, tracks = pucks
    [found] = hcrl.collisions(tracks).itertuples()
    assert abs(found.step - step) <= 1 and (found.first, found.second) == ("object_1", "object_3")
    with pytest.raises(hcrl.InputError, match="has no radius"):
        hcrl.collisions(hcrl.Trajectories(np.zeros((1, 9, 2, 2)), ["x", "y"]))


def test_a_ball_passes_behind_a_still_grey_cylinder(tmp_path):
    bodies = [Body("cylinder", "grey", 0.3), Body("ball", "green", 0.28, metal=True)]
    poses = paths([(0, -0.3, 0), (0, -0.3, 0)], [(-1.4, 0.3, 0), (1.4, 0.3, 0)])
    scene = Scene(bodies, poses, tilt=35, **SMALL)
    check(track_table(film(scene, tmp_path / "a.mp4")), scene, 3)


def test_dark_sharp_shadows_are_not_objects(tmp_path):
    bodies = [Body("ball", colour) for colour in ("yellow", "black", "blue")]
    ends = [(-1, 0.5, 0), (-0.2, 0.5, 0)], [(1, 0.4, 0), (1, -0.4, 0)], [(-0.5, -0.6, 0)] * 2
    scene = Scene(bodies, paths(*ends, frames=12), "felt", shadows=[0.45], softness=0.01, **SMALL)
    check(track_table(film(scene, tmp_path / "a.mp4")), scene, 2)


def test_what_leaves_and_returns_is_the_same_and_a_newcomer_is_not(tmp_path):
    away = paths([(1, 0.4, 0), (2.8, 0.4, 0)], [(-2.9, -0.5, 0), (-2.6, -0.5, 0)], frames=18)
    back = paths([(2.8, 0.4, 0), (1, 0, 0)], [(-2.6, -0.5, 0), (-1, -0.5, 0)], frames=18)
    bodies = [Body("ball", "yellow"), Body("ball", "purple")]
    scene = Scene(bodies, np.concatenate([away, back]), "stone", **SMALL)
    own = check(track_table(film(scene, tmp_path / "a.mp4")), scene, 2)
    assert own[0].step.diff().max() > 10 and own[1].step.min() > 18


def test_long_and_square_things_have_an_angle_and_a_round_one_has_none(tmp_path):
    bodies = [Body("animal", "black"), Body("cube", "cyan"), Body("ball", "red", metal=True)]
    ends = (
        [(-1.2, 0.5, 0), (-0.6, 0.3, 4)],
        [(0.2, 0, 0), (0.2, 0, -2)],
        [(1.2, 0.6, 0), (1.2, -0.6, 0)],
    )
    scene = Scene(bodies, paths(*ends), "felt", **SMALL)
    track_table(film(scene, tmp_path / "a.mp4"), tmp_path / "a.csv")
    own = check(scoring.table_of(hcrl.load_trajectories(tmp_path / "a.csv")), scene, 2)
    for body in (0, 1):
        assert np.std(own[body].angle + scene.poses[:, body, 2]) < 0.12
    assert own[2].angle.isna().all()


def test_a_large_video_is_measured_in_its_own_pixels(pucks, tmp_path):
    scene, _, path, _ = pucks
    frames = (cv2.resize(frame, (960, 640)) for frame in list(video.frames(path))[:8])
    table = track_table(scenes.write(frames, tmp_path / "large.mp4"))
    check(table, replace(scene, poses=scene.poses[:8], size=(960, 640)), 6)


@pytest.mark.parametrize("is_auto", [False, True])
def test_the_plane_makes_a_square_square(is_auto, tmp_path):
    ends = [(-1.3, -1.5, 0), (-1.3, 1.5, 0)], [(1.7, 1.5, 0), (1.7, -1.5, 0)]
    bodies = [Body("ball", "red", 0.35), Body("ball", "blue", 0.35)]
    scene = Scene(bodies, paths(*ends, frames=20), tilt=35, size=(256, 160), zoom=1.1)
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    points = np.c_[scene.pixels(np.c_[corners, np.full(4, 0.35)]), corners]
    path = film(scene, tmp_path / "a.mp4")
    table = track_table(path, plane="auto" if is_auto else points, field_of_view=49)
    first, last = (table[table.step == step][["x", "y"]].to_numpy() for step in (0, 19))
    sides = np.hypot(*np.r_[first - last, first - last[::-1]].T)
    assert sides / table.radius.mean() == pytest.approx(3 / 0.35, rel=0.1)
    assert is_auto or np.abs(first - scene.poses[0, :, :2]).max() < 0.06


def test_four_points_map_to_their_places():
    homography = plane.from_points("10,90=0,0 90,90=2,0; 70,30=2,1 30,30=0,1")
    pixels = np.array([[90, 90], [30, 30], [50, -100]])
    np.testing.assert_allclose(
        plane.mapped(homography, pixels), [[2, 0], [0, 1], [np.nan, np.nan]], atol=1e-9
    )


def test_the_command_needs_no_jax_and_writes_a_table_and_a_preview(pucks, tmp_path):
    frames = list(video.frames(pucks[2]))
    clips = [scenes.write(frames[:n], tmp_path / f"first_{n}.mp4") for n in (1, 6)]
    out, preview = tmp_path / "tracks.csv", tmp_path / "preview.mp4"
    words = ["track", *map(str, clips), "--out", str(out), "--preview", str(preview)]
    code = "import sys, hcrl.cli; assert not hcrl.cli.main(); assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, *words], check=True)
    assert main(words) == 0
    assert pd.read_csv(out).groupby("episode").size().to_dict() == {"first_1": 3, "first_6": 18}
    drawn = list(video.frames(preview))
    assert len(drawn) == 7 and np.abs(drawn[-1].astype(int) - frames[5]).max() > 60


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.mp4", "Check the path"),
        ("notes.mp4", "not a whole video"),
        ("empty", "is a folder without videos"),
        ("bare.mp4 bare.mp4", "Rename one"),
        ("bare.mp4", "No object was found"),
        ("a.mp4 --out notes.mp4", "not an earlier table"),
        ("a.mp4 --preview notes.mp4", "not an earlier preview"),
        ("a.mp4 --preview a.mp4", "is an input"),
        ("a.mp4 --preview new.csv", "one file"),
        ("a.mp4 --preview new.gif", "must end in"),
        ("a.mp4 --plane flat", "cannot be read"),
        ("a.mp4 --plane 0,0=0,0", "four points"),
        ("a.mp4 --plane 0,0=0,0;1,1=1,0;2,2=1,1;0,5=0,1", "one line"),
        ("a.mp4 --plane 0,0=0,0;9,0=1,0;0,9=1,1;9,9=0,1", "another order"),
        ("a.mp4 --plane auto", "No object travels"),
        ("a.mp4 bare.mp4 --plane auto", "differ in size"),
        ("a.mp4 --field-of-view 0", "Give degrees"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(
    words, message, pucks, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.mp4").write_text("mine")
    scenes.write([next(video.frames(pucks[2]))] * 2, tmp_path / "a.mp4")
    scenes.write([np.full((32, 32, 3), 120, np.uint8)] * 2, tmp_path / "bare.mp4")
    assert main(["track", "--out", "new.csv", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 4 and (tmp_path / "notes.mp4").read_text() == "mine"


@pytest.mark.slow
def test_memory_does_not_hold_the_frames(tmp_path):
    def peak(count):
        floor = np.full((32, 64, 3), 150, np.uint8)
        columns = (32 + 18 * np.sin(np.arange(count) / 5)).astype(int).tolist()
        frames = (cv2.circle(floor.copy(), (x, 16), 9, (200, 30, 30), -1) for x in columns)
        path = scenes.write(frames, tmp_path / f"{count}.mp4")
        tracemalloc.start()
        try:
            assert len(track_table(path)) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    short = peak(40)
    assert peak(100) - short < 60 * 1000


def test_the_network_computes_what_it_was_trained_to():
    rng = np.random.default_rng(0)
    weights, (x, _) = network._weights(), training.batch(pictures.pictures(4, seed=1), rng)
    trained = training.jax.jit(lambda x: network.forward(weights, x, training.convolve))
    with training.jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(network.forward(weights, x[:1]), trained(x[:1]), atol=1e-3)


def test_a_blow_beside_a_third_object_is_listed_once():
    """A strikes B and C at once. Those two are close, and fly apart, but never meet."""
    steps = np.arange(-12, 13)[:, None]
    at_contact, before = np.array([0, 1.7 + 1.05j, 1.7 - 1.05j]), np.array([0.3, -0.01j, 0.01j])
    after = np.array([-0.05, *(0.1 * at_contact[1:])])
    places = at_contact + steps * np.where(steps < 0, before, after)
    states = np.stack([places.real, places.imag, np.ones(places.shape)], -1)
    found = hcrl.collisions(hcrl.Trajectories(states[None], ["x", "y", "radius"], [*"ABC"]))
    assert found[["step", "first", "second"]].values.tolist() == [[12, "A", "B"], [12, "A", "C"]]


def test_a_shadow_that_follows_its_object_is_dropped_and_a_passer_by_is_not():
    def rows(steps, x, y, radius):
        found = np.zeros(len(steps), following.ROW)
        found["step"], found["x"], found["y"], found["area"] = steps, x, y, np.pi * radius**2
        return found

    steps = np.arange(60)
    ball, shadow = rows(steps, 2 * steps, 50, 10), rows(steps[20:], 2 * steps[20:] - 13, 53, 5)
    passer = rows(steps[45:], 125 - steps[:15], 70 + steps[:15] / 2, 10)
    assert [len(each) for each in entities.without_satellites([ball, shadow, passer])] == [60, 15]
