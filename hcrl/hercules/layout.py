"""Which blocks a new level may split, and what the blocks that it finds are called."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hcrl.data import Sequences
from hcrl.data.groups import Group, count_interventions, group_name
from hcrl.hercules.kind import Parent

NOISE = -1


class Blocks(NamedTuple):
    """A level's division of the latents, for each seed.

    Attributes:
        names: one for each block.
        assignment: [seed, latent], an index into `names`, or -1 for noise.
        parents: for each block, the index of the block it came from, or -1 if that is not one.
        groups: the targets' groups at the last level that used targets; none before that.
        owner: [seed, latent], an index into `groups`, or -1 for noise.
    """

    names: tuple[str, ...]
    assignment: np.ndarray
    parents: tuple[int, ...]
    groups: tuple[Group, ...]
    owner: np.ndarray

    @classmethod
    def whole(cls, seeds: int, latents: int) -> "Blocks":
        """The autoencoder's latents: one block."""
        zeros = np.zeros((seeds, latents), int)
        return cls(("",), zeros, (NOISE,), (), zeros)

    @property
    def named_by_targets(self) -> bool:
        return bool(self.groups) and self.names == tuple(map(group_name, self.groups))

    @property
    def sizes(self) -> np.ndarray:
        """[seed, block]: how many latents each block holds."""
        return (self.assignment[..., None] == np.arange(len(self.names))).sum(1)


def _parent(blocks: Blocks, active: np.ndarray, slots: np.ndarray, sizes: Sequence[int]) -> Parent:
    same = blocks.assignment[:, :, None] == blocks.assignment[:, None]
    mask = (same & active[:, :, None] & active[:, None]) | np.eye(active.shape[1], dtype=bool)
    return Parent(mask, active, slots, np.tile(np.array(sizes, int), (len(active), 1)))  # type: ignore[arg-type]


def split_by_targets(
    blocks: Blocks, children: Sequence[Sequence[Group]], data: Sequences
) -> Parent:
    """Let each group's latents join its `children` or noise. Leaves have a leading seed axis.

    A child that `data` never intervenes on behaves just as noise does, so it takes the place of
    the noise slot within its parent, and its latents are kept for a later level.
    """
    groups = [group for family in children for group in family]
    parent_of = np.repeat(np.arange(len(children)), [len(family) for family in children])
    has_idle = np.bincount(parent_of, np.array(count_interventions(data, groups)) == 0) > 0
    splits = np.array([len(family) > 1 or not blocks.groups for family in children])
    is_noise = (blocks.owner == NOISE) | (blocks.assignment == NOISE)
    active = splits[blocks.owner] & ~is_noise
    own = (blocks.owner[..., None] == parent_of) & ~is_noise[..., None]
    noise = is_noise | (active & ~has_idle[blocks.owner])
    slots = np.concatenate([own, noise[..., None]], -1)
    return _parent(blocks, active, slots, [len(group) for group in groups])


def name_by_targets(
    blocks: Blocks, children: Sequence[Sequence[Group]], parent: Parent, found: np.ndarray
) -> Blocks:
    """The new level's blocks, from the group that its kind `found` for each active latent."""
    groups = tuple(group for family in children for group in family)
    slots = np.asarray(parent.slots)
    kept = np.where(slots[..., -1], NOISE, slots.argmax(-1))
    assignment = np.where(parent.active, found, kept)
    known = blocks.named_by_targets
    parents = tuple(i if known else NOISE for i, family in enumerate(children) for _ in family)
    return Blocks(tuple(map(group_name, groups)), assignment, parents, groups, assignment)


def split_freely(blocks: Blocks, chosen: Sequence[int]) -> Parent:
    """Open the `chosen` blocks to a kind that uses no targets: no groups, so one slot."""
    active = np.isin(blocks.assignment, chosen)
    return _parent(blocks, active, np.ones((*active.shape, 1), bool), [])


def name_freely(blocks: Blocks, chosen: Sequence[int], found: np.ndarray) -> Blocks:
    """Call label n within block `arm` "arm/zn".

    A block keeps its name and its latents if it was not `chosen`, or if nothing was found in it.
    """
    names, parents = list[str](), list[int]()
    assignment = np.full_like(blocks.assignment, NOISE)
    for index, name in enumerate(blocks.names):
        inside, prefix = blocks.assignment == index, f"{name}/" if name else ""
        labelled = inside & (found != NOISE)
        parts = {f"{prefix}z{n}": inside & (found == n) for n in np.unique(found[labelled])}
        if name and (whole := inside & ~labelled.any(-1, keepdims=True)).any():
            parts[name] = whole
        for part, latents in (parts if index in chosen else {name: inside}).items():
            assignment[latents] = len(names)
            names.append(part)
            parents.append(index if name else NOISE)
    return Blocks(tuple(names), assignment, tuple(parents), blocks.groups, blocks.owner)
