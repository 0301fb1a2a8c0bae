"""Running a sweep: each host trains its cells in waves, and each wave is one vmapped run."""

import json
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import pandas as pd
from etils import epath
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.storage import Location, as_path, digest, write_json
from hcrl.runs.folder import is_unused
from hcrl.runs.format import damage_check
from hcrl.sweeps.cells import Cell, by_program, fingerprint, share
from hcrl.sweeps.experiment import changed, method_of
from hcrl.sweeps.results import CELLS, Record, finished_cells, tidy, write_results
from hcrl.training.devices import hardware, release_programs

_MARK = "sweep.json"
_POLL_SECONDS = 2
_log = logging.getLogger("hcrl")


def run_sweep(
    configs: Sequence[ConfigDict], out: Location, *, name: str = "sweep", command: str = ""
) -> pd.DataFrame:
    """Train and score the cells that `out` lacks, and return all results as a tidy table."""
    folder, configs = as_path(out), [changed(config) for config in configs]
    if not is_unused(folder) and not (folder / _MARK).exists():
        raise InputError(f"{folder} exists and is not a sweep. Choose a new or empty --out.")
    with damage_check(mark := folder / _MARK):
        source = _Source(json.loads(mark.read_bytes()).get("files", {}) if mark.exists() else {})
    listed = [Cell(c, seed, own) for c in configs for own in [source.mark(c)] for seed in c.seeds]
    cells = list({cell.name: cell for cell in listed}.values())
    write_json(mark, {"format_version": 1, "kind": "sweep", "files": source.first})

    done, mine = finished_cells(folder), share(cells, jax.process_index(), jax.process_count())
    missing = [cell for cell in mine if cell.name not in done]
    _log.info(
        "%d cell(s) to train here, and %d finished before.", len(missing), len(mine) - len(missing)
    )
    labels = {"table": name, "command": command, "hardware": hardware()}
    for group in by_program(missing):
        _train_in_waves(group, source.data(group[0].config), folder, labels)
        release_programs()

    records = _await(cells, folder)
    results = tidy([*(records.pop(cell.name) for cell in cells), *records.values()])
    if jax.process_index() == 0:
        write_results(folder, results)
    return results


@dataclass
class _Source:
    """Loads a config's data, and keeps the latest, which the next config often shares.

    Attributes:
        first: for each digest of the main arrays, that of all else in the first files to have it.
    """

    first: dict[str, str]
    latest: dict[str, Any] = field(default_factory=dict)

    def data(self, config: ConfigDict) -> Any:
        key = fingerprint([config.world, config.data.to_dict(), config.get("score_triplets")])
        if key not in self.latest:
            self.latest.clear()
            self.latest[key] = method_of(config.world).load(config)
        return self.latest[key]

    def mark(self, config: ConfigDict) -> str:
        """What tells that a config's files have changed. Its settings decide a generated world."""
        if not (marks := method_of(config.world).marks(config, lambda: self.data(config))):
            return ""
        return marks[0] if self.first.setdefault(*marks) == marks[1] else digest(marks)


def _train_in_waves(cells: list[Cell], data: Any, folder: epath.Path, labels: Record) -> None:
    """Halve the waves if a device runs out of memory all the same."""
    size = method_of(cells[0].config.world).wave_size(cells[0].config, data)
    while cells:
        wave = cells[:size]
        try:
            _train_wave(wave, data, folder, labels)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error) or len(wave) == 1:
                raise
            size = len(wave) // 2
            _log.warning("%d seeds do not fit in memory; trying %d.", len(wave), size)
        else:
            cells = cells[len(wave) :]


def _train_wave(wave: list[Cell], data: Any, folder: epath.Path, labels: Record) -> None:
    path = f"waves/{fingerprint([cell.name for cell in wave])}"
    name, metrics = method_of(wave[0].config.world).train_wave(wave, data, folder, folder / path)
    records = {
        cell.name: {
            **labels,
            "method": name,
            "scale": cell.config.scale,
            "seed": cell.seed,
            "settings": cell.settings,
            "run": path,
            "position": i,
            "metrics": {name: values[i] for name, values in metrics.items()},
        }
        for i, cell in enumerate(wave)
    }
    write_json(folder / path / CELLS, records)


def _await(cells: Sequence[Cell], folder: epath.Path) -> dict[str, Record]:
    """Wait for the other hosts. If one of them dies, `jax.distributed` ends this one too."""
    names, told = {cell.name for cell in cells}, False
    while waiting := names - (records := finished_cells(folder)).keys():
        if not told:
            _log.info(
                "Waiting for %d cell(s) of other hosts to appear in %s.", len(waiting), folder
            )
        told = True
        time.sleep(_POLL_SECONDS)
    return records
