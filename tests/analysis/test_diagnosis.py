"""Most of these give the diagnosis the simulator's own forecasts, so nothing has to train."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import hcrl
from hcrl.analysis import advice, diagnosis
from hcrl.analysis.evidence import Forecast, agreement, response, weigh
from hcrl.hercules.kinds.citris import CITRIS
from hcrl.structural.variables import Variables

EYE = np.eye(3)


def forecast(data, means, blocks=([0], [1], [2]), mixing=EYE, flags=None):
    """Blocks of `values @ mixing`, and an empty one for noise."""
    width = max(map(len, blocks))
    places = np.array([np.arange(width) < len(block) for block in (*blocks, [])])

    def padded(x):
        found = np.zeros((len(x), *places.shape))
        found[:, places] = (x @ mixing)[:, np.concatenate(blocks).astype(int)]
        return found

    x, targets = data.observations, data.targets
    if flags is None:
        flags = np.stack([targets[:, block].any(1) for block in blocks], 1)
    errors, informed = padded(x - means), padded(x - means * ~targets)
    held = np.arange(len(x)) % 4 == 0
    return Forecast(padded(x), errors, informed, np.pad(flags, ((0, 0), (0, 1))), held, places)


def examined(*forecasts, names="xyz", sizes=(1, 1, 1)):
    groups = [tuple(name.split("+")) for name in names]
    blocks = SimpleNamespace(groups=groups, names=names, named_by_targets=True)
    seeds = tuple(range(len(forecasts)))
    run = SimpleNamespace(
        seeds=seeds,
        diverged=(),
        up_to=lambda _: [SimpleNamespace(blocks=blocks, kind=CITRIS)],
        autoencoder=SimpleNamespace(pick=lambda _: None),
    )
    flags = np.stack([each.flags for each in forecasts])
    variables = Variables((*names, "noise"), None, None, flags, None, np.array(sizes))
    evidence = [weigh(each, variables.sizes) for each in forecasts]
    return diagnosis.Examination(run, variables, list(forecasts), evidence, (), None)


def findings(*forecasts, **options):
    seen = examined(*forecasts, **options)
    return {(each.code, each.variable) for each in diagnosis.judge(seen.run, seen, None).findings}


@pytest.fixture(autouse=True)
def small_variables_are_alive(monkeypatch):
    monkeypatch.setattr(diagnosis, "_LEAST_SIGNAL", 0.01)


@pytest.fixture(autouse=True)
def the_simulator_misses_nothing(monkeypatch):
    measure = diagnosis.missed_shares

    def missed_shares(autoencoder, data, flags):
        return np.zeros(flags.shape[1]) if data is None else measure(autoencoder, data, flags)

    monkeypatch.setattr(diagnosis, "missed_shares", missed_shares)


def test_the_response_is_the_excess_variance_along_each_direction():
    calm, moved = np.random.default_rng(0).normal(size=(2, 20_000, 2)) * 10
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    assert response(moved * [1, 3] @ turn, calm @ turn) == pytest.approx([8, 0], abs=0.3)


def test_true_variables_pass_and_their_seed_is_chosen(simulate):
    mixed = forecast(*simulate(), mixing=np.array([[1, 1, 0], [-1, 1, 0], [0, 0, 1]]))
    seen = examined(mixed, forecast(*simulate()))
    found = diagnosis.judge(seen.run, seen, None)
    assert found.ok and found.best_seed == 1 and found.scores[0] < 0.5 < 0.85 < found.scores[1]
    assert {each.variable for each in found.findings} == {"x", "y"}
    assert findings(mixed) == {("mixed", "x"), ("mixed", "y")}


def test_agreement_ignores_a_warp(simulate):
    first = forecast(*simulate())
    warped = first._replace(after=-np.sinh(first.after[:, [0, 2, 1, 3]]))
    same, *others = agreement(warped, first, np.ones(3, int))
    assert same > 0.97 and max(others) < 0.1


@pytest.mark.parametrize(("shift", "words"), [(-1, "1 row(s) down"), (2, "2 row(s) up")])
def test_shifted_targets_are_named_with_their_remedy(simulate, shift, words):
    data, means = simulate()
    seen = examined(forecast(data, means, flags=np.roll(data.targets, shift, 0)))
    [finding] = diagnosis.judge(seen.run, seen, None).findings
    assert finding.code == "shifted_targets" and words in finding.message


def test_shuffled_targets_and_rows_are_told_apart(simulate):
    data, means = simulate()
    flags = np.random.default_rng(1).permutation(data.targets)
    assert findings(forecast(data, means, flags=flags)) == {("unrelated_targets", None)}
    assert findings(forecast(data, 0 * means)) == {("no_time_dependence", None)}


def test_an_instantaneous_effect_shows_even_when_the_level_has_absorbed_it(simulate):
    data, means = simulate(at_once=1.0)
    means[:, 1] = means[:, 0]
    absorbed = forecast(data, means, mixing=np.array([[1, -1, 0], [0, 1, 0], [0, 0, 1]]))
    assert ("instantaneous", "y") in findings(absorbed)
    assert ("mixed", "y") in findings(forecast(data, means))


def test_an_instantaneous_effect_passes_only_if_the_level_models_it(simulate):
    data, means = simulate(at_once=1.0)
    means[:, 1] = means[:, 0]
    edge = np.array([[0, 1, 0], [0, 0, 0], [0, 0, 0]], bool)
    true = forecast(data, means)
    assert findings(true._replace(instantaneous=edge)) == set()
    assert ("mixed", "y") in findings(true._replace(instantaneous=edge.T))
    mixed = forecast(data, means, mixing=np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1]]))
    assert findings(mixed._replace(instantaneous=edge)) == {("not_cut_off", "y")}


def test_blocks_that_lack_latents_or_interventions(simulate):
    data, means = simulate()
    assert findings(forecast(data, means, ([0], [1], []))) == {("empty", "z")}
    assert findings(forecast(data, means, mixing=np.diag([1, 1, 0.01]))) == {("dead", "z")}
    assert findings(forecast(data, means), sizes=(1, 2, 1)) == {("starved", "y")}
    rare = data.targets & ((np.arange(len(data)) < 60)[:, None] | [True, True, False])
    assert findings(forecast(data, means, flags=rare)) == {("few_interventions", "z")}


@pytest.mark.parametrize(
    ("name", "size", "targets"), [("x+y", 2, ("x", "y")), ("arm", 1, ("arm[1]", "arm[2]"))]
)
def test_the_advice_splits_what_holds_several_variables(simulate, monkeypatch, name, size, targets):
    seen = examined(forecast(*simulate(), ([0, 1], [2])), names=(name, "z"), sizes=(size, 1))
    monkeypatch.setattr(advice, "examine", lambda *_: seen)
    found = advice.advise(seen.run, None)
    assert [(step.action, step.targets) for step in found.plan] == [("split", targets)]
    assert found.steps >= 200 and sum(found.shares.values()) == pytest.approx(
        1 - found.idle / found.steps
    )


def test_a_trained_run_is_ranked_without_its_factors(sensor_run, sensor_world):
    blind = replace(sensor_world.levels[1], factors=None, factor_names=(), factor_kinds=())
    level = sensor_run.levels[-1]
    swapped = level.assignment.copy()
    swapped[0] = np.where(swapped[0] < 0, -1, swapped[0] ^ 1)
    spoilt = replace(level, blocks=level.blocks._replace(assignment=swapped))
    found = hcrl.diagnose(replace(sensor_run, levels=(sensor_run.levels[0], spoilt)), blind)
    assert found.best_seed == 1 and found.scores[0] < 0.1 and found.scores[1] > 0.5
    with pytest.raises(hcrl.InputError, match="with and without interventions"):
        hcrl.diagnose(sensor_run, sensor_world.test)
