"""True graphs as a table of episode, step, source and target."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hcrl.data.io.cells import Table
from hcrl.data.io.labels import names_in
from hcrl.data.io.tracks import read_keyed
from hcrl.data.names import name_key, positions
from hcrl.data.reading import Reading
from hcrl.data.trajectories.container import Trajectories
from hcrl.data.trajectories.timing import steps_at

_KEYS = ("episode", "step", "source", "target")


def with_graphs(data: Trajectories, path: Path, *, late: bool) -> Trajectories:
    """An edge's step is the one that it starts from or, if `late`, the one that it produces."""
    table, keys = read_keyed(path, _KEYS, Reading(), data.reading)
    codes, names = names_in(table, keys[0])
    episode = np.array([-1 if i is None else i for i in positions(list(names), data.episodes)])[
        codes
    ]
    table.refuse(episode < 0, keys[0], f"{data.source} has no such episode.")

    times = table.complete(keys[1])
    source, target = (_entity(table, key, data, episode) for key in keys[2:])
    step, is_unused, parts = np.zeros_like(episode), np.zeros(len(episode), bool), []
    for part, places in zip(data.parts, data.places, strict=True):
        own = np.isin(episode, places)
        within = np.searchsorted(places, episode[own])
        step[own] = steps_at(part.steps, within, times[own])
        table.refuse(step < 0, keys[1], f"That episode of {data.source} has no such step.")
        count, length, size, _ = part.states.shape
        graphs = np.zeros((count, length, size, size), bool)
        graphs[within, step[own], source[own], target[own]] = (source != target)[own]
        last = length - 1 - np.asarray(part.present.any(2))[:, ::-1].argmax(1)
        is_unused[own] = step[own] == (0 if late else last[within])
        parts.append(replace(part, graphs=graphs[:, 1:] if late else graphs[:, :-1]))
    lost = np.flatnonzero(is_unused & (source != target))
    notes = [
        f"{table.place(row)}: {len(lost)} edge(s) at an episode's {'first' if late else 'last'} "
        f"step are not used. Check --timing {'start' if late else 'end'}."
        for row in lost[:1]
    ]
    return data.with_parts(parts).changed(warnings=(*data.warnings, *notes))


def _entity(table: Table, column: str, data: Trajectories, episode: np.ndarray) -> np.ndarray:
    codes, names = names_in(table, column)
    keys = np.vectorize(name_key, otypes=[str])
    matches = keys(data.entities)[episode] == keys(names)[codes, None]
    table.refuse(~matches.any(1), column, f"That episode of {data.source} has no such entity.")
    return matches.argmax(1)


def graph_table(data: Trajectories) -> pd.DataFrame:
    episode, step, source, target = np.nonzero(np.asarray(data.graphs))
    ends = data.entities[episode, source], data.entities[episode, target]
    columns = data.episodes[episode], data.steps[episode, step], *ends
    return pd.DataFrame(dict(zip(_KEYS, columns, strict=True)))
