import numpy as np
import pytest

from hcrl.core.errors import InputError
from hcrl.data import limits, load, load_triplets

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(0, 256, (4, 6, 6, 4), dtype=np.uint8)
LATENTS = np.arange(8.0).reshape(4, 2)
FLAGS = np.array([[1, 0], [0, 1], [0, 0]], np.float32)
ALIGNED = [[0, 0], [1, 0], [0, 1], [0, 0]]


@pytest.fixture
def save(tmp_path):
    def save(name="train.npz", writer=np.savez, **arrays):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        writer(tmp_path / name, **arrays)
        return tmp_path / name

    return save


@pytest.mark.parametrize("writer", [np.savez, np.savez_compressed])
def test_citris(save, writer):
    data = load(save(writer=writer, images=IMAGES, latents=LATENTS, targets=FLAGS, keys=["u", "v"]))
    np.testing.assert_array_equal(data.observations, IMAGES)
    assert isinstance(data.observations, np.memmap) == (writer is np.savez)
    assert data.targets.tolist() == ALIGNED
    assert data.factors.tolist() == LATENTS.tolist()
    assert data.target_names == data.factor_names == ("u", "v")


def test_generated_sensors_with_options(save):
    path = save(
        observations=np.arange(12.0).reshape(4, 3),
        observation_names=["p", "q", "r"],
        latents=LATENTS,
        keys=["u", "v"],
        kinds=["circular", "continuous"],
        targets=FLAGS,
        episodes=[5, 5, 9, 9],
        actions=[1, 2, 3],
    )
    data = load(path, factors="v:categorical,r", ignore="q,do_u")
    assert data.observations[:, 0].tolist() == [0, 3, 6, 9]
    assert data.factors[1].tolist() == [2, 3, 5]
    assert data.factor_kinds == ("circular", "categorical", "continuous")
    assert data.target_names == ("v",)
    assert data.transitions.tolist() == [1, 3]
    assert data.actions[:, 0].tolist() == [0, 1, 2, 3]


def test_pong(save):
    keys = ["ball_vel_dir", "ball_x", "ball_x_proj", "score_left"]
    latents = np.tile([1.5, 24, 3, 4], (4, 1))
    data = load(save(images=IMAGES, latents=latents, targets=np.eye(3, 4), keys=keys))
    assert data.target_names == ("ball_vel_dir", "ball_x")
    assert data.factors[0].tolist() == [1.5, 0.5, 4]
    assert data.factor_kinds == ("circular", "continuous", "categorical")


def test_pinball(save):
    names = {"keys": ["ball_x", "ball_y", "score"], "keys_targets": ["ball", "score"]}
    data = load(save(images=IMAGES, latents=np.ones((4, 3)), targets=FLAGS, **names))
    assert data.target_names == ("ball", "score")
    assert data.factor_kinds == ("continuous", "continuous", "categorical")
    latents = [[[0, 0, 1], [2, 2, 3], [2, 2, 1]]]
    path = save("mix.npz", images=IMAGES[None, :3], latents=latents, targets=[[1, 0]], **names)
    assert load_triplets(path).from_second.tolist() == [[True, True, False]]


def test_causal3dident(save):
    raw = RNG.random((4, 10))
    raw[:, 5] = 0
    shapes = np.array([[0, 0], [1, 0], [1, 0], [2, 0]], np.uint8)
    flags = np.eye(3, 12, 5)
    data = load(save(imgs=IMAGES, raw_latents=raw, shape_latents=shapes, interventions=flags))
    np.testing.assert_array_equal(data.observations, IMAGES[..., :3])
    assert " ".join(data.factor_names) == "x y z alpha beta rot_s hue_o hue_s hue_b shape"
    assert data.factor_kinds == ("continuous",) * 3 + ("circular",) * 6 + ("categorical",)
    assert np.argwhere(data.targets).tolist() == [[2, 5], [3, 6]]


def test_ithor_folder(save, tmp_path):
    keys = ["Egg_afaaaca3_center_x", "Microwave_d8b935e4_open"]
    latents = np.float32([[0.4, 0], [0.4, 1], [0.9, 1], [0.9, 0]])
    arrays = {"frames": IMAGES[..., :3].transpose(0, 3, 1, 2), "actions": LATENTS}
    for name in ("train_seq_000001", "train_seq_000002"):
        save(f"{name}.npz", **arrays, latents=latents, targets=ALIGNED, causal_keys=keys)
        (tmp_path / f"{name}_infos.json").write_text("{}")
    data = load(tmp_path)
    np.testing.assert_array_equal(data.observations[4:], IMAGES[..., :3])
    assert data.targets.tolist() == ALIGNED * 2
    assert data.actions.tolist() == LATENTS.tolist() * 2
    assert data.factors.tolist() == latents.tolist() * 2
    assert data.target_names == data.factor_names == tuple(keys)
    assert data.factor_kinds == ("continuous", "categorical")
    assert data.episodes.tolist() == [0] * 4 + [1] * 4


# Two episodes of four steps, from three cameras. Optimised images add a channel of motion to each.
VIEWS = RNG.integers(0, 256, (2, 4, 3, 32, 32, 3), dtype=np.uint8)
OPTIMISED = RNG.integers(0, 256, (2, 4, 12, 16, 16), dtype=np.uint8)
JOINTS = RNG.random((2, 4, 9))
TOUCHED = np.uint8([[0, 1, 0, 0], [0, 0, 1, 1]])


@pytest.mark.parametrize("optimised", [True, False])
@pytest.mark.parametrize("folders", [{"seq_0000": 0, "seq_0001": 1}, {".": slice(None)}])
def test_causal_world_sequences_in_folders_or_along_an_axis(save, tmp_path, folders, optimised):
    for name, own in folders.items():
        save(f"{name}/observations.npz", obs=VIEWS[own])
        save(f"{name}/interventions.npz", object_pos=TOUCHED[own], floor_color=1 - TOUCHED[own])
        save(f"{name}/step_infos.npz", joint_positions=JOINTS[own], floor_color=JOINTS[own, :, :3])
        if optimised:
            save(f"{name}/optimized_images.npz", imgs=OPTIMISED[own])
    data = load(tmp_path)
    expected = np.moveaxis(OPTIMISED[1, 2], 0, -1) if optimised else np.dstack(VIEWS[1, 2])
    np.testing.assert_array_equal(data.observations[6], expected)
    assert data.episodes.tolist() == [0] * 4 + [1] * 4
    assert data.target_names == ("object_pos", "floor_color")
    assert data.targets[:, 0].tolist() == TOUCHED.ravel().tolist()
    assert data.actions[6].tolist() == [*JOINTS[1, 2], *JOINTS[1, 1]]
    assert data.actions[4].tolist() == [*JOINTS[1, 0], *JOINTS[1, 0]]


def test_causal_world_independent_frames(save, tmp_path):
    save("optimized_images.npz", imgs=OPTIMISED[0])
    factors = {"floor_color": LATENTS[:, 0], "object_orientation_angle": [-12, -1, 1, 12]}
    others = {"object_position_height": np.ones(4), "intervention_dict/joint_positions": JOINTS[0]}
    save("causal_vars.npz", **factors, **others)
    data = load(tmp_path)
    assert data.factor_names == tuple(factors)
    assert data.factor_kinds == ("continuous", "circular")
    np.testing.assert_allclose(np.sin(data.factors[:, 1]), np.sin([-12, -1, 1, 12]))
    assert (data.targets, len(data.transitions), data.warnings) == (None, 0, ())
    save("triplet_masks.npz", mask=FLAGS)
    with pytest.raises(InputError, match="triplets"):
        load(tmp_path)


def test_triplets_have_their_own_reader(save):
    path = save(images=IMAGES[None, :3], latents=LATENTS[None, :3], targets=[[0, 1]])
    triplets = load_triplets(path)
    np.testing.assert_array_equal(triplets.observations[0], IMAGES[:3])
    assert triplets.from_second.tolist() == [[False, True]]
    with pytest.raises(InputError, match="holds triplets"):
        load(path)
    with pytest.raises(InputError, match="holds no triplets"):
        load_triplets(save("sequence.npz", images=IMAGES, latents=LATENTS))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pictures": IMAGES}, "no array named images.*it holds pictures"),
        ({"images": IMAGES, "keys": np.array(["u"], object)}, "keys holds pickled"),
        ({"images": IMAGES, "targets": FLAGS[:2]}, r"targets has shape \(2, 2\)"),
        ({"images": IMAGES, "latents": LATENTS, "keys": ["u"]}, "latents has 2 columns"),
    ],
)
def test_bad_archives(save, arrays, message):
    with pytest.raises(InputError, match=message):
        load(save(**arrays))


def test_episodes_of_sensors_are_not_taken_for_images_in_silence(save):
    assert "grey images" in load(save(observations=RNG.random((4, 9, 6)))).warnings[0]
    assert not load(save(images=RNG.random((4, 9, 6)))).warnings


def test_a_truncated_archive(save):
    path = save(images=IMAGES)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match="not a whole"):
        load(path)


def test_only_compressed_arrays_count_towards_the_unpacked_limit(save, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 100)
    assert len(load(save(images=IMAGES))) == 4
    with pytest.raises(InputError, match="bytes unpacked"):
        load(save("packed.npz", np.savez_compressed, images=IMAGES))


@pytest.mark.parametrize("key", ["images", "frames", "imgs"])
def test_no_array_is_dropped_in_silence(save, key):
    data = load(save(**{key: IMAGES}, observations=LATENTS, Targets=FLAGS, episode=[0, 0, 1, 1]))
    np.testing.assert_array_equal(data.images, IMAGES)
    np.testing.assert_array_equal(data.sensors, LATENTS)
    [warning] = data.warnings
    assert "not used: Targets, episode." in warning
