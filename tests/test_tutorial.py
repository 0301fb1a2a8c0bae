import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from hcrl.cli import main

ROOT = Path(__file__).parents[1]
TINY = {
    "fit": ["--seeds", "1", "--set", "autoencoder.kind=none", "level.steps=200"],
    "dynamics": ["--seeds", "1"],
}
TINY["fit"] += ["level.flow_layers=1", "level.batch_size=64"]


def follow(page, capsys):
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S))
    printed = {}
    for line in script.replace("\\\n", "").splitlines():
        _, command, *arguments = shlex.split(line)
        assert main([command, *arguments, *TINY.get(command, [])]) == 0
        printed[command] = capsys.readouterr().out
    return printed


@pytest.mark.slow
def test_the_tutorial_leads_from_tables_to_an_answer(tmp_path, monkeypatch, capsys):
    (folder := tmp_path / "examples/light_tunnel").mkdir(parents=True)
    for name, rows in (("coarse", 3000), ("fine", 3000), ("test", 300)):
        table = pd.read_csv(ROOT / f"examples/light_tunnel/{name}.csv", nrows=rows)
        table.to_csv(folder / f"{name}.csv", index=False)
    monkeypatch.chdir(tmp_path)
    printed = follow("tutorial", capsys)

    diagnosis = json.loads(Path("runs/tunnel/scores/diagnosis_2.json").read_text())
    passes = {each["name"]: each["ok"] for each in diagnosis["variables"]}
    assert passes["pol_1"] and passes["pol_2"] and not passes["green"]
    assert "green" in printed["advise"] and "blue -> pol_1" in printed["graph"]
    assert "Causal graph" in Path("runs/tunnel/report.html").read_text()
    assert "influence of blue -> pol_1" in printed["whatif"]
    assert "green" in json.loads(Path("runs/bridge/run.json").read_text())["warnings"][0]
    was, now = pd.read_csv(folder / "fine.csv"), pd.read_csv("runs/what_if.csv")
    change = (now - was[now.columns]).abs()
    assert not change[:12].any(axis=None) and change.ir_1[12] > 0
    assert change.angle_1[13:17].max() > 2 * change.angle_1[12]

    encode = ["encode", "runs/tunnel", str(folder / "test.csv"), "--out", "z.npz", "--seed"]
    assert main([*encode, "best"]) == 0 and main([*encode, "7"]) == 2
    assert main([*encode, "best", "--level", "1"]) == 2
    assert "hcrl diagnose" in capsys.readouterr().err


@pytest.mark.slow
def test_a_real_rerun_confirms_the_heater_tutorials_answer(tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    printed = follow("heater", capsys)
    assert "Q1 -> T1" in printed["graph"] and "T1 -> T2" in printed["graph"]
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/heater.md").read_text(), re.S)
    exec(code, names := {})
    unchanged, answer = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert answer < 0.25 * unchanged
    # Two fitted lags in series are 1.9 degrees off.
    assert ((pd.read_csv("runs/predicted.csv").T1 - names["rerun"]) ** 2).mean() ** 0.5 < 1.9
