from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hcrl
from hcrl.cli import main
from hcrl.data.io.writing import to_bytes
from hcrl.encoders.none import NONE
from hcrl.hercules.autoencoder import assemble
from hcrl.hercules.config import make_config
from hcrl.hercules.hierarchy import Level
from hcrl.hercules.kinds.citris import CITRIS
from hcrl.hercules.layout import Blocks, split_freely

DO = "x=frame(40)@12"


@pytest.fixture(scope="module")
def data(simulate):
    return simulate()[0]


@pytest.fixture(scope="module")
def bridge(data, tmp_path_factory):
    """On a hierarchy whose latents are the true variables, so that the simulator is the oracle."""
    config = make_config(settings={"autoencoder.kind": "none"})
    projection = {"mean": np.zeros(3), "scale": np.ones(3)}
    first = assemble(NONE, config.autoencoder, data, hcrl.Fitted({"projection": projection}))
    blocks = Blocks(
        tuple("xyz"), own := np.arange(3)[None], (-1,) * 3, (("x",), ("y",), ("z",)), own
    )
    parent = split_freely(blocks, [])
    level = Level(CITRIS, {}, parent, blocks, config.level, "", {}, np.array([-1]))
    run = hcrl.Run((0,), config, data.reading, first, data.observations[:8], (level,))
    out = tmp_path_factory.mktemp("bridge")
    hcrl.fit_dynamics(data, variables=run, seeds=1, out=out)
    return hcrl.restore(out)


def twin(data, step, value, stop):
    """The simulator's equations, with the noise that the record implies."""
    was, now = data.observations, data.observations.copy()
    now[step, 0] = value
    for t in range(step + 1, stop):
        a, b = (
            np.array([0.9 * x, 0.9 * y, np.tanh(x * y)]) for x, y, _ in (was[t - 1], now[t - 1])
        )
        now[t] += (b - a) * ~data.targets[t]
    return now


def test_it_finds_the_nodes_and_that_interventions_cut_them(bridge):
    assert bridge.graph.edges == [("x", "x"), ("x", "z"), ("y", "y"), ("y", "z")]
    assert not bridge.nodes[1].any()


def test_answers_follow_the_simulator(bridge, data):
    errors, effects = [], []
    for start in range(0, 1500, 50):
        part = data.take(slice(start, start + 50))
        true = twin(part, 12, part.observations[40, 0], 50)
        answer = hcrl.whatif(bridge, part, DO).counterfactual.observations
        assert np.array_equal(answer[:12], part.observations[:12])
        assert np.array_equal(answer[:, 1], part.observations[:, 1])
        errors.append((answer - true)[13:18] ** 2)
        effects.append((part.observations - true)[13:18] ** 2)
    assert (np.mean(errors, (0, 1))[::2] < 0.1 * np.mean(effects, (0, 1))[::2]).all()


def test_the_chain_is_the_computation(bridge, data):
    calm = replace(data.take(slice(600)), targets=np.zeros((600, 3)))
    donor = np.abs(calm.observations[:, 0] - calm.observations[252, 0]).argmax()
    do = f"x=frame({donor})@252:258"
    answer = hcrl.whatif(bridge, calm, do)
    assert np.allclose(answer.counterfactual.observations[252:259, 0], calm.observations[donor, 0])
    assert answer.counterfactual.targets[:, 0].sum() == 7
    assert answer.chains[0][0] == (252, 258, "intervention", "x", "x", "caused")
    assert {(link.source, link.target) for link in answer.chains[0]} == {("x", "x"), ("x", "z")}
    cut = hcrl.whatif(bridge, calm, [do, "cut x->z"])
    assert np.array_equal(cut.counterfactual.observations[:, 2], calm.observations[:, 2])
    assert list(cut.summary()["episodes"][0]["variables"]) == ["x"]


def test_each_episode_is_answered_alone(bridge, data, tmp_path):
    parts = data.take(np.r_[:50, 100:120, 200:250])
    whole = hcrl.whatif(bridge, parts, DO)
    last = hcrl.whatif(bridge, parts, DO, episode="2")
    assert np.allclose(whole.counterfactual.observations[70:], last.counterfactual.observations)
    assert not whole.effects[50:70].any() and "1 lack a frame" in whole.warnings[-1]
    for suffix in (".csv", ".npz"):
        (file := tmp_path / f"out{suffix}").write_bytes(to_bytes(whole.counterfactual, suffix))
        again = hcrl.load(file)
        assert np.allclose(again.observations, whole.counterfactual.observations)
        assert np.array_equal(again.targets, whole.counterfactual.targets)
        assert np.array_equal(again.episodes, parts.episodes)


def test_the_command_keeps_the_labels_frames_and_layout_of_a_table(bridge, data, tmp_path, capsys):
    table = pd.DataFrame(data.observations[:150], columns=list("XYZ")).assign(note="ok")
    table = table.assign(episode=np.repeat([3, 1, 2], 50), do_x=False, do_y=False)
    table.loc[55, "Y"] = np.nan
    table.to_csv(file := tmp_path / "in.csv", sep=";", decimal=",", index=False)
    hcrl.save(bridge, run := tmp_path / "run")
    question = ["whatif", str(run), str(file), "--do", DO, "--episode", "1", "--out"]
    assert main([*question, str(tmp_path / "out.csv")]) == 0
    assert "no target for z" in capsys.readouterr().err
    was, now = table[50:100], pd.read_csv(tmp_path / "out.csv", sep=";", decimal=",")
    assert list(now) == list(was) and np.allclose(now.Y, was.Y, equal_nan=True)
    assert now.X[12] == pytest.approx(was.X[90], abs=1e-5) and np.allclose(now.X[:12], was.X[:12])
    assert np.flatnonzero(now.do_x).tolist() == [12]
    assert main([*question, str(file)]) == 2


def test_a_number_sets_a_learned_variable_and_its_interval_holds_the_truth(bridge, data):
    part = data.take(slice(50))
    answer, true = hcrl.whatif(bridge, part, "x=1.5@12"), twin(part, 12, 1.5, 50)
    assert answer.counterfactual.observations[12, 0] == pytest.approx(1.5, abs=1e-4)
    assert ((answer.low - 1e-3 <= true) & (true <= answer.high + 1e-3)).mean() > 0.85


@pytest.mark.parametrize(
    ("do", "options", "message"),
    [
        ("remove x", {}, "is for entities"),
        ("", {}, "Nothing is changed"),
        (f"{DO}; cut z->x", {}, "names no node"),
        ("w=frame(1)@3", {}, "no variable 'w'"),
        ("x=frame(1)@5:3", {}, "ends before"),
        ("x=frame(3000)@3", {}, "the last is 2999"),
        (DO, {"episode": 1}, "no episode 1"),
        (DO, {"seed": 5}, "no seed 5"),
        (DO, {"samples": 2}, "takes no samples"),
    ],
)
def test_bad_questions_are_refused(bridge, data, do, options, message):
    with pytest.raises(hcrl.InputError, match=message):
        hcrl.whatif(bridge, data, do, **options)
