"""Running a sweep: each host trains its cells in waves, and each wave is one vmapped run."""

import json
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import jax
import pandas as pd
from etils import epath
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.storage import Location, as_path, digest, write_json
from hcrl.hercules.evaluation import evaluate, per_seed
from hcrl.hercules.fitting import Job, plan_levels
from hcrl.hercules.growing import Plan
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.outcome import empty_notes, has_failed, is_empty
from hcrl.runs.folder import is_unused
from hcrl.runs.format import damage_check
from hcrl.runs.scores import keep_scores
from hcrl.sweeps.cells import Cell, by_program, differing, fingerprint, share
from hcrl.sweeps.experiment import Datasets, load_data, model_config
from hcrl.sweeps.memory import wave_size
from hcrl.sweeps.results import CELLS, Record, finished_cells, tidy, write_results
from hcrl.sweeps.stages import pretrained
from hcrl.training.devices import hardware, release_programs

_MARK = "sweep.json"
_POLL_SECONDS = 2
_ALSO_DECIDING = "actions", "observation_names", "target_names", "factor_names", "factor_kinds"
_log = logging.getLogger("hcrl")


def run_sweep(
    configs: Sequence[ConfigDict], out: Location, *, name: str = "sweep", command: str = ""
) -> pd.DataFrame:
    """Train and score the cells that `out` lacks, and return all results as a tidy table."""
    folder = as_path(out)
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
    latest: dict[str, Datasets] = field(default_factory=dict)

    def data(self, config: ConfigDict) -> Datasets:
        key = fingerprint([config.world, config.data.to_dict(), config.score_triplets])
        if key not in self.latest:
            self.latest.clear()
            self.latest[key] = load_data(config)
        return self.latest[key]

    def mark(self, config: ConfigDict) -> str:
        """What tells that a config's files have changed. Its settings decide a generated world."""
        if config.world != "files":
            return ""
        levels, test, triplets = self.data(config)
        plan_levels(levels)  # Refuse unusable files before any cell trains.
        sets = [*levels, *([test] if test else [])]
        main = digest(x for d in sets for x in (d.observations, d.targets, d.episodes, d.factors))
        others = [getattr(d, name) for d in sets for name in _ALSO_DECIDING]
        if triplets:
            others += triplets.observations, triplets.factors, triplets.from_second
        rest = digest(others)
        return main if self.first.setdefault(main, rest) == rest else digest([main, rest])


def _train_in_waves(cells: list[Cell], data: Datasets, folder: epath.Path, labels: Record) -> None:
    """Halve the waves if a device runs out of memory all the same."""
    plans, size = plan_levels(data.levels), wave_size(cells[0].config, data.levels)
    while cells:
        wave = cells[:size]
        try:
            _train_wave(wave, plans, data, folder, labels)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error) or len(wave) == 1:
                raise
            size = len(wave) // 2
            _log.warning("%d seeds do not fit in memory; trying %d.", len(wave), size)
        else:
            cells = cells[len(wave) :]


def _train_wave(
    wave: list[Cell], plans: list[Plan], data: Datasets, folder: epath.Path, labels: Record
) -> None:
    config, seeds = model_config(wave[0].config), tuple(cell.seed for cell in wave)
    swept = differing([cell.settings for cell in wave])
    varied = {key.removeprefix("level."): values for key, values in swept.items()}
    base = replace(pretrained(config, seeds, plans[0], folder / "autoencoders"), varied=varied)

    path = f"waves/{fingerprint([cell.name for cell in wave])}"
    run = Job(config, seeds, plans, base).run(folder / path, progress=True)
    for note in empty_notes(run):
        _log.warning(note)
    metrics = _training_metrics(run)
    if data.test:
        scores = evaluate(run, data.test, triplets=None if is_empty(run).all() else data.triplets)
        keep_scores(folder / path, scores)
        metrics = per_seed(scores) | metrics
    records = {
        cell.name: {
            **labels,
            "method": "hercules" if len(plans) > 1 else "citris",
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


def _training_metrics(run: Run) -> dict[str, list[float]]:
    flags = {"diverged": run.has_diverged, "failed": has_failed(run)}
    metrics = {name: seeds.astype(float).tolist() for name, seeds in flags.items()}
    if (loss := run.levels[-1].history.get("loss")) is not None:
        metrics["loss"] = loss[:, -max(1, loss.shape[1] // 20) :].mean(1).tolist()
    return metrics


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
