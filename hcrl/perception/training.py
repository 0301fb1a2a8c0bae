"""Training the slots on the videos' labels, and then the reader on the grammar's sentences."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict
from tqdm.auto import tqdm

from hcrl.core.errors import InputError
from hcrl.core.storage import Location, digest
from hcrl.data.names import listed, name_key
from hcrl.data.worlds.entities.video import CHARGES
from hcrl.perception import backbones, corpus
from hcrl.perception.caching import Arrays, cached
from hcrl.perception.engine import LOADERS, Engine, inputs_of
from hcrl.perception.reader import Read, Reader
from hcrl.perception.sight import Sight, padded
from hcrl.training.loop import HEALTHY, Metrics, PyTree, minimise, train
from hcrl.training.monitor import Monitor
from hcrl.training.optimisers import adamw

_SENTENCES_A_FILE, _DECAY, _MATCH_WEIGHT = 1000, 0.05, 3.0
_SHAPING = ("width", "batch_size", "learning_rate", "final_rate", "clip")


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
    data = *inputs_of(sights, scale), labels
    return _fit(engine, cache, progress, "slots", *_slot_task(engine), data)


def train_reader(
    engine: Engine, sights: Sequence[Sight], cache: Location | None, progress: bool
) -> Engine:
    """Each sentence is paired with a video, and its phrases are matched with the whole batch's."""
    (data, table), labels = _sentences(engine, cache, progress), _labels(sights)[1]
    videos = np.arange(engine.config.sentences) % len(labels)
    offsets = np.cumsum([0, *map(len, engine.values)])[:-1]
    data["labels"] = np.where(labels < 0, -1, labels + offsets)[videos]
    slots = engine.look(sights)[0][:, videos]
    return _fit(engine, cache, progress, "reader", *_reader_task(engine, table), data, slots)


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
    init: Any,
    loss: Any,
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


def _slot_task(engine: Engine) -> tuple[Any, Any, int]:
    slots = engine.slots

    def init(key: jax.Array, batch: PyTree) -> PyTree:
        return slots.init(key, batch[0][0], batch[1][0])

    def loss(params: PyTree, batch: PyTree, key: jax.Array) -> tuple[jax.Array, Metrics]:
        def one(cells: jax.Array, cover: jax.Array, key: jax.Array) -> Any:
            return slots.apply(params, cells, cover, True, rngs=key)[1]

        cells, cover, labels = batch
        logits = jax.vmap(one)(cells, cover, jax.random.split(key, len(cells)))
        return jnp.array(list(map(_cross_entropy, logits, jnp.moveaxis(labels, -1, 0)))).sum(), {}

    return init, loss, engine.config.slot_steps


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


def _reader_task(engine: Engine, table: np.ndarray) -> tuple[Any, Any, int]:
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
        parts = {
            "roles": _cross_entropy(read.roles, own["roles"]),
            "classes": jnp.array(list(map(_cross_entropy, read.classes, own["classes"].T))).mean(),
            "matches": _MATCH_WEIGHT
            * _mean(errors, own["refers"][..., None] & (objects[:, 0] >= 0)),
        }
        return jnp.array(list(parts.values())).sum(), parts

    return init, loss, engine.config.reader_steps
