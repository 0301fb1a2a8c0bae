import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from hcrl import InputError, restore
from hcrl.data.worlds import entities as entity_worlds
from hcrl.sweeps import join_hosts, load_configs, run_sweep, runner
from hcrl.sweeps.cells import Cell, by_program, share
from hcrl.sweeps.hierarchies import load_data, wave_size

ROOT = Path(__file__).parents[2]
CONFIG = """
import hcrl

def get_config():
    config = hcrl.experiment_config()
    config.update_from_flattened_dict({tiny!r})
    config.seeds = (0, 1)
    config.data.levels = ({data!r} + "/level_1.csv",)
    config.data.test = {data!r} + "/test_indep.csv"
    config.data.factors = "c0,c1,c2,c3"
    return config

def sweep():
    config = get_config()
    for rate in (0.005, 0.02):
        config.level.learning_rate = rate
        yield config
"""


@pytest.fixture(scope="module")
def config(tiny, sensor_world, sensor_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "=rates.py"
    path.write_text(CONFIG.format(tiny=tiny, data=str(sensor_folder)))
    return path


@pytest.fixture(scope="module")
def swept(config):
    run_sweep(load_configs(config), config.parent / "out", name=config.stem)
    return config.parent / "out"


def losses(folder):
    table = pd.read_csv(folder / "results.csv").query("metric == 'loss'")
    return table.set_index(["level.learning_rate", "seed"]).value


def test_seeds_and_rates_share_one_run_and_come_out_as_a_tidy_table(swept):
    table = pd.read_csv(swept / "results.csv")
    assert list(table.columns[:7]) == [
        "table",
        "setting",
        "method",
        "scale",
        "seed",
        "metric",
        "value",
    ]
    assert (table.run.nunique(), set(table.table)) == (1, {"'=rates"})
    assert table.query("metric == 'r2_diag'").value.min() > 0.85
    assert (losses(swept)[0.02] < losses(swept)[0.005] - 0.1).all()
    np.testing.assert_allclose(
        [row["value"] for row in json.loads((swept / "results.json").read_text())], table.value
    )


def test_a_rerun_trains_only_new_cells_and_halves_waves_that_do_not_fit(config, swept, monkeypatch):
    tried = []

    def crowded(wave, *_):
        tried.append([cell.seed for cell in wave])
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: out of memory")

    monkeypatch.setattr(runner, "_train_wave", crowded)
    assert len(run_sweep(load_configs(config)[:1], swept)) == len(
        pd.read_csv(swept / "results.csv")
    )
    assert tried == []
    with pytest.raises(jax.errors.JaxRuntimeError):
        run_sweep(load_configs(config, {"seeds": "0,1,2,3,4", "wave": 5}), swept)
    assert tried == [[2, 3, 4, 2, 3], [2, 3], [2]]


@pytest.mark.parametrize(
    ("host", "is_private"),
    [
        ("127.0.0.1", True),
        ("[::1]", True),
        ("localhost", True),
        ("node1", False),
        ("192.0.2.1", False),
    ],
)
def test_only_a_loopback_coordinator_listens_on_one_address(host, is_private, monkeypatch):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **options: calls.append(options))
    join_hosts(f"{host}:1234", 2, 0)
    assert calls[0]["coordinator_bind_address"] == (f"{host}:1234" if is_private else None)


@pytest.mark.slow
def test_two_hosts_in_waves_of_one_give_the_results_of_one_host(config, swept, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-m", "hcrl", "sweep", config, "--out", tmp_path, "--set", "wave=1"]
    command += [
        "checkpoint_seconds=0",
        "data.test=",
        "--coordinator",
        address,
        "--processes",
        "2",
        "--process-id",
    ]
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_CPU_COLLECTIVES_IMPLEMENTATION": "gloo",
    }
    hosts = [
        subprocess.Popen([*command, i], env=environment, stderr=subprocess.PIPE, text=True)
        for i in "01"
    ]
    try:
        logs = [host.communicate(timeout=400)[1] for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert [host.returncode for host in hosts] == [0, 0], logs
    assert all("2 cell(s) to train here" in log for log in logs)
    assert len(list(tmp_path.glob("waves/*"))) == 4
    pd.testing.assert_series_equal(losses(tmp_path), losses(swept), rtol=1e-3)


def test_hosts_share_out_every_cell_once_and_shapes_compile_apart():
    cells = [
        Cell(c, seed, "")
        for c in load_configs(ROOT / "configs/voronoi_sweep.py")
        for seed in c.seeds
    ]
    assert [len(group) for group in by_program(cells)] == [6, 6]
    parts = [share(cells, host, 5) for host in range(5)]
    assert sorted(cell.name for part in parts for cell in part) == sorted(
        {cell.name for cell in cells}
    )
    assert {len(part) for part in parts} == {2, 3}


def test_waves_shrink_as_the_model_grows(image_world):
    quick, paper = (
        load_configs(ROOT / f"configs/{name}.py")[0] for name in ("voronoi", "voronoi_paper")
    )
    assert wave_size(quick, image_world.levels) > wave_size(paper, image_world.levels) >= 1


@pytest.mark.parametrize("name", entity_worlds.ENTITY_WORLDS)
def test_every_world_of_entities_has_a_config_that_a_sweep_takes(name):
    [config] = load_configs(ROOT / f"configs/{name}.py", {"data.episodes": 2})
    world = entity_worlds.generate_episodes(config.world, config.data.to_dict())
    assert (world.world, len(world.train)) == (name, 2)


@pytest.mark.parametrize(
    "path",
    [
        path
        for path in sorted((ROOT / "configs").glob("*.py"))
        if path.stem not in entity_worlds.ENTITY_WORLDS
    ],
    ids=lambda path: path.stem,
)
def test_every_other_shipped_config_makes_its_data(path):
    small = {"data.frames": 20, "data.test_frames": 20, "data.triplets": 2}
    assert {len(level) for level in load_data(load_configs(path, small)[0]).levels} == {20}


def test_make_train_prints_scores_and_writes_the_report(config, tmp_path):
    command = [sys.executable, "-m", "experiments.train", config, "--out", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    score = json.loads((tmp_path / "scores/level_1.json").read_text())["r2_diag"][0]
    assert f"{score:.3f}" in done.stdout
    assert done.stdout.endswith(f"Report: {tmp_path / 'report.html'}\n")
    assert f"{score:.3f}" in (tmp_path / "report.html").read_text()


def test_bad_sweeps_are_refused(config, tmp_path):
    (tmp_path / "typo.py").write_text(
        "import hcrl\ndef get_config():\n    hcrl.experiment_config().sedes = 3\n"
    )
    requests = {
        "typo.py, line 3": lambda: load_configs(tmp_path / "typo.py"),
        "no config file": lambda: load_configs(tmp_path / "absent.py"),
        "not a sweep": lambda: run_sweep(load_configs(config), tmp_path),
        "--process-id from 0": lambda: join_hosts("127.0.0.1:1", 2, 2),
    }
    for message, request in requests.items():
        with pytest.raises(InputError, match=message):
            request()


def test_files_whose_targets_were_renamed_are_new_cells(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "copy"))
    monkeypatch.delattr(runner, "_train_in_waves")
    run_sweep(load_configs("config.py"), "sweep")
    log = Path("log.csv")
    log.write_text(log.read_text().replace("do_pol_1", "do_other", 1))
    monkeypatch.setattr(runner, "_train_in_waves", lambda *_: sys.exit("trains"), raising=False)
    with pytest.raises(SystemExit, match="trains"):
        run_sweep(load_configs("config.py"), "sweep")


def test_a_sweep_of_format_1_still_opens_and_trains_nothing_again(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "copy"))
    monkeypatch.delattr(runner, "_train_wave")
    was = pd.read_csv("sweep/results.csv")
    pd.testing.assert_frame_equal(run_sweep(load_configs("config.py"), "sweep"), was)
    run = restore(f"sweep/{was.run[0]}")
    assert (run.seeds, run.reading.stack, run.autoencoder.latents) == ((0, 1), 2, 4)
