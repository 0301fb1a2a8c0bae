"""Experiments with HERCULES. Cells share their autoencoder, and real numbers are vmapped."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
from etils import epath
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.plugins import Part
from hcrl.core.settings import Declared, Setting
from hcrl.core.storage import digest
from hcrl.data import Sequences, Triplets, conform, load_triplets, read
from hcrl.data.io.files import read_levels
from hcrl.data.worlds.benchmark import generate_sequences
from hcrl.hercules import fitting
from hcrl.hercules.config import SETTINGS, declared_settings, make_config
from hcrl.hercules.evaluation import evaluate, per_seed
from hcrl.hercules.growing import INIT_ROWS
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.outcome import empty_notes, has_failed, is_empty
from hcrl.hercules.parts import choose_encoder, choose_kind, encoder_named
from hcrl.runs.scores import Scores, keep_scores
from hcrl.sweeps.cells import Cell, differing
from hcrl.sweeps.method import READING, Method, reading_of
from hcrl.sweeps.stages import pretrained
from hcrl.training.devices import memory_per_device

_FILES = {
    "levels": Setting(("",), "a path for each level, coarse to fine"),
    "test": Setting("", "data with true factors, to score on"),
    "triplets": Setting("", "triplets, for the triplet distance"),
}
_OWN = {
    "kind": Setting("", "the name of a kind of level; a sweep never chooses `icitris` by itself"),
    "score_triplets": Setting(False, "measure a generated world's triplet distance"),
}
_ALSO_DECIDING = "actions", "observation_names", "target_names", "factor_names", "factor_kinds"
# Guesses: the latents if they are left open, and the hidden layers that the backward pass keeps.
_ASSUMED_LATENTS, _KEPT = 32, 8


class Datasets(NamedTuple):
    levels: tuple[Sequences, ...]
    test: Sequences | None
    triplets: Triplets | None


def _settings(values: Mapping[str, Any], parts: Sequence[Part]) -> Declared:
    kind, encoder = choose_kind(values.get("kind"), parts), choose_encoder(None, parts, values)
    return {**_OWN, **declared_settings(kind, encoder)}


def model_config(config: ConfigDict) -> ConfigDict:
    """The part of an experiment's config that `fit` takes."""
    kind = choose_kind(config.kind, config.plugins)
    encoder = encoder_named(config.autoencoder.kind, config.plugins)
    return make_config(settings={key: config[key] for key in SETTINGS}, kind=kind, encoder=encoder)


def load_data(config: ConfigDict) -> Datasets:
    if config.world != "files":
        world = generate_sequences(config.world, config.data.to_dict())
        return Datasets(world.levels, world.test, world.triplets if config.score_triplets else None)
    paths, test, triplets = (config.data[key] for key in _FILES)
    if not paths:
        raise InputError("The config names no data. Set data.levels to one path for each level.")
    levels, truth = read_levels(paths, reading_of(config.data)), None
    if test:
        truth = read(test, remembered=levels[-1].reading)
        truth = conform(truth, levels[0].observation_names, levels[0].shape)
        if truth.factors is None:
            raise InputError(f"{test} has no ground truth. Name its columns in data.factors.")
    return Datasets(tuple(levels), truth, load_triplets(triplets) if triplets else None)


def _marks(config: ConfigDict, load: Callable[[], Datasets]) -> tuple[str, str] | None:
    if config.world != "files":
        return None
    levels, test, triplets = load()
    # Refuse unusable files before any cell trains.
    fitting.plan_levels(levels, choose_kind(config.kind, config.plugins))
    sets = [*levels, *([test] if test else [])]
    main = digest(x for d in sets for x in (d.observations, d.targets, d.episodes, d.factors))
    others = [getattr(d, name) for d in sets for name in _ALSO_DECIDING]
    if triplets:
        others += triplets.observations, triplets.factors, triplets.from_second
    return main, digest(others)


def _fit(config: ConfigDict, data: Datasets, out: epath.Path) -> Run:
    parts = {"kind": config.kind, "plugins": config.plugins, "settings": model_config(config)}
    return fitting.fit(data.levels, out=out, seeds=config.seeds, **parts)


def _score(run: Run, data: Datasets) -> list[Scores]:
    if data.test is None:
        return []
    coarser = [evaluate(run, data.test, number) for number in range(1, len(run.levels))]
    return [*coarser, evaluate(run, data.test, triplets=data.triplets)]


def wave_size(config: ConfigDict, levels: Sequence[Sequences]) -> int:
    """The config's `wave`, or as many seeds as fit in half of the devices' memory."""
    autoencoder, level = config.autoencoder, config.level
    latents, rows = autoencoder.latents or _ASSUMED_LATENTS, max(map(len, levels))
    passes = max(len(data.target_names) for data in levels) + 1 if level.prior == "made" else 2
    units = latents * (2 * level.flow_layers * level.flow_units + passes * level.prior_units)
    values = _KEPT * max(level.batch_size * level.draws, min(rows, INIT_ROWS) // 4) * units
    if not autoencoder.shared:
        count = encoder_named(autoencoder.kind, config.plugins).activations
        own = count(autoencoder, levels[0].shape) if count else 0
        values = max(values + 2 * rows * latents, _KEPT * own)
    each = memory_per_device() // 2 // (4 * values)
    return config.wave or (jax.local_device_count() * each or 1)


def _train_wave(
    wave: list[Cell], data: Datasets, sweep: epath.Path, out: epath.Path
) -> tuple[str, dict[str, list]]:
    own, seeds = wave[0].config, tuple(cell.seed for cell in wave)
    config, encoder = model_config(own), encoder_named(own.autoencoder.kind, own.plugins)
    plans = fitting.plan_levels(data.levels, choose_kind(own.kind, own.plugins))
    swept = differing([cell.settings for cell in wave])
    varied = {key.removeprefix("level."): values for key, values in swept.items()}
    base = pretrained(config, seeds, plans[0], sweep / "autoencoders", encoder)
    run = fitting.Job(config, seeds, plans, replace(base, varied=varied)).run(out, progress=True)
    for note in empty_notes(run):
        logging.getLogger("hcrl").warning(note)

    flags = {"diverged": run.has_diverged, "failed": has_failed(run)}
    metrics = {name: seeds.astype(float).tolist() for name, seeds in flags.items()}
    if (loss := run.levels[-1].history.get("loss")) is not None:
        metrics["loss"] = loss[:, -max(1, loss.shape[1] // 20) :].mean(1).tolist()
    if data.test:
        scores = evaluate(run, data.test, triplets=None if is_empty(run).all() else data.triplets)
        keep_scores(out, scores)
        metrics = per_seed(scores) | metrics
    return own.kind or ("hercules" if len(plans) > 1 else "citris"), metrics


HIERARCHIES = Method(
    files={**_FILES, **READING},
    settings=_settings,
    load=load_data,
    marks=_marks,
    fit=_fit,
    score=_score,
    wave_size=lambda config, data: wave_size(config, data.levels),
    train_wave=_train_wave,
)
