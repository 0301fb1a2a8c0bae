"""Training levels, test sets and counterfactual twins of one generated system, and their files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings
from hcrl.core.storage import Location
from hcrl.data.sequences import Sequences, Triplets
from hcrl.data.worlds.config import resolve
from hcrl.data.worlds.folder import Writer, check_folder, description_of, write_folder
from hcrl.data.worlds.process import Markov
from hcrl.data.worlds.system import System, build_system


@dataclass(frozen=True, eq=False)
class Benchmark:
    """What `generate` returns for a world of sequences. All of it comes from one causal system.

    Attributes:
        levels: a training sequence for each level, from coarse to fine.
        test: rows whose variables are independent, to score on.
        triplets: pairs of frames, each with a true mix of the two.
        system: the process and the observer that made them.
    """

    levels: tuple[Sequences, ...]
    test: Sequences
    triplets: Triplets
    system: System

    @property
    def graph(self) -> np.ndarray:
        """`graph[i, j]` is true if variable i is a parent of variable j one step later."""
        return self.system.graph

    @property
    def instantaneous_graph(self) -> np.ndarray:
        """Likewise for the parents within a step. It is acyclic, and by default has no edge."""
        return self.system.instantaneous_graph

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

        Returns:
            The factual sequence, and the counterfactual.

        Example:
            >>> factual, counterfactual = generate("sensors").twins({"c0": 1.0}, step=5)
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
        graph = {"temporal_causal_graph": system.graph.astype(int).tolist()}
        if system.instantaneous_graph.any():
            graph["causal_graph"] = system.instantaneous_graph.astype(int).tolist()
        write_folder(Path(out).expanduser(), identity | graph, _file_writers(benchmark))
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


def _file_writers(benchmark: Benchmark) -> dict[str, Writer]:
    """What writes each file, by its name: images in the CITRIS layout, readings as tables."""
    test, triplets = benchmark.test, benchmark.triplets
    writers: dict[str, Writer] = {}
    stems = {f"level_{number}": level for number, level in enumerate(benchmark.levels, 1)}
    for stem, data in (stems | {"test_indep": test}).items():
        if test.observation_names:
            writers[f"{stem}.csv"] = partial(_write_table, data)
        else:
            targets = np.asarray(data.targets, np.float32)[0 if data is test else 1 :]
            writers[f"{stem}.npz"] = partial(_write_arrays, data, targets, ())
    mask = triplets.from_second.astype(np.uint8)
    writers["test_triplets.npz"] = partial(_write_arrays, triplets, mask, test.observation_names)
    return writers


def _write_arrays(
    data: Sequences | Triplets, targets: np.ndarray, sensors: Sequence[str], file: BinaryIO
) -> None:
    arrays: dict[str, Any] = {
        "latents": np.asarray(data.factors, np.float32),
        "keys": data.factor_names,
    }
    if set(data.factor_kinds) != {"continuous"}:
        arrays["kinds"] = data.factor_kinds
    if isinstance(data, Sequences) and data.actions is not None:
        arrays["actions"] = data.actions.astype(np.float32)
    if sensors:
        arrays["observations"] = data.observations.astype(np.float32)
        arrays["observation_names"] = sensors
    else:
        arrays["images"] = data.observations
    np.savez(file, targets=targets, **arrays)


def _write_table(data: Sequences, file: BinaryIO) -> None:
    flags = [f"do_{name}" for name in data.target_names]
    actions = [f"action_{name}" for name in data.action_names]
    header = ",".join([*data.observation_names, *actions, *flags, *data.factor_names])
    parts = data.observations, data.actions, data.targets, data.factors
    table = np.hstack([part for part in parts if part is not None])
    # Nine digits give back every float32 exactly.
    np.savetxt(file, table, fmt="%.9g", delimiter=",", header=header, comments="")
