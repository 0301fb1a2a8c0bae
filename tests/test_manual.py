"""Every block of code in the manual runs as it is written, with smaller defaults."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import hcrl
from hcrl.cli import APP, main, parse
from hcrl.core.settings import with_defaults
from hcrl.data.worlds import config as worlds
from hcrl.dcnet import config as dynamics
from hcrl.dcnet.evolution import config as evolution
from hcrl.hercules import config
from hcrl.mechanics import config as mechanics
from tests.structural.plant import log
from tests.test_scripts import RECORD, Cluster, linux_host

ROOT = Path(__file__).parents[1]
PAGES = {page.stem: page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
QUICK = ("data", "metrics", "worlds")
# These have tests of their own: below, and in test_tutorial.py.
APART = ("clusters", "tutorial", "heater")
# A page may go on with the files and names of another.
AFTER = {"diagnosis": "README", "graphs": "README", "evolution": "dynamics"}
AFTER |= {"custom_primitives": "dynamics", "plugins": "levels", "perception": "tracking"}
SMALLER = (
    (config.SETTINGS, {"autoencoder": {"units": 32, "steps": 200}}),
    (config.SETTINGS, {"level": {"steps": 200, "batch_size": 64, "flow_layers": 1}}),
    (dynamics.SETTINGS, {"steps": 100, "recognition_steps": 20}),
    (evolution.SETTINGS, {"episodes": 2, "steps": 2, "discovery_steps": 4, "validation_rows": 256}),
)


def blocks(page):
    """Those of code. A `text` block is output, or a diagram."""
    return re.findall(r"^```(?!text)(\w+)\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def commands(script):
    return [shlex.split(line, comments=True) for line in script.replace("\\\n", "").splitlines()]


def parsed(arguments):
    return parse(arguments)[1].arguments


def recipe(target):
    """What `make` would run, once the environment is there."""
    line = ["make", "--dry-run", "--no-print-directory", "--assume-old=.venv/.ready", *target]
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, check=True)
    return commands(done.stdout)[-1]


def shrink(patch, episodes):
    for declared, values in SMALLER:
        for key, value in with_defaults(declared, values).items():
            patch.setitem(declared, key, value)
    for world, declared in worlds.SETTINGS.items():
        sizes = {"frames": 20 if world in worlds.SCENES else 600, "test_frames": 200}
        sizes |= {"triplets": 20, "episodes": episodes, "test_episodes": 20}
        own = {key: value for key, value in sizes.items() if key in declared}
        patch.setitem(worlds.SETTINGS, world, with_defaults(declared, own))


def supply_files():
    """What the manual takes its reader to have."""
    for folder in ("configs", "examples"):
        Path(folder).symlink_to(ROOT / folder)
    shutil.copytree(ROOT / "experiments/results", "experiments/results")
    for name in ("coarse", "fine", "test"):
        table = pd.read_csv(ROOT / f"examples/light_tunnel/{name}.csv", nrows=1500)
        table.drop(columns=["pol_1", "pol_2"]).to_csv(f"{name}.csv", index=False)
    hcrl.generate("sensors", "made/sensors", variables=4, actions=True)
    table = pd.read_csv("made/sensors/level_2.csv")
    table.filter(regex=r"^(do_)?c\d").to_csv("variables.csv", index=False)
    table.filter(regex=r"^(s\d|action_)").to_csv("robot.csv", index=False)
    log(600).to_csv("plant.csv", index=False)
    log(600)[["valve"]].mul(0.5).to_csv("plan.csv", index=False)
    hcrl.generate("collisions", "made/discs", episodes=30, test_episodes=1)
    shutil.copy("made/discs/train.csv", "bodies.csv")


def execute(program, *arguments):
    if program == "make":
        program, *arguments = recipe(arguments)
    if Path(program).name == "hcrl":
        assert main(arguments) == 0
    elif arguments[:2] == ["-m", "experiments.train"]:
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="0"):
            patch.setattr(sys, "argv", arguments[1:])
            runpy.run_module(arguments[1], run_name="__main__")
    else:  # Tables find their committed results by the true defaults. Tests are only collected.
        is_tests = Path(program).name == "pytest"
        line = ["-m", "pytest", "--collect-only", *arguments] if is_tests else arguments
        place = {"cwd": ROOT if is_tests else None, "env": os.environ | {"PYTHONPATH": str(ROOT)}}
        subprocess.run([sys.executable, *line], check=True, capture_output=True, **place)


def follow(page, names):
    if page in AFTER:
        follow(AFTER[page], names)
    for number, (language, code) in enumerate(blocks(page)):
        if language == "python":
            exec(code, names)
        else:
            for command in commands(code):
                execute(*command)
        if "def sweep" in code:
            Path(config_file := f"config_{number}.py").write_text(code)
            execute("hcrl", "sweep", config_file, "--set", "seeds=1")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=() if page in QUICK else pytest.mark.slow)
        for page in sorted(PAGES.keys() - {*APART, *AFTER.values()})
        if blocks(page)
    ],
)
def test_a_page_can_be_followed(page, tmp_path_factory, monkeypatch):
    """Pages that go on from the same one share its folder, so that its runs train once."""
    folder = tmp_path_factory.getbasetemp() / f"manual {AFTER.get(page, page)}"
    is_new = not folder.exists()
    folder.mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    monkeypatch.setenv(
        "HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
    )
    monkeypatch.setenv("HOME", str(folder))
    if page not in QUICK:
        shrink(monkeypatch, 30)
        # Trained so briefly, the named laws would not be found to fit.
        if page not in ("mechanics", "videos", "perception", "rules"):
            laws = with_defaults(mechanics.SETTINGS, {"model": "laws"})
            monkeypatch.setitem(mechanics.SETTINGS, "model", laws["model"])
        if is_new:
            supply_files()
    follow(page, {})


@linux_host
def test_the_cluster_commands_reach_hcrl_through_stand_ins(tmp_path):
    cluster = Cluster(tmp_path)
    for name, body in {"python3.11": "mkdir -p $3/bin; touch $3/bin/activate", "pip": ""}.items():
        (cluster.bin / name).write_text(RECORD + body)
        (cluster.bin / name).chmod(0o755)
    (cluster.checkout / "configs/voronoi_sweep.py").touch()
    (cluster.checkout / "my-data").mkdir()
    for _, script in blocks("clusters"):
        cluster.run("bash", "-e", "-c", script, SCRATCH=str(tmp_path))
    sweeps = [parsed(call) for call in cluster.calls("hcrl")]
    assert [s["out"] for s in sweeps] == ["DIR", "gs://my-bucket/voronoi", f"{tmp_path}/voronoi"]
    assert all(each["distributed"] for each in sweeps) and (cluster.home / "hcrl/my-data").is_dir()


@pytest.mark.parametrize("page", sorted(PAGES))
def test_every_command_parses_and_every_flag_in_the_text_exists(page):
    shell = [line for kind, code in blocks(page) if kind == "sh" for line in commands(code)]
    for program, *arguments in shell:
        parsed(arguments) if program == "hcrl" else recipe(arguments)
    for command, rest in re.findall(r"`hcrl (\w+)([^`]*)`", PAGES[page]):
        options = APP[command].assemble_argument_collection()
        known = {name for option in options for name in option.names}
        assert set(re.findall(r"--[\w-]+", rest)) <= known | {"--help"}


def test_a_name_that_the_first_manual_showed_still_works():
    from hcrl.baselines.dynamics import fit_baseline, fit_rival

    assert fit_rival is fit_baseline
