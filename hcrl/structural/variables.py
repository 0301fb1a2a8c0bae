"""A level's blocks over time, each padded to one width."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hcrl.data import Sequences
from hcrl.data.groups import check_length
from hcrl.data.names import listed, without
from hcrl.hercules.outliers import winsorised
from hcrl.structural.discovery.regression import LATENT_FLOOR
from hcrl.structural.series import Series, unused_targets, with_actions

if TYPE_CHECKING:
    from hcrl.hercules.hierarchy import Level, Run


class Padding(NamedTuple):
    """Where each place of each block comes from. Leaves [seed, block, width].

    Attributes:
        latent: the index of the latent in that place, if `held`.
        mean, scale: they standardise it.
    """

    latent: np.ndarray
    held: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, latents: np.ndarray, assignment: np.ndarray, blocks: int) -> "Padding":
        member = assignment[:, None] == np.arange(blocks)[:, None]
        index = np.argsort(~member, axis=-1, kind="stable")[..., : max(member.sum(-1).max(), 1)]
        mean, scale = (
            np.take_along_axis(moment[:, None], index, -1)
            for moment in (latents.mean(1), latents.std(1))
        )
        return cls(index, np.take_along_axis(member, index, -1), mean, np.where(scale, scale, 1))

    def pad(self, latents: np.ndarray) -> np.ndarray:
        """[seed, row, latent] to standardised [seed, row, block, width]. Spare places are 0."""
        placed = np.take_along_axis(latents[:, :, None], self.latent[:, None], -1)
        standard = (placed - self.mean[:, None]) / self.scale[:, None]
        return np.where(self.held[:, None], standard, 0).astype(np.float32)


class Variables(NamedTuple):
    """What the analyses read.

    Attributes:
        values: [seed, row, block, width], standardised.
        flags: [seed, row, block]; whether an intervention on the block produced the row.
        transitions: the rows that follow another in their episode.
        sizes: how many variables each block is known to stand for.
    """

    names: tuple[str, ...]
    values: np.ndarray
    padding: Padding
    flags: np.ndarray
    transitions: np.ndarray
    sizes: np.ndarray
    warnings: tuple[str, ...] = ()


def of_level(
    run: "Run", data: Sequences, level: int | None = None, *, with_noise: bool = False
) -> Variables:
    """A level's blocks and, `with_noise`, a last one for the latents that none of them holds.

    Latents are scaled by their spread under the autoencoder's noise, so a dead one stays small.
    """
    from hcrl.hercules.layout import NOISE
    from hcrl.hercules.targets import block_targets

    check_length(data := winsorised(data))
    chosen, codes = run.up_to(level)[-1], run.codes(data)
    names, assignment, flags = chosen.names, chosen.assignment, block_targets(run, data, level)
    groups = chosen.blocks.groups if chosen.blocks.named_by_targets else [("",)] * len(names)
    sizes = np.array([len(group) for group in groups], int)
    if with_noise:
        assignment = np.where(assignment == NOISE, len(names), assignment)
        names, flags = (*names, "noise"), np.pad(flags, ((0, 0), (0, 0), (0, 1)))
    padding = Padding.of(run.lift(run.with_noise(codes, level), level), assignment, len(names))
    values = padding.pad(run.lift(codes, level))
    found = Variables(names, values, padding, flags, data.transitions, sizes)
    notes = *data.warnings, *target_notes(chosen, data), *_pace_notes(found, data.source)
    return found._replace(warnings=notes)


def target_notes(level: "Level", data: Sequences) -> Iterator[str]:
    """What `data` tells, or fails to tell, that the level's flags do not show."""
    members = [name for group in level.blocks.groups for name in group]
    absent = [g[0] for g in level.blocks.groups if len(without(g, data.target_names)) == len(g)]
    if absent and level.blocks.named_by_targets:
        yield (
            f"{data.source} has no target for {listed(absent)}, which count as never intervened "
            f"on. If they were, add columns such as do_{absent[0]}."
        )
    if not level.kind.infer_targets:
        yield from unused_targets(data, without(data.target_names, members))


def _pace_notes(variables: Variables, source: str) -> Iterator[str]:
    """Steps with no change at all do not count: a stride is no help for events or constants."""
    values, at = variables.values[0], variables.transitions
    squares = np.ma.masked_equal((values[at] - values[at - 1]) ** 2, 0)
    change, size = np.ma.median(squares, 0).sum(-1).filled(np.inf), values.var(0).sum(-1)
    is_slow = (change < LATENT_FLOOR / 10 * size)[: len(variables.sizes)]  # Noise comes last.
    if slow := [variables.names[i] for i in np.flatnonzero(is_slow)]:
        yield (
            f"{source}: {listed(slow)} hardly change from one row to the next, so their causes may "
            "be missed. Try --stride 10, or more."
        )


def as_series(variables: Variables, seed: int, data: Sequences) -> Series:
    """The blocks of the seed at that place, with the actions of their `data`."""
    held, flags = variables.padding.held[seed], variables.flags[seed]
    found = with_actions(
        data, variables.names, variables.values[seed][:, held], np.nonzero(held)[0], flags
    )
    return replace(found, is_learned=True, warnings=variables.warnings)
