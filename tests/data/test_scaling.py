"""Large frames and long videos are scaled down as they are read."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image

from hcrl.core.errors import InputError
from hcrl.data import Reading, Sequences, load, read, scaling
from hcrl.hercules.inputs import as_sequences
from tests.data.test_recordings import film

SMALL = np.random.default_rng(0).integers(0, 256, (6, 32, 256, 3), dtype=np.uint8)
LARGE = SMALL.repeat(3, 1).repeat(3, 2)


def averaged(frames, size):
    rows, height, width, channels = frames.shape
    return frames.reshape(rows, height // size, size, width // size, size, channels).mean((2, 4))


def saved(folder, form, frames=LARGE):
    if form == "video":
        return film(folder / "take.mkv", frames)
    if form == "archive":
        np.savez(folder / "take.npz", images=frames)
        return folder / "take.npz"
    for row, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{row}.png")
    names = [f"{row}.png" for row in range(len(frames))]
    (folder / "log.csv").write_text("\n".join(["image_file", *names, ""]))
    return folder / "log.csv"


@pytest.mark.parametrize("form", ["video", "archive", "files"])
def test_large_frames_are_scaled_with_a_note(tmp_path, form):
    data = load(path := saved(tmp_path, form))
    np.testing.assert_array_equal(data.images, SMALL)
    assert sum("768x96 pixels are scaled down to 256x32" in note for note in data.warnings) == 1
    np.testing.assert_allclose(load(path, side=64).images, averaged(SMALL, 4), atol=1)
    whole = load(path, side=4096)
    np.testing.assert_array_equal(whole.images, LARGE)
    assert not whole.warnings


@pytest.mark.parametrize("form", ["video", "archive"])
def test_the_frames_are_never_all_held_at_full_size(tmp_path, form):
    path = saved(tmp_path, form, frames := np.zeros((40, 512, 1024, 3), np.uint8))
    tracemalloc.start()
    load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frames.nbytes / 4


def test_a_long_video_gets_a_smaller_side_that_later_data_gets_too(tmp_path, monkeypatch):
    monkeypatch.setattr(scaling, "USUAL_BYTES", SMALL.nbytes // 2)
    data = load(film(tmp_path / "long.mkv", SMALL))
    np.testing.assert_allclose(data.images, averaged(SMALL, 2), atol=1)
    remembered, short = Reading.from_json(data.reading.to_json()), tmp_path / "short.mkv"
    assert load(film(short, SMALL[:2])).shape == SMALL.shape[1:]
    for later in (short, load(short), Sequences(SMALL[:2]), SMALL[:2], data.images[:2]):
        np.testing.assert_array_equal(as_sequences(later, remembered).images, data.images[:2])


def test_a_folder_of_short_videos_counts_as_a_long_one(tmp_path, monkeypatch):
    monkeypatch.setattr(scaling, "USUAL_BYTES", SMALL.nbytes // 2)
    for take, frames in enumerate(np.split(SMALL, [1, 4])):
        film(tmp_path / f"{take}.mkv", frames)
    np.testing.assert_allclose(load(tmp_path).images, averaged(SMALL, 2), atol=1)


def test_runs_that_learnt_from_whole_frames_go_on_reading_them(tmp_path):
    path = saved(tmp_path, "archive")
    for remembered in (Reading.from_json({}), as_sequences(LARGE).reading):
        assert read(path, remembered=remembered).shape == LARGE.shape[1:]


def test_a_stuck_pixel_is_not_averaged_into_its_neighbours():
    image = np.full((4, 4, 1), 1000, np.uint16)
    image[0, 0], image[2:, 2:] = 65535, 0
    assert scaling.shrunk(image, 2)[..., 0].tolist() == [[1000, 1000], [1000, 0]]


def test_a_side_is_a_number_of_pixels():
    with pytest.raises(InputError, match="--side is 0"):
        Reading(side=0)
