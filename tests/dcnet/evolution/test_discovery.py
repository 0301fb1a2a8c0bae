"""Open discovery, and the interventions that it asks for."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import rel_entr

import hcrl
from experiments.outside import unknown_laws
from hcrl.core.errors import InputError
from hcrl.dcnet.evolution import experiments
from hcrl.dcnet.evolution.config import make_config
from hcrl.dcnet.evolution.open_discovery import discover
from tests.dcnet.rules.simulators import magnet


@pytest.fixture(scope="module")
def plain():
    data = magnet(20, 0, field=0)
    return hcrl.fit_dynamics(data, seeds=1, settings={"model": "rules"}, progress=False)


def test_a_new_law_is_added_printed_and_stored(plain, tmp_path):
    evolved = hcrl.evolve(plain, magnet(20, 0), out=tmp_path, progress=False)
    [name] = evolved.evolution.added
    assert evolved.evolution.graph.effects(name)["velocity"] > 0.1
    assert "0.2 * charge / mass * sideways(velocity)" in evolved.evolution.log[-1].subject
    test, restored = magnet(3, 1), hcrl.restore(tmp_path)
    np.testing.assert_allclose(hcrl.predict(restored, test, 1).mean.states, test.states, atol=1e-9)
    assert restored.evolution == evolved.evolution
    assert name in hcrl.render_report(restored)


def test_with_nothing_to_find_nothing_is_added(plain):
    evolved = hcrl.evolve(plain, magnet(20, 1, field=0), progress=False)
    assert not evolved.evolution.added and evolved.equations == plain.equations


def test_interventions_reveal_a_law_that_the_record_hides_and_none_is_asked_twice(tmp_path, capsys):
    """In the record, only particles at rest have a charge."""

    def simulate(first):
        states = [first]
        for _ in range(11):
            place, velocity, charge = np.split(states[-1], [2, 4], -1)
            velocity = 0.9 * velocity + 0.2 * charge * velocity[..., ::-1] * [-1, 1]
            states.append(np.concatenate([place + velocity, velocity, charge], -1))
        return hcrl.Trajectories(np.stack(states, 1), ["x", "y", "vx", "vy", "charge"])

    def simulator(episode, do):
        print("asked")
        if len(list(tmp_path.glob("*/*.npz"))) == 11 and not (stop := tmp_path / "stop").exists():
            stop.touch()
            raise KeyboardInterrupt
        first = episode.states[:, 0].copy()
        for text in do:
            name, _, rest = text.removeprefix("remove ").partition(".")
            feature, _, number = rest.partition("=")
            cells = episode.features.index(feature) if rest else slice(None)
            first[0, int(name[-1]), cells] = float(number or "nan")
        return simulate(first)

    first = np.random.default_rng(0).normal(0, 1, (12, 2, 5))
    first[:, 0, 2:4], first[:, 1, 4] = 0, 0
    data = simulate(first)
    run = hcrl.fit_dynamics(data, seeds=1, settings={"model": "rules"}, progress=False)
    options = {"simulator": simulator, "settings": {"interventions": 24}, "out": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        hcrl.evolve(run, data, **options, progress=False)
    evolved = hcrl.evolve(run, data, **options, progress=False)
    assert capsys.readouterr().out.count("asked") == 25
    assert sum(each.action == "intervene" for each in evolved.evolution.log) == 24
    test = simulate(np.random.default_rng(1).normal(0, 1, (3, 2, 5)))
    np.testing.assert_allclose(hcrl.predict(evolved, test, 1).mean.states, test.states, atol=1e-6)


def test_a_simulator_that_returns_no_episode_is_refused(plain):
    with pytest.raises(InputError, match="one episode"):
        hcrl.evolve(plain, magnet(20, 0), simulator=lambda episode, do: None, progress=False)


@pytest.mark.parametrize("limit", [0.1, 0.3, 2.0])
def test_the_constrained_step_is_scipys_optimum(limit):
    rewards, costs = np.random.default_rng(0).random((2, 40))
    chances = experiments.constrained_policy(rewards, costs, limit)
    constraints = [
        {"type": "eq", "fun": lambda p: p.sum() - 1},
        {"type": "ineq", "fun": lambda p: limit - p @ costs},
        {"type": "ineq", "fun": lambda p: experiments._RADIUS - rel_entr(p, 1 / 40).sum()},
    ]
    best = minimize(
        lambda p: -p @ rewards,
        np.full(40, 1 / 40),
        bounds=[(1e-12, 1)] * 40,
        constraints=constraints,
        options={"maxiter": 500, "ftol": 1e-10},
    )
    assert chances @ costs <= limit + 1e-6
    assert chances @ rewards == pytest.approx(-best.fun, abs=1e-3)


@pytest.mark.slow
def test_a_side_force_is_found_beside_the_named_laws_of_a_run(run, tmp_path):
    """Nothing is found in the stored run's own world."""
    data = replace(hcrl.generate("collisions", seed=4, episodes=100).train, graphs=None)
    assert discover(run, data, run.best_seed, make_config()) is None
    turned = unknown_laws.episodes("side force", 100, 10)
    laws = hcrl.fit_dynamics(turned, seeds=1, settings={"steps": 400, "model": "laws"})
    evolved = hcrl.evolve(laws, turned, out=tmp_path)
    assert any("charge / mass * sideways(velocity)" in e.subject for e in evolved.evolution.log)
    assert {*laws.primitives} & {*evolved.primitives} and evolved.errors[
        "model"
    ] < 0.5 * laws.errors["model"]
    test, restored = unknown_laws.episodes("side force", 5, 11), hcrl.restore(tmp_path)
    first = test.states[:, 0].copy()
    first[:, 0, 5] *= -1
    twin = unknown_laws.simulate("side force", first, 10)
    found = hcrl.whatif(restored, test, "disc_0.charge*=-1").counterfactual.states[:, :10]
    errors = [np.abs(each - twin)[..., :2].mean() for each in (found, test.states[:, :10])]
    assert errors[0] < 0.2 * errors[1]
