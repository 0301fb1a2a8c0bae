"""Recognition, the two ablations, and limits of the model."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import hcrl
from hcrl.data.interventions import parse_all
from hcrl.data.trajectories.edits import plan_edits
from hcrl.dcnet.config import make_config
from hcrl.dcnet.counterfactual import abduct
from hcrl.dcnet.model import Model
from hcrl.dcnet.outcomes import graphs_of, in_model_units
from hcrl.dcnet.primitives.library import Library
from hcrl.dcnet.proposals import propose
from hcrl.dcnet.recognition import recognised, recognition_of
from hcrl.dcnet.routing.firing import costs, select
from hcrl.dcnet.routing.wiring import fuse
from hcrl.dcnet.scenes.encoding import pick
from hcrl.dcnet.scenes.survey import survey
from hcrl.dcnet.stepping import observe


@pytest.mark.slow
def test_recognition_finds_the_simulators_edges_and_abduction_takes_them(run, episodes):
    data = hcrl.generate("collisions", seed=4, episodes=150).train
    model = replace(run.model, config=make_config({"recognition_steps": 300}))
    assert recognition_of(model, replace(data, graphs=None), [0]) == {}
    learnt = recognition_of(model, data, [0])
    knowing, (scenes, _) = replace(run, params=run.params | learnt), run.model.scenes(episodes)
    each = jax.vmap(jax.vmap(lambda *step: recognised(model, knowing.weights_of(0), *step)))
    edges = np.asarray(jax.jit(each)(pick(scenes, np.s_[:, :-1]), scenes.state[:, 1:]))
    assert hcrl.metrics.edge_f1(edges.swapaxes(-1, -2), episodes.graphs) > 0.97
    abducted = knowing.over_episodes(abduct, knowing.params_of(0), scenes).nodes
    np.testing.assert_array_equal(graphs_of(abducted), edges.swapaxes(-1, -2))


@pytest.fixture(scope="module")
def blocks():
    data = hcrl.generate("si_blocks", episodes=20).train
    return data, *survey(data, ())


def test_flat_has_as_many_laws_in_one_layer_with_no_knowledge(run, blocks):
    for schema in (run.model.schema, blocks[1]):
        whole, flat = (Library.choose(schema, names) for names in ((), ("flat",)))
        assert list(flat.layers.values()) == [len(whole.laws)]
        assert (set(flat.facts), flat.cues) == ({"alone", "apart"}, ("none",))


def test_without_the_symbolic_channel_only_attention_weighs_an_edge(blocks):
    _, schema, constants = blocks
    model = Model.build(
        make_config({"symbolic": False}), schema, constants, Library.choose(schema, ())
    )
    assert model.bank.feeds.all() and (model.bank.needs.sum(1) == 1).all()
    symbolic, neural = np.random.default_rng(0).random((2, 3, 3))
    free = np.ones((3, 3), bool), np.zeros((3, 3)), np.ones(3)
    np.testing.assert_allclose(fuse(symbolic, neural, *free, blend=model.bank.blend), neural, 1e-5)


def test_a_count_takes_no_fractional_factor(run, blocks):
    data, schema, constants = blocks
    counting = replace(run, model=replace(run.model, schema=schema, constants=constants))
    edits = plan_edits(data.take([0]), [parse_all("agent_0.stock*=1.5")], schema.features)
    with pytest.raises(hcrl.InputError, match="only whole values and factors"):
        in_model_units(counting, edits)


def test_the_cost_of_firing_is_never_negative_however_sure_a_law_is(run, episodes):
    scene, model = jax.device_put(pick(run.model.scenes(episodes)[0], (0, 0))), run.model

    @jax.jit
    def firing_cost(params, more):
        proposals = propose(model, params, scene, 0)
        proposals = proposals._replace(logits=proposals.logits + more)
        nodes = select(model, proposals, proposals.logits)
        observed = observe(model, pick(scene, 0), scene.state[0])
        return costs(model, proposals, nodes, observed, nodes.effect.sum(0))[1]

    assert firing_cost(run.params_of(), 1000.0) >= 0
