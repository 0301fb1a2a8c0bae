"""Training levels, test sets and counterfactual twins of one generated system."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings
from hcrl.core.storage import Location
from hcrl.data.sequences import Sequences, Triplets
from hcrl.data.worlds.config import resolve
from hcrl.data.worlds.folder import check_folder, description_of, write_folder
from hcrl.data.worlds.layouts import file_writers
from hcrl.data.worlds.rollouts import Markov
from hcrl.data.worlds.system import System, build_system


@dataclass(frozen=True, eq=False)
class Benchmark:
    """One sequence a level, coarse to fine, and test sets, all of the same system."""

    levels: tuple[Sequences, ...]
    test: Sequences
    triplets: Triplets
    system: System

    @property
    def graph(self) -> np.ndarray:
        """`graph[i, j]` is true if variable i is a parent of variable j one step later."""
        return self.system.graph

    @property
    def config(self) -> ConfigDict:
        return self.system.config

    def twins(
        self,
        do: Mapping[str, float],
        step: int,
        stop: int | None = None,
        *,
        level: int | None = None,
        seed: int | None = None,
        frames: int | None = None,
    ) -> tuple[Sequences, Sequences]:
        """A factual sequence and its counterfactual, with the same noise and the same targets.

        Args:
            do: the values that variables are set to, by name. They are flagged as targets.
            step: the row in which they are set.
            stop: hold them up to, but not including, this row; by default they are set once.
            level: whose targets the sequence has, counting from 1; the last by default.
            seed: the sequence's `sample_seed`; by default that of `levels`.
            frames: the sequence's length; by default that of the level.
        """
        level = _whole("level", level, len(self.levels), 1, len(self.levels))
        seed = _whole("seed", seed, self.config.sample_seed, 0)
        frames = _whole("frames", frames, self.config.frames[level - 1], 2)
        step = _whole("step", step, None, 0, frames - 1)
        stop = _whole("stop", stop, step + 1, step + 1, frames)
        forced = self.system.unforced(frames)
        forced[step:stop] = _forced_row(do, self.system.process)
        factual = self.system.sequence(level, seed, self.system.unforced(frames))
        return factual, self.system.sequence(level, seed, forced)


def generate_sequences(world: str, settings: Settings, out: Location | None = None) -> Benchmark:
    """`generate` for a world of sequences."""
    config = resolve(world, settings)
    identity = description_of(world, config)
    if out is not None:
        check_folder(Path(out).expanduser(), identity)
    system, seed = build_system(world, config), config.sample_seed
    levels = tuple(
        system.sequence(level, seed, system.unforced(frames))
        for level, frames in enumerate(config.frames, 1)
    )
    benchmark = Benchmark(levels, system.independent(seed), system.triplets(seed), system)
    if out is not None:
        writers = file_writers(levels, benchmark.test, benchmark.triplets)
        graph = {"temporal_causal_graph": system.graph.astype(int).tolist()}
        write_folder(Path(out).expanduser(), identity | graph, writers)
    return benchmark


def _whole(name: str, value: Any, default: int | None, low: int, high: float = np.inf) -> int:
    value = default if value is None else value
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        bounds = f"of at least {low}" if high == np.inf else f"from {low} to {high}"
        raise InputError(f"The twins' {name} is {value!r}, but must be a whole number {bounds}.")
    return int(value)


def _forced_row(do: Mapping[str, float], process: Markov) -> list[float]:
    names = process.names
    for name, value in do.items():
        if name not in names:
            raise InputError(f"There is no variable {name!r}. Choose from: {', '.join(names)}.")
        process.check(name, value)
    return [do.get(name, np.nan) for name in names]
