from dataclasses import replace

import numpy as np
import pytest

import hcrl
from hcrl.data.worlds.entities.casting import Solid, looking_at, render
from hcrl.perception import Video, backbones, load_video, sight
from hcrl.perception.tracking import track, velocities

PIXEL = 0.09


def test_states_are_measured_to_a_small_part_of_a_pixel():
    world = hcrl.generate("collisions", seed=10, episodes=4)
    for video, truth in zip(world.videos("train"), world.train.states, strict=True):
        tracks = track(video)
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
    hidden, late, unseen, *rest = track(replace(video, depth=depth, masks=masks))
    assert unseen is None
    assert np.isnan(late.places[:10]).all()
    found = np.stack([each.places for each in (hidden, late, *rest)], 1)
    errors = np.abs(found - truth[:, [0, 1, 3, 4]])
    assert np.isnan(errors).sum() == 20
    assert np.nanmax(errors) < PIXEL / 5


def test_what_is_no_upright_solid_is_refused():
    camera = looking_at((0, 0, 0), 3)
    plank = Solid(1, "box", (200, 0, 0), (1.5, 0.2, 0.2), (0, 0, 0.2))
    video = Video(*render([plank], camera, 3), *camera, 20)
    with pytest.raises(hcrl.InputError, match="object_1 is not an upright ball"):
        sight.see(video, backbones.load_resnet(backbones.RESNET))


def test_frozen_features_are_read_from_the_cache_unless_it_is_damaged(scene, tmp_path):
    resnet = backbones.load_resnet(backbones.RESNET)
    first = sight.see(scene[0], resnet, tmp_path)
    weightless = resnet._replace(variables=None)
    np.testing.assert_array_equal(sight.see(scene[0], weightless, tmp_path).cells, first.cells)
    [file] = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:100])
    np.testing.assert_array_equal(sight.see(scene[0], resnet, tmp_path).cells, first.cells)
    darker = sight.see(replace(scene[0], rgb=scene[0].rgb // 2), resnet, tmp_path)
    assert (darker.cells != first.cells).any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda v: {"rgb": v.rgb / 255}, "rgb is float64"),
        (lambda v: {"depth": v.depth[1:]}, r"depth .* must be numbers of shape \(79, 128, 128\)"),
        (lambda v: {"masks": v.masks[0]}, r"masks .* \[frame, row, column]"),
        (lambda v: {"masks": 0 * v.masks}, "show no object"),
        (lambda v: {"pose": 2 * v.pose}, "no usable camera"),
        (lambda v: {"rate": np.nan}, "no usable camera"),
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
    cases = {"lacking.npz": "no array named depth", "pickled.npz": "never loaded"}
    for name, message in (cases | {"film.mp4": "not a whole .npz", "no.npz": "cannot be"}).items():
        with pytest.raises(hcrl.InputError, match=message):
            load_video(tmp_path / name)
