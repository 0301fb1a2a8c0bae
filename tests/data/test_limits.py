"""Each refusal comes before the costly step, which these files would not survive."""

import io
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hcrl.core.errors import InputError
from hcrl.data import limits, load


def test_the_manual_states_the_limits():
    page = (Path(__file__).parents[2] / "docs/data.md").read_text().partition("## Limits")[2]
    stated = {int(number.replace(",", "")) for number in re.findall(r"\| ([\d,]+)", page)}
    sizes = limits.TABLE_BYTES // 2**30, limits.UNPACKED_BYTES // 2**30
    counts = limits.ROWS, limits.COLUMNS, limits.IMAGE_SIDE, limits.CHANNELS, limits.ENTITIES
    assert stated == {*sizes, *counts, limits.STATES}


@pytest.mark.parametrize(
    ("limit", "unit"), [("ROWS", "rows"), ("COLUMNS", "columns"), ("TABLE_BYTES", "bytes")]
)
def test_a_table_is_refused_before_it_is_decoded(tmp_path, monkeypatch, limit, unit):
    (tmp_path / "log.csv").write_bytes(b"a,b,c\n" + b"1,2,3\n" * 5000 + b"\xff")
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match=f"{unit} is past the limit of 2"):
        load(tmp_path / "log.csv")


def test_a_line_too_long_for_one_cell_is_refused_for_its_columns(tmp_path):
    (tmp_path / "log.csv").write_text("sensor," * 30_000 + "\n" + "1.2345," * 30_000)
    with pytest.raises(InputError, match="columns is past the limit of 20,000"):
        load(tmp_path / "log.csv")


@pytest.mark.parametrize(
    ("shape", "unit"),
    [
        ((50_000_001, 1), "rows"),
        ((9, 20_001), "columns"),
        ((9, 8, 4097, 3), "pixels a side"),
        ((10_000, 2048, 2048, 3), "bytes unpacked"),
    ],
)
def test_an_archive_is_refused_by_its_headers(tmp_path, shape, unit):
    fields = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), fields)
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("observations.npy", header.getvalue())
        archive.filelist[0].file_size += int(np.prod(shape))
    with pytest.raises(InputError, match=f"{unit} is past the limit"):
        load(tmp_path / "a.npz")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("most_pixels", [10**6, 3000, 100])
def test_an_image_is_refused_by_its_header(tmp_path, monkeypatch, most_pixels):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", most_pixels)
    Image.new("L", (4097, 1)).save(image := tmp_path / "0.png")
    image.write_bytes(image.read_bytes()[:45])
    (tmp_path / "log.csv").write_text("image_file\n0.png\n")
    with pytest.raises(InputError, match="past the limit of 4,096"):
        load(tmp_path / "log.csv")


def test_images_and_folders_are_refused_before_the_rest_is_opened(tmp_path, monkeypatch):
    Image.new("L", (5, 4)).save(tmp_path / "0.png")
    for name, last in (("1.csv", "0.png"), ("2.csv", "0.png"), ("3.csv", "absent.png")):
        (tmp_path / name).write_text(f"image_file\n0.png\n{last}\n")
    for path, limit in ((tmp_path / "3.csv", 39), (tmp_path, 79)):
        monkeypatch.setattr(limits, "UNPACKED_BYTES", limit)
        with pytest.raises(InputError, match=f"{limit + 1} bytes unpacked"):
            load(path)
