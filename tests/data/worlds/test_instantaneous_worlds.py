import json

import numpy as np
import pytest

import hcrl
from hcrl.data.worlds.graphs import instantaneous_graph
from hcrl.sweeps.cells import deciding

SMALL = {"variables": 4, "frames": 300, "test_frames": 20, "triplets": 5}


def test_an_effect_arrives_in_its_own_step_and_reaches_only_descendants():
    world = hcrl.generate("sensors", instantaneous_graph="3>1,1>0", **SMALL)
    assert np.argwhere(world.instantaneous_graph).tolist() == [[1, 0], [3, 1]]
    flags = world.levels[-1].targets
    for rows, moved in ((~flags.any(1), [0, 1, 3]), (flags[:, 1], [3])):
        step = int(np.flatnonzero(rows)[1])
        factual, changed = (each.factors for each in world.twins({"c3": 2.0}, step))
        assert np.array_equal(factual[:step], changed[:step])
        assert np.flatnonzero(factual[step] != changed[step]).tolist() == moved


def test_a_random_graph_is_acyclic_and_in_no_fixed_order():
    graphs = np.array(
        [instantaneous_graph(np.random.default_rng(s), "random", 6) for s in range(40)]
    )
    assert not np.linalg.matrix_power(graphs, 6).any()
    assert np.tril(graphs).sum() / 40 == pytest.approx(15 / 4, abs=1)
    assert np.triu(graphs).sum() / 40 == pytest.approx(15 / 4, abs=1)


@pytest.mark.parametrize(
    ("graph", "words"), [("0>1,1>0", "cycle"), ("2>2", "cycle"), ("0>9", "edge"), ([[1]], "matrix")]
)
def test_a_bad_graph_is_refused_by_name(graph, words):
    with pytest.raises(hcrl.InputError, match=f"instantaneous_graph .*{words}"):
        hcrl.generate("sensors", instantaneous_graph=graph, **SMALL)


def test_the_setting_identifies_a_world_only_when_it_is_used(tmp_path):
    graphs = {"off": "", "on": "3>1"}
    for name, graph in graphs.items():
        hcrl.generate("sensors", tmp_path / name, instantaneous_graph=graph, **SMALL)
    off, on = (json.loads((tmp_path / name / "settings.json").read_text()) for name in graphs)
    assert "instantaneous_graph" not in off["settings"] and "causal_graph" not in off
    assert np.argwhere(on["causal_graph"]).tolist() == [[3, 1]]
    for name, graph in zip(graphs, reversed(graphs.values()), strict=True):
        with pytest.raises(hcrl.InputError, match="generated with instantaneous_graph"):
            hcrl.generate("sensors", tmp_path / name, instantaneous_graph=graph, **SMALL)

    config = hcrl.experiment_config("sensors")
    assert "data.instantaneous_graph" not in deciding(config)
    config.data.instantaneous_graph = "random"
    assert "data.instantaneous_graph" in deciding(config)
