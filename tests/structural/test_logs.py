"""From a log to answers in its own units, against the plant's equations."""

import json
import shutil
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import hcrl
from hcrl.cli import main
from hcrl.structural import predicting
from hcrl.structural.identification.equations import Identification
from tests.structural.plant import ACTIONS, SENSORS, log, sequences

ROWS = 400


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    log().to_csv(folder / "plant.csv", index=False)
    command = ["dynamics", str(folder / "plant.csv"), "--actions", "valve,heater", "--seeds", "2"]
    assert main([*command, "--out", str(folder / "run")]) == 0
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return hcrl.restore(folder / "run")


@pytest.mark.parametrize(
    ("do", "change"),
    [
        ("valve=0.7@100:", {"valve": lambda v, t: 0.7 if t >= 100 else v}),
        ("VALVE *= 0.8 @100:200", {"valve": lambda v, t: 0.8 * v if 100 <= t <= 200 else v}),
        ("flow=6@100:150", {"flow": lambda v, t: 6 if 100 <= t <= 150 else v}),
    ],
)
def test_answers_follow_the_plant_and_leave_the_rest_alone(run, do, change):
    data, twin = sequences(ROWS, 1), sequences(ROWS, 1, **change)
    answer, true = hcrl.whatif(run, data, do), twin.observations
    found = answer.counterfactual.observations
    errors, effects = (np.linalg.norm(x - true, axis=0) for x in (found, data.observations))
    assert (errors <= 0.1 * effects).all() and np.array_equal(found[:100], true[:100])
    assert np.allclose(answer.counterfactual.actions, twin.actions)
    moved = np.abs(true - data.observations) > 1e-3
    assert ((answer.low <= true) & (true <= answer.high))[moved].mean() > 0.85
    assert np.linalg.norm(answer.high - answer.low) < 0.4 * np.linalg.norm(effects)


def test_the_explanation_has_the_path_its_delays_and_the_size(run):
    data = sequences(ROWS, 1)
    level = hcrl.whatif(run, data, "valve+=0.05@10:").summary()["episodes"][0]["variables"]["level"]
    assert (level["path"], level["lags"]) == (["valve", "flow", "level"], [1, 3])
    assert level["low"] < -0.05 * 4 / 0.4 * 0.2 / 0.03 < level["high"] < 0
    cut = hcrl.whatif(run, data, "valve+=0.05@10:; cut flow->level")
    assert list(cut.summary()["episodes"][0]["variables"]) == ["valve", "flow", "pressure"]


def test_an_answer_says_when_it_leaves_the_data(run):
    assert not hcrl.whatif(run, sequences(ROWS), "valve=0.5@9:").warnings
    notes = hcrl.whatif(run, sequences(ROWS), "valve=3@9:").warnings
    assert any("row 9, valve leaves the range" in note for note in notes)


def test_a_free_run_is_near_the_noise_and_its_intervals_cover(run):
    data = replace(sequences(1000, 2), episodes=np.arange(1000) // 250)
    found = hcrl.predict(run, data, 20)
    true, later = data.observations, found.is_predicted
    assert np.array_equal(found.mean.observations[~later], true[~later])
    errors = np.sqrt(np.square(found.mean.observations - true)[later].mean(0))
    assert errors[[0, 3]] == pytest.approx([0.15 / 0.8, 0.1 / 0.6], rel=0.15)
    assert 0.85 < ((found.low <= true) & (true <= found.high))[later].mean() < 0.97
    hidden = replace(data, observations=np.where(later[:, None], 0, true))
    assert np.array_equal(hcrl.predict(run, hidden, 20).mean.observations, found.mean.observations)


def test_the_commands_keep_the_layout_of_the_table(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    was, run = log(ROWS, 1).round(4).assign(note="ok"), str(folder / "run")
    was.assign(flow=was.flow.where(was.index != 50)).to_csv("log.csv", sep=";", index=False)
    twin = log(ROWS, 1, valve=lambda v, t: 0.9 - v / 2)
    twin[["valve"]].to_csv("plan.csv", index=False)
    files = ["--out", "out.csv", "--interval", "band.csv"]
    assert main(["whatif", run, "log.csv", "--plan", "plan.csv", *files]) == 0
    assert "through valve -> flow -> level, with a lag of 1 + 3" in capsys.readouterr().out
    now, band = (pd.read_csv(name, sep=";") for name in ("out.csv", "band.csv"))
    assert list(now) == list(was) and now.warmth.equals(was.warmth)
    assert np.allclose(now.valve, twin.valve) and np.allclose(now.level, twin.level, atol=1)
    assert (band.level_low <= now.level).all() and (now.level <= band.level_high).all()

    was.assign(**was[SENSORS][:30]).to_csv("start.csv", index=False)
    files = ["--out", "next.csv", "--interval", "next_band.csv"]
    assert main(["predict", run, "start.csv", "--after", "30", *files]) == 0
    now, band = pd.read_csv("next.csv"), pd.read_csv("next_band.csv")
    assert now[:30].equals(was[:30]) and now[ACTIONS].equals(was[ACTIONS])
    assert np.allclose(now.flow, was.flow, atol=0.8)
    assert was.flow.between(band.flow_low, band.flow_high)[30:].mean() > 0.8

    capsys.readouterr()
    assert main(["evaluate", run, "log.csv", "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert max(scores["rmse flow"]) < 0.2 * scores["trivial"]["persistence"]["rmse flow"]


def test_the_report_has_the_graph_the_responses_and_a_what_if(run):
    page = hcrl.render_report(run)
    assert page.count('class="edge') == len(run.graph.edges)
    assert "persistence" in page and page.count("<img") >= 4 + 3


def test_the_verdict_says_when_the_model_is_no_better(run):
    assert "no better than persistence" not in " ".join(predicting.verdict(run))
    walk = np.random.default_rng(0).normal(size=(400, 1)).cumsum(0)
    model = hcrl.fit_dynamics(walk, seeds=1, progress=False)
    assert "no better than persistence" in next(predicting.verdict(model))


def test_training_goes_on_after_a_stop_to_the_same_model(run, folder, tmp_path, monkeypatch):
    data, fitted, equations = (
        hcrl.load(folder / "plant.csv", actions=ACTIONS),
        [],
        Identification.equations,
    )

    def stopping(self, column):
        fitted.append(column)
        if fitted == [0, 1, 2]:
            raise KeyboardInterrupt
        return equations(self, column)

    monkeypatch.setattr(Identification, "equations", stopping)
    with pytest.raises(KeyboardInterrupt):
        hcrl.fit_dynamics(data, seeds=2, out=tmp_path / "run")
    again = hcrl.fit_dynamics(data, seeds=2, out=tmp_path / "run")
    assert fitted == [0, 1, 2, 2, 3]
    jax.tree.map(np.testing.assert_array_equal, again.params, run.params)
    shutil.copytree(folder / "run", tmp_path / "done")
    with pytest.raises(hcrl.InputError, match="forbidden edges"):
        hcrl.fit_dynamics(data, seeds=2, out=tmp_path / "done", forbid="flow->level")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"do": "pump=1"}, "no variable 'pump'"),
        ({"do": "valve=1@400:"}, "the last is 399"),
        ({"plan": pd.DataFrame({"valve": [0.5] * 9})}, "has 9 rows"),
        ({"plan": pd.DataFrame({"action_pump": [0.5] * ROWS})}, "no action pump"),
    ],
)
def test_bad_questions_are_refused(run, options, message):
    with pytest.raises(hcrl.InputError, match=message):
        hcrl.whatif(run, sequences(ROWS), **options)


@pytest.fixture
def save(tmp_path):
    def save(table, name="log.csv"):
        table.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


def timed(table):
    return table.assign(time=10.0 * table.index)


def test_skipped_samples_take_their_time(run, save):
    whole = timed(log(ROWS, 1, valve=lambda v, t: 0.9 if 98 <= t < 140 else v))
    kept, part = np.r_[:100, 140:ROWS], whole.drop(range(100, 140))
    paths = save(whole), save(part, "part.csv")
    with pytest.raises(hcrl.InputError, match="skips 40 samples after row 99"):
        hcrl.predict(run, paths[1], 50)
    brief = save(whole.drop(range(100, 110)), "brief.csv")
    true, found = (hcrl.predict(run, path, 50).mean.observations for path in (paths[0], brief))
    assert np.allclose(found[:, :3], true[np.r_[:100, 110:ROWS], :3], atol=0.05)
    true, found = (hcrl.whatif(run, path, "valve=0.2@90:").changes for path in paths)
    assert np.allclose(found[:, [0, 2]], true[kept][:, [0, 2]], atol=1e-3)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ((range(30, ROWS), "flow"), "Pass --after 30"),
        ((range(50), "level"), "Raise --after"),
        ((range(100, 130), "valve"), "needs the action"),
    ],
)
def test_a_prediction_does_not_rest_on_empty_cells(run, save, cells, message):
    table = log(ROWS, 1)
    table.loc[cells] = np.nan
    with pytest.raises(hcrl.InputError, match=message):
        hcrl.predict(run, save(table), 50)


def test_later_sensor_cells_are_not_read(run, save):
    table = log(ROWS, 1)
    clean = hcrl.predict(run, save(table), 50).mean.observations
    table = table.astype({"flow": object})
    table.loc[200:, "flow"] = "Bad"
    assert np.allclose(hcrl.predict(run, save(table), 50).mean.observations, clean)


def test_a_log_with_another_step_is_refused(run, save):
    model, table = replace(run, step_length=20.0), timed(log(ROWS, 1))
    with pytest.raises(hcrl.InputError, match="steps of 10, and the training data steps of 20"):
        hcrl.predict(model, save(table), 50)
    assert hcrl.predict(model, save(table[::2]), 50).is_predicted.sum() == ROWS / 2 - 50


def test_a_plan_is_matched_by_episode_and_time(run, save):
    table = timed(log(ROWS, 1)).assign(episode=np.repeat(["a", "b"], ROWS // 2))
    path, plan = save(table), table.assign(valve=1 - table.valve)[["episode", "time", "valve"]]
    for own in (plan[::-1], plan.sort_values("episode", ascending=False, kind="stable")):
        found = hcrl.whatif(run, path, plan=save(own, "plan.csv")).counterfactual
        assert np.allclose(found.actions[:, 0], plan.valve)
    found = hcrl.whatif(run, path, plan=plan[["valve"]][200:], episode="b").counterfactual
    assert np.allclose(found.actions[:, 0], plan.valve[200:])
    with pytest.raises(hcrl.InputError, match="another column"):
        hcrl.whatif(run, path, plan=save(plan[["valve"]].where(plan.time != 50), "plan.csv"))


def test_actions_that_moved_as_one_stay_together_and_a_switch_has_two_ends(save):
    table = log(600)[["flow", "valve"]].assign(bypass=lambda t: 1 - t.valve)
    draws = np.random.default_rng(0).random((2, 600))
    table = table.assign(alarm=1 * (draws[0] < table.valve.shift(fill_value=0)))
    data = hcrl.load(save(table), actions="valve,bypass")
    model = hcrl.fit_dynamics(data, seeds=1, progress=False)
    answer = hcrl.whatif(model, data, "valve=0.8")
    assert np.allclose(answer.counterfactual.actions, [0.8, 0.2])
    true = draws[0] < 0.8
    assert ((answer.low[:, 1] <= true) & (true <= answer.high[:, 1])).mean() > 0.9
    with pytest.raises(hcrl.InputError, match="cannot be told apart"):
        hcrl.predict(model, save(table.assign(bypass=0.5)), 10)
