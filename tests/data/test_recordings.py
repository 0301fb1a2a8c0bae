import io
import json

import av
import numpy as np
import pandas as pd
import pytest

import hcrl
from hcrl.cli import main
from hcrl.core.errors import InputError
from hcrl.data import Reading, Sequences, conform, limits, load, read, with_sensors
from hcrl.data.io.writing import to_bytes
from hcrl.encoders.dense import DENSE
from hcrl.hercules.autoencoder import fit_autoencoder
from hcrl.hercules.config import make_config
from hcrl.hercules.inputs import as_sequences
from hcrl.training.monitor import Monitor

FRAMES = np.random.default_rng(0).integers(0, 256, (7, 4, 6, 3), dtype=np.uint8)
LOG = "force,do_x,action_u\n5,0,1\n3,1,2\n8,0,4\n1,0,8\n9,0,0\n2,0,3\n7,1,5\n"
FORCE = [5, 3, 8, 1, 9, 2, 7]


def film(path, frames=FRAMES, codec="ffv1", pixels="bgr0"):
    """Lossless by default."""
    with av.open(path, "w") as video:
        stream = video.add_stream(codec, rate=30)
        stream.height, stream.width, stream.pix_fmt = *frames.shape[1:3], pixels
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        video.mux(stream.encode())
    return path


@pytest.fixture
def log(tmp_path):
    film(tmp_path / "log.mkv")
    (tmp_path / "log.csv").write_text(LOG)
    return tmp_path / "log.csv"


def test_a_video_goes_with_the_log_of_its_name(log):
    for path in (log, log.with_suffix(".mkv"), log.parent):
        data = load(path)
        np.testing.assert_array_equal(data.images, FRAMES)
        assert (data.observation_names, data.sensors[:, 0].tolist()) == (("force",), FORCE)
    np.testing.assert_array_equal(load(log, ignore="force").observations, FRAMES)
    alone = load(log, video="none")
    assert alone.images is read(log, remembered=alone.reading).images is None


def test_a_named_video_is_not_remembered(log):
    data = load(log, video=film(log.with_name("camera.avi"), FRAMES[::-1].copy()))
    np.testing.assert_array_equal(data.images, FRAMES[::-1])
    np.testing.assert_array_equal(read(log, remembered=data.reading).images, FRAMES)
    with pytest.raises(InputError, match="video of one table"):
        load([log, log], video=log.with_name("camera.avi"))


def test_a_compressed_video_without_a_log_keeps_its_order(tmp_path):
    greys = np.arange(20, 230, 10, dtype=np.uint8)
    frames = np.tile(greys[:, None, None, None], (1, 16, 32, 3))
    data = load(film(tmp_path / "take.MP4", frames, "libx264", "yuv420p"), stride=2)
    assert (data.shape, data.rows.tolist()) == ((16, 32, 3), list(range(0, 21, 2)))
    np.testing.assert_allclose(data.images.mean((1, 2, 3)), greys[::2], atol=4)


def test_a_folder_of_pairs_is_episodes_and_a_dropped_row_takes_its_frame(log):
    log.with_name("log2.csv").write_text("ACTION_U,Force,do_x\n0,4,0\n0,,0\n0,6,0\n")
    with pytest.raises(InputError, match=r"log2\.csv: no images"):
        load(log.parent)
    film(log.with_name("log2.mkv"), FRAMES[:3])
    data = load([log, log.with_name("log2.csv")])
    np.testing.assert_array_equal(data.images[7:], FRAMES[[0, 2]])
    assert (data.sensors[7:, 0].tolist(), data.episodes[6:].tolist()) == ([4, 6], [0, 1, 2])
    film(log.with_name("log3.mkv"))
    with pytest.raises(InputError, match=r"none for log3\.mkv"):
        load(log.parent)


@pytest.mark.parametrize("count", [6, 8])
def test_frames_and_rows_must_be_as_many(log, count):
    film(log.with_suffix(".mkv"), np.resize(FRAMES, (count, 4, 6, 3)))
    with pytest.raises(InputError, match=rf"log\.mkv has {count} frames, but .*csv has 7 rows"):
        load(log, stride=5)


def test_a_long_video_is_refused_without_decoding_it_all(log):
    video = film(log.with_name("long.avi"), np.resize(FRAMES, (200, 4, 6, 3)))
    # Its header alone knows of the second half.
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    with pytest.raises(InputError, match="has 200 frames, but"):
        load(log, video=video)


@pytest.mark.parametrize("kept", [0, 30, 600, 900])
def test_a_video_that_is_cut_short_is_refused(log, kept):
    video = log.with_suffix(".mkv")
    video.write_bytes(video.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"log\.mkv"):
        load(log)


def test_a_missing_decoder_is_named(log, monkeypatch):
    monkeypatch.setattr("hcrl.data.io.frames.find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"hcrl\[video\]"):
        load(log)


@pytest.mark.parametrize(("limit", "most"), [("IMAGE_SIDE", 5), ("UNPACKED_BYTES", 300)])
def test_a_large_video_is_refused_before_it_is_decoded(log, monkeypatch, limit, most):
    monkeypatch.setattr(limits, limit, most)
    monkeypatch.setattr(np, "rot90", None)
    with pytest.raises(InputError, match=f"past the limit of {most}"):
        load(log)


def test_only_frames_that_the_stride_keeps_count_towards_the_limit(log, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 300)
    np.testing.assert_array_equal(load(log, stride=3).images, FRAMES[::3])


@pytest.mark.parametrize(("stride", "stack"), [(1, 3), (3, 1), (2, 2), (4, 2), (50, 1)])
def test_stride_and_stack_against_a_loop(tmp_path, stride, stack):
    rng, episodes = np.random.default_rng(1), np.repeat([0, 1, 2], [11, 1, 9])
    x, flags, actions = rng.random((21, 2)), rng.random((21, 2)) < 0.3, rng.random((21, 1))
    images = rng.integers(0, 256, (21, 2, 5, 3), dtype=np.uint8)
    arrays = {"targets": flags, "actions": actions, "episodes": episodes, "latents": x}
    np.savez(tmp_path / "a.npz", images=images, observations=x, **arrays)
    data, row = load(tmp_path / "a.npz", stride=stride, stack=stack), 0
    for start, stop in ((0, 11), (11, 12), (12, 21)):
        for t in range(start + stride * (stack - 1), stop, stride):
            since, seen = slice(max(start, t - stride + 1), t + 1), t - stride * np.arange(stack)
            assert (data.rows[row], row in data.transitions) == (t, seen[-1] > start)
            np.testing.assert_array_equal(data.images[row], np.dstack(images[seen]))
            np.testing.assert_array_equal(data.sensors[row], x[seen].ravel())
            np.testing.assert_array_equal(data.factors[row], x[t])
            np.testing.assert_array_equal(data.targets[row], flags[since].any(0))
            np.testing.assert_allclose(data.actions[row], actions[since].mean(0))
            row += 1
    assert row == len(data)


def test_stride_and_stack_are_remembered_and_applied_once(log):
    first = load(log, stride=2, stack=2)
    assert first.observation_names == ("force", "force[-1]")
    remembered = Reading.from_json(json.loads(json.dumps(first.reading.to_json())))
    for given in (log, load(log), load(log, stride=2), first, first.observations):
        data = as_sequences(given, remembered, first.observation_names)
        assert data.sensors.tolist() == [[8, 5], [9, 8], [7, 9]]
        assert as_sequences(data, remembered).shape == (4, 6, 6)
    assert len(read(log, Reading(stride=1), remembered)) == 6
    with pytest.raises(InputError, match="stacked already"):
        as_sequences(load(log, stack=2), remembered)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stride": 0}, "--stride is 0"),
        ({"stack": 1.5}, "--stack is 1.5"),
        ({"stack": 6}, "18 channels"),
        ({"stack": 3, "stride": 4}, "no episode of 3 rows"),
        ({"video": "absent.mp4"}, "absent.mp4 cannot be read"),
    ],
)
def test_bad_options(log, options, message):
    with pytest.raises(InputError, match=message):
        load(log, **options)


def test_inspect_shows_it_all(log, capsys):
    assert main(["inspect", str(log), "--stride", "2", "--stack", "2"]) == 0
    words = " ".join(capsys.readouterr().out.split())
    assert "images of shape (4, 6, 6), force, force[-1] stride 2 stack 2" in words
    assert main(["inspect", str(log), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["observations"], summary["sensor_means"]) == ([4, 6, 3], [5])
    assert main(["inspect", str(log), "--trajectories", "--stride", "2"]) == 2
    assert "--stride is for sequences" in capsys.readouterr().err


def test_sensors_beside_images_are_matched_by_name():
    data = Sequences(with_sensors(FRAMES[:1] / 255, [[1, 2]]), observation_names=["B", "a"])
    assert conform(data, ["a", "b"], (4, 6, 3)).sensors.tolist() == [[2, 1]]
    images, sensors = conform(data, (), (4, 6, 3)), conform(data, ["b", "a"], (2,))
    np.testing.assert_array_equal(images.observations, FRAMES[:1])
    assert sensors.observations.tolist() == [[1, 2]]
    assert "ignored B, a" in images.warnings[0]
    assert "ignored the images" in sensors.warnings[0]
    with pytest.raises(InputError, match="no observation named a"):
        conform(images, ["a"], (4, 6, 3))


def test_what_is_written_is_unstacked_and_reads_back(log):
    log.with_name("out.npz").write_bytes(to_bytes(load(log, stack=3), ".npz"))
    data = load(log.with_name("out.npz"))
    np.testing.assert_array_equal(data.images, FRAMES[2:])
    assert (data.observation_names, data.sensors[:, 0].tolist()) == (("force",), FORCE[2:])
    table = pd.read_csv(io.BytesIO(to_bytes(load(log, stack=3, video="none"), ".csv")))
    assert list(table) == ["force", "action_u", "do_x"]


@pytest.fixture(scope="module")
def rig():
    """A lamp that only the camera sees, and a force, in tiny units, that only a sensor feels."""
    rng = np.random.default_rng(0)
    flags, state = rng.random((600, 2)) < 0.2, np.zeros((600, 2))
    for t in range(1, 600):
        drift = 0.9 * state[t - 1] + rng.normal(0, 0.05, 2)
        state[t] = np.where(flags[t], rng.uniform(-1, 1, 2), drift)
    images = 0.5 + 0.4 * state[:, 0, None, None, None].clip(-1, 1) * FRAMES[0] / 255
    observations = with_sensors(images, 7 + 1e-6 * state[:, 1])
    return Sequences(observations, flags, ["lamp", "grip"], observation_names=["force"])


def unexplained(found, true):
    return np.square(found - true.astype(float)).mean() / true.var(0).mean()


def test_the_autoencoder_holds_both_images_and_sensors(rig):
    settings = {"autoencoder": {"latents": 2, "units": 8, "steps": 200}}
    coder = fit_autoencoder(DENSE, rig, make_config(settings=settings), [0], 2, Monitor(None))
    [decoded] = coder.decode(coder.encode(rig.observations))
    assert unexplained(decoded["image"], rig.images) < 0.05
    assert unexplained(decoded["sensors"], rig.sensors) < 0.05
    with pytest.raises(InputError, match="not a table"):
        hcrl.graph(rig)


@pytest.mark.slow
def test_a_recording_from_fit_to_whatif(rig, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(rig.targets, columns=["do_lamp", "do_grip"]).assign(force=rig.sensors)
    table.loc[table.index.repeat(2)].iloc[1:].to_csv("log.csv", index=False)
    film("log.mkv", rig.images.repeat(2, 0)[1:])
    settings = [f"{key}={value}" for key, value in (tiny | {"autoencoder.latents": 2}).items()]
    fit = ["fit", "log.csv", "--stride", "2", "--seeds", "1", "--out", "run", "--set", *settings]
    assert main(fit) == main(["report", "run"]) == main(["diagnose", "run", "log.csv"]) == 0

    run = hcrl.restore("run")
    logged, expected = (hcrl.encode(run, data).latents for data in ("log.csv", rig.observations))
    np.testing.assert_allclose(logged[:, ::2], expected, atol=1e-4)
    first, second = rig.observations[:300], rig.observations[300:]
    [swapped] = hcrl.swap(run, first, second, "grip")
    assert unexplained(swapped["image"], first["image"]) < 0.2
    assert unexplained(swapped["sensors"], second["sensors"]) < 0.2

    assert main(["dynamics", "log.csv", "--variables", "run", "--seeds", "1", "--out", "laws"]) == 0
    frame = np.abs(rig.sensors - rig.sensors[12]).argmax()
    do = f"grip=frame({2 * frame})@24"  # as the file counts them
    assert main(["whatif", "laws", "log.csv", "--do", do, "--out", "if.npz"]) == 0
    outcome = load("if.npz")
    np.testing.assert_array_equal(outcome.images[:12], rig.images[:12])
    assert np.abs(outcome.images[12].astype(int) - rig.images[12]).max() < 20
    assert outcome.sensors[12] == pytest.approx(rig.sensors[frame], abs=3e-7)
