"""`graph` on a run of entities: the relations of each episode."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from hcrl.core.storage import Location
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.entity_run import EntityRun, Relation


@dataclass(frozen=True, eq=False)
class Relations:
    """What `graph` returns for entities.

    Attributes:
        labels, episodes: each episode's label, and the relations that act in it. Each of those has
            a `cause`, an `effect`, a `kind`, a `sign`, a `strength`, a `confidence` and `steps`.
    """

    labels: tuple[str, ...]
    episodes: list[list[Relation]]
    seed: int
    warnings: tuple[str, ...]

    @property
    def links(self) -> list[Relation]:
        """Those of more than half the episodes. Their confidence is that share."""
        every = defaultdict(list)
        for relation in (each for own in self.episodes for each in own):
            every[relation[:4]].append(relation)
        return [
            Relation(
                *key,
                float(np.median([each.strength for each in own])),
                share,
                max(each.steps for each in own),
            )
            for key, own in every.items()
            if (share := len(own) / len(self.episodes)) > 0.5
        ]

    def summary(self) -> dict[str, Any]:
        """As JSON can hold it."""

        def described(relations: list[Relation]) -> dict[str, Any]:
            edges = sorted({(each.cause, each.effect) for each in relations})
            return {
                "edges": list(map(list, edges)),
                "links": [each._asdict() for each in relations],
            }

        both = zip(self.labels, self.episodes, strict=True)
        episodes = [{"episode": label, **described(own)} for label, own in both]
        return {
            **described(self.links),
            "episodes": episodes,
            "seed": self.seed,
            "warnings": self.warnings,
        }

    def to_dot(self) -> str:
        """The `links`, for Graphviz."""
        quoted = (
            [json.dumps(text, ensure_ascii=False) for text in each[:3]] for each in self.links
        )
        return (
            "digraph {\n"
            + "".join("  {} -> {} [label={}];\n".format(*each) for each in quoted)
            + "}\n"
        )


def relations(run: EntityRun, data: Trajectories | Location, seed: int | None = None) -> Relations:
    """`hcrl.graph` documents the arguments."""
    seed, data = run.usable(seed), run.read(data)
    found: dict[int, list[Relation]] = {}
    for part, places in zip(data.parts, data.places, strict=True):
        found.update(zip(places.tolist(), run.relations(part, seed), strict=True))
    episodes = [found[place] for place in range(len(data))]
    return Relations(tuple(data.episodes.tolist()), episodes, seed, tuple(run.notes_on(data)))
