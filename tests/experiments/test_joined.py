import numpy as np
import pandas as pd

from experiments import store, table
from experiments.joined import counterfactuals, trust


def test_a_case_is_the_generator_s_twin(sensor_world, monkeypatch):
    monkeypatch.setattr(counterfactuals, "CASES", 2)
    episodes, _, factors = counterfactuals.cases(sensor_world, "c0")
    step, later = counterfactuals.STEP, counterfactuals.STEP + counterfactuals.AHEAD
    options = {"seed": 1001, "frames": counterfactuals.FRAMES}
    recorded = sensor_world.twins({}, step, **options)[0]
    donor = float(recorded.factors[counterfactuals.DONOR, 0])
    assert np.array_equal(episodes.observations[counterfactuals.FRAMES :], recorded.observations)
    assert np.array_equal(
        factors[1], sensor_world.twins({"c0": donor}, step, **options)[1].factors[later]
    )


def test_early_targets_stand_a_row_before_their_effect(sensor_world):
    data = sensor_world.levels[1]
    early = trust.FAULTS["targets a row early"][0](data, np.arange(len(data))[::-1])
    assert np.array_equal(early.targets[:-1], data.targets[1:])


def test_the_page_finds_where_each_curve_reaches_the_goal(tmp_path, capsys):
    for method, values in {"advised": (0.8, 1.0, 1.0), "uniform": (0.6, 0.8, 1.0)}.items():
        lines = pd.DataFrame({"steps": (100, 400, 1600), "value": values, "metric": "r2_diag"})
        lines = lines.assign(setting="unequal 0", method=method, seed=0)
        store.record(tmp_path / "joined.csv", lines, "")
    folders = ["--results", str(tmp_path), "--out", str(tmp_path)]
    assert table.main(["joined", "--write-only", *folders]) == 0
    assert "200 advised steps, and after 800 uniform ones: **75% fewer**" in capsys.readouterr().out
