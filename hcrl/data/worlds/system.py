"""One causal system with its way of being observed, and the samples drawn from it."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from hcrl.core.storage import digest
from hcrl.data.origin import Origin
from hcrl.data.sequences import Sequences, Triplets
from hcrl.data.worlds.config import SCENES, identifying
from hcrl.data.worlds.graphs import instantaneous_graph, parse_graph, random_graph
from hcrl.data.worlds.groupings import Grouping, parse_levels
from hcrl.data.worlds.ident.dynamics import Dynamics
from hcrl.data.worlds.ident.scene import Scene, make_scene, plane
from hcrl.data.worlds.process import Markov, random_process, rollout
from hcrl.data.worlds.sensors import Sensors, random_sensors
from hcrl.data.worlds.targets import add_false_positives, arm_positions, draw_targets, per_variable
from hcrl.data.worlds.voronoi import Voronoi, random_voronoi

Observer = Voronoi | Sensors | Scene


class _Stream(IntEnum):
    """Separate random streams, so that a setting changes only what it is about."""

    GRAPH = 0
    MECHANISMS = 1
    OBSERVER = 2
    LEVEL = 3
    TEST = 4
    TRIPLETS = 5
    ARM = 6
    SCHEDULED = 7
    INSTANTANEOUS = 8


@dataclass(frozen=True, eq=False)
class System:
    """Every sample is a function of the config and a sample seed.

    `observer` shows the last level and the test sets, and `earlier` the levels before.
    """

    world: str
    config: ConfigDict
    groupings: tuple[Grouping, ...]
    graph: np.ndarray
    process: Markov
    observer: Observer
    earlier: Observer
    instantaneous_graph: np.ndarray

    @property
    def names(self) -> tuple[str, ...]:
        return self.process.names

    def sequence(self, level: int, seed: int, forced: np.ndarray) -> Sequences:
        """A sequence of `level` shaped like `forced`, whose values other than NaN are imposed."""
        rngs = self._rng(_Stream.LEVEL, seed, level).spawn(4)
        process_rng, label_rng, observer_rng, arm_rng = rngs
        grouping = self.groupings[level - 1]
        targets, factors = self._simulate(process_rng, grouping, forced)
        arm: dict[str, Any] = {}
        if self.config.actions:
            positions = arm_positions(self._rng(_Stream.ARM, level), arm_rng, targets)
            arm = {"actions": positions, "action_names": ("x", "y")}
        if is_last := level == len(self.groupings):
            targets = add_false_positives(label_rng, targets, self.config.false_positives)
        flags = per_variable(targets, grouping) | ~np.isnan(forced)
        observer = self.observer if is_last else self.earlier
        observations = observer.observe(factors, observer_rng)
        data = self._labelled(observations, factors, flags, f"level {level}")
        settings = self.world, identifying(self.config), level, seed, digest([forced])
        return replace(data, origin=Origin.of(settings, [data.observations]), **arm)

    def scheduled(self, flags: np.ndarray, seed: int) -> Sequences:
        """A sequence with the given targets [row, variable], as the last level would show it."""
        noise_rng, observer_rng = self._rng(_Stream.SCHEDULED, seed).spawn(2)
        noise = self.process.noise(noise_rng, len(flags))
        factors = rollout(self.process, flags, noise, self.unforced(len(flags)))
        observations = self.observer.observe(factors, observer_rng)
        return self._labelled(observations, factors, flags, "scheduled steps")

    def independent(self, seed: int) -> Sequences:
        """Rows in no order, with every variable drawn on its own and so flagged as a target."""
        factor_rng, observer_rng = self._rng(_Stream.TEST, seed).spawn(2)
        noise = self.process.noise(factor_rng, self.config.test_frames)
        factors = np.asarray(self.process.start(noise))
        observations = self.observer.observe(factors, observer_rng)
        return self._labelled(observations, factors, np.ones(factors.shape, bool), "test set")

    def triplets(self, seed: int) -> Triplets:
        """Pairs of distinct frames of a fresh last-level sequence, and a mix of each pair."""
        rng, count = self._rng(_Stream.TRIPLETS, seed), self.config.triplets
        _, states = self._simulate(rng, self.groupings[-1], self.unforced(2 * count))
        first, second = np.split(rng.permutation(states), 2)
        from_second = _mixed_masks(rng, count, len(self.graph))
        factors = np.stack([first, second, np.where(from_second, second, first)], 1)
        observations = self.observer.observe(factors.reshape(3 * count, -1), rng)
        return Triplets(
            observations=observations.reshape(count, 3, *observations.shape[1:]),
            from_second=from_second,
            **self._truth(factors, "triplets"),
        )

    def unforced(self, frames: int) -> np.ndarray:
        return np.full((frames, len(self.graph)), np.nan, np.float32)

    def _rng(self, stream: _Stream, *path: int) -> np.random.Generator:
        return _rng(self.config.seed, stream, *path)

    def _simulate(
        self, rng: np.random.Generator, grouping: Grouping, forced: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        target_rng, noise_rng = rng.spawn(2)
        policy, probability = self.config.policy, self.config.target_probability
        targets = draw_targets(target_rng, len(forced) - 1, len(grouping), policy, probability)
        noise = self.process.noise(noise_rng, len(forced))
        return targets, rollout(self.process, per_variable(targets, grouping), noise, forced)

    def _labelled(
        self, observations: np.ndarray, factors: np.ndarray, flags: np.ndarray, part: str
    ) -> Sequences:
        return Sequences(
            observations=observations,
            observation_names=self.observer.names,
            targets=flags,
            target_names=self.names,
            **self._truth(factors, part),
        )

    def _truth(self, factors: np.ndarray, part: str) -> dict[str, Any]:
        return {
            "factors": factors,
            "factor_names": self.names,
            "factor_kinds": self.process.kinds,
            "source": f"{self.world} {part}",
        }


def build_system(world: str, config: ConfigDict) -> System:
    """Draw the graph, the mechanisms and the observer from a resolved config's `seed`."""
    soft = config.interventions == "soft"
    if world in SCENES:
        dynamics = Dynamics(world == "shapes", soft)
        levels = parse_levels(config.levels, len(dynamics.names))
        scene = make_scene(dynamics.shapes, config.size)
        last = scene._replace(plane=plane(config.rotation, config.shear))
        no_edges = np.zeros_like(dynamics.graph)
        return System(world, config, levels, dynamics.graph, dynamics, last, scene, no_edges)
    seed, variables = config.seed, config.variables
    if config.graph == "random":
        graph = random_graph(_rng(seed, _Stream.GRAPH), variables, config.edge_probability)
    else:
        graph = parse_graph(config.graph, variables)
    rng = _rng(seed, _Stream.OBSERVER)
    if world == "voronoi":
        observer: Observer = random_voronoi(rng, variables, config.size)
    else:
        observer = random_sensors(rng, variables, config.sensors, config.mixing, config.noise)
    rng = _rng(seed, _Stream.INSTANTANEOUS)
    at_once = instantaneous_graph(rng, config.instantaneous_graph, variables)
    process = random_process(_rng(seed, _Stream.MECHANISMS), graph, soft, at_once)
    levels = parse_levels(config.levels, variables)
    return System(world, config, levels, graph, process, observer, observer, at_once)


def _rng(seed: int, stream: _Stream, *path: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *path)))


def _mixed_masks(rng: np.random.Generator, rows: int, variables: int) -> np.ndarray:
    """Fair coins, with each constant row redrawn."""
    masks = np.zeros((rows, variables), bool)
    while (constant := masks.all(1) | ~masks.any(1)).any():
        masks[constant] = rng.random((constant.sum(), variables)) < 0.5
    return masks
