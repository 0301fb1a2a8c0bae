import numpy as np
import pytest
from scipy import optimize, signal

import hcrl
from hcrl.structural.identification.criterion import Criterion, Form, Problem
from hcrl.structural.series import of_columns

TAPS = (0, 1), (0, 2), (1, 1)


def recording(seed, rows=600, level=0.0):
    """Two lags in series, from rest, read with noise. The gain is 2."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.random(rows // 30), 30)
    y = signal.lfilter([0, 2 * 0.03 * 0.2], np.poly([0.97, 0.8]), u) + level
    return y + 0.02 * rng.normal(size=rows), u


def as_data(*recordings):
    y, u = np.concatenate(recordings, 1)
    episodes = np.repeat(np.arange(len(recordings)), len(y) // len(recordings))
    return hcrl.Sequences(y[:, None], episodes=episodes, actions=u[:, None], action_names=["u"])


@pytest.mark.parametrize(
    "form", [Form(TAPS, ar=1, ma=2), Form(TAPS, runs_freely=True), Form(TAPS, TAPS[2:], units=2)]
)
def test_no_general_optimiser_improves_a_fit(form):
    series, rows = of_columns(as_data(recording(0))), np.arange(2, 600)
    problem = Problem(series, 0, rows, series.standard[0, rows], np.zeros((0, 598)), {}, 0.5)
    criterion = Criterion(problem, form)
    start = criterion.start({("tap", (0, 1)): 1.7, ("tap", (0, 2)): -0.71, ("ma", 0): -0.9})
    start[criterion.hidden] = np.linspace(-1, 1, criterion.hidden.stop - criterion.hidden.start)
    criterion.precision[criterion.hidden] = 0.5
    fit = criterion.minimise(start, 100)
    best = optimize.minimize(
        lambda x: criterion.deviance(x, criterion.errors(x)), fit.theta, method="Nelder-Mead"
    )
    assert fit.deviance < min(best.fun + 3, criterion.deviance(start, criterion.errors(start)) - 20)


def test_sensor_noise_a_hidden_lag_and_each_recordings_level_are_seen_through():
    train = as_data(*(recording(seed, level=seed / 2) for seed in range(4)))
    model, test = (
        hcrl.fit_dynamics(train, seeds=1, progress=False),
        as_data(recording(9, level=1.2)),
    )
    assert hcrl.whatif(model, test, "u+=0.1").changes[-1, 0] == pytest.approx(0.2, rel=0.03)
    assert np.std(hcrl.predict(model, test, 10).mean.observations - test.observations) < 0.03


def test_a_controller_does_not_bias_the_gain():
    rng, (y, u) = np.random.default_rng(0), np.zeros((2, 2000))
    for t, aim in enumerate(np.repeat(rng.normal(size=20), 100)[1:], 1):
        y[t] = 0.9 * y[t - 1] + 0.1 * u[t - 1] + 0.05 * rng.normal()
        u[t] = 2 * (aim - y[t]) + 0.1 * rng.normal()
    model = hcrl.fit_dynamics(data := as_data((y, u)), seeds=1, progress=False)
    assert hcrl.whatif(model, data, "u+=1").changes[-1, 0] == pytest.approx(1, rel=0.1)
    assert "u follows x0" in model.graph.warnings[0]
