"""`whatif` on learned variables: the frames or sensor rows that would have followed, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hcrl.analysis.bridge.counterfactual import differences, in_latents, observed
from hcrl.analysis.bridge.questions import Edits, Question, parse, plan_edits
from hcrl.analysis.bridge.run import Bridge
from hcrl.analysis.latents import encode
from hcrl.analysis.variables import flags_of
from hcrl.data import Sequences
from hcrl.data.names import listed, positions
from hcrl.dcnet.whatif import Link, stretches
from hcrl.errors import InputError
from hcrl.inputs import Data, for_run

# A change of this share of a variable's deviation is worth telling.
_NOTICEABLE = 0.05


@dataclass(frozen=True, eq=False)
class Replay:
    """What `whatif` returns for a `Bridge`.

    Attributes:
        counterfactual: the episodes asked about, with the imposed values flagged as targets.
        latents: [row, latent] of the counterfactual, as `encode` gives them for `run.variables`.
        effects: [row, variable]; how far each has moved, in units of its deviation.
        chains: for each episode, the nodes that pass the change on, in order of time.
    """

    do: tuple[str, ...]
    seed: int
    names: tuple[str, ...]
    episodes: tuple[int, ...]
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
                "episode": number,
                "variables": dict(self._changes(self.effects[self.factual.episodes == index])),
                "chain": [link._asdict() for link in self.chains[index]],
            }
            for index, number in enumerate(self.episodes)
        ]
        return {"do": self.do, "seed": self.seed, "episodes": episodes, "warnings": self.warnings}

    def _changes(self, effects: np.ndarray) -> Iterator[tuple[str, dict[str, float]]]:
        for name, own in zip(self.names, effects.T, strict=True):
            if rows := np.flatnonzero(own > _NOTICEABLE).tolist():
                yield name, {"first": rows[0], "last": rows[-1], "largest": float(own.max())}


def whatif(
    run: Bridge, data: Data, do: str | Sequence[str], episode: object, seed: int | None
) -> Replay:
    """`hcrl.whatif` documents the arguments."""
    questions, seed = parse(do, run.names), run.best_seed if seed is None else seed
    run.weights_of(seed)
    data = for_run(run.variables, data)
    numbers, factual = _chosen(data, episode)
    starts = np.searchsorted(np.asarray(factual.episodes), np.arange(len(numbers) + 1))
    applies = _applies(questions, np.diff(starts), data.source)
    was = encode(run.variables, factual).latents
    values, flags = run.padding.pad(was)[0], flags_of(run.variables.levels[-1], factual)[0]
    moved, is_set, chains = np.zeros_like(values), np.zeros_like(flags), []
    for index, rows in enumerate(map(slice, starts, starts[1:])):
        edits = plan_edits(questions * int(applies[index]), len(values[rows]), len(run.names))
        moved[rows] = differences(run, seed, values[rows], flags[rows], *edits)
        is_set[rows] = edits.source >= 0
        chains.append(_chain(run, np.linalg.norm(moved[rows], axis=-1), flags[rows], edits))
    now = was[0] + in_latents(run, moved)
    outcome = replace(
        _flagged(run, factual, is_set),
        observations=observed(run, factual.observations, was[0], now),
        **{"factors": None, "factor_names": (), "factor_kinds": ()},
    )
    notes = (*data.warnings, *_notes(run, factual, seed, np.array(numbers)[~applies]))
    asked = tuple(each.text for each in questions), seed, run.names, numbers
    return Replay(*asked, factual, outcome, now, np.linalg.norm(moved, axis=-1), chains, notes)


def _chosen(data: Sequences, episode: object) -> tuple[tuple[int, ...], Sequences]:
    count = int(np.max(data.episodes)) + 1  # type: ignore[arg-type]
    if episode is None:
        return tuple(range(count)), data
    if not str(episode).strip().isdecimal() or (number := int(str(episode))) >= count:
        raise InputError(
            f"{data.source} has no episode {episode!r}. Episodes of sequences count from 0, in the "
            f"order of the file: choose one up to {count - 1}."
        )
    return (number,), data.take(data.episodes == number)


def _applies(questions: Sequence[Question], lengths: np.ndarray, source: str) -> np.ndarray:
    reach = max((each.reach for each in questions), default=0)
    if reach >= lengths.max():
        raise InputError(
            f"No episode asked about in {source} has a frame {reach}. Frames count from 0 in each "
            f"episode, and the last is {lengths.max() - 1}."
        )
    return np.asarray(lengths > reach)


def _flagged(run: Bridge, data: Sequences, is_set: np.ndarray) -> Sequences:
    """An imposed value raises the flags that the data has for that variable."""
    if data.targets is None:
        return data
    targets = data.targets.copy()
    for name, rows in zip(run.names, is_set.T, strict=True):
        for column in set(positions([name, *name.split("+")], data.target_names)) - {None}:
            targets[rows, column] = True
    return replace(data, targets=targets)


def _notes(run: Bridge, data: Sequences, seed: int, short: np.ndarray) -> Iterator[str]:
    if data.targets is None and run.variables.levels[-1].blocks.named_by_targets:
        yield f"{data.source} has no do_ columns, so every step is taken to be left alone."
    if len(short):
        yield f"{len(short)} episode(s) are too short, and stay as they were: {listed(short)}."
    if seed in run.diverged:
        yield f"Seed {seed} diverged in training; do not use it."


def _chain(run: Bridge, effects: np.ndarray, flags: np.ndarray, edits: Edits) -> list[Link]:
    shows, is_set = effects > _NOTICEABLE, edits.source >= 0
    fired = np.where(flags[1:, None], run.nodes[1], run.nodes[0]) & ~edits.cut[:-1]
    passes = fired & shows[:-1, :, None] & (shows & ~is_set)[1:, None]
    links = [
        Link(int(part[0]), int(part[-1]), "intervention", name, name, "caused")
        for name, rows in zip(run.names, is_set.T, strict=True)
        if rows.any()
        for part in stretches(np.flatnonzero(rows).tolist())
    ]
    for i, j in np.argwhere(passes.any(0)):
        node = "persistence" if i == j else "influence", run.names[i], run.names[j], "altered"
        parts = stretches(np.flatnonzero(passes[:, i, j]).tolist())
        links += [Link(int(part[0]), int(part[-1]), *node) for part in parts]
    return sorted(links, key=lambda link: (link.first, link.change != "caused", link))
