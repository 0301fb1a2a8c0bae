import os
import signal

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from etils import epath
from ml_collections import ConfigDict

from hcrl.core.errors import Stopped
from hcrl.training import feed
from hcrl.training.loop import Loop, minimise, train
from hcrl.training.monitor import Monitor
from hcrl.training.optimisers import adamw, count_steps
from hcrl.training.placement import Shards
from tests.accelerator import shortened_products

RNG = np.random.default_rng(0)
X = RNG.standard_normal((500, 3), "f4")
Y = X @ np.array([1, -2, 3], "f4") + 0.1 * RNG.standard_normal(500, "f4")


def regression(rate):
    return minimise(
        lambda key, batch: {"w": jax.random.normal(key, (3,))},
        lambda params, batch, key: (jnp.mean((batch[0] @ params["w"] - batch[1]) ** 2), {}),
        optax.sgd(rate, momentum=0.5),
    )


def run(seeds=(0, 1), rates=0.02, data=(X, Y), **options):
    given = np.broadcast_to(np.float32(rates), len(seeds))
    return train(regression, data, seeds, given=given, **{"steps": 200, "batch_size": 32} | options)


def test_it_finds_the_least_squares_solution():
    result = run()
    np.testing.assert_allclose(result.state.params["w"] - np.linalg.lstsq(X, Y)[0], 0, atol=0.02)
    assert result.history["loss"].shape == (2, 200)
    assert result.history["loss"][:, -50:].mean() == pytest.approx(0.01, rel=0.2)


def test_an_accelerator_shortens_no_product_of_a_step():
    def product():
        return jnp.asarray(X) @ jnp.asarray(X).T

    expected, exact = run(), product()
    with shortened_products("bfloat16"):
        assert np.abs(product() - exact).max() > 0.01
        chex.assert_trees_all_equal(run(), expected)


def test_a_batch_taken_in_pieces_gives_the_step_of_the_whole_batch():
    def loss(params, batch, key):
        error = batch[0] @ params["w"] - batch[1]
        return jnp.mean(error**2), {"bias": error.mean()}

    def stepped(pieces):
        trainer = minimise(lambda *_: {"w": jnp.ones(3)}, loss, optax.sgd(0.1), pieces)
        return trainer.step(trainer.init(None, None), (X, Y), jax.random.key(0))

    chex.assert_trees_all_close(stepped(5), stepped(1), rtol=1e-4)


def test_a_seed_depends_on_its_number_and_stream_and_not_on_its_neighbours():
    together, alone, other = run((3, 7)), run((7,)), run((7,), stream=1)
    np.testing.assert_allclose(together.history["loss"][1], alone.history["loss"][0], rtol=1e-3)
    assert (
        len(
            {
                together.history["loss"][0, 0],
                alone.history["loss"][0, 0],
                other.history["loss"][0, 0],
            }
        )
        == 3
    )


def test_each_seed_can_have_data_of_its_own():
    result = run(data=X, seed_data=np.stack([Y, -Y]))
    np.testing.assert_allclose(result.state.params["w"], [[1, -2, 3], [-1, 2, -3]], atol=0.05)


def test_a_diverged_seed_is_reported_stays_finite_and_spoils_no_other():
    healthy, mixed = run(), run(rates=[0.02, 3.0])
    assert mixed.diverged[0] == -1
    assert np.isnan(mixed.history["loss"][1, mixed.diverged[1] :]).all()
    chex.assert_tree_all_finite(mixed.state)
    np.testing.assert_array_equal(mixed.state.params["w"][0], healthy.state.params["w"][0])


def test_a_loss_that_runs_away_without_overflowing_counts_as_diverged():
    result = run(rates=[0.02, -0.01])
    assert np.isfinite(result.history["loss"]).all()
    assert (result.diverged >= 0).tolist() == [False, True]


def test_streaming_from_a_memory_map_gives_the_same_result(tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", X)
    resident = run(data=X, seed_data=np.stack([Y, -Y]))
    monkeypatch.setattr(feed, "room_for_data", lambda: 0)
    monkeypatch.setattr(feed, "_STREAMED_CHUNK_BYTES", 8000)
    monkeypatch.delattr(feed.Feed, "_resident")
    streamed = run(data=np.load(tmp_path / "x.npy", mmap_mode="r"), seed_data=np.stack([Y, -Y]))
    chex.assert_trees_all_close(streamed, resident, rtol=1e-4, atol=1e-6)


def test_a_batch_of_seeds_on_a_device_gives_the_result_of_threads(monkeypatch):
    options = {"seeds": (0, 1, 2), "rates": [0.02, 3.0, 0.01], "seed_data": np.stack([Y, -Y, Y])}
    threads = run(data=X, **options)
    monkeypatch.setattr("hcrl.training.loop.place", Shards)
    chex.assert_trees_all_close(run(data=X, **options), threads, rtol=1e-3, atol=1e-5)


@pytest.fixture
def stopped(tmp_path):
    """A monitor whose folder holds checkpoints of steps 40 and 60, left by SIGTERM."""
    monitor = Monitor(checkpoints=epath.Path(tmp_path), seconds=0)
    loop = Loop(
        regression, (X, Y), (0, 1), given=np.float32([0.02, 0.02]), steps=200, batch_size=32
    )
    inputs = loop.inputs

    def interrupted(start=0):
        for number, arguments in enumerate(inputs(start)):
            if number == 2:
                os.kill(os.getpid(), signal.SIGTERM)
            yield arguments

    loop.inputs = interrupted
    with pytest.raises(Stopped):
        loop.run(monitor)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["40", "60"]
    return Monitor("resumed", monitor.checkpoints)


def test_sigterm_saves_and_the_resumed_run_is_bit_identical(stopped, capsys):
    chex.assert_trees_all_equal(run(monitor=stopped), run())
    assert "60/200" in capsys.readouterr().err


def test_a_checkpoint_resumes_where_chunks_have_another_length(stopped):
    loop = Loop(
        regression, (X, Y), (0, 1), given=np.float32([0.02, 0.02]), steps=200, batch_size=32
    )
    loop.chunk = 100
    chex.assert_trees_all_equal(loop.run(stopped), run())


def test_a_damaged_checkpoint_gives_way_to_the_one_before(stopped, tmp_path, capsys):
    for path in (tmp_path / "60").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:10])
    chex.assert_trees_all_equal(run(monitor=stopped), run())
    assert "40/200" in capsys.readouterr().err


def test_tensorboard_events_hold_each_seeds_loss(tmp_path):
    from tensorboardX.proto.event_pb2 import Event

    result, found = run(monitor=Monitor(events=epath.Path(tmp_path))), {}
    [content] = (path.read_bytes() for path in tmp_path.iterdir())
    while content:
        length = int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        found |= {(value.tag, event.step): value.simple_value for value in event.summary.value}
    assert len(found) == 20
    assert found["loss/1", 200] == pytest.approx(result.history["loss"][1, -20:].mean())


def test_the_optimiser_is_clipped_adamw_with_the_papers_schedule():
    config = ConfigDict({"learning_rate": 0.1, "final_rate": 0.05, "clip": 1.0})
    ours = adamw(config, 150, decay=lambda path: 0.01)
    theirs = optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.adamw(
            lambda t: (
                0.1
                * jnp.minimum(1, (t + 1) / 100)
                * (0.05 + 0.475 * (1 + jnp.cos(np.pi * t / 150)))
            ),
            weight_decay=0.01,
        ),
    )
    base = regression(0.0)

    def trained(tx):
        loss = lambda params, batch, key: (jnp.mean((batch[0] @ params["w"] - batch[1]) ** 2), {})  # noqa: E731
        trainer = minimise(lambda *args: base.init(*args).params, loss, tx)
        return train(lambda _: trainer, (X, Y), [0], steps=150, batch_size=8).state.params

    chex.assert_trees_all_close(trained(ours), trained(theirs), atol=1e-4)


@pytest.mark.parametrize(
    ("steps", "epochs", "expected"), [(50, 0, 50), (0, 7, 800), (2000, 7, 800), (9, 7, 9)]
)
def test_training_ends_at_the_earlier_limit(steps, epochs, expected):
    assert (
        count_steps(ConfigDict({"steps": steps, "epochs": epochs, "batch_size": 10}), 1001)
        == expected
    )
