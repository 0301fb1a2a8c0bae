"""Every cell of the experiments on both halves. Each is kept as soon as it has run."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from experiments import store
from experiments.joined import counterfactuals, planning, structure, trust
from experiments.joined.systems import TEAPOT, TUNNEL, UNEQUAL, VORONOI, settings_of
from hcrl.structural.config import make_config
from hcrl.training.devices import release_programs

FILE, COMMAND = "joined.csv", "make table NAME=joined"
Cell = Callable[[str, Path], pd.DataFrame]
_SETTINGS = {
    counterfactuals.__name__: counterfactuals.SETTINGS,
    planning.__name__: planning.SIZES,
    trust.__name__: trust.SETTINGS,
}


def cells() -> Iterator[tuple[str, dict[str, Cell]]]:
    """Each system, with what runs on it by name."""
    on_voronoi: dict[str, Cell] = {
        "graph": structure.graphs,
        "biscuit": structure.biscuit,
        "what if": counterfactuals.scores,
        **{f"quality: {name}": partial(trust.quality, name) for name in trust.RECIPES},
        **{f"fault: {name}": partial(trust.fault, name) for name in trust.FAULTS},
    }
    yield from ((system, on_voronoi) for system in VORONOI)
    yield TUNNEL, {"diagnosis": trust.tunnel}
    yield UNEQUAL, {p: partial(planning.curve, p) for p in (planning.ADVISED, planning.UNIFORM)}
    yield TEAPOT, {"what if": counterfactuals.scores}


def run(folder: Path, cache: Path, only: Sequence[str] = ()) -> None:
    for system, own in cells():
        for name, cell in own.items():
            module = getattr(cell, "func", cell).__module__
            settings = settings_of(system) | {"cell": _SETTINGS.get(module)}
            settings |= {"graph": make_config()} if name in ("graph", "what if") else {}
            store.retire(folder / FILE, settings, setting=system, method=name)
        for name in store.missing(folder / FILE, system, own, only):
            logging.getLogger("hcrl").info("%s / %s", system, name)
            lines = own[name](system, cache).assign(setting=system, method=name)
            store.record(folder / FILE, lines, COMMAND)
        release_programs()
