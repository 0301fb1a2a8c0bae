import json

import jax
import jax.numpy as jnp
import pytest

from hcrl import bench
from hcrl.bench.steps import count_flops, level_case, time_step
from hcrl.cli import main

SMALL = {"autoencoder.latents": 6, "level.batch_size": 16, "level.flow_layers": 1, "level.draws": 1}


def test_operations_are_counted_through_loops_and_convolutions():
    def work(x, images):
        product = jax.lax.scan(lambda x, _: (x @ jnp.ones((5, 5)), None), x, length=7)[0]
        return product, jax.lax.conv(images, jnp.ones((4, 3, 3, 3)), (2, 2), "SAME")

    jaxpr = jax.make_jaxpr(work)(jnp.ones((2, 5)), jnp.ones((1, 3, 8, 8))).jaxpr
    assert count_flops(jaxpr) == 7 * 2 * (2 * 5 * 5) + 2 * (4 * 4 * 4) * (3 * 3 * 3)


def test_the_papers_level_is_the_size_that_its_layers_imply_and_a_slow_step_is_skipped():
    row = time_step(level_case(), 1, rate=1e9, limit=1.0)
    rows, network = 512 * 8, 512 * (32 + 512 + 64)
    dense = 3 * 2 * rows * network * (2 * 4 + 7) / 1e9
    assert 0.5 * dense < row["gflop"] < 1.2 * dense
    assert row["skipped"] == "over 1 s a step"


def test_the_command_prints_consistent_json(monkeypatch, capsys):
    monkeypatch.setattr(bench, "level_case", lambda: level_case(SMALL))
    assert main(["bench", "--json", "--only", "level", "--seeds", "1,2"]) == 0
    figures = json.loads(capsys.readouterr().out)
    one, two = figures["steps"]
    assert figures["level_ms"] == one["ms"] > 0
    assert two["ms_per_seed"] == pytest.approx(two["ms"] / 2, abs=0.001)
