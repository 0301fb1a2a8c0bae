"""The trained slots and reader, with one set of parameters for each seed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from scipy.special import softmax

from hcrl.core.errors import InputError
from hcrl.data.names import listed
from hcrl.data.trajectories import Trajectories
from hcrl.data.worlds.entities.video import CHARGES
from hcrl.perception import backbones
from hcrl.perception.backbones import Backbone
from hcrl.perception.reader import Read, Reader
from hcrl.perception.sight import Sight, padded, trajectories
from hcrl.perception.slots import Slots
from hcrl.perception.words import LONGEST
from hcrl.training.devices import exact_jit

LOADERS = {"resnet": backbones.load_resnet, "distilbert": backbones.load_distilbert}
_VIDEOS_AT_ONCE = 100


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
