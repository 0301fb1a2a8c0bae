"""`python -m experiments.perception.clevrer FOLDER`: asks about CLEVRER's videos, and marks it.

FOLDER is as for `experiments.outside.clevrer_tracks`. The questions fill templates like CLEVRER's
in every way that fits, and their true answers come from the annotations. Those hold neither the
future nor counterfactuals, so only descriptive and explanatory questions can be marked.
"""

import json
import sys
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from experiments.outside.clevrer_tracks import SIZE, read_truth
from hcrl import InputError, perception

# CLEVRER's own least speed of a moving object.
_SLOWEST = 0.02
_WORDS = {"gray": "grey", "sphere": "ball"}
_KEYS = "color", "material", "shape"


def questions(path: Path) -> Iterator[tuple[str, str, Any]]:
    """Each one's kind, text and true answer."""
    annotation, (truth, hits) = json.loads(path.read_text()), read_truth(path)
    things, frames = annotation["object_property"], annotation["motion_trajectory"]
    names = ["the " + " ".join(each[key] for key in _KEYS) for each in things]
    inside = truth.x.between(0, SIZE[0]) & truth.y.between(0, SIZE[1])
    view = inside.to_numpy().reshape(len(frames), -1)
    speeds = np.array([[np.hypot(*o["velocity"][:2]) for o in each["objects"]] for each in frames])
    moving = view & (speeds > _SLOWEST)
    hits = sorted(hit for hit in hits if view[hit[0], list(hit[1:])].any())
    for key in _KEYS:
        phrases = [" ".join(each[k] for k in _KEYS if k != key) for each in things]
        for thing, phrase in zip(things, phrases, strict=True):
            if phrases.count(phrase) == 1:
                text = f"What is the {key} of the {phrase}{' object' * (key == 'shape')}?"
                yield "looks", text, _WORDS.get(thing[key], thing[key])
    for kind in ("", "metal", "rubber", "sphere", "cube", "cylinder"):
        is_kind = np.array([kind in (*each.values(), "") for each in things])
        plural = f"{kind}s" if kind in ("sphere", "cube", "cylinder") else f"{kind} objects".strip()
        counts = {
            "are there": view.any(0),
            "enter the scene": view.any(0) & ~view[0],
            "exit the scene": view.any(0) & ~view[-1],
            "are moving when the video ends": moving[-1],
            "are stationary when the video begins": view[0] & ~moving[0],
        }
        for text, flags in counts.items():
            yield "counts", f"How many {plural} {text}?", int((flags & is_kind).sum())
    yield "collisions", "How many collisions happen?", len(hits)
    for pair in combinations(range(len(things)), 2):
        has_met = any({*pair} == {*hit[1:]} for hit in hits)
        yield "collisions", f"Does {names[pair[0]]} collide with {names[pair[1]]}?", has_met
    for own, name in enumerate(names):
        for colour in [things[sum(hit[1:]) - own]["color"] for hit in hits if own in hit[1:]][:1]:
            text = f"What color is the first object to collide with {name}?"
            yield "collisions", text, _WORDS.get(colour, colour)
    graph = nx.DiGraph([(a, b) for a, b in combinations(hits, 2) if {*a[1:]} & {*b[1:]}])
    graph.add_nodes_from(hits)
    for hit in hits:
        causes = {own for each in nx.ancestors(graph, hit) for own in each[1:]}
        event = f"the collision between {names[hit[1]]} and {names[hit[2]]}"
        for own in set(range(len(things))) - {*hit[1:]}:
            yield "causes", f"Is {names[own]} responsible for {event}?", own in causes


def marks(sight: perception.Sight, annotation: Path) -> Iterator[tuple[str, str]]:
    for kind, text, wanted in questions(annotation):
        try:
            found = perception.ask(sight, text).answer
            mark = "right" if found == wanted else "wrong"
        except InputError as error:
            found, mark = error, "refused"
        if mark != "right":
            print(f"{annotation.stem}: {text} {found} (truly {wanted})")
        yield kind, mark


def main(folder: Path) -> None:
    rows: list[tuple[str, str]] = []
    for video in sorted(folder.glob("video_*.mp4")):
        annotation = folder / f"{video.stem.replace('video', 'annotation')}.json"
        rows += marks(perception.see(video), annotation)
    table = pd.DataFrame(rows, columns=["kind", "mark"])
    print(pd.crosstab(table.kind, table.mark, margins=True))


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
