"""What is asked of a stored run, checked against the simulator."""

from dataclasses import replace

import jax
import networkx as nx
import numpy as np
import pytest

import hcrl
from hcrl import dcnet, render_report
from hcrl.sweeps import dynamics


@pytest.fixture(scope="module")
def hit(run, episodes):
    """An episode in which just two discs meet, and the step, source and target of that."""
    index = int(np.flatnonzero(episodes.graphs.sum((1, 2, 3)) == 2)[0])
    step, source, target = np.argwhere(episodes.graphs[index])[0].tolist()
    return episodes.take([index]), step, source, target


@pytest.fixture(scope="module")
def graph(run, hit):
    return dcnet.execution_graph(run, hit[0])


def miss(found, truth):
    return np.nanmean(np.linalg.norm((found.states - truth.states)[:, -1, :, :2], axis=-1))


def test_a_stored_run_finds_the_graphs_and_answers_questions(run, world):
    [scores] = dynamics.score(run, dynamics.of_world(world))
    assert scores["edge_f1"][0] > 0.93 > scores["trivial"]["distance threshold"]["edge_f1"]
    assert scores["cf_accuracy"][0] > 0.8
    assert scores["trivial"]["nothing changes"]["cf_accuracy"] == 0.5
    assert 0.75 < scores["coverage"][0] < 0.98


def test_an_empty_intervention_returns_the_factual_episode(run, episodes):
    answer = hcrl.whatif(run, episodes, [], samples=1)
    np.testing.assert_array_equal(answer.counterfactual.states, episodes.states)
    assert not any(answer.chains)
    assert np.nanmax(answer.deviation) == 0


@pytest.mark.parametrize("do", ["remove ball_1", "ball_0.mass*=3", "ball_1.vx=0@5:12"])
def test_counterfactuals_are_far_closer_to_the_twins_than_the_facts_are(run, world, episodes, do):
    answer, twins = hcrl.whatif(run, episodes, do, samples=2), world.twins(do)
    assert miss(answer.counterfactual, twins) < 0.35 * miss(episodes, twins)
    is_changed = np.abs(answer.counterfactual.states - episodes.states)[:, -1, :, 0] > 0
    assert answer.deviation[:, -1, :, 0][is_changed].mean() > 0


def test_cutting_an_edge_removes_its_effect_and_no_other(run, world, hit):
    episode, step, source, target = hit
    do = f"cut ball_{source}->ball_{target}@{step}"
    answer = hcrl.whatif(run, episode, do, samples=0)
    was, now = episode.states[0, step : step + 2], answer.counterfactual.states[0, step : step + 2]
    before, after = (np.abs(np.diff(each[:, target, 2:4], axis=0)).max() for each in (was, now))
    assert after < 0.05 < before
    np.testing.assert_array_equal(np.delete(now, target, 1), np.delete(was, target, 1))
    assert answer.chains[0][0] == (
        *(step, step, "collision", f"ball_{source}", f"ball_{target}", "prevented"),
    )


def test_episodes_without_the_entity_stay_as_they_were(run, episodes):
    answer = hcrl.whatif(run, episodes, "remove ball_5", samples=0)
    lacking = episodes.entities[:, 5] == ""
    np.testing.assert_array_equal(answer.counterfactual.states[lacking], episodes.states[lacking])
    assert f"{lacking.sum()} episode(s) lack" in answer.warnings[0]


def test_an_episode_that_the_entity_has_left_stays_as_it_was(run, episodes):
    states = episodes.states.copy()
    states[4, 10:, 1] = np.nan
    answer = hcrl.whatif(run, replace(episodes, states=states), "ball_1.vx=0@12", samples=0)
    np.testing.assert_array_equal(answer.counterfactual.states[4], states[4])
    assert not answer.counterfactual.states[:4, 12, 1, 2].any()
    assert answer.warnings[0].endswith("stay as they were: 4.")


def test_an_unknown_column_gets_a_warning_and_an_infinite_outcome_is_refused(run, episodes):
    states = np.concatenate([episodes.states, episodes.states[..., 4:5]], -1)
    data = replace(episodes, states=states, features=(*episodes.features, "mass"))
    assert "mass is not used" in hcrl.whatif(run, data, [], samples=0).warnings[0]
    for do in ("ball_1.vx=1e30", "ball_1.x+=1e300@39"):
        with pytest.raises(hcrl.InputError, match="no answer for 11 episode"):
            hcrl.whatif(run, data, do, samples=0)


@pytest.mark.parametrize(
    ("do", "options", "message"),
    [
        ("remove ball_9", {}, "no entity 'ball_9'"),
        ("ball_1.spin=2", {}, "no known property"),
        ("ball_1.mass=2", {}, "only relative"),
        ("disable magic", {}, "no primitive 'magic'"),
        ("remove ball_1", {"episode": 99}, "no episode 99"),
        ("remove ball_1", {"seed": 7}, "no seed 7"),
    ],
)
def test_unknown_things_are_refused(run, episodes, do, options, message):
    with pytest.raises(hcrl.InputError, match=message):
        hcrl.whatif(run, episodes, do, **options)


def test_scenes_that_do_not_fit_the_run_are_refused(run, episodes):
    with pytest.raises(hcrl.InputError, match="lacks charge"):
        hcrl.whatif(run, replace(episodes, features=(*episodes.features[:5], "q")), [])
    with pytest.raises(hcrl.InputError, match="kind 'cube'"):
        hcrl.whatif(run, replace(episodes, kinds="cube"), [])
    with pytest.raises(hcrl.InputError, match="2 apart, and the run learnt from steps 1 apart"):
        hcrl.whatif(run, replace(episodes, steps=2 * episodes.steps), [])
    uncharged = np.where(np.arange(6) == 5, np.nan, episodes.states)
    with pytest.raises(hcrl.InputError, match="gives ball_1 no charge"):
        hcrl.whatif(run, replace(episodes, states=uncharged), "ball_1.charge=1")


def test_a_program_with_a_sum_over_seven_axes_runs(run):
    shape = 3, 1, 2, 2, 8, 8, 8
    values = np.random.default_rng(0).random(shape, np.float32)
    found = run.program(lambda _, first, second: (first * second).sum(3))(values, values)
    np.testing.assert_allclose(found, (values**2).sum(3), rtol=1e-5)


def test_the_graph_runs_to_its_episode_and_a_node_that_goes_takes_its_effect_along(graph, hit):
    episode, step, source, target = hit
    np.testing.assert_allclose(graph.outputs().states, episode.states, atol=1e-3)
    edge = [node for node in graph.nodes if (node.source, node.target) == (source, target)]
    moved = np.abs(graph.without(*edge).outputs().states - episode.states)[0, step + 1].max(1)
    assert np.flatnonzero(moved > 1e-3).tolist() == [target]


@pytest.mark.parametrize("rewrite", [dcnet.prune, dcnet.merge, dcnet.abstract, dcnet.simplify])
def test_a_rewrite_stands_only_within_delta(run, graph, rewrite):
    """The graph gets a node too faint to matter, beside the collision that it is a copy of."""
    strong = next(node for node in graph.nodes if node.source != node.target)
    steady = [dcnet.Node((step,), run.primitives.index("drag"), 0, 0, 0.1) for step in (0, 1)]
    graph = replace(graph, nodes=(*graph.nodes, strong._replace(gain=1e-4), *steady))
    simpler = rewrite(graph, 0.05)
    assert len(simpler.nodes) < len(graph.nodes)
    assert np.abs(simpler.execution.states - graph.execution.states).max() <= 0.05
    assert any((node.source, node.target) == strong[2:4] for node in simpler.nodes)


def test_the_structural_model_runs_to_the_episode_and_only_descendants_feel_a_do(graph, hit):
    episode, step, source, target = hit
    scm, cause, last = dcnet.to_scm(graph), f"ball_{source}.vx@{step}", f"ball_{target}.x@39"
    factual = scm.run()
    assert factual[last] == pytest.approx(episode.states[0, -1, target, 0], abs=1e-3)
    other = scm.run({cause.upper(): factual[cause] + 0.3})
    changed = {name for name in factual if factual[name] != other[name]}
    assert last in changed
    assert changed <= nx.descendants(scm.to_networkx(), cause) | {cause}


def test_dowhy_gives_the_structural_models_counterfactual(graph, hit):
    gcm, pd = pytest.importorskip("dowhy.gcm"), pytest.importorskip("pandas")
    scm, cause = dcnet.to_scm(graph), f"ball_{hit[2]}.vx@{hit[1]}"
    observed = pd.DataFrame([scm.run()])
    found = gcm.counterfactual_samples(scm.to_dowhy(), {cause: lambda _: 0.5}, observed)
    assert found.iloc[0].to_dict() == pytest.approx(scm.run({cause: 0.5}), abs=1e-3)


def test_drawings_hold_the_causal_path_and_names_stay_text(run, graph, hit):
    episode, step, source, target = hit
    network = dcnet.to_networkx(graph)
    assert nx.has_path(network, (f"ball_{source}", step), (f"ball_{target}", step + 1))
    assert not nx.has_path(network, (f"ball_{source}", 0), (f"ball_{target}", step))
    names = [name and f'<i>"{name}' for name in episode.entities[0]]
    named = replace(episode, entities=names)
    assert 'label="<i>\\"ball_0@0"' in dcnet.to_dot(replace(graph, data=named))
    page = render_report(run, episodes=named)
    assert "&lt;i&gt;&#34;ball_0" in page
    assert '<i>"' not in page
    assert page.count('class="on"') == len(graph.nodes)


def test_a_trained_law_is_a_primitive_of_the_algebra(run, hit):
    episode, step, source, target = hit
    collision, names = dcnet.primitive(run, "collision"), (f"ball_{source}", f"ball_{target}")
    twice = jax.jit(lambda pair: (collision + collision)(pair, {"effect": np.zeros(4)}))
    then, first = (twice(dcnet.context(run, episode, at, *names)) for at in (step, 0))
    kick = np.diff(episode.states[0, step : step + 2, target, 2:4], axis=0)[0]
    found = then.outputs["effect"][2:] * run.model.constants["scale"][2:4]
    np.testing.assert_allclose(found, 2 * kick, atol=0.3 * np.abs(kick).max())
    assert then.activation > 0.9 > 0.1 > first.activation
