from dataclasses import replace

import numpy as np
import pytest

import hcrl
from hcrl.data.worlds.entities.casting import Solid, looking_at, render
from hcrl.perception import Video, backbones, load_video, memory, see
from hcrl.perception.appearance import looks_of
from hcrl.perception.depth import track, velocities
from hcrl.perception.scene import LOOKS
from tests.perception.conftest import CAST

PIXEL = 0.09


def test_states_are_measured_to_a_small_part_of_a_pixel():
    world = hcrl.generate("collisions", seed=10, episodes=4)
    for video, truth in zip(world.videos("train"), world.train.states, strict=True):
        tracks = track(video, video.masks, len(video.names))
        places, truth = np.stack([each.places for each in tracks], 1), truth[:, : len(tracks)]
        np.testing.assert_allclose(places[::2], truth[..., :2], atol=PIXEL / 100)
        np.testing.assert_allclose([each.radius for each in tracks], truth[0, :, 4], atol=1e-3)
        errors = np.abs(velocities(places, video.rate)[::2] - truth[..., 2:4])
        assert np.quantile(errors, 0.98) < 0.02


@pytest.mark.parametrize("moment", [4.0, 4.2, 4.5, 4.9])
def test_a_velocity_is_not_smeared_across_a_contact(moment):
    time = np.arange(10.0)
    place = -0.01 * time**2 / 2 + np.where(time < moment, time - moment, (moment - time) / 2)
    wanted = -0.01 * time + np.where(time < moment, 1, -0.5)
    np.testing.assert_allclose(velocities(place[:, None, None], 20)[:, 0, 0], 20 * wanted)


def test_objects_are_followed_through_noise_holes_and_gaps(scene):
    (video, truth), rng = scene, np.random.default_rng(0)
    depth, masks = video.depth + rng.normal(0, 0.005, video.depth.shape), video.masks.copy()
    depth[rng.random(depth.shape) < 0.2] = np.nan
    masks[2:5][masks[2:5] == 1] = 0
    masks[:10][masks[:10] == 2] = 0
    masks[masks == 3] = 0
    hidden, late, unseen, *rest = track(replace(video, depth=depth), masks, 5)
    assert unseen is None
    assert np.isnan(late.places[:10]).all()
    found = np.stack([each.places for each in (hidden, late, *rest)], 1)
    errors = np.abs(found - truth[:, [0, 1, 3, 4]])
    assert np.isnan(errors).sum() == 20
    assert np.nanmax(errors) < PIXEL / 5


def test_depth_that_shows_no_upright_solid_is_passed_over(caplog):
    camera = looking_at((0, 0, 0), 3)
    plank = Solid(1, "box", (200, 0, 0), (1.5, 0.2, 0.2), (0, 0, 0.2))
    assert see(Video(*render([plank], camera, 3), *camera, 20)).floor is None
    assert "depth of the video is not used" in caplog.text


def test_looks_are_read_from_the_pixels_and_reach_the_dynamics(sight):
    for look in ("colour", "charge"):
        found = np.array(LOOKS[look])[sight.chances[look].argmax(1)]
        assert found.tolist() == [getattr(own, look) for own, _ in CAST.values()]
    states = sight.states(0.1)
    statics = dict(zip(states.features, states.states[0, 0].T.tolist(), strict=True))
    assert statics["charge"] == [0, 0, 0, 1, -1]
    assert (statics["cube"], statics["metal"]) == ([1, 0, 0, 0, 0], [0] * 5)


def test_shape_and_material_are_read_from_another_renderer():
    from experiments.tracker import scenes

    bodies = [
        scenes.Body(shape, colour, 0.3, metal)
        for shape, colour in {"ball": "red", "cube": "blue", "cylinder": "green"}.items()
        for metal in (False, True)
    ]
    poses = np.array([[(x, y, 0.6) for x in (-1.5, 0, 1.5) for y in (-0.9, 0.9)]])
    scene = scenes.Scene(bodies, poses, tilt=35)
    circles = np.c_[scene.truth()[["x", "y"]], np.tile([27, 22], 3)][None]
    resnet = backbones.load_resnet(backbones.RESNET)
    chances = looks_of(resnet, scenes.render(scene), circles, scene.size)
    found = {look: np.array(LOOKS[look])[own.argmax(1)].tolist() for look, own in chances.items()}
    assert found["shape"] == [each.shape for each in bodies]
    assert found["material"] == ["rubber", "metal"] * 3


def test_labels_stand_in_for_the_looks_that_they_name(scene):
    video = scene[0]
    labels = [["pink", "teapot", "positive"]] * 5
    chances = see(Video(video.rgb[:2], masks=video.masks[:2], labels=labels)).chances
    assert (chances["colour"][:, LOOKS["colour"].index("pink")] == 1).all()
    assert chances["shape"][0].argmax() == LOOKS["shape"].index("cube")


@pytest.mark.slow
def test_depth_helps_without_masks(scene):
    video, truth = scene
    sight = see(replace(video, masks=None, names=None))
    gaps = np.linalg.norm(sight.floor[:, :, None, :2] - truth[:, None], axis=-1)
    assert np.nanmedian(gaps, 0).min(0).max() < PIXEL / 2


def test_a_sight_is_read_from_the_cache_unless_it_is_damaged(scene, tmp_path, monkeypatch):
    video = replace(scene[0], **{k: getattr(scene[0], k)[:4] for k in ("rgb", "depth", "masks")})
    first, seen = memory.remembered(video, {}, tmp_path), []
    monkeypatch.setattr(memory, "see", lambda *_: seen.append(1) or first)
    again = memory.remembered(video, {}, tmp_path)
    np.testing.assert_array_equal(again.states().states, first.states().states)
    assert not seen
    [file] = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:100])
    memory.remembered(video, {}, tmp_path)
    memory.remembered(replace(video, rgb=video.rgb // 2), {}, tmp_path)
    assert len(seen) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda v: {"rgb": v.rgb / 255}, "rgb is float64"),
        (lambda v: {"depth": v.depth[1:]}, r"depth .* must be numbers of shape \(79, 128, 128\)"),
        (lambda v: {"masks": v.masks[0]}, r"masks .* of shape \(79, 128, 128\)"),
        (lambda v: {"masks": 0 * v.masks}, "number the objects from 1"),
        (lambda v: {"pose": 2 * v.pose}, "no usable camera"),
        (lambda v: {"rate": np.nan}, "the rate above 0"),
        (lambda v: {"pose": None}, "depth needs intrinsics and a pose"),
        (lambda v: {"masks": None}, "names and labels go with masks"),
        (lambda v: {"names": ["a", "b"]}, r"names .* words of shape \(5,\)"),
        (lambda v: {"labels": [["red", "cube"]] * 5}, r"labels .* \(5, 3\)"),
    ],
)
def test_a_bad_video_is_refused(scene, change, message):
    with pytest.raises(hcrl.InputError, match=message):
        replace(scene[0], **change(scene[0]))


def test_a_bad_file_is_refused(tmp_path):
    np.savez(tmp_path / "lacking.npz", rgb=np.zeros(3))
    np.savez(tmp_path / "pickled.npz", rgb=np.array([{}]))
    (tmp_path / "film.mp4").write_bytes(b"ftyp")
    cases = {"lacking.npz": "no array named rate", "pickled.npz": "never loaded"}
    for name, message in (cases | {"film.mp4": "not a whole .npz", "no.npz": "cannot be"}).items():
        with pytest.raises(hcrl.InputError, match=message):
            load_video(tmp_path / name)
