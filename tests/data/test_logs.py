"""Logs as loggers write them. Each gives what the clean log gives, or is refused with a remedy."""

import calendar
import gzip
import json
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hcrl.cli import main
from hcrl.core.errors import InputError
from hcrl.data import Reading, Sequences, limits, load, read
from hcrl.data.io.writing import in_layout
from hcrl.hercules.fitting import plan_levels
from hcrl.hercules.inputs import as_sequences

N = 300
ROW = np.arange(N)
RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(RNG.normal(size=(N, 2)).round(3), columns=["a", "b"])
CLEAN["do_u"] = (RNG.random(N) < 0.3).astype(int)
APART = {name: CLEAN[name] + 20 * (ROW % 3) for name in "ab"}
START = pd.Timestamp("2026-01-31 23:57:00")
SECONDS = pd.date_range(START, periods=N, freq="s")
HOURS = pd.date_range("2026-01-25", periods=N, freq="h")


@pytest.fixture
def save(tmp_path):
    def save(table, name="log.csv", **options):
        text = table if isinstance(table, str) else table.to_csv(**{"index": False} | options)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def check(data, starts=(), gone=()):
    """`data` is the clean log less the rows `gone`, with episodes that begin at `starts`."""
    kept = np.setdiff1d(ROW, gone)
    assert data.observation_names == ("a", "b")
    np.testing.assert_array_equal(data.observations, CLEAN[["a", "b"]].iloc[kept])
    np.testing.assert_array_equal(data.targets[:, 0], CLEAN.do_u[kept])
    broken = {0, *starts, *(row + 1 for row in gone)}
    assert kept[data.transitions].tolist() == [row for row in kept if row not in broken]


def with_cells(rows, value, column="a", table=CLEAN):
    table = table.astype({column: object})
    table.loc[rows, column] = value
    return table


@pytest.mark.parametrize(
    "cell",
    [
        *(-9999, 9999, -999.25, 999.9, -127, 65535, -32768, 2**31 - 1, 3.4028235e38, -1.797e308),
        *("inf", "-nan", "-nan(ind)", "1.#QNAN", "#DIV/0!", ".", r"\N", 85, -200, 1e6),
    ],
)
def test_a_fill_code_or_a_wild_reading_is_a_gap(save, cell):
    check(load(save(with_cells([5, 100, 101], cell))), gone=[5, 100, 101])


@pytest.mark.parametrize("code", [-9999, -127, 9.9e37])
def test_a_code_may_fill_a_long_outage(save, code):
    check(load(save(with_cells(ROW[50:150], code))), gone=ROW[50:150])


@pytest.mark.parametrize(("code", "rows"), [(-200, ROW[50:150]), (-1, ROW[::9]), (85, ROW[1::50])])
def test_a_loggers_own_code_shows_by_recurring_far_from_the_readings(save, code, rows):
    table = with_cells(rows, code, table=CLEAN.assign(a=CLEAN.a + 20))
    assert np.setdiff1d(ROW, load(save(table)).rows).tolist() == rows.tolist()


def test_several_codes_in_one_column(save):
    table = with_cells([9], 4e4, table=with_cells([7], 9999, table=with_cells([5], -999)))
    check(load(save(table)), gone=[5, 7, 9])


@pytest.mark.parametrize(("low", "rows"), [(0, [5]), (-30_000, [5, 50, 90])])
def test_a_code_near_or_within_a_wide_range(save, low, rows):
    table = with_cells(rows, -9999, table=CLEAN.assign(a=RNG.integers(low, 30_000, N)))
    assert np.setdiff1d(ROW, load(save(table)).rows).tolist() == rows


@pytest.mark.parametrize(
    "values",
    [
        np.where(ROW == 7, 1, 0),
        np.where(ROW % 50 == 0, 65535, 0),
        np.where(ROW % 50 == 0, 40, 0) + RNG.normal(size=N),
        np.where(ROW % 90 < 20, 0, 50 + RNG.normal(size=N)),
        np.minimum(RNG.integers(0, 40_000, N), 32767),
        RNG.integers(0, 101, N),
        RNG.exponential(size=N) * (RNG.random(N) < 0.1),
        np.where(ROW < 280, 0, 60) + RNG.normal(size=N),
        1e31 * RNG.normal(size=N),
        np.select([ROW == 40, ROW == 41, ROW == 200], [0.2, 1.4, 12]),
        np.where(ROW % 90 < 20, 5, CLEAN.a / 50),
    ],
    ids=[
        "once",
        "switch",
        "events",
        "off",
        "saturated",
        "percent",
        "rain",
        "step",
        "huge",
        "showers",
        "rail",
    ],
)
def test_true_readings_are_kept(save, values):
    np.testing.assert_allclose(load(save(CLEAN.assign(a=values))).observations[:, 0], values)


def test_rare_actions_rewards_and_properties_are_no_codes(save):
    rare = np.where(ROW % 100 == 9, 50, CLEAN.a)
    mass = np.where(ROW < 5, 50, 1 + ROW // 5 * 7 % 60 / 60)
    table = CLEAN.assign(action_kick=rare, reward=-rare, mass=mass, episode=ROW // 5)
    assert len(load(save(table))) == N


def test_the_user_settles_what_is_missing(save):
    path = save(with_cells([5], -9999, table=with_cells([9], -1.0)))
    assert len(load(path, missing="none")) == N
    check(load(path, missing="-1,-9999"), gone=[5, 9])


def test_arrays_lose_their_fill_codes_too(tmp_path):
    values = with_cells([5], -9999)[["a", "b"]].to_numpy(float)
    arrays = {"targets": CLEAN[["do_u"]].to_numpy(), "observation_names": ["a", "b"]}
    np.savez(tmp_path / "log.npz", observations=values, **arrays)
    check(load(tmp_path / "log.npz"), gone=[5])
    check(plan_levels(Sequences(values, **arrays))[0].data, gone=[5])


CLOCKS = {
    "step": {"step": ROW},
    "t": {"t": ROW / 10},
    "jitter": {"time": ROW + RNG.normal(0, 0.1, N)},
    "late": {"time": ROW + 0.8 * (ROW % 70 == 9)},
    "30 Hz": {"time": (ROW / 30).round(2)},
    "60 Hz": {"time": (ROW / 60).round(2)},
    "coarse": {"timestamp": 1.7e9 + ROW // 7},
    "iso": {"when": SECONDS},
    "midnight": {"time": SECONDS.strftime("%H:%M:%S")},
    "am": {"clock": SECONDS.strftime("%I:%M:%S %p")},
    "two": {"Date": SECONDS.strftime("%d/%m/%Y"), "Time": SECONDS.strftime("%H:%M:%S")},
    "days": {"date": pd.date_range(START, periods=N).strftime("%d.%m.%Y")},
    "digits": {"date": pd.date_range(START, periods=N).strftime("%Y%m%d")},
    "months": {"year": 1990 + ROW // 12, "month": 1 + ROW % 12},
    "packet": {"packet": (ROW + 100) % 256},
    "id": {"id": ROW + 4000},
    "yyyymm": {"ym": pd.date_range(START, periods=N, freq="MS").strftime("%Y%m")},
    "long digits": {"TIMESTAMP_START": HOURS.strftime("%Y%m%d%H%M")},
    "hhmm": {"date": HOURS.strftime("%Y%m%d"), "time": HOURS.strftime("%H%M")},
    "hhmmss": {"time": SECONDS.strftime("%H%M%S")},
    "hour": {"date": HOURS.date, "hour": HOURS.hour},
    "day": {"day": ROW // 24, "hour": ROW % 24},
    "doy": {"Year": HOURS.year, "DOY": HOURS.day_of_year, "Hour": HOURS.hour},
    "buoy": {"YY": HOURS.year % 100, "MM": HOURS.month, "DD": HOURS.day, "hh": HOURS.hour},
    "month names": {"year": 1990 + ROW // 12, "month": np.array(calendar.month_abbr)[1 + ROW % 12]},
    "one date": {"date": "2026-01-31", "step": ROW},
    "ros": {"secs": 1.7e9 + ROW // 50, "nsecs": ROW % 50 * 2e7},
    "decimal wrap": {"seq": (ROW + 30) % 100},
}


@pytest.mark.parametrize("clock", CLOCKS.values(), ids=CLOCKS)
@pytest.mark.parametrize("direction", [1, -1])
def test_any_clock_in_either_direction(save, clock, direction):
    data = load(save(CLEAN.assign(**clock)[::direction]))
    check(data)
    assert data.rows.tolist() == ROW[::direction].tolist()


@pytest.mark.parametrize("name", ["step", "time"])
def test_shuffled_rows_are_sorted_by_their_clock(save, name):
    check(load(save(CLEAN.assign(**{name: ROW}).sample(frac=1, random_state=0))))


def test_newest_first_with_a_fresh_index_and_with_episodes(save):
    table = CLEAN.assign(trial=ROW // 50, time=ROW % 50)[::-1].reset_index(drop=True)
    check(load(save(table, index=True)), starts=ROW[::50])


@pytest.mark.parametrize(
    "columns",
    [
        {"packet": ROW % 16},
        {"n_msgs": ROW + 17, "Zeit": ROW * 0.02},
        {"error_count": np.cumsum(RNG.integers(1, 9, N)), "time_left": (N - ROW) / 2},
        {"run_id": "3fa85f64-5717", "sample_uuid": [f"{RNG.integers(2**40):x}" for _ in ROW]},
        {"note": np.where(ROW == 9, "2nd attempt", np.where(ROW == 30, "42", ""))},
        {"info": np.where(ROW % 40 == 0, "3 screws were loose", ""), "firmware": "1.2.3b"},
        {"next_a": CLEAN.a.shift(-1), "dead": np.nan, "seed": 7},
        {"unplugged": -9999, "comment": np.select([ROW == 5, ROW == 9], ["2 men", "3 men"], "")},
        {"target": np.array(["red", "green", "blue"])[ROW % 3], "mode_id": ROW // 10 % 2},
        {"time": ROW, "received": SECONDS + pd.to_timedelta(ROW * 7 % 5, "s")},
        {"time": ROW, "step_count": np.cumsum(1 + ROW * 7 % 5)},
        {"pace": [f"5:{i:02}" for i in CLEAN.a.argsort() % 60], "time": ROW},
    ],
    ids=lambda columns: "-".join(columns),
)
def test_bookkeeping_is_no_sensor(save, columns):
    data = load(save(CLEAN.assign(**columns)))
    check(data)
    assert data.ignored == tuple(columns)


@pytest.mark.parametrize(
    "columns",
    [
        {"T": 80 * 0.99**ROW},
        {"T": 20 + np.sqrt(ROW)},
        {"run": ROW // 40 % 2},
        {"count": RNG.poisson(3, N)},
        {"step": np.repeat([0, 1, 2, 3], [20, 130, 55, 95])},
        {"reaction_time": RNG.random(N)},
        {"DO mg/L": 8 + RNG.random(N)},
        {"do_sat": 80 + RNG.random(N)},
        {"particle": RNG.poisson(9, N)},
        {"setpoint": ROW / 10},
        {"angle": ROW * 5 % 360},
        {"reset": ROW // 10 % 3 == 1},
    ],
    ids=lambda columns: "-".join(columns),
)
def test_a_sensor_may_have_a_bookkeepers_name(save, columns):
    data = load(save(CLEAN.assign(**columns)))
    assert (data.observation_names, len(data.transitions)) == (("a", "b", *columns), N - 1)
    np.testing.assert_allclose(data.observations[:, 2], *columns.values())


@pytest.mark.parametrize(
    "columns",
    [
        {"trial": ROW // 50},
        {"Run": [f"r{i}" for i in ROW // 50]},
        {"subject": ROW // 150, "trial": ROW // 50 % 3},
        {"done": ROW % 50 == 49},
        {"terminated": ROW % 100 == 49, "truncated": ROW % 100 == 99},
        {"terminals": ROW % 100 == 49, "timeouts": ROW % 100 == 99},
        {"trial": np.where(ROW % 50 == 0, ROW // 50, np.nan)},
        {"timestamp": SECONDS, "time": ROW % 50 / 10},
        {"is_first": (ROW % 50 == 0).astype(int)},
        {"k": ROW % 50},
        {"country": [f"c{i}" for i in ROW // 50], "year": 1950 + ROW % 50},
        {"firm": 1 + ROW // 50, "year": 1950 + ROW % 50},
        {"time": ROW / 10 + 86_400 * (ROW // 50)},
        {"frame": ROW + ROW // 50},
        {"time": (ROW + ROW // 50) / 30 + RNG.normal(0, 0.001, N)},
    ],
    ids=lambda columns: "-".join(columns),
)
def test_what_divides_episodes(save, columns):
    check(load(save(CLEAN.assign(**columns))), starts=ROW[::50])


@pytest.mark.parametrize("share", [0.05, 0.3, 0.6])
@pytest.mark.parametrize(("name", "period"), [("frame", 1), ("time", 0.04), ("seq", 1)])
def test_no_transition_spans_a_skipped_frame(save, name, period, share):
    lost = (np.random.default_rng(1).random(N) < share) * (1 + ROW % 3)
    data = load(save(CLEAN.assign(**{name: period * np.cumsum(1 + lost)})))
    check(data, starts=np.flatnonzero(lost))
    assert data.places()[1].tolist() == ROW.tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"env_id": ROW // 100},
        {"env": ROW // 100, "step": ROW % 100},
        {"episode": ROW // 100, "global_step": ROW % 100 * 3 + ROW // 100},
        {"arm": [f"arm {i}" for i in ROW // 100], "time": ROW % 100},
        {"device_id": ROW // 100, "timestamp": ROW % 100 + RNG.random(3)[ROW // 100]},
    ],
    ids=lambda columns: "-".join(columns),
)
def test_interleaved_runs_are_taken_apart(save, columns):
    table = CLEAN.assign(**columns).iloc[np.argsort(ROW % 100, kind="stable")]
    check(load(save(table, index=True)), starts=[100, 200])


def test_done_ends_the_episode_of_its_own_environment(save):
    table = CLEAN.assign(env_id=ROW // 100, done=np.isin(ROW, [30, 170]))
    check(load(save(table.iloc[np.argsort(ROW % 100, kind="stable")])), [31, 100, 171, 200])


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"time": ROW // 3, "lane": ROW % 3}, "lane tells apart the rows that share a time"),
        ({"imu_id": RNG.integers(0, 3, N)}, "imu_id changes from row to row"),
        ({"node": np.argsort(CLEAN.a) % 3}, "node changes from row to row"),
        ({"room": np.array(["k", "l", "m"])[ROW % 3], **APART}, "room changes from row to row"),
        ({"rank": ROW % 3, **APART}, "rank changes from row to row"),
        ({"k": N - ROW}, "k counts down"),
        ({"Zeit": (N - ROW) / 4}, "Zeit counts down"),
        ({"time": RNG.random(N)}, "time runs backwards"),
        ({"do_valve": RNG.random(N)}, "A target is 0 or 1"),
    ],
)
def test_each_option_that_a_refusal_offers_settles_it(save, capsys, columns, cause):
    path = str(save(CLEAN.assign(**columns)))
    assert main(["inspect", path]) == 2
    message = capsys.readouterr().err
    assert cause in message
    words = [word.rstrip(".,") for word in shlex.split(message.replace("'s", ""))]
    offers = [words[i : i + 2] for i, word in enumerate(words) if word.startswith("--")]
    assert len(offers) >= 2
    assert [main(["inspect", path, *offer]) for offer in offers] == [0] * len(offers)


def test_actions_and_roles_are_given_and_remembered(save):
    table = CLEAN.assign(valve=RNG.random(N), who=ROW // 50 * 7 % 5, done=ROW % 2)
    roles = {"episode": "WHO", "observation": "done"}
    first = load(path := save(table), actions="valve", roles=roles)
    remembered = Reading.from_json(json.loads(json.dumps(first.reading.to_json())))
    for data in (first, read(path, remembered=remembered)):
        assert (data.observation_names, data.action_names) == (("a", "b", "done"), ("valve",))
        assert data.episodes.tolist() == (ROW // 50).tolist()
    assert as_sequences(load(path), remembered).action_names == ("valve",)
    for options in ({"actions": "c"}, {"roles": "step=c"}):
        with pytest.raises(InputError, match="no column c, which"):
            load(path, **options)
    with pytest.raises(InputError, match="The roles are episode, step"):
        load(path, roles="clock=a")


@pytest.mark.parametrize("name", ["action[0]", "action", "action.x", "actions_1", "ActionX"])
def test_spellings_of_an_action(save, name):
    data = load(save(CLEAN.assign(**{name: CLEAN.a * 2}).rename(columns={"do_u": "do(u)"})))
    check(data)
    np.testing.assert_array_equal(data.actions[:, 0], CLEAN.a * 2)


def test_what_a_run_has_learnt_from_stays_an_observation(save):
    remembered = Reading.from_json({}, observed=["a", "b", "trial"])
    data = read(save(CLEAN.assign(trial=ROW // 50)), remembered=remembered)
    assert data.observation_names == ("a", "b", "trial")


@pytest.mark.parametrize("every", [2, 10, 100, N])
def test_a_slow_sensor_keeps_its_last_reading(save, every):
    data = load(save(CLEAN.assign(b=CLEAN.b.where(ROW % every == 1))))
    expected = CLEAN.b[np.maximum(ROW - 1, 0) // every * every + 1]
    np.testing.assert_array_equal(data.observations[:, 1], expected)
    assert data.held == ("b",) * (every < N)


def test_a_slow_sensor_is_not_held_through_an_outage_or_into_another_episode(save):
    heard = (ROW % 2 == 1) & (ROW < 200)
    data = load(save(CLEAN.assign(b=CLEAN.b.where(heard), episode=ROW // 100 > 0)))
    assert (data.observations[100, 1], data.rows[-1] < 270) == (CLEAN.b[101], True)


def test_a_log_of_slow_sensors_alone_needs_a_stride(save):
    path = save(CLEAN.assign(a=CLEAN.a.where(ROW % 5 == 0), b=CLEAN.b.where(ROW % 5 == 0)))
    with pytest.raises(InputError, match="--stride 5"):
        load(path)
    np.testing.assert_array_equal(load(path, stride=5).observations, CLEAN[["a", "b"]][::5])


@pytest.mark.parametrize(
    "change",
    [
        lambda long: long,
        lambda long: long.sort_values("time", kind="stable"),
        lambda long: long.sort_values("time", kind="stable")[::-1].assign(unit="V"),
        lambda long: long.assign(
            time=long.time + np.repeat([0, 0.3, 0.6], N) + RNG.random(3 * N) / 20
        ),
        lambda long: long.assign(time=long.time // 4).sort_values("time", kind="stable"),
        lambda long: long.sort_values("time", kind="stable").drop(columns="time"),
        lambda long: long.set_axis(["_time", "_field", "_value"], axis=1),
        lambda long: long.reindex(columns=["result", *long]).assign(quality=192),
    ],
    ids=["by sensor", "by time", "newest", "own stamps", "coarse", "no clock", "influx", "extras"],
)
def test_a_long_log_has_a_column_for_each_sensor(save, change):
    long = change(CLEAN.assign(time=ROW).melt("time", var_name="sensor"))
    data = load(save(long))
    assert len(data.observation_names) == 2
    order = [data.observation_names.index(name) for name in "ab"]
    check(replace(data, observations=data.observations[:, order], observation_names=("a", "b")))


def test_a_long_log_of_several_runs_with_its_own_names(save):
    long = CLEAN.assign(t=ROW % 50, run=ROW // 50).melt(["run", "t"], var_name="k", value_name="y")
    check(load(save(long), roles="variable=k,value=y"), starts=ROW[::50])
    with pytest.raises(InputError, match=r'line 309: b is "ERR"'):
        load(save(with_cells([307], "ERR", "y", long)), roles="variable=k,value=y")


def test_one_observation_beside_words_may_be_a_long_log(save):
    path = save(CLEAN.assign(t=ROW).melt("t", var_name="point", value_name="y"))
    with pytest.raises(InputError, match=r"--roles variable=point,value=y.*--roles episode=point"):
        load(path)
    check(load(path, roles="variable=point,value=y"))
    assert load(path, roles="episode=point").episodes.max() == 2


def test_units_under_the_header(save):
    header, *lines = CLEAN.to_csv(index=False).splitlines()
    check(load(save("\n".join([header, "V,1/s,-", *lines]))))
    data = load(save("\n".join([header, "-,-,", *lines])))
    check(data)
    assert data.input_rows == N
    path = save("\n".join([header, "V,degC,flag", ",Avg,Smp", *lines]))
    with pytest.raises(InputError, match="--header-row 1"):
        load(path)
    check(load(path, header_row=1))


def test_fill_codes_in_several_columns_give_one_note(save):
    data = load(save(with_cells([5, 9], -127, "b", with_cells([9], -9999))))
    check(data, gone=[5, 9])
    [note] = [note for note in data.warnings if "--missing none" in note]
    assert "line 7: 3 value(s) of a, b are taken for gaps: -127, -9999." in note


def test_a_folder_gives_each_note_once(save, tmp_path):
    for i in range(6):
        save(with_cells([5 + i], -9999, "ab"[i == 5]).assign(time=ROW), f"run{i}.csv")
    notes = load(tmp_path).warnings
    assert [sum(text in note for note in notes) for text in ("a are", "b are", "stamp")] == [
        1,
        1,
        1,
    ]
    assert notes[0].endswith("Likewise in run1.csv, run2.csv, run3.csv and 2 more.")


@pytest.mark.parametrize("unit", ["%", " %", "°C", " kPa"])
def test_a_number_may_bear_its_columns_unit(save, unit):
    check(load(save(CLEAN.assign(b=[f"{value}{unit}" for value in CLEAN.b]))))


def test_mixed_units_are_refused(save):
    with pytest.raises(InputError, match="A number is needed"):
        load(save(CLEAN.assign(b=[f"{x} {'V' if x > 0 else 'mV'}" for x in CLEAN.b])))


@pytest.mark.parametrize("cut", [2, 3, 6, 9])
@pytest.mark.parametrize("padding", ["", "\0\0\0"])
def test_a_cut_off_last_line_is_left_out(save, cut, padding):
    data = load(save(CLEAN.to_csv(index=False)[:-cut] + padding))
    check(data, gone=[N - 1])
    assert f"line {N + 1}: the last line is cut off" in data.warnings[0]


def test_comments_and_a_repeated_header(save):
    header, *lines = CLEAN.to_csv(index=False).splitlines()
    lines = [
        "# rig 2, day 3",
        header,
        *lines[:9],
        '# lid "open", 2,3',
        *lines[9:99],
        header,
        *lines[99:],
    ]
    check(load(save("\n".join([*lines, "# end of log\n"]))), starts=[99])


def test_gzipped_and_parquet_tables(tmp_path, monkeypatch):
    table = CLEAN.set_index(SECONDS)[::-1]
    table.to_csv(tmp_path / "1.csv.gz")
    table.astype({"do_u": "boolean"}).to_parquet(tmp_path / "2.parquet")
    for name in ("1.csv.gz", "2.parquet"):
        check(load(tmp_path / name))
        (broken := tmp_path / f".{name}").write_bytes((tmp_path / name).read_bytes()[:-40])
        with pytest.raises(InputError, match="not a whole"):
            load(broken)
    assert len(load(tmp_path)) == 2 * N
    (tmp_path / "3.csv.gz").write_bytes(gzip.compress(b"a\n" + b"1\n" * 10**5 + b"\xff"))
    monkeypatch.setattr(limits, "TABLE_BYTES", 10**5)
    with pytest.raises(InputError, match="bytes is past the limit"):
        load(tmp_path / "3.csv.gz")


def test_a_parquet_column_of_vectors(tmp_path):
    pd.DataFrame({"state": CLEAN[["a", "b"]].to_numpy().tolist()}).to_parquet(tmp_path / "a.pq")
    np.testing.assert_array_equal(load(tmp_path / "a.pq").observations, CLEAN[["a", "b"]])


def test_only_what_changed_is_written_anew(save):
    text = "time;tag;a;rh;do_u\n3;007;1,50;54 %;no\n2;1e3;+2;55 %;yes\n1;=A1;-3,0;56 %;no\n"
    data = load(path := save(text), ignore="tag")
    changed = replace(data, observations=data.observations + np.array([[0, 0], [0.25, 0], [0, 1]]))
    expected = text.replace("+2", "2,25").replace("54", "55").replace("=", "'=")
    assert in_layout(changed, data, path, Reading(), ".csv").decode() == expected
    path.with_suffix(".pq").write_bytes(in_layout(changed, data, path, Reading(), ".pq"))
    assert pd.read_parquet(path.with_suffix(".pq")).a.tolist() == [1.5, 2.25, -3]


def test_a_long_log_is_written_long(save):
    data = load(path := save(text := "time,sensor,value\n0,a,1.0\n0,b,5\n1,b,7\n1,a,2.0\n"))
    changed = replace(data, observations=data.observations + np.diag([0, 2]))
    assert in_layout(changed, data, path, Reading(), ".csv").decode() == text.replace("7", "9")


@pytest.fixture
def thermal(tmp_path, save):
    def thermal(name, low, high, dtype=np.uint16):
        frames = np.linspace(low, high, 4 * 64).round().reshape(4, 8, 8).astype(dtype)
        frames[:, 0, 0] = 0  # a dead pixel
        for i, frame in enumerate(frames):
            Image.fromarray(frame).save(tmp_path / f"{name}{i}.tif")
        return save("image_file\n" + "".join(f"{name}{i}.tif\n" for i in range(4)), f"{name}.csv")

    return thermal


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_deep_pixels_keep_their_contrast(thermal, dtype):
    data = load(thermal("a", 29_300, 30_320, dtype))
    np.testing.assert_allclose(
        data.images[:, 1:].ravel(), np.arange(256).reshape(4, 8, 8)[:, 1:].ravel(), atol=1
    )


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32])
def test_an_archives_deep_pixels_are_stretched_alike(tmp_path, dtype):
    levels = np.arange(256).reshape(4, 8, 8, 1)
    np.savez(warm := tmp_path / "a.npz", images=(29_300 + 4 * levels).astype(dtype))
    np.savez(cool := tmp_path / "b.npz", images=(29_300 + 4 * levels[:2]).astype(dtype))
    np.testing.assert_array_equal((first := load(warm)).images, levels)
    np.testing.assert_array_equal(read(cool, remembered=first.reading).images, levels[:2])


def test_a_pixel_value_means_the_same_in_every_file(thermal):
    cool, warm = thermal("a", 29_300, 29_810), thermal("b", 29_300, 30_320)
    first = load(warm)
    for data in (
        read(cool, remembered=first.reading),
        as_sequences(load(cool), first.reading),
        load([warm, cool]).take(slice(4, 8)),
    ):
        assert abs(int(data.images.max()) - 127) <= 1
    with pytest.raises(InputError, match="--pixel-range=29302,30320"):
        read(warm, remembered=load(cool).reading)
    assert read(warm, remembered=Reading.from_json({})).images.max() == round(30_320 / 257)
