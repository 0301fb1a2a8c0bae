import csv
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from PIL import Image

from hcrl.core.errors import InputError
from hcrl.data import Reading, describe, load, read

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def write(tmp_path):
    def write(text, name="log.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "name",
    ["clean", "semicolons", "title_above", "word_flags", "pandas_index", "time_column"],
)
def test_samples_agree(name):
    summary = json.loads(json.dumps(describe(load(SAMPLES / f"{name}.csv"))))
    assert (summary["rows"], summary["episodes"], len(summary["observations"])) == (120, 1, 9)
    assert summary["means"][0] == pytest.approx(0.7313, abs=1e-4)
    assert summary["groups"] == [["red"], ["green"], ["blue"], ["pol_1"], ["pol_2"]]
    assert summary["interventions"] == [11, 12, 18, 13, 14]
    noted = any("not an observation" in warning for warning in summary["warnings"])
    assert noted == (name in ("pandas_index", "time_column"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("flag_two", "line 31: do_green is 2"),
        ("text_reading", 'line 11: vis_1 is "OVERLOAD"'),
        ("duplicate_column", "angle_1 appears twice"),
        ("absent", "does not exist"),
    ],
)
def test_faulty_samples(name, message):
    with pytest.raises(InputError, match=f"{name}.csv.*{message}"):
        load(SAMPLES / f"{name}.csv")


def test_a_missing_observation_splits_the_episode():
    data = load(SAMPLES / "dropout.csv")
    assert data.rows.tolist() == [*range(59), *range(60, 120)]
    assert data.episodes.tolist() == [0] * 59 + [1] * 60
    assert "line 61: no value for ir_1" in data.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "a b  do_x\n 0.5  1200 0\n-2   3    1\n",
        "# a,b,do_x\n0.5,1200,0\n-2,3,1",
        "sep=;\ra;b;DO X\r0,5;1.200;no\r−2;3;Yes\r",
        'a,b,do_x\n0.5,"1,200",0.0\n-2,3,1.0\n',
        'a,b,do_x\n"0,5",1200,0\n-2,3,1\n',
        ",a,b,do_x,,\n,0.5,1200,0,,\n,,,,,\n,-2,3,1,,\n",
        "a,b,do_x\n0.5,1200,0,,,\n-2,3,1,\n",
        "Rig 2,,\nrate,100,\n\na,b,do_x\n0.5,1200,0\n-2,3,1\n",
        'a,b,do_x,note\n0.5,1200,0,"two\nlines"\n-2,3,1,\n',
        "when,a,b,do_x\n31/01/2026 10:00,0.5,1200,0\n01/02/2026 10:00,-2,3,1\n",
        "when,a,b,do_x\n3 March 2026,0.5,1200,0\n4 March 2026,-2,3,1\n",
        "step,a,b,do_x\n7,0.5,1200,0\n8,-2,3,1\n",
        ",Unnamed: 0,a,b,do_x\n0,0,0.5,1200,0\n1,1,-2,3,1\n",
        "%time,header.stamp.sec,a,b,do_x\n5,5,0.5,1200,0\n6,6,-2,3,1\n",
        "when,a,b,do_x\n0 days 00:00:00,0.5,1200,0\n0 days 00:00:01,-2,3,1\n",
        "Time （s）,a,b,do_x\n0,0.5,1200,0\n1,-2,3,1\n",
    ],
)
def test_spellings(write, text):
    data = load(write(text))
    assert data.observation_names == ("a", "b")
    assert data.observations.tolist() == [[0.5, 1200], [-2, 3]]
    assert data.targets.tolist() == [[False], [True]]
    assert data.episodes.tolist() == [0, 0]


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    values=st.lists(st.tuples(*[st.floats(-1e12, 1e12)] * 2, st.booleans()), min_size=1),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", ",,"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], [["Run 3, morning"], []]]),
)
def test_any_dialect_gives_the_values(
    tmp_path_factory, values, dialect, newline, encoding, quoting, title
):
    values = [(0.5, 0.25, False), *values]
    rows = [[str(cell).replace(".", dialect[1]) for cell in row] for row in values]
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=dialect[0], lineterminator=newline, quoting=quoting)
        writer.writerows([*title, [" a ", "b", "Do_x"], *rows])
    data = load(path)
    np.testing.assert_allclose(data.observations, [row[:2] for row in values], rtol=1e-12)
    assert data.targets[:, 0].tolist() == [flag for *_, flag in values]


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.sampled_from(["", "a,b\n", "time;episode;do_x;a\n", "a b\n"]),
    st.text('01.,; \t"\n\na-:é', max_size=30),
)
def test_any_text_is_read_or_refused(tmp_path_factory, header, text):
    path = tmp_path_factory.getbasetemp() / "noise.csv"
    path.write_text(header + text, encoding="utf-8")
    try:
        assert np.isfinite(load(path).observations).all()
    except InputError as error:
        assert "noise.csv" in str(error)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "no column names"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
        ("a,b\n1,2\n3\n", "line 3: 1 cells"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: 3 cells"),
        ('title\n\na,b,note\n1,2,"x\ny"\n\n3,?!,z\n', 'line 7: b is "'),
        ("a,do_x\n1,0\n2,\n", "line 3: do_x is empty"),
        ("a,b\n1,5%\n2,0.06\n", 'line 2: b is "5%"'),
        ("a,,b\n1,2,3\n", "column 2 has values but no name"),
        ("a;b\n1,234;2\n", "line 2.*--decimal"),
        ("a;b\n0,5;0,5\n0.5;1\n", "line 3.*--decimal"),
        ("a,b\nV,mA\n1,2\n3,4\n", "lines 1, 2.*--header-row"),
        ("time,a\n3,1\n2,5\n3,2\n2,4\n3,3\n2,7\n", "line 3: time runs backwards"),
        ("time,a\n1,1\n2,5\nTotal,6\n", 'line 4: time is "Total"'),
        ("t,a\n1,1\n2,5\n3,2\n,8\n", "line 5: t is empty. If this line sums up"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(InputError, match=message):
        load(write(text))


def test_options_settle_ambiguity(write):
    path = write("a;b\n1,234;2\n")
    assert load(path, decimal=",").observations.tolist() == [[1.234, 2]]
    assert load(path, decimal=".").observations.tolist() == [[1234, 2]]
    assert load(write("0,1\n5,6\n"), header_row=1).observation_names == ("0", "1")
    assert load(write("a:b\n5:6\n"), sep=":").observations.tolist() == [[5, 6]]
    path = write("T,b\n20,1\n21,2\n")
    assert load(path, time="none").observation_names == ("T", "b")
    assert load(write("a,b\n5,1\n4,2\n"), time="B").observation_names == ("a",)


def test_roles(write):
    text = (
        "Episode,T,do_arm,action_u,shape,angle,junk\n"
        "1.1,20,0,0.5,cube,0.1,1\n1.1,19,1,2,Ball,0.2,?!\n1.10,22,0,3,ball,0.3,1\n"
    )
    data = load(write(text), factors="shape, angle:circular", ignore=["JUNK"], groups="arm=s,e")
    assert data.observation_names == ("T",)
    assert data.episodes.tolist() == [0, 0, 1]
    assert (data.target_names, data.action_names, data.ignored) == (("s", "e"), ("u",), ("junk",))
    assert data.actions[:, 0].tolist() == [0.5, 2, 3]
    assert data.factors.tolist() == [[1, 0.1], [0, 0.2], [0, 0.3]]
    assert data.factor_kinds == ("categorical", "circular")


def test_unclear_columns_are_warned_of(write):
    data = load(write("red,flat,note,do_red\n1,5,ok,0\n2,5,,1\n"))
    assert data.observation_names == ("red", "flat")
    remark, constant, truth = describe(data)["warnings"][:3]
    assert "note: text or empty" in remark
    assert "flat: constant" in constant
    assert "--factors red" in truth


def test_columns_that_may_be_a_clock_or_a_flag_are_warned_of(write):
    rows = "".join(f"{i // 2},{i * i % 3}\n" for i in range(50))
    clock, flag = load(write("Zeit,flag\n" + rows)).warnings
    assert "--time Zeit" in clock
    assert "--ignore flag" in flag


def test_lines_may_be_very_long(write):
    names, values = [f"c{i}" for i in range(140)], ["0.5".ljust(1000)] * 140
    assert load(write(f"{','.join(names)}\n{','.join(values)}\n")).observations.sum() == 70


def test_a_clock_that_restarts_begins_an_episode(write):
    data = load(write("time,a\n0,1\n1,5\n2,2\n0,4\n1,3\n"))
    assert data.episodes.tolist() == [0, 0, 0, 1, 1]


def test_light_tunnel_flag(write):
    names = "red,green,blue,pol_1,pol_2"
    data = load(write(f"flag,{names},ir\n0,1,1,1,1,1,7\n4,1,1,1,2,1,8\n"), factors=names)
    assert data.observation_names == ("ir",)
    assert np.argwhere(data.targets).tolist() == [[1, 3]]


def test_remembered_choices_apply_only_where_needed(write):
    first = load(
        write("x:y:z\nclock:a:kind\n1:1,234:dog\n2:2:cat\n"),
        factors="kind",
        sep=":",
        decimal=",",
        header_row=2,
        time="clock",
    )
    remembered = Reading.from_json(json.loads(json.dumps(first.reading.to_json())))
    assert remembered == first.reading
    clean = read(write("a,b\n1.234,1\n2,2\n"), remembered=remembered)
    assert clean.observations.tolist() == [[1.234, 1], [2, 2]]
    alike = read(write("x:y:z\nclock:a:kind\n1:5,678:dog\n2:2:ant\n"), remembered=remembered)
    assert alike.observations.tolist() == [[5.678], [2]]
    assert alike.factors.tolist() == [[1], [2]]


def test_newer_choices_win():
    older = Reading.parse(factors="a:circular,b", ignore="c", sep="tab")
    newer = Reading.parse(factors="A,c", ignore="b").over(older)
    assert newer == Reading({"A": "circular", "c": None}, ("b",), sep="\t")


@pytest.mark.parametrize("option", ["factors", "ignore", "time"])
def test_a_given_name_must_exist(write, option):
    with pytest.raises(InputError, match=f"no column c, which --{option} names"):
        load(write("a,b\n1,2\n"), **{option: "c"})


def test_a_folder_is_joined_in_natural_order(write, tmp_path):
    write("B,A,do_y\n6,5,0\n8,7,1\n", "run10.csv")
    write("a,b,do_x\n1,2,0\n3,4,1\n,9,0\n", "run2.csv")
    write("About these runs", "README.txt")
    data = load(tmp_path)
    assert data.observations.tolist() == [[1, 2], [3, 4], [5, 6], [7, 8]]
    assert data.targets.tolist() == [[0, 0], [1, 0], [0, 0], [0, 1]]
    assert data.episodes.tolist() == [0, 0, 1, 1]
    assert data.rows.tolist() == [0, 1, 3, 4]


def test_a_folder_of_levels_is_not_joined(write, tmp_path):
    paths = [write("a\n1\n", name) for name in ("train.csv", "train_coarse.csv")]
    with pytest.raises(InputError, match=r"Choose among train\.csv, train_coarse\.csv"):
        load(tmp_path)
    assert len(load(paths)) == 2


def test_image_files(write, tmp_path):
    Image.new("L", (5, 3), 7).save(tmp_path / "0.png")
    Image.new("RGBA", (5, 3), (1, 2, 3, 255)).save(tmp_path / "1.png")
    Image.new("RGB", (4, 3)).save(tmp_path / "2.png")
    data = load(write("image_file,do_x,iso\n0.png,0,100\n1.png,1,100\n"))
    assert data.images[:, 0, 0].tolist() == [[7, 7, 7], [1, 2, 3]]
    assert describe(data)["observations"] == [3, 5, 3]
    assert describe(data)["means"] == [4, 4.5, 5]
    assert load(write("image_file\n0.png\n")).observations.shape == (1, 3, 5, 1)
    with pytest.raises(InputError, match=r"line 3: 2\.png is 4x3"):
        load(write("image_file\n0.png\n2.png\n"))
    with pytest.raises(InputError, match=r"line 2: 3\.png does not exist"):
        load(write("image_file\n3.png\n"))


@pytest.mark.parametrize("name", ["film.gif", "film.png", "film.tif"])
def test_an_image_of_several_frames_is_refused(write, tmp_path, name):
    first, second = (Image.new("L", (5, 3), shade) for shade in (0, 255))
    first.save(tmp_path / name, save_all=True, append_images=[second])
    with pytest.raises(InputError, match=f"line 2: {name} holds several frames"):
        load(write(f"image_file\n{name}\n"))


def test_readers_do_not_import_jax():
    code = "import sys, hcrl.data; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize("cell", ["(0.5)", '"[1, 2]"', "$3", "tensor(0.5)", "np.float64(-0.5)"])
def test_a_column_of_wrapped_numbers_is_not_dropped_as_words(write, cell):
    with pytest.raises(InputError, match=r"line 2: b is .* A number is needed"):
        load(write(f"a,b,c\n1,{cell},5\n2,{cell},3\n"))


@pytest.mark.parametrize(
    ("name", "cell", "hint"),
    [
        ("image", "007.PNG", "column named image_file"),
        ("step,entity", "1,ball", "--trajectories"),
    ],
)
def test_a_column_that_misses_its_role_is_pointed_out(write, name, cell, hint):
    assert hint in " ".join(load(write(f"a,{name}\n2,{cell}\n1,{cell}\n")).warnings)


def test_a_word_that_begins_like_a_role_is_a_plain_sensor(write):
    assert not load(write("door,DOSE,Dopamine\n1,2,4\n2,1,3\n")).warnings


def test_a_fill_code_that_a_sensor_reaches_by_degrees_is_a_reading(write):
    assert not load(write("a,b\n2,20\n1,999\n3,950\n1,400\n")).warnings


def test_a_class_that_one_row_has_is_pointed_out(write):
    text = "a,shape\n" + "1,cube\n2,cone\n" * 5
    assert not load(write(text), factors="shape").warnings
    [warning] = load(write(text + "3,cube.\n"), factors="shape").warnings
    assert 'line 12: no other shape is "cube."' in warning


@pytest.mark.parametrize("name", ["Force, N", "it's $x", '5", wide'])
def test_the_ignore_that_a_refusal_offers_can_be_typed(write, name):
    path = write(f"a;{name};c\n1;2;5\n2;high;3\n3;4;4\n")
    with pytest.raises(InputError) as refusal:
        load(path)
    [offered] = shlex.split(str(refusal.value).rpartition("--ignore")[2].removesuffix("."))
    assert load(path, ignore=f"{offered}, c").observation_names == ("a",)


def test_images_that_turn_black_are_pointed_out(write, tmp_path):
    Image.fromarray(np.full((3, 5), 4095, np.uint16)).save(tmp_path / "depth.png")
    with pytest.raises(InputError, match="column image_file"):
        load(tmp_path)
    [warning] = load(write("image_file,do_x\ndepth.png,0\ndepth.png,1\n")).warnings
    assert "no pixel is above 16 of 255" in warning
