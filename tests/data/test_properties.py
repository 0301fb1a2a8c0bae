"""What holds for any trajectory table and any `--do`. Those of sequences are in test_tables."""

import csv
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import hcrl
from experiments import writer
from hcrl.data.interventions import parse_all
from hcrl.data.io.writing import to_bytes
from hcrl.data.trajectories.edits import plan_edits
from hcrl.structural.edits import rows_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
NAMES = ("ball", "Arm 2", "link.3", "cut", "remove", "é-1")
PIECES = (*NAMES, *"=*/+-@:;.() 0129", "x", "->", "frame(", "disable ", "1e999", "cut ", ".x=")
noise = st.lists(st.sampled_from([*PIECES, *"\n\0٣²"]), max_size=9).map("".join)
space, rows, entities = st.sampled_from(["", " "]), st.integers(0, 4), st.integers(0, 5)
SCENE = hcrl.Trajectories(np.full((1, 5, 6, 2), 3.0), ("x", "v.y"), NAMES)


@settings(seeded, max_examples=20)
@given(
    states=st.dictionaries(
        st.tuples(st.sampled_from("ab"), st.sampled_from(NAMES)),
        st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=3),
        min_size=1,
        max_size=4,
    ),
    dialect=st.sampled_from([",.", ";,", "\t.", "|."]),
    order=st.permutations(range(5)),
    random=st.randoms(use_true_random=False),
)
def test_trajectories_in_any_order_and_dialect(tmp_path_factory, states, dialect, order, random):
    lines = [
        [episode, 7 + 2 * step, entity, *(f"{v:.17e}".replace(".", dialect[1]) for v in (x, 0.5))]
        for (episode, entity), values in states.items()
        for step, x in enumerate(values)
    ]
    random.shuffle(lines)
    path = tmp_path_factory.getbasetemp() / "any.csv"
    header = ["Episode", "step", "ENTITY", "x", "m"]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=dialect[0])
        writer.writerows([line[i] for i in order] for line in [header, *lines])
    data = hcrl.load_trajectories(path)
    assert data.present.sum() == len(lines)
    # A column that all entities share and that only rises is taken for a clock, with a warning.
    if not data.warnings:
        for (episode, entity), values in states.items():
            [index] = data.find([episode])
            own = data.states[index, :, data.entities[index].tolist().index(entity)]
            found = own[: len(values), data.features.index("x")]
            np.testing.assert_allclose(found, values, rtol=1e-12, atol=1e-300)


@seeded
@given(
    st.lists(
        st.lists(st.sampled_from([*"0012a", "", "1.5", "1e300", "inf"]), min_size=5, max_size=5),
        max_size=4,
    )
)
@pytest.mark.filterwarnings("error")
def test_any_cells_are_read_as_trajectories_or_refused(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_text("\n".join(["episode,step,entity,x,action_u", *map(",".join, lines)]))
    try:
        assert hcrl.load_trajectories(path).present.any()
    except hcrl.InputError as error:
        assert "cells.csv" in str(error)


@seeded
@given(entities, st.integers(0, 1), st.sampled_from("=*/+-"), st.floats(1e-9, 1e9), rows, space)
def test_an_edit_does_its_arithmetic_on_one_value(entity, feature, verb, value, step, gap):
    sign = "=" if verb == "=" else f"{verb}="
    words = f"{NAMES[entity].upper()}.{SCENE.features[feature]}", sign, str(-value), "@", str(step)
    plan = parse_all(gap.join(words))
    edits = plan_edits(SCENE, [plan], SCENE.features)
    results = {"=": -value, "*": 3 * -value, "/": 3 / -value, "+": 3 - value, "-": 3 + value}
    expected = SCENE.states.copy()
    expected[0, step, entity, feature] = results[verb]
    np.testing.assert_allclose(edits.scale * SCENE.states + edits.shift, expected)


@seeded
@given(entities, entities, rows, rows, rows, space)
def test_both_languages_mark_the_rows_named(source, target, frame, first, last, gap):
    (first, last), names = sorted((first, last)), (NAMES[source], NAMES[target])
    when = gap.join(["", "@", str(first), ":", str(last)])
    cut = f"cut {names[0]}{gap}->{gap}{names[1]}{when}"
    asked = parse_all(f"{cut};{gap}{names[0]}{gap}={gap}frame({frame}){when}")
    named = plan_edits(SCENE, [parse_all(cut)], SCENE.features)
    held = [[row, source] for row in range(first, last + 1)]
    assert np.argwhere(named.cut[0]).tolist() == [[*cell, target] for cell in held]
    assert asked[1].frame == frame and (asked[0].subject, asked[0].other) == names
    for item in asked:
        assert rows_of(item, np.arange(5), lasts=True).tolist() == [row for row, _ in held]


@settings(seeded, max_examples=150)
@given(noise)
def test_any_do_is_planned_or_refused(text):
    with suppress(hcrl.InputError):
        edits = plan_edits(SCENE, [parse_all(text)], SCENE.features)
        assert np.isfinite([edits.scale, edits.shift]).all()
    with suppress(hcrl.InputError):
        for item in parse_all(text):
            assert set(rows_of(item, np.arange(5), lasts=True)) <= set(range(5))


def test_names_stay_text_in_a_table_and_are_read_back(tmp_path):
    names = ("=1+1", "+5V", "-x", "@home", 'a,"b"')
    data = hcrl.Sequences(np.eye(5), observation_names=names)
    (tmp_path / "out.csv").write_bytes(written := to_bytes(data, ".csv"))
    assert written.startswith(b"'=1+1,'+5V,'-x,'@home,")
    assert hcrl.load(tmp_path / "out.csv").observation_names == names


def test_names_stay_text_in_latex_and_markdown():
    tables = {"Scores": pd.DataFrame({r"[a_1]|\b": ["*<i>&%"]})}
    lines = writer.latex(tables).splitlines()
    assert r"{[}a\_1]\textbar{}\textbackslash b \\" in lines
    assert r"{*}\textless{}i\textgreater{}\&\% \\" in lines
    lines = writer.markdown("Title", "", tables).splitlines()
    assert lines[-3:] == [r"| [a_1]\|\\b |", "| --- |", r"| *\<i>&% |"]
