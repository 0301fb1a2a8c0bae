import numpy as np
import pandas as pd
import pytest

from experiments import store, table
from experiments.dcnet import baselines, samples, withholding


def record(path, rows, **labels):
    """Rows of a setting, a method, a metric, and a value for each seed."""
    lines = [(*row[:3], seed, value) for row in rows for seed, value in enumerate(row[3])]
    frame = pd.DataFrame(lines, columns=["setting", "method", "metric", "seed", "value"])
    store.record(path, frame.assign(**{"split": "test"} | labels), "by hand")


def page(name, folder):
    assert table.main([name, "--write-only", f"--results={folder}", f"--out={folder}"]) == 0
    return (folder / f"{name}_small.md").read_text()


@pytest.fixture
def folder(tmp_path):
    plain = [
        ("push", "hcp-dcnet", "predicted_edge_f1", (0.1, 0.3)),
        ("push", "no edges", "predicted_edge_f1", (0,)),
    ]
    record(tmp_path / "dynamics.csv", plain, protocol="with graphs")
    record(
        tmp_path / "dynamics.csv",
        [("push", "hcp-dcnet", "predicted_edge_f1", (9, 9))],
        protocol="without",
    )
    ours = [
        ("push", "hcp-dcnet", "predicted_edge_f1", (0.80, 0.82)),
        ("push", "hcp-flat", "predicted_edge_f1", (0.79, 0.81)),
        ("collisions", "hcp-dcnet", "cf_accuracy", (0.9, 0.9)),
    ]
    theirs = [
        ("push", "ltn", "predicted_edge_f1", (0.9, 0.9)),
        ("collisions", "ltn", "cf_accuracy", (0.7, 0.7)),
    ]
    record(tmp_path / "ours.csv", ours)
    record(tmp_path / "baselines.csv", theirs)
    combined = [("collisions", "ltn", "cf_accuracy", (0.6, 0.65))]
    record(tmp_path / "baselines.csv", combined, split="combinations")
    return tmp_path


def test_table_two_says_where_ours_loses_and_which_ablation_is_as_good(folder):
    text = page("table2", folder)
    assert "| HCP-NoMeta | 0.200 ± 0.141 | *not run* |" in text
    assert "| HCP-NoMeta | 0.100, 0.300 |" in text
    assert "| no edges | 0.000 | – |" in text
    assert (
        "loses in 1 of 2 columns.**\n  - push own edge F1 ↑: 0.810 against 0.900 of LTN. 1 of 2"
        in text
    )
    assert "beats every baseline in: collisions CF accuracy ↑." in text
    assert "HCP-Flat is as good as the full model in: push own edge F1 ↑." in text
    assert "HCP-NoMeta is as good" not in text
    assert "On push, HCP-NoMeta is the run of `make dynamics`" in text


def test_a_score_that_no_table_shows_does_not_mark_a_row_as_borrowed(folder):
    hidden = [("stack", "hcp-dcnet", "effect_mse", (1, 1))]
    record(folder / "dynamics.csv", hidden, protocol="with graphs")
    assert "On push, HCP-NoMeta" in page("table2", folder)


def test_figure_two_takes_generalisation_from_each_seeds_two_accuracies(folder):
    assert "| LTN | *not run* | *not run* | *not run* | 0.500, 0.750 |" in page("figure2", folder)
    assert (folder / "figure2_small.png").read_bytes().startswith(b"\x89PNG")


def test_the_saving_in_episodes_follows_its_rule(tmp_path):
    curves = {
        "hcp-nometa": (0.6, 0.7, 0.8, 0.9),
        "dreamerv2": (0.5, 0.6, 0.7, 0.85),
        "citris": (0.5, 0.6, 0.95, 0.9),
    }
    for index, size in enumerate(samples.SIZES):
        rows = [("stack", name, "cf_accuracy", curve[index:][:1]) for name, curve in curves.items()]
        record(tmp_path / "samples.csv", rows, episodes=size)
    text = page("samples", tmp_path)
    assert f"Ours needs {np.sqrt(300 * 1000):.0f}, which is 45% fewer: **meets" in text
    assert "0.950, at 300 episodes. Ours never reaches that: **misses" in text


def test_only_what_is_asked_for_and_has_no_results_is_run(folder):
    path, names = folder / "baselines.csv", ["ltn", "citris", "cophy"]
    assert store.missing(path, "push", names) == ["citris", "cophy"]
    assert store.missing(path, "push", names, ["Push / Co", "stack"]) == ["cophy"]
    assert table.main(["table2", "--scale=paper"]) == 2


def test_a_cell_whose_settings_have_changed_is_set_aside_and_run_again(tmp_path, monkeypatch):
    path, asked = tmp_path / "evolution.csv", []
    monkeypatch.setattr(withholding, "_run_case", lambda name, *_: asked.append(name))
    monkeypatch.setattr(withholding, "release_programs", lambda: None)
    case = withholding.CASES["bounce"]
    monkeypatch.setattr(withholding, "CASES", {"bounce": case, "other": case})
    withholding.run(tmp_path, tmp_path)
    rows = [(name, method, "fall", (0.5,)) for name in asked for method in case.methods]
    record(path, rows)
    withholding.run(tmp_path, tmp_path)
    assert asked == ["bounce", "other"]
    withholding.CASES["other"] = case._replace(episodes=41)
    withholding.run(tmp_path, tmp_path)
    assert asked[2:] == ["other"] and set(store.read(path).setting) == {"bounce"}
    assert set(store.read(tmp_path / "evolution.outdated.csv").setting) == {"other"}


def test_tuning_picks_the_best_sum_of_accuracy_and_edge_f1():
    points = {(0.1, 1): (0.9, 0.7), (0.2, 1): (0.8, 0.9), (0.3, 1): (0.6, 1)}
    lines = [
        store.lines(
            {"cf_accuracy": a, "edge_f1": b, "shd": -b}, **baselines.Choice(*point)._asdict()
        )
        for point, (a, b) in points.items()
    ]
    assert baselines.best(pd.concat(lines)) == (0.2, 1)
