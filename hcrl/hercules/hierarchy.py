"""A trained hierarchy: an autoencoder and its frozen levels, for each seed (HERCULES, Eq. 4)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.data import Reading, Sequences
from hcrl.data.names import listed, positions, without
from hcrl.hercules.autoencoder import Autoencoder
from hcrl.hercules.kind import LevelKind, Params, Parent
from hcrl.hercules.layout import Blocks
from hcrl.runs.seeds import TrainedRun
from hcrl.training.devices import cpu_options, exact_jit
from hcrl.training.loop import HEALTHY

_ROWS_AT_ONCE = 1024
_OF_SEEDS = "params", "parent", "history", "diverged"


def move(function: Callable[..., Array], params: Params, latents: Array, parent: Parent) -> Array:
    """Apply a kind's `forward` or `inverse`; latents of unsplit blocks keep their exact bits."""
    return (
        jnp.where(parent.active, function(params, latents, parent), latents) if params else latents
    )


@dataclass(frozen=True, eq=False)
class Level:
    """One frozen level. Arrays have a leading seed axis.

    Attributes:
        params: empty if the level's data split nothing, so that it is the identity.
        config: the `level` section that it was trained with.
        source: where its data came from.
        history, diverged: as the training loop returns them.
        actions: the names of the actions in its data.
    """

    kind: LevelKind
    params: Params
    parent: Parent
    blocks: Blocks
    config: ConfigDict
    source: str
    history: dict[str, np.ndarray]
    diverged: np.ndarray
    actions: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each block."""
        return self.blocks.names

    @property
    def assignment(self) -> np.ndarray:
        """[seed, latent]: an index into `names`, or -1 for noise."""
        return self.blocks.assignment

    @cached_property
    def instantaneous_graph(self) -> np.ndarray:
        """[seed, cause, effect], by `names`: the effects within a step, if its kind learns any."""
        if self.kind.instantaneous_graph and self.params:
            graph = exact_jit(jax.vmap(self.kind.instantaneous_graph))(self.params, self.parent)
            return np.asarray(graph, bool)
        return np.zeros((len(self.assignment), len(self.names), len(self.names)), bool)

    def actions_in(self, data: Sequences) -> np.ndarray:
        """[row, action]: those of `data` that the level learnt from, in its order."""
        names = self.actions if self.kind.uses_actions else ()
        if missing := without(names, data.action_names):
            raise InputError(
                f"{data.source} has no action {missing[0]}, which this level learnt from. Add the "
                f"column action_{missing[0]} (in an .npz or in `Sequences`, `actions`)."
            )
        if not names:
            return np.zeros((len(data), 0))
        return np.asarray(data.actions)[:, np.array(positions(names, data.action_names))]

    def params_of(self, index: int) -> Params:
        """Those of the seed at this position."""
        return dict(jax.tree.map(lambda leaf: leaf[index], self.params))

    def forward(self, latents: np.ndarray) -> np.ndarray:
        """[seed, row, latent], from the level before to this one."""
        return self._apply("forward", latents)

    def inverse(self, latents: np.ndarray) -> np.ndarray:
        """[seed, row, latent], from this level to the one before."""
        return self._apply("inverse", latents)

    @cached_property
    def _compiled(self) -> dict[str, Any]:
        functions = {"forward": self.kind.forward, "inverse": self.kind.inverse}
        return {
            name: exact_jit(
                jax.vmap(partial(move, function)), compiler_options=cpu_options("briefly")
            )
            for name, function in functions.items()
        }

    def _apply(self, name: str, latents: np.ndarray) -> np.ndarray:
        if self.kind.estimator:  # `Run.codes` are its latents already.
            return latents
        rows = latents.shape[1]
        padded = np.pad(latents, ((0, 0), (0, -rows % _ROWS_AT_ONCE), (0, 0)))
        params, parent = jax.device_put((self.params, self.parent))
        parts = np.split(padded, padded.shape[1] // _ROWS_AT_ONCE, axis=1)
        return np.concatenate([self._compiled[name](params, p, parent) for p in parts], 1)[:, :rows]


@dataclass(frozen=True, eq=False, repr=False)
class Run(TrainedRun):
    """What `fit`, `refine` and `restore` return.

    Attributes:
        config: the settings of the last level, and of the autoencoder.
        varied: in a sweep, the `level` settings that differ between seeds, with each seed's value.
        reading: the choices for reading files, remembered for later ones.
        levels: coarse to fine.
        examples: a few observations of level 1's data, for the report.
        warnings: what was noticed in the data and in training.
    """

    seeds: tuple[int, ...]
    config: ConfigDict
    reading: Reading
    autoencoder: Autoencoder
    examples: np.ndarray
    levels: tuple[Level, ...] = ()
    warnings: tuple[str, ...] = ()
    varied: Mapping[str, Sequence[float]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Run(seeds={self.seeds}, levels={[level.names for level in self.levels]})"

    @property
    def has_diverged(self) -> np.ndarray:
        """For each seed, whether it diverged in any stage."""
        stages = [self.autoencoder.diverged, *(level.diverged for level in self.levels)]
        return np.any([np.broadcast_to(steps != HEALTHY, len(self.seeds)) for steps in stages], 0)

    def up_to(self, level: int | None) -> tuple[Level, ...]:
        """The levels from the first to `level`, which counts from 1; all of them by default."""
        if level is not None and not (
            isinstance(level, Integral) and 1 <= level <= len(self.levels)
        ):
            raise InputError(f"There is no level {level}. Choose one from 1 to {len(self.levels)}.")
        return self.levels[:level]

    def pick(self, seeds: int | Sequence[int]) -> "Run":
        """Keep one seed, or some.

        Args:
            seeds: among `run.seeds`. They are the seeds themselves, and not their positions.

        Returns:
            A run of those seeds, in that order.

        Example:
            >>> best = run.pick(hcrl.diagnose(run, "fine.csv").best_seed)
        """
        seeds = tuple(np.ravel(seeds).tolist())
        if not seeds or set(seeds) - set(self.seeds):
            raise InputError(
                f"The run has no seed {listed(seeds)}. Choose from: {listed(self.seeds)}."
            )
        index = np.array([self.seeds.index(seed) for seed in seeds])

        def own(tree: Any) -> Any:
            return jax.tree.map(lambda leaf: np.asarray(leaf)[index], tree)

        def of_level(level: Level) -> Level:
            blocks = level.blocks._replace(assignment=own(level.assignment))
            fields = {name: own(getattr(level, name)) for name in _OF_SEEDS}
            return replace(level, blocks=blocks._replace(owner=own(blocks.owner)), **fields)

        first = self.autoencoder.pick(index)
        varied = {key: own(np.array(values)).tolist() for key, values in self.varied.items()}
        levels = tuple(map(of_level, self.levels))
        return replace(self, seeds=seeds, autoencoder=first, levels=levels, varied=varied)

    def healthy(self) -> "Run":
        """The run without the seeds that diverged."""
        if self.has_diverged.all():
            why = next((note for note in self.warnings if " diverged" in note), "")
            raise InputError(f"Every seed of the run diverged, so fit it again. {why}")
        return (
            self.pick(np.array(self.seeds)[~self.has_diverged].tolist()) if self.diverged else self
        )

    @property
    def latents(self) -> int:
        """How many latents each level has."""
        return self.levels[0].assignment.shape[1] if self.levels else self.autoencoder.latents

    def codes(self, data: Sequences) -> np.ndarray:
        """[copies, row, latent], for `lift`: the autoencoder's, or the state found in them."""
        codes = self.autoencoder.encode(data.observations)
        if not (self.levels and (estimator := (first := self.levels[0]).kind.estimator)):
            return codes
        has_steps = len(data.transitions) > 0
        actions = first.actions_in(data) if has_steps else np.zeros((len(data), len(first.actions)))
        data = replace(data, actions=actions, action_names=first.actions)
        seeds = range(len(self.seeds))
        found = [estimator.encode(first.params_of(i), data, codes[i % len(codes)]) for i in seeds]
        return np.array(found, np.float32)

    def observations(self, codes: np.ndarray) -> np.ndarray:
        """The inverse of `codes`, for [seed, row, latent]."""
        if self.levels and (estimator := (first := self.levels[0]).kind.estimator):
            found = [estimator.decode(first.params_of(i), z) for i, z in enumerate(codes)]
            codes = np.array(found, np.float32)
        return self.autoencoder.decode(codes)

    def with_noise(self, codes: np.ndarray, level: int | None = None) -> np.ndarray:
        """The autoencoder's codes with a fixed draw of the noise that a level was trained with."""
        noise = np.random.default_rng(0).standard_normal(codes.shape[1:], np.float32)
        scale = self.varied.get("noise", [self.up_to(level)[-1].config.noise])
        return codes + np.array(scale, np.float32)[:, None, None] * noise

    def lift(self, codes: np.ndarray, level: int | None = None) -> np.ndarray:
        """Pass the autoencoder's codes [copies, row, latent] up to a level, for every seed."""
        latents = np.broadcast_to(codes, (len(self.seeds), *codes.shape[1:]))
        for each in self.up_to(level):
            latents = each.forward(latents)
        return latents
