import chex
import jax.numpy as jnp
import numpy as np
import pytest
from etils import epath
from ml_collections import ConfigDict

import hcrl
from hcrl.encoders.encoder import ENCODER_LIMITS
from hcrl.hercules.config import make_config
from hcrl.training import feed
from hcrl.training.loop import Loop, Trainer, minimise
from hcrl.training.monitor import Monitor
from hcrl.training.optimisers import adamw, stops_early
from hcrl.training.placement import Shards
from hcrl.training.stopping import Decay, Stopping

RNG = np.random.default_rng(0)
X = RNG.standard_normal((500, 3), "f4")
NOISE = 0.1 * RNG.standard_normal(500, "f4")
STOPPING = Stopping(1000, relative=0.05)


def regression(_, decay):
    return minimise(
        lambda key, batch: {"w": jnp.zeros(3)},
        lambda params, batch, key: (jnp.mean((batch[0] @ params["w"] - batch[1]) ** 2), {}),
        adamw(ConfigDict({"learning_rate": 0.02, "final_rate": 0.0, "clip": 1.0}), decay),
    )


def loop(*weights):
    """Adam moves a weight by at most its rate in a step, so a larger one is harder to find."""
    targets = np.stack([X.sum(1) * np.float32(each) + NOISE for each in weights])
    return Loop(regression, X, [0] * len(weights), seed_data=targets, steps=STOPPING, batch_size=32)


@pytest.fixture(scope="module")
def both():
    return loop(0.2, 10).run(Monitor())


def test_easy_data_is_quick_and_hard_data_gets_more_than_the_usual_steps(both):
    easy = loop(0.2).run(Monitor())
    assert easy.history["loss"].shape[1] < STOPPING.usual < both.history["loss"].shape[1]
    np.testing.assert_allclose(both.state.params["w"] - [[0.2], [10]], 0, atol=0.03)
    np.testing.assert_allclose(easy.state.params["w"][0], both.state.params["w"][0], rtol=1e-4)


def test_the_rule_waits_while_the_loss_falls_and_has_a_limit():
    def decay(rounds):
        return STOPPING.decay(np.repeat(rounds, 5))

    assert decay([9, 5, 4, 3.9, 3.9, 1]) == Decay(500, 1000)
    assert decay([9, 5, 4, 3.9]) == decay(0.5 ** np.arange(40)) == Decay(1500, 3000)
    assert decay([np.nan] * 3) == Decay(300, 600)


def test_rows_are_held_out_of_training_until_the_decay():
    def counting(_, decay):
        """Its state counts the rows that it has learnt from, and its loss is a batch's count."""

        def step(state, rows, key):
            number, seen = state
            after = seen.at[(number >= decay.start).astype(int), rows].add(1)
            return (number + 1, after), {"loss": seen[0, rows].sum()}

        return Trainer(lambda *_: (0, jnp.zeros((2, 200))), step)

    own = Loop(counting, np.arange(200), [0], steps=STOPPING, batch_size=32)
    [count], [(early, late)] = own.run(Monitor()).state
    assert count == 600 and early.sum() == late.sum() == 300 * 32
    assert (early == 0).sum() == 20 and late.all() and not own._tests.any()


def test_a_resumed_run_stops_where_an_unbroken_one_does(both, tmp_path):
    class Killed(Exception):
        pass

    def until_700(start=0):
        for arguments in inputs(start):
            monitor.__dict__["seconds"] = 0 if arguments[1][0][0] == 680 else 1e9
            if arguments[1][0][0] == 700:
                raise Killed
            yield arguments

    first, monitor = loop(0.2, 10), Monitor(checkpoints=epath.Path(tmp_path))
    inputs, first.inputs = first.inputs, until_700
    with pytest.raises(Killed):
        first.run(monitor)
    assert (tmp_path / "700").exists()
    chex.assert_trees_all_equal(loop(0.2, 10).run(monitor), both)


def test_a_batch_of_seeds_stops_as_threads_do(both, monkeypatch):
    monkeypatch.setattr("hcrl.training.loop.place", Shards)
    chex.assert_trees_all_close(loop(0.2, 10).run(Monitor()), both, rtol=1e-3, atol=1e-4)


def test_streamed_data_gives_the_same_result(both, monkeypatch):
    monkeypatch.setattr(feed, "room_for_data", lambda: 0)
    monkeypatch.setattr(feed, "_STREAMED_CHUNK_BYTES", 12_000)
    streamed = loop(0.2, 10)
    assert streamed.chunk == 10
    chex.assert_trees_all_close(streamed.run(Monitor()), both, rtol=1e-3, atol=1e-4)


def test_a_limit_in_the_settings_is_kept_to(sensor_run, tiny):
    def stops(preset="quick", **given):
        return stops_early(make_config(preset, {"autoencoder": given}).autoencoder, ENCODER_LIMITS)

    assert stops() and stops(batch_size=7) and stops(steps=6000, stop_early=True)
    assert not any([stops("paper"), stops(steps=6000), stops(steps=9), stops(epochs=9)])
    assert sensor_run.levels[0].history["loss"].shape[1] == tiny["level.steps"]


@pytest.mark.slow
def test_by_default_the_stages_of_a_fit_stop_by_themselves(sensor_world):
    run = hcrl.fit(sensor_world.levels, seeds=1, progress=False)
    lengths = [each.history["loss"].shape[1] for each in (run.autoencoder, *run.levels)]
    # So few rows get 500 steps on a fixed schedule, after which the loss is still falling.
    assert lengths[0] < 18_000 and 500 < max(lengths[1:]) <= Stopping(500).longest.end
    assert hcrl.evaluate(run, sensor_world.test)["r2_diag"][0] > 0.9
