"""A run that answers from video: its engine of slots and reader, and its folder.

The folder is a dynamics run's, with two more files.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict
from scipy.special import softmax

from hcrl.core.errors import InputError
from hcrl.core.plugins import Plugin
from hcrl.core.settings import Settings
from hcrl.core.storage import Location, as_path, write_json
from hcrl.data.names import listed
from hcrl.data.trajectories import Trajectories
from hcrl.data.worlds.entities.video import CHARGES
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.storage import STORAGE as DYNAMICS
from hcrl.perception import backbones
from hcrl.perception.backbones import Backbone
from hcrl.perception.config import make_config
from hcrl.perception.reader import Read, Reader
from hcrl.perception.sight import Sight, padded, trajectories
from hcrl.perception.slots import Slots
from hcrl.perception.words import LONGEST
from hcrl.runs.format import (
    FORMAT_VERSION,
    Manifest,
    Storage,
    damage_check,
    finished_manifest,
    read_manifest,
    read_tree,
)
from hcrl.training.devices import exact_jit

LOADERS = {"resnet": backbones.load_resnet, "distilbert": backbones.load_distilbert}
_VIDEOS_AT_ONCE = 100
MANIFEST, _ARRAYS = "perception.json", "perception.npz"


@dataclass(frozen=True, eq=False)
class Engine:
    """The paper's perception engine.

    Attributes:
        values: the colours, shapes and charges that the labels had.
        lexicon: the words that each meaning may be put in.
        fingerprints: of the frozen networks that it was trained on.
        params: of the "slots" and the "reader", with a leading seed axis, and the "cells"' scale.
    """

    seeds: tuple[int, ...]
    config: ConfigDict
    values: list[list[str]]
    lexicon: dict[str, list[str]]
    fingerprints: dict[str, str]
    params: dict[str, Any]

    @property
    def slots(self) -> Slots:
        return Slots(self.config.width, tuple(map(len, self.values)))

    def backbone(self, name: str) -> Backbone:
        if (found := LOADERS[name](self.config[name])).fingerprint != self.fingerprints[name]:
            raise InputError(
                f"{self.config[name]} has other weights than the run was trained on. "
                f"Set {name} to a folder that holds those."
            )
        return found

    def chosen(self, seed: int | None) -> list[int]:
        """The place of one seed, or of all."""
        if seed is not None and seed not in self.seeds:
            raise InputError(f"The run has no seed {seed}. Choose from: {listed(self.seeds)}.")
        return list(range(len(self.seeds))) if seed is None else [self.seeds.index(seed)]

    def look(self, sights: Sequence[Sight]) -> tuple[np.ndarray, list[np.ndarray]]:
        """Slots [seed, video, object, width], and the probabilities of each attribute's values."""
        program = _over_seeds(self.slots)
        cells, cover = inputs_of(sights, self.params["cells"])
        pieces = (slice(i, i + _VIDEOS_AT_ONCE) for i in range(0, len(sights), _VIDEOS_AT_ONCE))
        parts = [program(self.params["slots"], cells[each], cover[each]) for each in pieces]
        slots, logits = jax.tree.map(lambda *each: np.concatenate(each, 1), *parts)
        return slots, [softmax(each, -1) for each in logits]

    def states(self, sights: Sequence[Sight]) -> Trajectories:
        """The measured paths and sizes, and the charges that the seeds find likeliest together."""
        likeliest = self.look(sights)[1][2].mean(0).argmax(-1)
        charges = np.array([CHARGES[word] for word in self.values[2]])[likeliest]
        return trajectories(sights, charges, self.config.step)

    def read(self, words: Sequence[str], slots: np.ndarray) -> Read:
        """Leaves [seed, ...], for one sentence and one video's slots [seed, object, width]."""
        bert, is_word = self.backbone("distilbert"), np.arange(LONGEST) < len(words)
        alone = np.pad(backbones.alone(bert, words), ((0, LONGEST - len(words)), (0, 0)))
        inputs = alone, backbones.in_context(bert, [words], LONGEST)[0], is_word
        read = _reading(self.config.width)(self.params["reader"], *inputs, slots)
        return jax.tree.map(np.asarray, read)


def inputs_of(sights: Sequence[Sight], scale: dict[str, np.ndarray]) -> tuple[np.ndarray, ...]:
    """Standardised cells and their cover, padded to the largest scene."""
    cells = [((each.cells - scale["mean"]) / scale["deviation"]).astype("f2") for each in sights]
    return padded(cells), padded([each.cover for each in sights])


@cache
def _over_seeds(slots: Slots) -> Any:
    return exact_jit(jax.vmap(jax.vmap(slots.apply, (None, 0, 0)), (0, None, None)))


@cache
def _reading(width: int) -> Any:
    return exact_jit(jax.vmap(Reader(width).apply, (0, None, None, None, 0)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Perception(Dynamics):
    """What `fit_perception` returns: the dynamics of what it saw, with the engine that saw it.

    It serves wherever a `Dynamics` does.

    Attributes:
        labels: a fingerprint of the labels that it learnt from.
    """

    engine: Engine
    labels: str

    @classmethod
    def of(cls, dynamics: Dynamics, engine: Engine, labels: str) -> "Perception":
        """`dynamics` with an engine."""
        own = {field.name: getattr(dynamics, field.name) for field in fields(Dynamics)}
        return cls(**own, engine=engine, labels=labels)


def restore(
    path: Location, settings: Settings | None = None, *, plugins: Sequence[Plugin] = ()
) -> Perception:
    """Open a run of `fit_perception`, whose frozen networks may have moved.

    Args:
        path: the run's folder.
        settings: where `resnet` and `distilbert` are now.
        plugins: as in `hcrl.restore`.

    Returns:
        The run, as `hcrl.restore` gives it.

    Example:
        >>> run = perception.restore("runs/films", {"resnet": "weights/resnet18"})
    """
    if fixed := set(settings or {}) - set(LOADERS):
        raise InputError(f"A trained run's {min(fixed)} is fixed. Set only resnet or distilbert.")
    with damage_check(folder := as_path(path)):
        run = _read(folder, finished_manifest(folder), plugins)
    config = make_config(run.engine.config.to_dict() | dict(settings or {}))
    return replace(run, engine=replace(run.engine, config=config))


def _write_engine(folder: epath.Path, run: Perception) -> None:
    engine = run.engine
    description = {
        "format_version": FORMAT_VERSION,
        "config": engine.config.to_dict(),
        "seeds": engine.seeds,
        "values": engine.values,
        "lexicon": engine.lexicon,
        "fingerprints": engine.fingerprints,
        "labels": run.labels,
    }
    write_json(folder / MANIFEST, description)


def _read(folder: epath.Path, manifest: Manifest, plugins: Sequence[Plugin]) -> Perception:
    if not (folder / MANIFEST).exists():
        raise InputError(f"{folder} has learnt from no video. Give the --out of `hcrl watch`.")
    own = read_manifest(folder, MANIFEST)
    engine = Engine(
        seeds=tuple(own["seeds"]),
        config=make_config(own["config"]),
        values=own["values"],
        lexicon=own["lexicon"],
        fingerprints=own["fingerprints"],
        params=read_tree(folder / _ARRAYS),
    )
    return Perception.of(DYNAMICS.read(folder, manifest, plugins), engine, own.get("labels", ""))


STORAGE = Storage[Perception](
    kind=DYNAMICS.kind,
    arrays=lambda run: DYNAMICS.arrays(run) | {_ARRAYS: run.engine.params},
    describe=DYNAMICS.describe,
    read=_read,
    write_more=_write_engine,
    marker=MANIFEST,
)
