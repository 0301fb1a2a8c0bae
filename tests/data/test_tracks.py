"""Tracks as trackers write them. Each gives what the clean table gives, or is refused."""

import io
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hcrl
from hcrl.data import Reading
from hcrl.data.io.track_files import interval_table, read_trajectories, to_table
from hcrl.data.io.writing import to_csv

RNG = np.random.default_rng(0)
STATES = RNG.normal(size=(3, 30, 2, 2)).round(4)
EPISODE, STEP, ENTITY = np.indices((3, 30, 2)).reshape(3, -1)
CLEAN = pd.DataFrame({"episode": EPISODE, "step": STEP, "entity": np.array(["p", "q"])[ENTITY]})
CLEAN[["x", "y"]] = STATES.reshape(-1, 2)


@pytest.fixture
def load(tmp_path):
    def load(table, **options):
        text = table if isinstance(table, str) else table.to_csv(index=False)
        (tmp_path / "tracks.csv").write_text(text)
        return hcrl.load_trajectories(tmp_path / "tracks.csv", **options)

    return load


def check(data, states=STATES):
    assert data.features == ("x", "y")
    np.testing.assert_array_equal(data.states, states)


@pytest.mark.parametrize(
    "names",
    [
        ("episode_id", "step", "entity"),
        ("trial", "Frame", "ID"),
        ("video", "frame", "particle"),
        ("Run", "Time (s)", "TRACK_ID"),
        ("subject", "t", "name"),
        ("sim_id", "timestep", "agentId"),
    ],
    ids="-".join,
)
def test_plain_names_give_the_roles(load, names):
    check(load(CLEAN.set_axis([*names, "x", "y"], axis=1)))


def test_other_names_are_given_their_roles(load):
    table = CLEAN.set_axis(["tag", "k", "who", "x", "y"], axis=1).assign(push=STEP % 3)
    with pytest.raises(hcrl.InputError, match="--roles step=COLUMN"):
        load(table)
    data = load(
        table.sample(frac=1, random_state=0).sort_values(["tag", "who"]),
        roles="episode=tag,step=k,entity=who",
        actions="push",
    )
    check(data)
    np.testing.assert_array_equal(data.actions.ravel(), STEP % 3)


def test_entities_are_found_by_their_values_or_there_is_one(load):
    check(load(CLEAN.rename(columns={"entity": "who"})))
    single = CLEAN[ENTITY == 0].drop(columns="entity")
    check(data := load(single), STATES[:, :, :1])
    check(load(to_csv(to_table(data), data.table).decode()), STATES[:, :, :1])
    with pytest.raises(hcrl.InputError, match="x1, x2 look like several bodies"):
        load(single.rename(columns={"x": "x1", "y": "x2"}))


@pytest.mark.parametrize("marker", [{"done": STEP == 29}, {"is_first": STEP == 0}])
def test_markers_divide_steps_that_count_on(load, marker):
    check(load(CLEAN.drop(columns="episode").assign(step=30 * EPISODE + STEP, **marker)))


@pytest.mark.parametrize(
    "clock",
    [
        {"date": [f"2026-01-0{1 + i // 24}" for i in STEP], "time": [f"{i % 24}:00" for i in STEP]},
        {"year": 2000 + STEP // 12, "month": 1 + STEP % 12},
        {"frame_id": "map", "time": STEP / 10},
    ],
    ids="-".join,
)
def test_a_clock_in_two_columns_or_beside_a_namesake(load, clock):
    check(load(CLEAN.drop(columns="step").assign(**clock)))


def test_without_an_episode_column(load):
    check(load(CLEAN[EPISODE == 0].drop(columns="episode")), STATES[:1])
    check(load(CLEAN.drop(columns="episode")))
    with pytest.raises(hcrl.InputError, match=r"line 62.*already"):
        load(CLEAN.iloc[[*range(60), 7]].drop(columns="episode"))


@pytest.mark.parametrize(
    "times",
    [
        (STEP / 30).round(2),
        (STEP / 60).round(2),
        STEP / 10 + RNG.normal(0, 0.008, (3, 30))[EPISODE, STEP],
        STEP / 10 + RNG.normal(0, 0.002, len(STEP)),
        pd.Timestamp("2026-01-01") + pd.to_timedelta(STEP * 40, "ms"),
    ],
    ids=["30 Hz", "60 Hz", "jitter", "each its own", "dates"],
)
def test_times_may_be_rounded_or_jitter(load, times):
    check(load(CLEAN.assign(step=times)))


@pytest.mark.parametrize("typo", [20_000_000, 290, -9999])
def test_a_mistyped_step_is_refused_by_its_line_in_little_memory(load, typo):
    tracemalloc.start()
    with pytest.raises(hcrl.InputError, match=f"line 181: step is {typo}"):
        load(CLEAN.assign(step=np.append(STEP[:-1], typo)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**23


def test_a_pause_costs_no_memory_and_no_transition_spans_it(load):
    data = load(CLEAN.assign(step=STEP + 10**7 * (STEP >= 15)))
    present = data.present[0, :, 0]
    assert (len(present) < 60, (present[1:] & present[:-1]).sum()) == (True, 28)
    assert data.steps[0, present][14:16].tolist() == [14, 10**7 + 15]


@pytest.mark.parametrize("code", [-9999, 3.4e38, "-nan", 500])
def test_a_code_is_a_gap(load, code):
    states = STATES.copy()
    states[0, 3, 1] = np.nan
    check(load(CLEAN.assign(x=CLEAN.x.astype(object).where(CLEAN.index != 7, code))), states)


@pytest.mark.parametrize("given", [STEP == 0, STEP == 9, STEP >= 0])
def test_a_property_is_static_however_large_and_however_seldom_given(load, given):
    masses = np.array([[2.5, 1], [3, 9999], [1e6, 2]])[EPISODE, ENTITY]
    kinds = np.where(given, CLEAN.entity, "")
    data = load(CLEAN.assign(mass=np.where(given, masses, np.nan), kind=kinds))
    np.testing.assert_array_equal(data.states[..., 2].ravel(), masses)
    assert data.kinds.tolist() == [["p", "q"]] * 3


def test_a_slow_feature_is_held_but_a_lost_entity_is_not(load):
    data = load(CLEAN.assign(y=CLEAN.y.where(STEP % 5 == 0)))
    np.testing.assert_array_equal(data.states[..., 1], STATES[:, ::5, :, 1].repeat(5, axis=1))
    lost = (ENTITY == 1) & (STEP % 3 > 0)
    data = load(CLEAN.assign(x=CLEAN.x.mask(lost), y=CLEAN.y.mask(lost), mass=2))
    np.testing.assert_array_equal(data.present.ravel(), ~lost)


def test_bookkeeping_is_no_feature(load):
    columns = {
        "done": STEP == 29,
        "track_id": 2 * EPISODE + ENTITY,
        "time": STEP / 25,
        "seed": EPISODE**2,
    }
    columns |= {"age": STEP + 7 * ENTITY, "note": np.where(STEP == 4, "2nd try", "")}
    data = load(CLEAN.assign(**columns, **{"action[0]": CLEAN.x}))
    check(data)
    np.testing.assert_array_equal(data.actions[..., 0], STATES[..., 0])


def test_even_motion_and_shared_classes_stay_features(load):
    columns = {
        "x": STEP + ENTITY,
        "vy": -0.1 * STEP,
        "s": STEP / 2 + ENTITY,
        "team_id": ENTITY * (EPISODE > 0),
    }
    assert load(CLEAN.assign(**columns)).features == ("x", "y", "vy", "s", "team_id")


def test_a_header_among_comments(load):
    rows = CLEAN[EPISODE == 0][["entity", "step", "x", "y"]].replace({"p": 1, "q": 2})
    head = "# made by a tracker\n# rate: 25 fps\n# id frame x y\n"
    for sep in "\t ":
        check(load(head + rows.to_csv(sep=sep, header=False, index=False)), STATES[:1])


def poses(*levels):
    names = ["scorer", "individuals", "bodyparts", "coords"]
    columns = pd.MultiIndex.from_product(
        [["net"], *levels, ["nose", "tail"], ["x", "y", "likelihood"]],
        names=names if levels else names[::2] + names[3:],
    )
    values = np.concatenate([STATES[0], np.full((30, 2, 1), 0.9)], axis=-1)
    values[4, 1] = 0
    return pd.DataFrame(values.reshape(30, 6), columns=columns).to_csv()


@pytest.mark.parametrize(("levels", "prefix"), [((), ""), ((["mouse"],), "mouse_")])
def test_deeplabcut(load, levels, prefix):
    states = STATES[:1].copy()
    states[0, 4, 1] = np.nan
    check(data := load(poses(*levels)), states)
    assert data.entities.tolist() == [[f"{prefix}nose", f"{prefix}tail"]]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\n".join('"' + row.replace(",", '","') + '"' for row in text.splitlines()),
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: "Mouse 3, open field\n\n" + text,
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace(",", " , ").replace("scorer", "Scorer"),
    ],
    ids=["quoted", "sep line", "title", "blank lines", "padded"],
)
def test_deeplabcut_as_other_programs_save_it(load, saved):
    check(data := load(saved(poses())), load(poses()).states)
    assert data.entities.tolist() == [["nose", "tail"]]


def test_dashes_under_the_header_are_units(load):
    check(load(CLEAN.to_csv(index=False).replace("\n", "\n-,-,,-,-\n", 1)))


@pytest.mark.parametrize("start", ["23:59:45", "00:00:00", "23:59:30"])
def test_a_time_of_day_runs_on_through_midnight(load, start):
    times = pd.Timestamp(f"2026-01-31 {start}") + pd.to_timedelta(STEP, "s")
    table = CLEAN.drop(columns="step").assign(time=times.strftime("%H:%M:%S"))
    check(load(table))
    check(load(table.sort_values(["episode", "entity", "x"])))


def test_deeplabcut_is_written_in_its_own_layout(load):
    data = load(text := poses())
    states = data.states.copy()
    states[0, 2, 0, 1] = 1.77
    written = to_csv(to_table(replace(data, states=states)), data.table).decode()
    assert written.splitlines()[:5] == text.splitlines()[:5]
    check(load(written), states)


def test_an_ignored_cell_keeps_its_spelling(load):
    text = "episode,step,entity,x,code\n01,0,007,1.50,007\n01,1,007,2.50,1e3\n"
    data = load(text, ignore="code")
    moved = replace(data, states=data.states + np.arange(2)[:, None, None])
    assert to_csv(to_table(moved), data.table).decode() == text.replace("2.50", "3.5")


PUSHED = CLEAN.assign(mass=np.where(STEP == 0, ENTITY + 1.5, np.nan), action_push=STEP % 3 + ENTITY)


def given(tmp_path, table, steps=12):
    table.to_csv(tmp_path / "given.csv", index=False)
    return read_trajectories(tmp_path / "given.csv", None, Reading(given=steps))


def written(data):
    return pd.read_csv(io.BytesIO(to_csv(to_table(data), data.table)))


@pytest.mark.parametrize("garbage", [np.nan, 0, -9999, np.inf, 1e9 * STEP, "soon", "2026-01-01"])
def test_steps_that_are_not_given_keep_their_rows_and_have_no_say(load, tmp_path, garbage):
    table = PUSHED.assign(x=PUSHED.x.mask(PUSHED.index == 7, 500), y=PUSHED.y.where(STEP % 2 == 0))
    alone, later = load(table[STEP < 12]), STEP >= 12
    blanked = {name: table[name].astype(object).mask(later, garbage) for name in "xy"}
    data = given(tmp_path, table.assign(**blanked))
    assert data.features == alone.features == ("x", "y", "mass")
    np.testing.assert_array_equal(data.states[:, :12], alone.states)
    np.testing.assert_array_equal(data.rows.ravel(), table.index)
    np.testing.assert_array_equal(data.actions.ravel(), table.action_push)
    np.testing.assert_array_equal(data.steps, [np.arange(30)] * 3)
    assert [note.replace("given.csv", "tracks.csv") for note in data.warnings] == [*alone.warnings]

    states = data.states.copy()
    states[:, 12:, :, :2] = STATES[:, 12:]
    pd.testing.assert_frame_equal(
        written(replace(data, states=states)).query("step >= 12").reset_index(drop=True),
        PUSHED[later].reset_index(drop=True),
    )


def test_empty_later_steps_bring_no_warning_and_earlier_cells_stay_empty(tmp_path):
    data = given(tmp_path, PUSHED.assign(x=PUSHED.x.where(STEP < 1), y=PUSHED.y.where(STEP < 1)), 1)
    assert not data.warnings
    data = given(tmp_path, PUSHED)
    table = written(replace(data, states=np.nan_to_num(data.states, nan=7)))
    np.testing.assert_array_equal(table.mass, PUSHED.mass.mask(STEP >= 12, 7))


@pytest.mark.parametrize(("timing", "step"), [("start", 4), ("end", 5)])
def test_changed_actions_are_written_under_their_step(load, timing, step):
    table = PUSHED.assign(action_push=PUSHED.action_push.replace(0, np.nan))
    data = load(table, timing=timing)
    pd.testing.assert_frame_equal(written(data), table, check_dtype=False)
    actions = data.actions.copy()
    actions[1, 4, 0], actions[2, 2, 0] = 0.25, 0.75
    table.loc[60 + 2 * step, "action_push"], table.loc[116 + 2 * step, "action_push"] = 0.25, 0.75
    pd.testing.assert_frame_equal(written(replace(data, actions=actions)), table)


def test_an_action_that_the_table_lacks_gets_a_column(load):
    data = load(table := CLEAN.sample(frac=1, random_state=0))
    own = replace(data, actions=data.states[..., :1], action_names=["push"])
    assert written(own).action_push.tolist() == table.x.tolist()


@pytest.mark.parametrize("is_read", [True, False])
def test_intervals_have_the_rows_of_the_table(load, is_read):
    table = CLEAN.drop(index=[3, 70]).sample(frac=1, random_state=0).assign(note="a")
    data = load(table) if is_read else replace(load(table), table=None)
    low, high = (replace(data, states=data.states + shift) for shift in (-1, 2))
    expected = (table if is_read else to_table(data)).reset_index(drop=True)
    expected = expected.iloc[:, :3].astype(str).assign(y_low=expected.y - 1, y_high=expected.y + 2)
    found = interval_table(low, high, ["y"])
    pd.testing.assert_frame_equal(found.astype(dict.fromkeys(found.columns[:3], str)), expected)
