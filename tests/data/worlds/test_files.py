import json
import zipfile

import numpy as np
import pytest

from hcrl.core.errors import InputError
from hcrl.data import load, load_triplets
from hcrl.data.worlds import generate

SMALL = {"frames": 60, "test_frames": 20, "triplets": 5}
NAMES = [f"c{index}" for index in range(6)]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("name", "suffix", "factors"), [("voronoi", "npz", ()), ("sensors", "csv", NAMES)]
)
def test_files_read_back(name, suffix, factors, tmp_path):
    world = generate(name, tmp_path, **SMALL)
    parts = zip(("level_1", "level_2", "test_indep"), (*world.levels, world.test), strict=True)
    for stem, data in parts:
        read = load(tmp_path / f"{stem}.{suffix}", factors=factors)
        for field in ("observations", "factors"):
            assert np.array_equal(getattr(read, field).astype(np.float32), getattr(data, field))
        assert data is world.test or np.array_equal(read.targets, data.targets)
    triplets = load_triplets(tmp_path / "test_triplets.npz")
    for field in ("observations", "factors", "from_second"):
        assert np.array_equal(getattr(triplets, field), getattr(world.triplets, field))

    described = json.loads((tmp_path / "settings.json").read_text())
    assert (described["format_version"], described["world"]) == (1, name)
    assert np.array_equal(described["temporal_causal_graph"], world.graph)
    assert np.array_equal(generate(name, **described["settings"]).test.factors, world.test.factors)
    assert len(contents(tmp_path)) == 5


def test_images_have_the_citris_layout_uncompressed(tmp_path):
    generate("voronoi", tmp_path, **SMALL)
    with np.load(tmp_path / "level_1.npz") as arrays:
        assert {key: (array.dtype, array.shape) for key, array in arrays.items()} == {
            "images": ("uint8", (60, 32, 32, 3)),
            "latents": ("float32", (60, 6)),
            "targets": ("float32", (59, 6)),
            "keys": ("<U2", (6,)),
        }
        assert {entry.compress_type for entry in arrays.zip.infolist()} == {zipfile.ZIP_STORED}


def test_a_rerun_adds_what_is_missing_and_touches_nothing_else(tmp_path):
    generate("sensors", tmp_path, **SMALL)
    (tmp_path / "level_1.csv").write_text("edited")
    expected = contents(tmp_path)
    (tmp_path / "level_2.csv").unlink()
    generate("sensors", tmp_path, **SMALL, levels="2")
    with pytest.raises(InputError, match="seed = 0, not 1"):
        generate("sensors", tmp_path, **SMALL, seed=1)
    assert contents(tmp_path) == expected


@pytest.mark.parametrize("name", ["notes.txt", "settings.json"])
def test_a_foreign_folder_or_a_file_is_refused(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        generate("sensors", tmp_path, **SMALL)
    with pytest.raises(InputError, match="Cannot write"):
        generate("sensors", tmp_path / name, **SMALL)
    assert contents(tmp_path) == {name: b"mine"}


def test_an_interrupted_write_is_completed(tmp_path, monkeypatch):
    def interrupt(file, **arrays):
        file.write(b"half")
        raise KeyboardInterrupt

    out = tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(np, "savez", interrupt)
        generate("sensors", out, **SMALL)
    assert not {"settings.json", "test_triplets.npz"} & set(contents(out))
    (out / ".killed.hcrl-partial").write_text("half")
    with pytest.raises(InputError, match="seed = 0, not 1"):
        generate("sensors", out, **SMALL, seed=1)
    generate("sensors", out, **SMALL)
    generate("sensors", tmp_path / "whole", **SMALL)
    assert contents(out) == contents(tmp_path / "whole")
