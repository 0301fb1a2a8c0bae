from pathlib import Path

import numpy as np
import pytest

import hcrl
from hcrl.data.interventions import parse, parse_all
from hcrl.data.io.track_files import to_table
from hcrl.data.io.writing import to_csv
from hcrl.data.trajectories.edits import plan_edits

CLEAN = """episode,step,entity,kind,x,size,action_push
a,10,ball,disc,0.5,2,1
a,10,cube,box,4,3,0
a,12,ball,disc,1.5,2,0
a,12,cube,box,4,3,0
a,14,ball,disc,2.25,2,0
b,10,cube,box,7,1,0
b,12,cube,box,6.5,1,-1
"""
NAN = np.nan
X = [[[0.5, 4], [1.5, 4], [2.25, NAN]], [[7, NAN], [6.5, NAN], [NAN, NAN]]]


@pytest.fixture
def load(tmp_path):
    def load(text=CLEAN, graphs=None, **options):
        (tmp_path / "data.csv").write_text(text)
        (tmp_path / "graphs.csv").write_text(graphs or "")
        edges = tmp_path / "graphs.csv" if graphs else None
        return hcrl.load_trajectories(tmp_path / "data.csv", edges, **options)

    return load


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        "Bench log\n\n"
        + CLEAN.replace("episode,step,entity", "Episode,STEP,Entity")
        + "\n,,,,,,\n",
        CLEAN.replace("a,12,ball", "A,12.0, Ball"),
        CLEAN.replace("action_push", "Action push"),
        "\n".join([CLEAN.splitlines()[i] for i in (0, 5, 2, 3, 7, 1, 6, 4)]),
    ],
)
def test_a_table_as_people_save_it(load, text):
    data = load(text)
    np.testing.assert_array_equal(data.states[..., 0], X)
    assert (data.features, data.action_names) == (("x", "size"), ("push",))
    assert data.entities.tolist() == [["ball", "cube"], ["cube", ""]]
    assert data.kinds.tolist() == [["disc", "box"], ["box", ""]]
    assert data.actions[:, :2, 0, 0].tolist() == [[1, 0], [0, -1]]


@pytest.mark.parametrize(
    "clock", [(np.arange(120) / 30).round(3), np.arange(120, dtype=np.float32) / np.float32(10)]
)
def test_steps_may_be_a_rounded_clock_that_runs_on_through_the_episodes(load, clock):
    rows = [f"{i // 20},{time!r},ball,{i * i}" for i, time in enumerate(clock.tolist())]
    data = load("\n".join(["episode,step,entity,x", *rows]))
    np.testing.assert_array_equal(data.states.ravel(), np.arange(120) ** 2)


def test_an_edge_is_listed_at_the_start_of_its_step_or_at_its_end(load):
    graphs = "episode,step,source,target\na,12,cube,ball\n"
    assert np.argwhere(load(graphs=graphs).graphs).tolist() == [[0, 1, 1, 0]]
    assert np.argwhere(load(graphs=graphs, timing="end").graphs).tolist() == [[0, 0, 1, 0]]


def test_an_edge_outside_every_step_is_warned_of(load):
    graphs = "episode,step,source,target\na,10,cube,ball\na,14,cube,ball\n"
    assert "line 3: 1 edge(s) at an episode's last" in load(graphs=graphs).warnings[0]
    assert "line 2: 1 edge(s)" in load(graphs=graphs, timing="end").warnings[0]


def test_numbers_as_names_match_in_any_spelling(load):
    table = CLEAN.replace("\na,", "\n1.20e+01,").replace("ball", "7.0")
    data = load(table, "episode,step,source,target\n12,10,cube,7\n")
    assert (data.episodes[0], data.entities[0, 0], data.graphs.sum()) == ("12", "7", 1)


def test_a_row_with_a_gap_is_left_out_with_a_warning(load):
    data = load(CLEAN.replace("1.5,2", ",2"))
    assert data.present[0, :, 0].tolist() == [True, False, True]
    assert "line 4" in data.warnings[0]


@pytest.mark.parametrize(
    ("text", "graphs", "message"),
    [
        ("step,who,x\n0,a,1\n1,a,2\n0,b,3\n1,b,5\n", None, "no column entity"),
        (CLEAN + "b,12,cube,box,6,1,0\n", None, "line 9.*already"),
        (CLEAN.replace("a,14", "a,15"), None, "evenly spaced"),
        (CLEAN.replace("b,12,cube,box", "b,12,cube,disc"), None, "another kind"),
        (CLEAN.replace("2.25", "far"), None, "line 6.*far"),
        (CLEAN + "b,2e12,cube,box,6,1,0\n", None, "line 9.*far from every"),
        (CLEAN + "".join(f"c,10,e{i},box,1,1,0\n" for i in range(10_001)), None, "past the limit"),
        (CLEAN, "episode,step,source,target\nb,10,ball,cube\n", "line 2.*no such entity"),
        (CLEAN, "episode,step,source,target\nc,10,ball,cube\n", "no such episode"),
        (CLEAN, "episode,step,source,target\na,11,ball,cube\n", "no such step"),
    ],
    ids=range(10),
)
def test_bad_tables_name_the_cause(load, text, graphs, message):
    with pytest.raises(hcrl.InputError, match=message):
        load(text, graphs)


def test_a_table_is_written_in_its_own_layout_and_text_stays_text(load):
    data = load(CLEAN.replace(",", ";").replace("cube", "=cube"))
    lines = to_csv(to_table(data), data.table).decode().splitlines()
    assert lines[0] == "episode;step;entity;kind;x;size;action_push"
    assert lines[2] == "a;10;'=cube;box;4;3;0"


def test_a_clevrer_annotation(tmp_path):
    data = hcrl.load_trajectories(Path(__file__).parent / "samples/annotation_00000.json")
    assert (data.states.shape, data.entities[0, 0]) == ((1, 24, 6, 6), "blue_rubber_sphere")
    [(_, step, *pair), _] = np.argwhere(data.graphs)
    assert (step in (18, 19), pair) == (True, [0, 1])
    (tmp_path / "annotation_1.json").write_text("{}")
    with pytest.raises(hcrl.InputError, match="not a CLEVRER annotation"):
        hcrl.load_trajectories(tmp_path)


def test_interventions_become_edits(load):
    plan = parse_all(["Ball.size*=2; ball.x = -1 @ 12:14", "remove cube", "cut cube->ball@12"])
    edits = plan_edits(load().take([0]), [plan], ["x", "size"])
    assert edits.scale[0, :, 0].tolist() == [[1, 2], [0, 1], [0, 1]]
    assert edits.shift[0, :, 0, 0].tolist() == [0, -1, -1]
    assert edits.removed.tolist() == [[False, True]]
    assert np.argwhere(edits.cut).tolist() == [[0, 1, 1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("remove cone", "no entity 'cone'. It has ball, cube"),
        ("ball.spin=1", "no known property.*x, size"),
        ("disable magic", "no primitive 'magic'"),
        ("ball.x=1@13", "no step 13"),
        ("cube.x=1@14", "no step 14"),
        ("ball.x=1@14:10", "ends before"),
        ("ball.x*=2@10:14", "compound"),
        ("ball.x/=0", "no finite result"),
        ("push the ball", "Cannot read"),
    ],
)
def test_bad_interventions_name_the_cause(load, text, message):
    with pytest.raises(hcrl.InputError, match=message):
        plan_edits(load().take([0]), [[parse(text)]], ["x", "size"], ["collision"])


def test_a_misspelt_entity_is_pointed_out(load):
    [warning] = load(CLEAN.replace("a,14,ball", "a,14,bal")).warnings
    assert 'line 6: entity "bal" has no other row' in warning


def test_a_feature_of_wrapped_numbers_is_not_dropped_as_words(load):
    with pytest.raises(hcrl.InputError, match=r'line 2: v is "tensor\(1\)"'):
        load("episode,step,entity,x,v\n0,0,a,1,tensor(1)\n0,1,a,2,tensor(2)\n")
