"""`fit_perception`: see the videos, train the slots and the reader, and then the dynamics."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict
from tqdm.auto import tqdm

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings, flatten
from hcrl.core.storage import Location, as_path, digest
from hcrl.data.io.files import file_errors
from hcrl.data.names import listed, name_key, natural_key
from hcrl.data.worlds.entities.video import CHARGES, Video, load_video
from hcrl.dcnet.fitting import dynamics_work, warn_of_shortfalls
from hcrl.perception import backbones, corpus
from hcrl.perception.backbones import Arrays, cached, load_distilbert, load_resnet
from hcrl.perception.config import make_config
from hcrl.perception.reader import Read, Reader
from hcrl.perception.run import LOADERS, MANIFEST, STORAGE, Engine, Perception, inputs_of
from hcrl.perception.sight import Sight, frames_a_step, padded, see
from hcrl.runs.folder import check_same, holds_a_run
from hcrl.runs.format import damage_check, read_manifest
from hcrl.runs.requests import Request, settings_request
from hcrl.runs.resuming import Work, resumable
from hcrl.runs.seeds import check_seeds
from hcrl.training.loop import HEALTHY, Metrics, PyTree, minimise, train
from hcrl.training.monitor import Monitor
from hcrl.training.optimisers import adamw

_SENTENCES_A_FILE, _DECAY, _MATCH_WEIGHT = 1000, 0.05, 3.0
_SHAPING = ("width", "batch_size", "learning_rate", "final_rate", "clip")


def fit_perception(
    videos: Iterable[Video] | Location,
    *,
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    cache: Location | None = None,
    progress: bool = True,
) -> Perception:
    """Learn from labelled videos what their objects are called, and how they act on each other.

    Args:
        videos: these, one at a time, or a folder of their .npz files.
        out: a folder to keep the run in. It is also a run of `fit_dynamics`.
        seeds: how many, counted from 0, or which.
        settings: changes to the defaults, such as `{"step": 0.08, "dynamics.steps": 4000}`.
        cache: a folder for the frozen networks' features and the finished stages. With it and
            `out`, the same call resumes where it was interrupted.
        progress: whether to show progress bars.

    Returns:
        A run for `ask` and `ground`, which also serves wherever a `Dynamics` does.

    Example:
        >>> run = perception.fit_perception("films/train", out="runs/films")
    """
    config, seeds = make_config(settings), check_seeds(seeds)
    request: Request = settings_request(config) | {"seeds": seeds}
    del request["dynamics"]["checkpoint_seconds"]
    _check_out(out, request)
    videos = _in_folder(videos) if isinstance(videos, str | os.PathLike) else videos
    resnet, sights = load_resnet(config.resnet), []
    load_distilbert(config.distilbert)
    for video in tqdm(videos, "videos", unit="video", disable=not progress, mininterval=2):
        check_labels(video.labels, video.source)
        frames_a_step(video.rate, config.step, video.source)
        sights.append(see(video, resnet, cache))
    if not sights:
        raise InputError("There is no video to learn from.")
    labels = digest(each.labels for each in sights)
    _check_out(out, request | {"labels": labels})
    engine = train_slots(sights, seeds, config, cache, progress)
    engine = train_reader(engine, sights, cache, progress)
    dynamics = dynamics_work(engine.states(sights), seeds, config.dynamics)

    def seen() -> Request:
        return {"videos": digest(each.cells for each in sights)}

    work = Work(
        storage=STORAGE,
        train=lambda monitor: Perception.of(dynamics.train(monitor), engine, labels),
        request=lambda: dynamics.request() | seen(),
        assumed=lambda: dynamics.assumed() | seen(),
        checkpoint_seconds=dynamics.checkpoint_seconds,
    )
    run = resumable(work, out, "dynamics" if progress else None)
    warn_of_shortfalls(run)
    return run


def _in_folder(location: Location) -> Iterator[Video]:
    folder = Path(location).expanduser()
    with file_errors(folder):
        files = [file for file in folder.iterdir() if file.suffix == ".npz"]
    if not files:
        raise InputError(
            f"{folder} holds no .npz video. Name a folder such as `hcrl film`'s train."
        )
    return map(load_video, sorted(files, key=lambda file: natural_key(file.name)))


def _check_out(out: Location | None, request: Request) -> None:
    """Refuse now a folder whose engine is of another request, and not after minutes of work."""
    if out is not None and holds_a_run(folder := as_path(out)) and (folder / MANIFEST).exists():
        own = read_manifest(folder, MANIFEST)
        with damage_check(folder / MANIFEST):
            held, wanted = dict(flatten(own["config"])) | own, dict(flatten(request))
        check_same(folder, {key: held[key] for key in wanted if key in held}, wanted, wanted)


def train_slots(
    sights: Sequence[Sight],
    seeds: tuple[int, ...],
    config: ConfigDict,
    cache: Location | None,
    progress: bool,
) -> Engine:
    """An engine that gives states, but cannot read yet. `cache` keeps the finished stage."""
    values, labels = _labels(sights)
    rows = np.concatenate([each.cells.reshape(-1, each.cells.shape[-1]) for each in sights[:200]])
    deviation = rows.std(0, dtype="f4")
    scale = {"mean": rows.mean(0, dtype="f4"), "deviation": deviation + deviation.mean() / 4}
    fingerprints = {name: load(config[name]).fingerprint for name, load in LOADERS.items()}
    engine = Engine(seeds, config, values, corpus.lexicon(values), fingerprints, {"cells": scale})
    slots = engine.slots

    def init(key: jax.Array, batch: PyTree) -> PyTree:
        return slots.init(key, batch[0][0], batch[1][0])

    def loss(params: PyTree, batch: PyTree, key: jax.Array) -> tuple[jax.Array, Metrics]:
        def one(cells: jax.Array, cover: jax.Array, key: jax.Array) -> Any:
            return slots.apply(params, cells, cover, True, rngs=key)[1]

        cells, cover, labels = batch
        logits = jax.vmap(one)(cells, cover, jax.random.split(key, len(cells)))
        return jnp.array(list(map(_cross_entropy, logits, jnp.moveaxis(labels, -1, 0)))).sum(), {}

    data = *inputs_of(sights, scale), labels
    return _fit(engine, cache, progress, "slots", init, loss, config.slot_steps, data)


def train_reader(
    engine: Engine, sights: Sequence[Sight], cache: Location | None, progress: bool
) -> Engine:
    """Each sentence is paired with a video, and its phrases are matched with the whole batch's."""
    (data, table), labels = _sentences(engine, cache, progress), _labels(sights)[1]
    videos = np.arange(engine.config.sentences) % len(labels)
    offsets = np.cumsum([0, *map(len, engine.values)])[:-1]
    data["labels"] = np.where(labels < 0, -1, labels + offsets)[videos]
    reader = Reader(engine.config.width)

    def inputs(batch: PyTree) -> tuple[jax.Array, ...]:
        own, slots = batch
        alone = jnp.asarray(table)[own["words"]]
        return alone, own["states"], own["words"] >= 0, slots, own["roles"]

    def init(key: jax.Array, batch: PyTree) -> PyTree:
        return reader.init(key, *(each[0] for each in inputs(batch)))

    def loss(params: PyTree, batch: PyTree, key: jax.Array) -> tuple[jax.Array, Metrics]:
        own, keys = batch[0], jax.random.split(key, engine.config.batch_size)
        apply = jax.vmap(lambda key, *each: reader.apply(params, *each, rngs=key))
        read: Read = apply(keys, *inputs(batch))  # type: ignore[assignment]
        objects = own["labels"].reshape(-1, len(engine.values))
        matches = read.queries @ read.keys.reshape(len(objects), -1).T
        errors = optax.sigmoid_binary_cross_entropy(matches, own["fits"][..., objects].all(-1))
        counted = own["refers"][..., None] & (objects[:, 0] >= 0)
        parts = {
            "roles": _cross_entropy(read.roles, own["roles"]),
            "classes": jnp.array(list(map(_cross_entropy, read.classes, own["classes"].T))).mean(),
            "matches": _MATCH_WEIGHT * _mean(errors, counted),
        }
        return jnp.array(list(parts.values())).sum(), parts

    slots, steps = engine.look(sights)[0][:, videos], engine.config.reader_steps
    return _fit(engine, cache, progress, "reader", init, loss, steps, data, slots)


def check_labels(labels: np.ndarray | None, source: str) -> np.ndarray:
    if labels is None:
        raise InputError(
            f"{source} has no labels. Training needs each object's colour, shape and charge."
        )
    labels = np.vectorize(name_key)(labels)
    if not np.isin(labels[:, 2], list(CHARGES)).all() or not np.char.isalpha(labels).all():
        raise InputError(
            f"{source}: each label must be one word, and the last of an object's one of "
            f"{listed(CHARGES)}."
        )
    return labels


def _labels(sights: Sequence[Sight]) -> tuple[list[list[str]], np.ndarray]:
    """Each attribute's values, and the labels [video, object, attribute] by them, or -1."""
    words = [check_labels(each.labels, each.source) for each in sights]
    values = [np.unique(column) for column in np.concatenate(words).T]
    labels = [np.stack(list(map(np.searchsorted, values, each.T)), 1) for each in words]
    return [each.tolist() for each in values], padded(labels, -1)


def _cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """The mean over the labels that are not -1."""
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels.clip(0))
    return _mean(losses, labels >= 0)


def _mean(values: jax.Array, where: jax.Array) -> jax.Array:
    return (values * where).sum() / jnp.maximum(where.sum(), 1)


def _fit(
    engine: Engine,
    cache: Location | None,
    progress: bool,
    stage: str,
    init: Callable[[jax.Array, PyTree], PyTree],
    loss: Callable[[PyTree, PyTree, jax.Array], tuple[jax.Array, Metrics]],
    steps: int,
    data: PyTree,
    seed_data: PyTree = None,
) -> Engine:
    config = engine.config

    def name() -> str:
        settings = [config[key] for key in _SHAPING]
        request = repr((version("hcrl"), engine.seeds, steps, settings))
        return f"{stage}-{digest([*jax.tree.leaves((data, seed_data)), np.array(request)])}"

    def make() -> Arrays:
        tx = adamw(config, steps, decay=lambda path: _DECAY * (path[-1] == "kernel"))
        sizes = {"steps": steps, "batch_size": config.batch_size, "seed_data": seed_data}
        monitor = Monitor(stage if progress else None)
        trainer = minimise(init, loss, tx)
        result = train(lambda _: trainer, data, engine.seeds, monitor=monitor, **sizes)
        if (result.diverged != HEALTHY).any():
            raise InputError(f"Training the {stage} diverged. Lower learning_rate.")
        return flatten_dict(result.state.params, sep="/")

    params = unflatten_dict(cached(cache, name, make), sep="/")
    return replace(engine, params=engine.params | {stage: params})


def _sentences(
    engine: Engine, cache: Location | None, progress: bool
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The corpus as arrays [sentence, ...], and the embeddings that its `words` index."""
    bert = engine.backbone("distilbert")
    drawn = corpus.sentences(engine.config.sentences, engine.values)
    texts = [each.words for each in drawn]
    vocabulary = sorted(set().union(*texts))
    words = padded([np.searchsorted(vocabulary, each) for each in texts], -1)

    def features(part: list[list[str]]) -> np.ndarray:
        joined = np.array([" ".join(each) for each in part])
        return cached(
            cache,
            lambda: f"words-{bert.fingerprint}-{digest([joined])}",
            lambda: {"states": backbones.in_context(bert, part, corpus.LENGTH)},
        )["states"][:, : words.shape[1]]

    starts = tqdm(range(0, len(texts), _SENTENCES_A_FILE), "sentences", disable=not progress)
    arrays = {
        "words": words,
        "states": np.concatenate([features(texts[i : i + _SENTENCES_A_FILE]) for i in starts]),
        "roles": padded([np.array(each.roles) for each in drawn], -1),
    }
    for name in ("classes", "fits", "refers"):
        arrays[name] = np.array([getattr(each, name) for each in drawn])
    return arrays, backbones.alone(bert, vocabulary)
