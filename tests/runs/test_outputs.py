"""A command replaces its own earlier output, and no other file."""

from pathlib import Path

import numpy as np
import pytest

import hcrl
from hcrl import InputError
from hcrl.cli import main
from hcrl.core.storage import is_within
from hcrl.runs.outputs import Output

HERE = Path(__file__).parent
RUN, DYNAMICS = HERE / "format_1", HERE / "format_1_dynamics"


def call(*arguments):
    return main(list(map(str, arguments)))


def write(path, content, kind="counterfactual", inputs=()):
    Output.checked(path, kind, inputs).write(content)


def test_only_an_unchanged_output_of_the_same_kind_is_replaced(tmp_path):
    (path := tmp_path / "out.csv").touch()
    for content in (b"first", b"second", b"third"):
        write(path, content)
        assert path.read_bytes() == content
    with pytest.raises(InputError, match="not an earlier graph"):
        write(path, b"other", "graph")
    (link := tmp_path / "link.csv").symlink_to(path)
    for source in (path, link, tmp_path):
        with pytest.raises(InputError, match="is an input"):
            write(path, b"other", inputs=[source])
    output = Output.checked(path, "counterfactual")
    path.write_bytes(b"edited meanwhile")
    with pytest.raises(InputError, match="not an earlier"):
        output.write(b"other")
    assert path.read_bytes() == b"edited meanwhile"
    with pytest.raises(InputError, match="not an earlier"):
        write(tmp_path, b"other")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (("whatif", DYNAMICS, "absent.csv", "--do", "remove ball_1"), "notes.csv"),
        (("whatif", HERE / "format_1_bridge", "absent.csv", "--do", "z0=frame(1)@2"), "notes.npz"),
        (("encode", RUN, "absent.csv"), "notes.npz"),
        (("graph", "absent.csv"), "notes.dot"),
        (("graph", RUN, "absent.csv"), "notes.json"),
        (("report", RUN, "--test", "absent.csv"), "notes.html"),
    ],
)
def test_another_file_is_refused_before_any_data_is_read(
    command, name, tmp_path, capsys, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    (path := tmp_path / name).write_text("mine")
    assert call(*command, f"--out=~/{name}") == 2
    assert "not an earlier" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "mine"


def test_an_encoding_or_a_report_is_known_without_its_digest(tmp_path):
    arrays = dict.fromkeys(["latents", "assignment", "names", "seeds", "rows", "episodes"], 0)
    np.savez(tmp_path / "plain.npz", **arrays)
    np.savez(tmp_path / "more.npz", **arrays, mine=1)
    write(tmp_path / "plain.npz", b"new", "encoding")
    with pytest.raises(InputError, match="not an earlier"):
        write(tmp_path / "more.npz", b"new", "encoding")
    template = Path(hcrl.__file__).parent / "report/templates/page.html"
    (page := tmp_path / "report.html").write_bytes(template.read_bytes())
    write(page, b"new", "report")
    assert page.read_bytes() == b"new"


@pytest.mark.parametrize(
    "settings",
    [
        ("collisions", "episodes=2", "test_episodes=2", "interventions=1"),
        ("sensors", "variables=4", "frames=2000", "test_frames=600", "triplets=200"),
    ],
)
def test_generate_goes_into_its_own_folder_again_and_no_other(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    command = "generate", settings[0], "--out=~/world", "--set", *settings[1:]
    assert call(*command) == 0
    first = {path: path.read_bytes() for path in (tmp_path / "world").iterdir()}
    next(path for path in first if path.suffix == ".csv").unlink()
    assert (call(*command), call(*command, "seed=1"), call(*command, "--out=~")) == (0, 2, 2)
    assert first == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_a_path_is_within_a_folder_by_whole_names(tmp_path):
    assert is_within(tmp_path / "a/../run/new", tmp_path / "run")
    assert not is_within(tmp_path / "run_2", tmp_path / "run")
