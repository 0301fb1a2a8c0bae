"""Episodes of unlike size, against the rows that they were read from."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hcrl
from hcrl.data.interventions import parse
from hcrl.data.io.track_files import to_table
from hcrl.data.trajectories.edits import plan_edits
from hcrl.data.trajectories.ragged import tiled


def table_of(shapes):
    """An episode for each length and size. No two rows have the same x."""
    keys = [(e, *cell) for e, shape in enumerate(shapes) for cell in np.ndindex(shape)]
    table = pd.DataFrame(keys, columns=["episode", "step", "entity"])
    return table.assign(x=np.random.default_rng(0).permutation(len(table)) + 0.5)


def load(folder, table, graphs=None):
    table.to_csv(folder / "data.csv", index=False)
    (folder / "graphs.csv").write_text(f"episode,step,source,target\n{graphs}\n")
    return hcrl.load_trajectories(folder / "data.csv", graphs and folder / "graphs.csv")


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    table = table_of([(5, 2)] * 30 + [(400, 2), (5, 40), (1, 2)] + [(4, 1)] * 30)
    return table, load(tmp_path_factory.mktemp("uneven"), table, "30,300,0,1\n31,2,39,3\n1,0,1,0")


@pytest.mark.parametrize("odd", [(5000, 1), (10, 200)])
def test_one_large_episode_pads_no_other(tmp_path, odd):
    table = table_of([(10, 1)] * 1000 + [odd])
    tracemalloc.start()
    data = load(tmp_path, table)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sum(part.states.size for part in data.parts) == len(table)
    assert peak < 1000 * len(table)


def test_padded_arrays_have_each_row_in_its_place(uneven):
    table, data = uneven
    assert (len(data.parts) > 1, data.states.shape) == (True, (63, 400, 40, 1))
    for each in (data, replace(data, source="a padded copy")):
        assert each.present.sum() == len(table)
        np.testing.assert_array_equal(
            each.states[table.episode, table.step, table.entity, 0], table.x
        )
        np.testing.assert_array_equal(each.steps, np.tile(np.arange(400), (63, 1)))
        assert np.argwhere(each.graphs).tolist() == [[1, 0, 1, 0], [30, 300, 0, 1], [31, 2, 39, 3]]
    assert to_table(data).x.astype(float).tolist() == table.x.tolist()


def test_episodes_are_taken_in_the_order_asked_for(uneven):
    table, data = uneven
    chosen = data.take([31, 2, 30, 2])
    assert chosen.episodes.tolist() == ["31", "2", "30", "2"]
    firsts = table.groupby("episode").x.first()
    assert chosen.states[:, 0, 0, 0].tolist() == firsts[[31, 2, 30, 2]].tolist()


def test_tiles_hold_every_change_once(uneven):
    table, data = uneven
    tiles = tiled(data).states
    changes = np.diff(tiles, axis=1)
    true = table.groupby(["episode", "entity"]).x.diff().dropna()
    assert sorted(changes[~np.isnan(changes)]) == sorted(true)
    assert tiles.size < data.states.size / 10


def test_a_step_is_found_by_its_rounded_label_or_by_its_true_time(tmp_path):
    table = table_of([(9, 2)])
    data = replace(
        load(tmp_path, table), steps=(np.arange(9) / 30).round(2) + 60 * (np.arange(9) == 8)
    )
    for time, step in (("0.07", 2), ("0.0667", 2), ("0.0333", 1), ("60.2667", 8)):
        edits = plan_edits(data, [[parse(f"0.x=1@{time}")]], ["x"])
        assert np.flatnonzero(edits.edited.any((0, 2, 3))).tolist() == [step]
    with pytest.raises(hcrl.InputError, match=r"no step 0\.052 .* such as 0\.07"):
        plan_edits(data, [[parse("0.x=1@0.052")]], ["x"])
