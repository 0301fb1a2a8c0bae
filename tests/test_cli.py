import json
import signal
import subprocess
import sys
import time

import chex
import numpy as np
import pytest

import hcrl
from hcrl.cli import main, parse
from hcrl.data import Reading
from hcrl.data.io.files import read_levels
from hcrl.hercules.storage import run_digest

FACTORS = ["--factors", "c0,c1,c2,c3"]


def call(*arguments):
    return main(list(map(str, arguments)))


def start(*arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "hcrl", *map(str, arguments)], stderr=subprocess.PIPE, text=True
    )


@pytest.fixture(scope="module")
def data(sensor_world, sensor_folder):
    return sensor_folder


@pytest.fixture(scope="module")
def options(tiny):
    return [*FACTORS, "--seeds", 2, "--set", *(f"{key}={value}" for key, value in tiny.items())]


@pytest.fixture(scope="module")
def runs(data, options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    assert call("fit", data / "level_1.csv", "--out", folder / "coarse", *options) == 0
    before = {path: path.read_bytes() for path in (folder / "coarse").iterdir()}
    assert call("refine", folder / "coarse", data / "level_2.csv", "--out", folder / "fine") == 0
    assert before == {path: path.read_bytes() for path in (folder / "coarse").iterdir()}
    return folder


def test_generate_then_inspect(tmp_path, capsys):
    assert (
        call("generate", "voronoi", "--out", tmp_path, "--set", "frames=50", "--set", "size=8") == 0
    )
    capsys.readouterr()
    assert call("inspect", tmp_path / "level_1.npz", "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["rows"], summary["observations"]) == (50, [8, 8, 3])
    assert summary["groups"] == [["c0", "c1", "c2"], ["c3", "c4", "c5"]]
    assert call("inspect", tmp_path / "level_1.npz") == 0
    assert "images of shape (8, 8, 3)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "plain"),
    [
        ("fit --set=a=1 x y --out=r", "fit x y --out r --set a=1"),
        ("fit --set a=1 --out=r x", "fit x --out r --set a=1"),
        ("fit --groups=arm=a,b x --out r", "fit x --out r --groups arm=a,b"),
        ("fit x --set a=1 --out r --set b=2", "fit x --out r --set a=1 b=2"),
        ("fit x --out q --seeds 1 --out r --seeds 2", "fit x --out r --seeds 2"),
        ("whatif --do=a.x=1 --do=b.x=2 r d", "whatif r d --do a.x=1 b.x=2"),
        ("inspect --json x --stack 3 --json --stack=2", "inspect x --json --stack 2"),
    ],
)
def test_options_may_come_first_take_an_equals_sign_and_be_repeated(line, plain):
    assert parse(line.split()) == parse(plain.split())


@pytest.mark.parametrize("line", ["inspect x --stride 2.5", "whatif r d --do", "graph x --set"])
def test_an_option_needs_a_value_of_its_type(line, capsys):
    assert call(*line.split()) == 2
    assert line.split("--")[1].split()[0] in capsys.readouterr().err


def test_no_command_lists_the_commands_and_fails(capsys):
    assert call() == 2
    assert "diagnose" in capsys.readouterr().out


def test_an_option_may_name_a_column_of_a_later_level_only(tmp_path):
    (tmp_path / "a.csv").write_text("x,do_a\n1.5,0\n2.5,1\n")
    (tmp_path / "b.csv").write_text("x,do_a,do_lamp\n1.5,0,1\n2.5,1,0\n")
    levels = read_levels([tmp_path / "a.csv", tmp_path / "b.csv"], Reading.parse(ignore="do_lamp"))
    assert [level.target_names for level in levels] == [("a",), ("a",)]


def test_encode_writes_what_python_returns(runs, data, tmp_path):
    for level in (2, 1):
        assert (
            call(
                "encode",
                runs / "fine",
                data / "test_indep.csv",
                "--out",
                tmp_path / "z.npz",
                "--level",
                level,
            )
            == 0
        )
    found, expected = (
        np.load(tmp_path / "z.npz"),
        hcrl.encode(hcrl.restore(runs / "coarse"), data / "test_indep.csv"),
    )
    chex.assert_trees_all_equal((found["latents"], found["assignment"]), expected[:2])
    assert found["names"].tolist() == ["c0+c1", "c2+c3"]


def test_evaluate_remembers_the_factors_and_the_report_shows_its_scores(runs, data, capsys):
    assert call("evaluate", runs / "fine", data / "test_indep.csv", "--json") == 0
    scores = json.loads(capsys.readouterr().out)
    assert {
        len(scores[key])
        for key in ("r2_diag", "r2_sep", "r2_sep_mean", "spearman_diag", "spearman_sep")
    } == {2}
    assert min(scores["r2_diag"]) > 0.85
    assert call("report", runs / "fine") == 0
    assert f"{scores['r2_diag'][0]:.3f}" in (runs / "fine/report.html").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit {data}/absent.csv --out {new}", "absent.csv"),
        ("fit {data}/level_2.csv {data}/level_1.csv --out {new}", "do not nest"),
        ("fit {data}/level_1.csv --out {new} --set depth=3", "no setting 'depth'"),
        (
            "fit {data}/level_1.csv {data}/level_2.csv --out {new} --set autoencoder.latents=3",
            "4 groups",
        ),
        ("fit {data}/level_1.csv {data}/level_2.csv --out {new} --ignore s9", "no column s9"),
        ("fit {data}/level_1.csv --out {runs}/fine", "another run"),
        ("fit {data}/level_1.csv --out {data}", "not a run"),
        ("fit {data}/level_1.csv --out {data}/level_1.csv/run", "Cannot write"),
        ("refine {runs}/coarse {data}/level_2.csv --out {runs}/coarse/new", "must stay as it is"),
        ("encode {runs}/fine {data}/level_1.csv --out {data}/test_triplets.npz", "not an earlier"),
        ("encode {runs}/fine {data}/level_1.csv --out {new} --level 3", "from 1 to 2"),
        ("evaluate {data} {data}/test_indep.csv", "not a run"),
        ("report {runs}/fine --out {data}/level_1.csv", "ends in .html"),
        ("generate moon --out {new}", "no world 'moon'"),
        ("sweep {data}/level_1.csv --out {new}", "not a usable config"),
    ],
)
def test_bad_input_gets_status_2_and_one_message(line, message, data, runs, tmp_path, capsys):
    assert (
        call(*(word.format(data=data, runs=runs, new=tmp_path / "new") for word in line.split()))
        == 2
    )
    out, err = capsys.readouterr()
    assert (out, err.count("hcrl: error:")) == ("", 1)
    assert message in err.splitlines()[-1]
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
def test_a_run_that_is_stopped_and_then_killed_ends_bit_identical(
    data, options, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)

    def fit(out, seconds=0):
        extra = "autoencoder.steps=200", f"checkpoint_seconds={seconds}"
        return start(
            "fit",
            data / "level_1.csv",
            data / "level_2.csv",
            "--out",
            out,
            *options,
            *extra,
        )

    def interrupt(stage, how):
        process = fit("broken")
        while process.poll() is None and not list(
            tmp_path.glob(f"broken/checkpoints/{stage}/[1-9]0")
        ):
            time.sleep(0.01)
        process.send_signal(how)
        log = process.communicate()[1]
        assert "Traceback" not in log
        return process.returncode

    assert interrupt("autoencoder", signal.SIGTERM) == 143
    assert interrupt("level_2", signal.SIGKILL) == -signal.SIGKILL
    resumed = fit("broken", 30).communicate()[1]
    assert "level 1:" not in resumed
    assert " 0/300" not in resumed
    fit("whole", 30).communicate()
    assert run_digest(hcrl.restore(tmp_path / "broken")) == run_digest(
        hcrl.restore(tmp_path / "whole")
    )
    assert not (tmp_path / "broken/checkpoints").exists()
