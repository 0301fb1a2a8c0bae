import json
import re
import shlex
from pathlib import Path

import pandas as pd

from hcrl.cli import main

ROOT = Path(__file__).parents[1]
BRIEF = ["--set", "steps=300"]
TINY = {
    "fit": ["--seeds", "1", "--set", "autoencoder.kind=none", "level.steps=200"],
    "graph": BRIEF,
    "dynamics": ["--seeds", "1", *BRIEF],
}
TINY["fit"] += ["level.flow_layers=1", "level.batch_size=64"]


def test_the_tutorial_leads_from_tables_to_an_answer(tmp_path, monkeypatch, capsys):
    (folder := tmp_path / "examples/light_tunnel").mkdir(parents=True)
    for name, rows in (("coarse", 3000), ("fine", 3000), ("test", 300)):
        table = pd.read_csv(ROOT / f"examples/light_tunnel/{name}.csv", nrows=rows)
        table.to_csv(folder / f"{name}.csv", index=False)
    monkeypatch.chdir(tmp_path)
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S))
    printed = {}
    for line in script.replace("\\\n", "").splitlines():
        _, command, *arguments = shlex.split(line)
        assert main([command, *arguments, *TINY.get(command, [])]) == 0
        printed[command] = capsys.readouterr().out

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
