import numpy as np
import pytest

from hcrl.data import limits, load, load_triplets
from hcrl.errors import InputError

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
    frames = IMAGES[..., :3].transpose(0, 3, 1, 2)
    for name in ("seq_0.npz", "seq_1.npz"):
        save(name, frames=frames, targets=ALIGNED, actions=LATENTS, causal_keys=["egg", "tap"])
    data = load(tmp_path)
    np.testing.assert_array_equal(data.observations[4:], IMAGES[..., :3])
    assert data.targets.tolist() == ALIGNED * 2
    assert data.target_names == ("egg", "tap")
    assert data.episodes.tolist() == [0] * 4 + [1] * 4


def test_causal_world_folder(save, tmp_path):
    save("seq_0/observations.npz", obs=np.stack([IMAGES[..., :3], IMAGES[..., 1:]], axis=1))
    save("seq_0/interventions.npz", cube=[0, 1, 0, 0])
    save("seq_0/causal_vars.npz", cube=LATENTS)
    data = load(tmp_path)
    np.testing.assert_array_equal(data.observations, IMAGES[..., [0, 1, 2, 1, 2, 3]])
    assert data.targets[:, 0].tolist() == [0, 1, 0, 0]
    assert data.factor_names == ("cube_0", "cube_1")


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
