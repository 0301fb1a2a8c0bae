"""`whatif` on learned variables: the frames or sensor rows that would have followed, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hcrl.causal.chains import Link, links
from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.data.interventions import Intervention, parse_all
from hcrl.data.names import label, listed, name_key, positions
from hcrl.hercules.inputs import Data, for_run
from hcrl.hercules.latents import encode
from hcrl.hercules.targets import block_targets
from hcrl.structural.bridge.counterfactual import differences, in_latents, observed
from hcrl.structural.bridge.edits import Edits, blocks_of, frames_named, plan_edits
from hcrl.structural.bridge.run import Bridge
from hcrl.structural.variables import target_notes

# A change of this share of a variable's deviation is worth telling.
_NOTICEABLE = 0.05


@dataclass(frozen=True, eq=False)
class Replay:
    """What `whatif` returns for a `Bridge`.

    Attributes:
        episodes: the label and the rows of each.
        counterfactual: the episodes asked about, with the imposed values flagged as targets.
        latents: [row, latent] of the counterfactual, as `encode` gives them for `run.variables`.
        effects: [row, variable]; how far each has moved, in units of its deviation.
        chains: for each episode, the nodes that pass the change on, in order of time.
    """

    do: tuple[str, ...]
    seed: int
    names: tuple[str, ...]
    episodes: list[tuple[str, slice]]
    factual: Sequences
    counterfactual: Sequences
    latents: np.ndarray
    effects: np.ndarray
    chains: list[list[Link]]
    warnings: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """Which variables change, when and by how much, as JSON can hold it."""
        episodes = [
            {
                "episode": name,
                "variables": dict(self._changes(rows)),
                "chain": [link._asdict() for link in chain],
            }
            for (name, rows), chain in zip(self.episodes, self.chains, strict=True)
        ]
        return {"do": self.do, "seed": self.seed, "episodes": episodes, "warnings": self.warnings}

    def _changes(self, rows: slice) -> Iterator[tuple[str, dict[str, float]]]:
        frames = self.factual.places()[1][rows]
        for name, own in zip(self.names, self.effects[rows].T, strict=True):
            if shown := frames[own > _NOTICEABLE].tolist():
                yield name, {"first": shown[0], "last": shown[-1], "largest": float(own.max())}


def whatif(
    run: Bridge,
    data: Data,
    do: str | Sequence[str],
    episode: object = None,
    seed: int | None = None,
) -> Replay:
    """`hcrl.whatif` documents the arguments."""
    plan, seed = _checked(run, parse_all(do)), run.best_seed if seed is None else seed
    run.weights_of(seed)
    data = _chosen(for_run(run.variables, data), episode)
    episodes, frames = _episodes(data), data.places()[1]
    applies = _applies(plan, [frames[rows] for _, rows in episodes], data.source)
    was = encode(run.variables, data).latents
    values, flags = run.padding.pad(was)[0], block_targets(run.variables, data)[0]
    moved, is_set, chains = np.zeros_like(values), np.zeros_like(flags), []
    for (_, rows), is_asked in zip(episodes, applies, strict=True):
        edits = plan_edits(plan * is_asked, frames[rows], run.names)
        edits.cut[:-1][np.diff(np.asarray(data.episodes)[rows]) > 0] = True  # at a dropped row
        moved[rows] = differences(run, seed, values[rows], flags[rows], *edits)
        is_set[rows], effects = edits.source >= 0, np.linalg.norm(moved[rows], axis=-1)
        chains.append(_chain(run, effects, flags[rows], edits, frames[rows].tolist()))
    now = was[0] + in_latents(run, moved)
    outcome = replace(
        _flagged(run, data, is_set),
        observations=observed(run, data.observations, was[0], now),
        factors=None,
        factor_names=(),
        factor_kinds=(),
    )
    skipped = [name for (name, _), each in zip(episodes, applies, strict=True) if not each]
    return Replay(
        do=tuple(item.text for item in plan),
        seed=seed,
        names=run.names,
        episodes=episodes,
        factual=data,
        counterfactual=outcome,
        latents=now,
        effects=np.linalg.norm(moved, axis=-1),
        chains=chains,
        warnings=(*data.warnings, *_notes(run, data, seed, skipped)),
    )


def _checked(run: Bridge, plan: list[Intervention]) -> list[Intervention]:
    for item in plan:
        if (
            len(ends := blocks_of(item, run.names)) == 2
            and not run.nodes[:, ends[0], ends[1]].any()
        ):
            nodes = listed((f"{a}->{b}" for a, b in run.graph.edges), 50)
            raise InputError(f"{item.text!r} names no node. Choose from: {nodes}.")
    if all(item.frame is None for item in plan):
        raise InputError(
            f"Nothing is changed. Set a variable, as in '{run.names[0]}=frame(40)@12'."
        )
    return plan


def _episodes(data: Sequences) -> list[tuple[str, slice]]:
    """As the input has them: a dropped row does not begin another."""
    labels, frames = data.places()
    begins = (labels[1:] != labels[:-1]) | (np.diff(frames) <= 0)
    bounds = [0, *(np.flatnonzero(begins) + 1).tolist(), len(data)]
    return [(label(labels[rows.start]), rows) for rows in map(slice, bounds, bounds[1:])]


def _chosen(data: Sequences, episode: object) -> Sequences:
    if episode is None:
        return data
    episodes, key = _episodes(data), name_key(label(episode))
    if not (own := [np.r_[rows] for name, rows in episodes if name_key(name) == key]):
        names = listed(name for name, _ in episodes)
        raise InputError(f"{data.source} has no episode {episode!r}. Choose from: {names}.")
    return data.thinned(np.concatenate(own))


def _applies(plan: Sequence[Intervention], frames: Sequence[np.ndarray], source: str) -> list[bool]:
    needed = frames_named(plan)
    if not any(found := [bool(np.isin(needed, own).all()) for own in frames]):
        longest = max(frames, key=len)
        raise InputError(
            f"No episode asked about in {source} has the frames {listed(map(label, needed))}. They "
            "count from 0 in each, and may have been dropped or strided over. The longest has "
            f"{listed(longest[:3])} and so on, and the last is {longest[-1]}."
        )
    return found


def _flagged(run: Bridge, data: Sequences, is_set: np.ndarray) -> Sequences:
    """An imposed value raises the flags that the data has for that variable."""
    if data.targets is None:
        return data
    targets = data.targets.copy()
    for name, rows in zip(run.names, is_set.T, strict=True):
        for column in set(positions([name, *name.split("+")], data.target_names)) - {None}:
            targets[rows, column] = True
    return replace(data, targets=targets)


def _notes(run: Bridge, data: Sequences, seed: int, skipped: Sequence[str]) -> Iterator[str]:
    yield from (*run.warnings, *target_notes(run.variables.levels[-1], data))
    if skipped:
        yield f"Episode(s) {listed(skipped)} lack a frame that is named, and stay as they were."
    if seed in run.diverged:
        yield f"Seed {seed} diverged in training; do not use it."


def _chain(
    run: Bridge, effects: np.ndarray, flags: np.ndarray, edits: Edits, frames: list[int]
) -> list[Link]:
    shows, is_set = effects > _NOTICEABLE, edits.source >= 0
    fired = np.where(flags[1:, None], run.nodes[1], run.nodes[0]) & ~edits.cut[:-1]
    passes = fired & shows[:-1, :, None] & (shows & ~is_set)[1:, None]
    chain = []
    for name, rows in zip(run.names, is_set.T, strict=True):
        chain += links(np.flatnonzero(rows), frames, "intervention", name, name, "caused")
    for i, j in np.argwhere(passes.any(0)):
        node = "persistence" if i == j else "influence", run.names[i], run.names[j], "altered"
        chain += links(np.flatnonzero(passes[:, i, j]), frames, *node)
    return sorted(chain, key=lambda link: (link.first, link.change != "caused", link))
