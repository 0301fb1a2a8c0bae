import json
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

from hcrl import bench
from hcrl.bench.jobs import time_jobs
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


def test_a_job_is_timed_cold_and_warm_with_its_own_memory(capsys):
    ballast = b"1" * 400_000_000
    assert main(["bench", "--json", "--only", "jobs", "--job", "graph", "--scale", "0.05"]) == 0
    [row] = json.loads(capsys.readouterr().out)["jobs"]
    assert (row["job"], row["size"]) == ("graph", 250)
    for state in ("cold", "warm"):
        assert row[f"{state}_s"] > 0 and row[f"{state}_cpu_s"] > 0
        assert 20 < row[f"{state}_mb"] < len(ballast) / 1e6


def test_a_job_that_fails_says_why_and_the_next_still_runs():
    first, second = time_jobs(["graph", "track"], [0.05], options={"graph": ["--set", "nope=1"]})
    assert "There is no setting 'nope'" in first["failed"] and "warm_s" in second


@pytest.mark.parametrize("line", ["--job fit", "--only jobs --scale 0", "--only jobs --scale nan"])
def test_bad_options_for_jobs_are_refused(line):
    assert main(["bench", *line.split()]) == 2


@pytest.mark.slow
@pytest.mark.parametrize("job", ["fit", "dynamics", "whatif", "predict"])
def test_each_compiled_job_runs_at_a_tiny_size(job):
    options = {
        "fit": [
            "--seeds",
            "1",
            "--set",
            "autoencoder.steps=20",
            "level.steps=20",
            "level.flow_layers=1",
        ],
        "dynamics": ["--seeds", "1", "--set", "steps=4"],
    }
    run = Path(__file__).parents[1] / "runs/format_1_dynamics"
    [row] = time_jobs([job], [0.05 if job == "fit" else 0.01], run=run, options=options)
    assert "failed" not in row, row
