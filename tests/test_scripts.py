"""The launch scripts, against stand-ins that record their arguments and run what they are sent."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

CONFIG = "configs/sweep.py"
SWEEP = ("sweep", "pod", CONFIG, "--out", "gs://bucket/run")
JOB = (CONFIG, "--out", "run")
TEXT = "a  b 'c' \"d\" $(touch ran) `touch ran`; touch ran & $HOME * {e,f} \\ ! é\nJOB\n#'\n"
ODD_CONFIG = "configs/it's $(touch ran); a  b.py"

RECORD = """#!/bin/bash
printf '%s\\0' "$@" >>"$CALLS/${0##*/}"
printf '\\1' >>"$CALLS/${0##*/}"
"""
FAKES = {
    "gcloud": """
        verb=$4; shift 4
        case $verb in
          ssh) cd; exec bash -c "${3#--command=}" ;;
          scp) while [[ $1 != *:* ]]; do cp -R "$1" ~/hcrl/ || exit; shift; done ;;
        esac""",
    "python3": """
        case $3 in
          wheel) mkdir -p dist/wheel; touch dist/wheel/hcrl-1.0-py3-none-any.whl ;;
          install) mkdir -p tools/bin; ln -sf "$(command -v uv)" tools/bin/ ;;
        esac""",
    "uv": 'mkdir -p venv/bin; ln -sf "$(command -v hcrl)" venv/bin/',
    "sbatch": """
        cat >"$CALLS/script"
        export SLURM_JOB_ID=7 SLURM_CPUS_PER_TASK=8 SLURM_RESTART_COUNT
        while :; do
          bash "$CALLS/script"; status=$?
          rm "$CALLS/requeued" 2>/dev/null || exit $status
          SLURM_RESTART_COUNT=$((SLURM_RESTART_COUNT + 1))
        done""",
    "srun": """
        [[ $END_JOB ]] && kill -TERM $PPID
        while [[ $1 == -* ]]; do shift; done
        exec "$@" """,
    "squeue": 'echo "${STATE:-RUNNING}"',
    "scontrol": 'touch "$CALLS/requeued"',
    "hcrl": """
        printf '%s\\0' "$JAX_LOCAL_DEVICE_IDS" "$JAX_COMPILATION_CACHE_DIR" >"$CALLS/environment"
        if [[ $TRAIN ]]; then
          trap 'touch "$CALLS/saved"; exit 143' TERM
          for _ in {1..400}; do echo step; echo >>"$CALLS/steps"; sleep 0.05; done
        fi
        echo finished
        statuses=($STATUSES)
        exit "${statuses[SLURM_RESTART_COUNT]:-0}" """,
}
TOOLS = "bash cat cp dirname flock ln mkdir rm sleep tee touch true"

linux_host = pytest.mark.skipif(not shutil.which("flock"), reason="TPU hosts run Linux")


class Cluster:
    """A checkout and a host's home, with a PATH on which no real cloud command is found."""

    def __init__(self, root):
        self.root, self.checkout = root, root / "my: 'checkout'"
        self.home, self.log, self.bin = root / "home", root / "calls", root / "the bin"
        for folder in self.home / "hcrl/venv/bin", self.log, self.bin, self.checkout / "configs":
            folder.mkdir(parents=True)
        shutil.copytree(Path(__file__).parents[1] / "scripts", self.checkout / "scripts")
        for name in CONFIG, ODD_CONFIG, "requirements.lock":
            (self.checkout / name).touch()
        for name, body in FAKES.items():
            (self.bin / name).write_text(RECORD + body)
            (self.bin / name).chmod(0o755)
        for name in TOOLS.split():
            if found := shutil.which(name, path=f"/bin:/usr/bin:{os.environ['PATH']}"):
                (self.bin / name).symlink_to(found)
        (self.home / "hcrl/venv/bin/hcrl").symlink_to(self.bin / "hcrl")

    def start(self, *command, **env):
        return subprocess.Popen(
            command,
            cwd=self.checkout,
            env={"PATH": str(self.bin), "HOME": str(self.home), "CALLS": str(self.log), **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def run(self, *command, status=0, **env):
        process = self.start(*command, **env)
        out, error = process.communicate(timeout=60)
        assert process.returncode == status, error
        return out + error

    def tpu(self, *args, **options):
        return self.run("scripts/tpu.sh", *args, **options)

    def slurm(self, *args, **options):
        return self.run("scripts/slurm.sh", *args, **options)

    def read(self, name):
        path = self.log / name
        return path.read_text(encoding="utf-8") if path.exists() else ""

    def calls(self, name):
        return [call.split("\0")[:-1] for call in self.read(name).split("\1")[:-1]]

    def take_log(self):
        log = {path.name: self.read(path.name) for path in self.log.iterdir()}
        for name in log:
            (self.log / name).unlink()
        return log

    def wait_for_steps(self, count):
        target, deadline = len(self.read("steps")) + count, time.monotonic() + 15
        while len(self.read("steps")) < target:
            assert time.monotonic() < deadline, "the sweep is not running"
            time.sleep(0.02)


@pytest.fixture
def cluster(tmp_path):
    yield Cluster(tmp_path)
    assert not list(tmp_path.rglob("ran")), "text was run as a command"


@pytest.mark.parametrize("script", ["tpu.sh", "slurm.sh"])
def test_help(cluster, script):
    assert "--dry-run" in cluster.run(f"scripts/{script}", "--help")
    assert not cluster.take_log()


@pytest.mark.parametrize(("script", "args"), [("tpu.sh", ["delete", "pod"]), ("slurm.sh", JOB)])
def test_a_script_works_when_copied_alone(cluster, script, args):
    cluster.run(shutil.copy(cluster.checkout / "scripts" / script, cluster.home), *args)
    assert cluster.take_log()


@pytest.mark.parametrize(
    ("script", "args"),
    [
        ("tpu.sh", ["create", "pod", "--type", "v4-8", "--spot", "--", f"--description={TEXT}"]),
        pytest.param("tpu.sh", ["setup", "pod"], marks=linux_host),
        pytest.param("tpu.sh", [*SWEEP, "--set", f"a={TEXT}"], marks=linux_host),
        pytest.param("tpu.sh", ["stop", "pod"], marks=linux_host),
        ("tpu.sh", ["delete", "pod"]),
        ("slurm.sh", [*JOB, "--nodes=2", "--set", f"a={TEXT}", "--", f"--comment={TEXT}"]),
    ],
)
def test_dry_run_prints_exactly_what_a_real_run_does(cluster, script, args):
    before = set(cluster.root.rglob("*"))
    printed = cluster.run(f"scripts/{script}", "--dry-run", *args)
    assert set(cluster.root.rglob("*")) == before
    cluster.run("bash", "-ec", printed)
    pasted = cluster.take_log()
    shutil.rmtree(cluster.home / "hcrl/tools", ignore_errors=True)
    cluster.run(f"scripts/{script}", *args)
    assert pasted
    assert pasted == cluster.take_log()


@pytest.mark.parametrize(
    ("options", "image"),
    [
        (["--type", "v4-32"], "tpu-ubuntu2204-base"),
        (["--type", "v5litepod-16"], "v2-alpha-tpuv5-lite"),
        (["--type", "v5p-8"], "v2-alpha-tpuv5"),
        (["--type", "v6e-4"], "v2-alpha-tpuv6e"),
        (["--type", "v9-8", "--version", "mine"], "mine"),
    ],
)
def test_create_chooses_the_image(cluster, options, image):
    cluster.tpu("create", "pod", *options)
    [call] = cluster.calls("gcloud")
    assert call[3:] == ["create", "pod", f"--accelerator-type={options[1]}", f"--version={image}"]


def test_options_reach_gcloud(cluster):
    cluster.tpu("create", "pod", "--type=v4-8", "--spot", "--zone", "z", "--project=p")
    cluster.tpu("delete", "pod", "--zone=z", "--", "--quiet")
    created, deleted = cluster.calls("gcloud")
    assert created[-3:] == ["--spot", "--zone=z", "--project=p"]
    assert deleted == ["compute", "tpus", "tpu-vm", "delete", "pod", "--zone=z", "--quiet"]


@linux_host
def test_setup_installs_a_fresh_wheel_on_every_bare_host(cluster):
    shutil.rmtree(cluster.home / "hcrl")
    (cluster.checkout / "dist/wheel").mkdir(parents=True)
    (cluster.checkout / "dist/wheel/hcrl-0.1-py3-none-any.whl").touch()
    cluster.tpu("setup", "pod")
    environment, install = cluster.calls("uv")
    assert environment == ["venv", "--python", "3.11", "venv"]
    assert install[-1] == "wheel/hcrl-1.0-py3-none-any.whl[tpu]"
    assert (cluster.home / "hcrl" / CONFIG).exists()
    cluster.tpu(*SWEEP)
    assert all("--worker=all" in call for call in cluster.calls("gcloud"))


@linux_host
def test_text_reaches_the_tpu_hosts_unchanged(cluster):
    args = [ODD_CONFIG, "--out", f"gs://b/{TEXT}", "--set", f"a={TEXT}", "--set", "b="]
    cluster.tpu("sweep", "pod", *args, "--cache", TEXT)
    assert cluster.calls("hcrl") == [["sweep", *args, "--distributed"]]
    assert cluster.read("environment") == f"\0{TEXT}\0"


@linux_host
def test_tpu_sweep_copies_the_config_keeps_a_log_and_reports_failure(cluster):
    (cluster.checkout / CONFIG).write_text("edited")
    assert cluster.tpu(*SWEEP, STATUSES="3", status=3) == "finished\n"
    assert (cluster.home / "hcrl" / CONFIG).read_text() == "edited"
    assert (cluster.home / "hcrl/sweep.log").read_text() == "finished\n"


@linux_host
def test_tpu_sweep_outlives_its_connection_runs_once_and_stops(cluster):
    with cluster.start("scripts/tpu.sh", *SWEEP, TRAIN="1") as first:
        cluster.wait_for_steps(1)
        first.stdout.close()
        first.stderr.close()
        cluster.wait_for_steps(4)
        assert "A sweep is running" in cluster.tpu(*SWEEP, status=1)
        assert "A sweep is running" in cluster.tpu("setup", "pod", status=1)
        cluster.tpu("stop", "pod")
        assert (cluster.log / "saved").exists()
        assert first.wait() == 143
    assert len(cluster.calls("hcrl")) == 1
    cluster.tpu("stop", "pod")
    cluster.tpu(*SWEEP)


def test_text_reaches_the_slurm_tasks_unchanged(cluster):
    args = [ODD_CONFIG, "--out", TEXT, "--set", f"a={TEXT}", "--set", "b="]
    cluster.slurm(*args, "--", f"--comment={TEXT}")
    assert cluster.calls("hcrl") == [["sweep", *args]]
    assert cluster.calls("sbatch")[0][-1] == f"--comment={TEXT}"


def test_each_node_runs_one_process_with_all_its_gpus(cluster):
    options = ["--nodes=2", "--gpus-per-node=a100:4", "--partition=gpu", "--time=1-08"]
    cluster.slurm(*JOB, *options, "--grace", "10")
    expected = {*options, "--ntasks-per-node=1", "--signal=TERM@600", "--requeue"}
    assert expected <= set(cluster.calls("sbatch")[0])
    assert {"--kill-on-bad-exit=0", "--wait=0"} <= set(cluster.calls("srun")[0])
    assert cluster.calls("hcrl") == [["sweep", *JOB, "--distributed"]]
    assert cluster.read("environment") == "0,1,2,3\0\0"


def test_a_cpu_job_asks_for_no_gpus(cluster):
    cluster.slurm(*JOB, "--nodes=2", "--gpus-per-node=0")
    assert "gpus" not in cluster.read("sbatch")
    assert cluster.read("environment") == "\0\0"


@pytest.mark.parametrize(
    ("env", "runs", "status"),
    [
        pytest.param({"STATUSES": "143 143 0"}, 3, 0, id="finishes"),
        pytest.param({"STATUSES": "143 1"}, 2, 1, id="fails"),
        pytest.param({"STATUSES": "143 143 143 143"}, 3, 143, id="out of requeues"),
        pytest.param({"STATUSES": "143", "STATE": "COMPLETING"}, 1, 143, id="cancelled"),
        pytest.param({"STATUSES": "143", "END_JOB": "1"}, 1, 143, id="shell signalled"),
    ],
)
def test_only_a_saved_running_job_is_requeued(cluster, env, runs, status):
    cluster.slurm(*JOB, "--max-requeues=2", status=status, **env)
    assert cluster.calls("hcrl") == runs * [["sweep", *JOB]]
    assert cluster.calls("scontrol") == (runs - 1) * [["requeue", "7"]]


@pytest.mark.parametrize("limit", ["0", "7", "06:09", "1:00:00", "0-1", "0-0:08", "1-0:0:0"])
def test_time_formats(cluster, limit):
    assert f"--time={limit} " in cluster.slurm(*JOB, "--time", limit, "--dry-run")


@pytest.mark.parametrize(
    ("script", "args", "message"),
    [
        ("tpu.sh", [], "Usage"),
        ("tpu.sh", ["start", "pod"], "unknown command"),
        ("tpu.sh", ["delete"], "name"),
        ("tpu.sh", ["delete", "a:b"], "not a TPU's name"),
        ("tpu.sh", ["delete", "pod", "other"], "unexpected argument"),
        ("tpu.sh", ["delete", "pod", "--zone", "--dry-run"], "needs a value"),
        ("tpu.sh", ["delete", "pod", "--dryrun"], "unknown option"),
        ("tpu.sh", ["create", "pod"], "--type"),
        ("tpu.sh", ["create", "pod", "--type=v9-8"], "--version"),
        ("tpu.sh", [*SWEEP, "--spot"], "option of create"),
        ("tpu.sh", [*SWEEP, "--set", "a"], "KEY=VALUE"),
        ("tpu.sh", [*SWEEP, "--out", "runs"], "gs://"),
        ("tpu.sh", ["sweep", "pod", "requirements.lock", "--out=gs://b"], "under configs/"),
        ("slurm.sh", [], "give a config"),
        ("slurm.sh", [CONFIG], "--out"),
        ("slurm.sh", ["none.py", "--out=run"], "not a file"),
        ("slurm.sh", [*JOB, "--partition"], "needs a value"),
        ("slurm.sh", [*JOB, "--mem=1G"], "after --"),
        ("slurm.sh", [*JOB, "--nodes=0"], "whole number"),
        ("slurm.sh", [*JOB, "--grace=a[$(touch ran)]"], "whole number"),
        ("slurm.sh", [*JOB, "--time=4h"], "--time takes"),
        ("slurm.sh", [*JOB, "--time=4:00"], "no time to train"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(cluster, script, args, message):
    assert message in cluster.run(f"scripts/{script}", *args, status=2)
    assert not cluster.take_log()


def test_a_job_is_not_submitted_without_hcrl(cluster):
    (cluster.bin / "hcrl").unlink()
    assert "activate" in cluster.slurm(*JOB, status=2)
    assert not cluster.take_log()
