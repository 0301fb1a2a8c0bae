"""Latents line up with the rows that were given, whichever of them are left out."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hcrl
from hcrl.cli import main

GAP = 7


@pytest.fixture
def clean(sensor_world):
    data = sensor_world.levels[0]
    return pd.DataFrame(data.observations[:300], columns=data.observation_names)


@pytest.fixture
def log(clean, tmp_path):
    clean.drop(index=[GAP, 299]).reindex(clean.index).assign(s0=clean.s0).to_csv(
        path := tmp_path / "log.csv", index=False
    )
    return path


def holed(values):
    values = values.copy()
    values[:, [GAP, 299]] = np.nan
    return values


def test_a_gap_is_a_row_of_nan_and_shifts_nothing(sensor_run, clean, log):
    latents, _, _ = found = hcrl.encode(sensor_run, log)
    whole = hcrl.encode(sensor_run, x := clean.to_numpy()).latents
    np.testing.assert_allclose(latents, holed(whole), atol=1e-4)
    assert found.rows.tolist() == [*range(GAP), *range(GAP + 1, 299)]
    assert found.episodes.tolist() == [0] * GAP + [1] * (298 - GAP)
    np.testing.assert_allclose(
        hcrl.decode(sensor_run, latents), holed(hcrl.decode(sensor_run, whole)), rtol=1e-3
    )
    swapped = (hcrl.swap(sensor_run, first, x[::-1], "c0") for first in (log, x))
    np.testing.assert_allclose(next(swapped), holed(next(swapped)), rtol=1e-3)


def test_sequences_get_a_row_for_each_of_their_own(sensor_run, log):
    data = hcrl.load(log).take(slice(5, 50))
    found, expected = (hcrl.encode(sensor_run, each).latents for each in (data, data.observations))
    np.testing.assert_array_equal(found, expected)


def test_rows_that_a_stride_skips_are_nan(sensor_run, clean):
    run = replace(sensor_run, reading=replace(sensor_run.reading, stride=2))
    data = hcrl.Sequences(x := clean.to_numpy(), observation_names=list(clean))
    latents = hcrl.encode(run, data).latents
    np.testing.assert_allclose(latents[:, ::2], hcrl.encode(run, x[::2]).latents)
    assert latents.shape[1] == 300 and np.isnan(latents[:, 1::2]).all()


def test_a_missing_image_is_black(image_run, image_world):
    latents = hcrl.encode(image_run, image_world.test.observations[:3]).latents
    expected = hcrl.decode(image_run, latents).copy()
    latents[:, 1], expected[:, 1] = np.nan, 0
    np.testing.assert_array_equal(hcrl.decode(image_run, latents), expected)


def test_the_command_writes_the_rows_that_are_left(sensor_run, log, tmp_path):
    hcrl.save(sensor_run, run := tmp_path / "run")
    assert main(["encode", str(run), str(log), "--out", str(tmp_path / "z.npz")]) == 0
    found, expected = np.load(tmp_path / "z.npz"), hcrl.encode(sensor_run, log)
    np.testing.assert_array_equal(found["rows"], expected.rows)
    np.testing.assert_array_equal(found["latents"], expected.latents[:, expected.rows])
