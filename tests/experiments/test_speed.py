"""The comparison of whole jobs."""

import io

import numpy as np
import pandas as pd
import pytest

from experiments.speed import peers
from experiments.speed.__main__ import Entry, timed
from hcrl.bench import jobs

NOTE = """
import os, pathlib, sys
with open(sys.argv[1], "a") as file:
    print(sys.argv[2], len(os.listdir(os.environ["XDG_CACHE_HOME"])), len(os.listdir()), file=file)
pathlib.Path(os.environ["XDG_CACHE_HOME"], "entry").touch()
pathlib.Path("output").touch()
ballast = b"1" * int(sys.argv[3])
"""


def test_entries_take_turns_and_keep_their_cache_but_not_their_output(tmp_path):
    notes = tmp_path / "notes"
    entries = [
        Entry("ours", [("-c", NOTE, notes, "a", 0), ("-c", NOTE, notes, "b", 10**8)], 2),
        Entry("peer", [("-c", NOTE, notes, "c", 0)]),
    ]
    ours, peer = timed("job", entries, tmp_path).itertuples()
    assert notes.read_text().splitlines() == ["a 0 0", "b 1 1", "c 1 0", "a 1 0", "b 1 1"]
    assert ours.mb > 100 > peer.mb and ours.repeated_s > 0 and np.isnan(peer.repeated_s)


def test_a_peer_answers_from_the_file(tmp_path, monkeypatch, capsys):
    log = jobs.write_log(tmp_path / "log.csv", 600)
    monkeypatch.setattr("sys.argv", ["peers", "ARX", str(log)])
    peers.main()
    found, true = pd.read_csv(io.StringIO(capsys.readouterr().out)), pd.read_csv(log)
    assert np.corrcoef(found.sensor_0, true.sensor_0)[0, 1] > 0.85


def test_trackpy_follows_every_disc_of_the_timed_video(tmp_path):
    pytest.importorskip("trackpy")
    tracks = peers.PEERS["track"]["trackpy"](jobs.write_video(tmp_path / "discs.mp4", 12))
    lanes = tracks.groupby("particle").y.agg(["mean", "size"]).sort_values("mean")
    np.testing.assert_allclose(lanes, [[55 + 70 * lane, 12] for lane in range(4)], atol=1)
