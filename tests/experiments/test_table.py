import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hcrl
from configs.tables import ROWS, SUMMARIES
from configs.tables.row import compare
from experiments import table
from experiments.hercules import results
from experiments.hercules.samples import Samples
from hcrl.baselines.settings import VAES, vae_settings
from hcrl.data.worlds.config import resolve
from hcrl.sweeps.experiment import changed

ROOT = Path(__file__).parents[2]
SMALL = {"variables": 4, "frames": 2000, "test_frames": 600, "triplets": 200}


@pytest.mark.parametrize("scale", ["small", "paper"])
@pytest.mark.parametrize("recipe", ["ours", "paper"])
def test_every_row_of_the_paper_has_a_sound_config(scale, recipe):
    rows = [row for make in ROWS.values() for row in make(scale, recipe)]
    paper = pd.read_csv(ROOT / "experiments/hercules/paper.csv")
    listed = set(zip(paper.setting, paper.method, strict=True))
    assert listed <= {(row.setting, row.method) for row in rows if row.protocol != "fair"}
    assert len({row.label for row in rows}) == len(rows)
    for row in rows:
        assert len(row.config.seeds) >= 3 or row.method == "supervised"
        changed(row.config, row.last)
        resolve(row.world, row.config.data.to_dict())
        if row.method in VAES:
            vae_settings(row.method, row.preset, row.vae)


def test_a_rows_data_is_the_generators_and_the_protocol_changes_the_fine_targets_alone():
    settings = SMALL | {"frames": (900, 700), "false_positives": 0.2}
    changes = {f"data.{key}": value for key, value in settings.items()}
    ours, paper, fair = compare("noisy", "sensors", "quick", changes, "citris")
    uniform, samples = hcrl.generate("sensors", **settings), Samples()
    independent = hcrl.generate("sensors", policy="independent", **settings)
    for row, world in ((ours, uniform), (paper, independent), (fair, uniform)):
        expected = uniform.levels[0], world.levels[1], uniform.test
        for found, data in zip(
            (*samples.levels(row), samples.tests(row)[0]), expected, strict=True
        ):
            assert np.array_equal(found.observations, data.observations)
            assert np.array_equal(found.targets, data.targets)


@pytest.mark.parametrize("change", ["level.steps", "last.steps"])
def test_a_row_whose_settings_have_changed_has_no_results(change, tmp_path):
    [row], path = compare("graph 1", "sensors", "quick", {"seeds": (0,)}), tmp_path / "table.csv"
    results.record(path, row, "small", results.judge_lines({"c0": 1}, {"c0": 0}), "")
    assert results.missing_seeds(path, row, "small") == ()
    other = row._replace(changes={**row.changes, change: 7})
    assert results.missing_seeds(path, other, "small") == (0,)


@pytest.mark.slow
def test_a_table_runs_what_is_missing_and_agrees_with_fit(
    tiny, sensor_scores, tmp_path, monkeypatch
):
    changes = tiny | {f"data.{key}": value for key, value in SMALL.items()} | {"seeds": (0, 1)}
    rows = list(compare("graph 1", "sensors", "quick", changes, "citris"))
    monkeypatch.setitem(ROWS, "table8", lambda scale, recipe: rows)
    places = [f"--{name}={tmp_path / name}" for name in ("results", "cache", "out")]
    assert table.main(["table8", "--only", "HERCULES", *places]) == 0

    found = pd.read_csv(tmp_path / "results/table8.csv").query("metric == 'r2_diag'")
    np.testing.assert_allclose(found.value, sensor_scores["r2_diag"], atol=1e-3)
    page = (tmp_path / "out/table8_small.md").read_text()
    cell, *figures = re.search(r"((\S+) ± (\S+) \(0\.86\))", page).groups()
    assert list(map(float, figures)) == pytest.approx(
        found.value.agg(["mean", "std"]).tolist(), abs=6e-4
    )
    assert cell.replace("±", r"$\pm$") in (tmp_path / "out/table8_small.tex").read_text()

    asked = []
    monkeypatch.setattr(table, "_run", lambda row, seeds, *_: asked.append((row.method, seeds)))
    rows[0] = rows[0]._replace(changes=changes | {"seeds": (0, 1, 2)})
    assert table.main(["table8", "--only", "both", "--only", "fair", *places]) == 0
    assert asked == [("hercules", (2,)), ("citris", (0, 1))]
    assert table.main(["table8", "--only", "graph 9", *places]) == 2


@pytest.mark.parametrize("name", [*SUMMARIES, *ROWS])
def test_the_published_tables_are_whole_and_follow_from_the_results(name, tmp_path, monkeypatch):
    monkeypatch.delattr(table, "_run")
    kept = f"--results={ROOT / 'experiments/results'}"
    assert table.main([name, kept, f"--out={tmp_path}"]) == 0
    for suffix in ("md", "csv", "tex"):
        file = f"{name}_small.{suffix}"
        assert (tmp_path / file).read_text() == (ROOT / "docs/tables" / file).read_text()


@pytest.mark.parametrize("name", ["table6", "table7"])
def test_the_scenes_give_every_factor_away_to_supervision(name):
    found = pd.read_csv(ROOT / f"experiments/results/{name}.csv")
    r2 = found.query("method == 'supervised' and metric == 'r2'").set_index("variable").value
    assert r2[["alpha", "beta"]].min() >= 0.9
    assert r2.drop(["alpha", "beta"]).min() >= 0.95
