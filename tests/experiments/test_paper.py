import sys

from configs.tables import ROWS
from experiments import paper, table

# Saves a count after a slow start, and goes on for ever unless that count has reached 2.
WORK = """
import pathlib, sys, time
time.sleep(0.2)
path = pathlib.Path(sys.argv[1], "count")
path.write_text(done := (path.read_text() if path.exists() else "") + "x")
time.sleep(0 if len(done) == 2 else 600)
"""


def test_a_piece_is_stopped_only_once_it_has_saved_something(tmp_path):
    line = [sys.executable, "-c", WORK, str(tmp_path)]
    assert paper.run_piece(line, tmp_path, 0.01) == paper.STOPPED
    assert (tmp_path / "count").read_text() == "x"
    assert paper.run_piece(line, tmp_path, 60) == 0


def test_every_table_is_run_to_its_end_at_the_papers_size(monkeypatch):
    lines, asked = [], []
    monkeypatch.setattr(table, "table", asked.append)

    def stopped_once(line, *_):
        lines.append(line)
        return table.main(line[3:]) or paper.STOPPED * (lines.count(line) == 1)

    monkeypatch.setattr(paper, "run_piece", stopped_once)
    assert paper.paper(pieces=1) == paper.STOPPED and len(asked) == 1
    assert paper.paper() == 0
    assert [each.name for each in asked[::2]] == list(paper.TABLES)
    config = next(ROWS[asked[0].name](asked[0].scale, asked[0].recipe)).config
    assert (config.level.epochs, config.autoencoder.kind, len(config.seeds)) == (200, "conv", 5)
