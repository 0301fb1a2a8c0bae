"""Causal variables over time, each padded to one width: a level's blocks, or a table's columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hcrl import biscuit
from hcrl.data import Sequences
from hcrl.data.groups import check_length, group_targets
from hcrl.data.names import listed, positions, without
from hcrl.errors import InputError
from hcrl.hercules.hierarchy import Level, Run
from hcrl.hercules.layout import NOISE

MOST_VARIABLES = 64


class Padding(NamedTuple):
    """Where each place of each block comes from. Leaves [seed, block, width].

    Attributes:
        index: the latent in that place, if `held`.
        mean, scale: they standardise it.
    """

    index: np.ndarray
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
        placed = np.take_along_axis(latents[:, :, None], self.index[:, None], -1)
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

    def take(self, seeds: Sequence[int]) -> "Variables":
        """By position, with repeats if wanted."""
        return self._replace(
            values=self.values[list(seeds)],
            padding=Padding(*(leaf[list(seeds)] for leaf in self.padding)),
            flags=self.flags[list(seeds)],
        )


def of_level(
    run: Run, data: Sequences, level: int | None = None, *, with_noise: bool = False
) -> Variables:
    """A level's blocks and, `with_noise`, a last one for the latents that none of them holds.

    Latents are scaled by their spread under the autoencoder's noise, so a dead one stays small.
    """
    check_length(data)
    chosen, codes = run.up_to(level)[-1], run.autoencoder.encode(data.observations)
    names, assignment, flags = chosen.names, chosen.assignment, flags_of(chosen, data)
    groups = chosen.blocks.groups if chosen.blocks.named_by_targets else [("",)] * len(names)
    sizes = np.array([len(group) for group in groups], int)
    if with_noise:
        assignment = np.where(assignment == NOISE, len(names), assignment)
        names, flags = (*names, "noise"), np.pad(flags, ((0, 0), (0, 0), (0, 1)))
    if not names:
        raise InputError("This level took every latent for noise, so it has no variables.")
    padding = Padding.of(run.lift(run.with_noise(codes, level), level), assignment, len(names))
    values = padding.pad(run.lift(codes, level))
    return Variables(names, values, padding, flags, data.transitions, sizes)


def flags_of(level: Level, data: Sequences) -> np.ndarray:
    """[seed, row, block]. A BISCUIT level reads them off the actions."""
    shape = len(level.assignment), len(data), len(level.names)
    if level.blocks.named_by_targets:
        return np.broadcast_to(group_targets(data, level.blocks.groups), shape)
    flags = np.broadcast_to(group_targets(data, [name.split("+") for name in level.names]), shape)  # type: ignore[misc]
    if level.kind.name != biscuit.NAME or not level.params:
        return flags
    if missing := without(level.actions, data.action_names):
        raise InputError(
            f"{data.source} has no action {listed(missing)}, which this level learnt from. "
            f"Add the column action_{missing[0]}."
        )
    actions = np.asarray(data.actions)[:, np.array(positions(level.actions, data.action_names))]
    member = level.assignment[..., None] == np.arange(len(level.names))
    member &= np.asarray(level.parent.active)[..., None]
    votes = biscuit.interactions(level.params, actions).astype(np.float32) @ member
    return flags | (2 * votes > member.sum(1)[:, None])


def of_columns(data: Sequences) -> tuple[Variables, tuple[str, ...]]:
    """Each column as a variable, with the target of its name, and a warning on other targets."""
    names = tuple(data.observation_names)
    if data.images is not None or len(names) > MOST_VARIABLES:
        raise InputError(
            f"{data.source} is not a table of at most {MOST_VARIABLES} variables. Find its "
            "variables first with `hcrl fit`, and give that run."
        )
    check_length(data)
    x, flags = data.observations[None], group_targets(data, [(name,) for name in names])
    unmatched = without(data.target_names, names)
    if tuple(data.target_names) == tuple(f"c{i}" for i in range(len(names))) and unmatched:
        flags, unmatched = np.asarray(data.targets), []  # Unnamed targets are in column order.
    padding = Padding.of(x, np.arange(len(names))[None], len(names))
    note = f"{data.source}: no column is named like the target(s) {listed(unmatched)}: not used."
    found = names, padding.pad(x), padding, flags[None], data.transitions, np.ones(len(names), int)
    return Variables(*found), (note,) * bool(unmatched)
