"""The hierarchy as the data shows it: targets that are always set together form a group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.names import among, check_unique, distinct, listed, name_key, positions, without
from hcrl.data.reading import Expansions, parse_expansions
from hcrl.data.sequences import Sequences

Group = tuple[str, ...]

FEWEST_TRANSITIONS = 200
FEWEST_INTERVENTIONS = 30


def group_name(group: Group) -> str:
    return "+".join(group)


def find_groups(data: Sequences) -> tuple[Group, ...]:
    """Target columns that are equal on every transition, in order of their first column."""
    if data.targets is None:
        return ()
    members: dict[bytes, list[str]] = {}
    for name, column in zip(data.target_names, data.targets[data.transitions].T, strict=True):
        members.setdefault(column.tobytes(), []).append(name)
    return tuple(map(tuple, members.values()))


def group_targets(data: Sequences, groups: Sequence[Group]) -> np.ndarray:
    """[rows, groups], true where any member is intervened on. Absent members never are."""
    flags = np.zeros((len(data), len(groups)), bool)
    if data.targets is not None:
        for i, group in enumerate(groups):
            columns = [j for j in positions(group, data.target_names) if j is not None]
            flags[:, i] = data.targets[:, columns].any(axis=1)
    return flags


def count_interventions(data: Sequences, groups: Sequence[Group]) -> list[int]:
    """The number of transitions on which each group is intervened on."""
    return group_targets(data, groups)[data.transitions].sum(axis=0).tolist()


def expand(groups: Sequence[Group], expansions: Expansions) -> tuple[Group, ...]:
    """Replace coarse members by the fine names they stand for, to any depth."""
    table = _expansion_table(expansions)
    expanded = tuple(
        distinct(leaf for member in group for leaf in _leaves(member, table)) for group in groups
    )
    check_unique((member for group in expanded for member in group), "after --groups")
    return expanded


def expand_targets(data: Sequences, expansions: Expansions) -> Sequences:
    """Replace coarse target columns by fine ones. A name is set where any of its columns is."""
    table = _expansion_table(expansions)
    if data.targets is None or not table:
        return data
    leaves = [_leaves(name, table) for name in data.target_names]
    names = distinct(leaf for column in leaves for leaf in column)
    targets = np.zeros((len(data), len(names)), bool)
    for column, fine in zip(data.targets.T, leaves, strict=True):
        targets[:, np.array(positions(fine, names))] |= column[:, None]
    return replace(data, targets=targets, target_names=names)


def refine_groups(
    parents: Sequence[Group], data: Sequences, only: Sequence[str] = ()
) -> tuple[tuple[Group, ...], ...]:
    """The children of each parent under `data`, in the parent's member order.

    Members that `data` never intervenes on stay together. If `only` names some parents, by
    their name or by any member, the others are not split.
    """
    groups = find_groups(data)
    counts = count_interventions(data, groups)
    intervened = [group for group, count in zip(groups, counts, strict=True) if count]
    _check_nesting(parents, intervened, data.source)
    chosen = _chosen(parents, [only] if isinstance(only, str) else only)
    label = {name_key(name): i for i, group in enumerate(intervened) for name in group}

    def split(parent: Group) -> tuple[Group, ...]:
        children: dict[int | None, list[str]] = {}
        for member in parent:
            children.setdefault(label.get(name_key(member)), []).append(member)
        return tuple(map(tuple, children.values()))

    return tuple(split(p) if i in chosen else (tuple(p),) for i, p in enumerate(parents))


def check_length(data: Sequences) -> None:
    """Refuse data too short to learn from."""
    if (count := len(data.transitions)) < FEWEST_TRANSITIONS:
        rows, remedy = data.input_rows or len(data), "Record more; thousands work best."
        if rows > FEWEST_TRANSITIONS and (data.reading.stride or 1) > 1:
            remedy = "Lower --stride, or record more."
        elif rows > 2 * count > 0 or rows > FEWEST_TRANSITIONS:
            remedy = (
                f"Of its {rows} rows, {len(data)} are kept, in {len(data) - count} episodes: "
                "`hcrl inspect` shows what splits them. Mend that, or record more."
            )
        raise InputError(
            f"{data.source} has {count} transitions (consecutive rows of one episode), and "
            f"training needs at least {FEWEST_TRANSITIONS}. {remedy}"
        )


def check_trainable(data: Sequences) -> None:
    """Refuse data from which no level can be learnt."""
    if data.targets is None:
        raise InputError(
            f"{data.source} has no intervention targets. Add a 0/1 column do_NAME for each thing "
            "that is intervened on (in an .npz or in Python, an array `targets`), or name the "
            "actuators' columns with --actions."
        )
    check_length(data)
    flags = data.targets[data.transitions]
    if not flags.any():
        raise InputError(
            f"{data.source} has no interventions: {listed(data.target_names)} are 0 on every "
            "step. Set a target to 1 on the rows that an intervention produced."
        )
    always = [name for name, on in zip(data.target_names, flags.all(axis=0), strict=True) if on]
    if always:
        raise InputError(
            f"{data.source}: the target of {listed(always)} is 1 on every step, as in a test set "
            "of independent draws. Train on a sequence with steps both with and without it."
        )


def target_warnings(data: Sequences) -> tuple[str, ...]:
    """What in the targets will make variables hard to tell apart."""
    groups = find_groups(data)
    flags = group_targets(data, groups)[data.transitions]
    earlier: dict[bytes, str] = {}
    warnings = []
    for group, column in zip(groups, flags.T, strict=True):
        name, count = group_name(group), int(column.sum())
        if count == 0:
            warnings.append(f"{listed(group)}: never intervened on, so not identifiable from this.")
        elif count == len(column):
            warnings.append(f"{name} is intervened on at every step, which tells nothing.")
        elif count < FEWEST_INTERVENTIONS:
            warnings.append(
                f"{name} is intervened on in only {count} of {len(column)} steps; "
                f"record at least {FEWEST_INTERVENTIONS}."
            )
        if 0 < count < len(column):
            if opposite := earlier.get((~column).tobytes()):
                warnings.append(
                    f"{name} is intervened on exactly when {opposite} is not, so the two may not "
                    "be told apart. Add steps that intervene on neither."
                )
            earlier[column.tobytes()] = name
    return tuple(f"{data.source}: {warning}" for warning in warnings)


def _expansion_table(expansions: Expansions) -> dict[str, Group]:
    return {name_key(name): fine for name, fine in parse_expansions(expansions).items()}


def _leaves(name: str, table: Mapping[str, Group], path: Group = ()) -> Group:
    if among([name], path):
        raise InputError(
            f"--groups goes in a circle: {' -> '.join((*path, name))}. "
            "Expand each name into other, finer names."
        )
    if not (fine := table.get(name_key(name))):
        return (name,)
    return tuple(leaf for member in fine for leaf in _leaves(member, table, (*path, name)))


def _check_nesting(parents: Sequence[Group], groups: Sequence[Group], source: str) -> None:
    parent_of = {name_key(member): group_name(parent) for parent in parents for member in parent}
    if unknown := without([name for group in groups for name in group], parent_of):
        raise InputError(
            f"{source} intervenes on {listed(unknown)}, but the level before has only "
            f"{listed(map(group_name, parents))}. Say which coarse name covers what, as in "
            f"--groups COARSE={','.join(unknown)}, or leave the columns out with --ignore."
        )
    for group in groups:
        spanned = dict.fromkeys(parent_of[name_key(name)] for name in group)
        if len(spanned) > 1:
            raise InputError(
                f"{source}: the levels do not nest. {listed(group)} are always intervened on "
                f"together here, but the level before keeps them apart, in {listed(spanned)}. "
                "Give the levels in order from coarse to fine."
            )


def _chosen(parents: Sequence[Group], only: Sequence[str]) -> set[int]:
    index = {name_key(n): i for i, parent in enumerate(parents) for n in parent}
    index |= {name_key(group_name(parent)): i for i, parent in enumerate(parents)}
    if unknown := without(only, index):
        raise InputError(
            f"There is no group {listed(unknown)} to refine. "
            f"Choose from {listed(map(group_name, parents))}, or name one of their members."
        )
    return {index[name_key(name)] for name in only} or set(range(len(parents)))
