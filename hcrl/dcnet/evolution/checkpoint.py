"""The checkpoint of an evolution: one file, which appears whole or not at all."""

import json
from dataclasses import replace

import jax
import numpy as np
from etils import epath

from hcrl.core.storage import to_json
from hcrl.dcnet import storage
from hcrl.dcnet.evolution.controller import Progress
from hcrl.dcnet.evolution.record import Evolution
from hcrl.dcnet.evolution.surgery import Variant
from hcrl.runs.format import damage_check, read_tree, write_tree

NAME = "checkpoint.npz"


def write(path: epath.Path, now: Progress) -> None:
    model = now.variant.model
    words = {"laws": storage.describe_laws(model.library), "record": now.record.to_json()}
    tree = storage.structure_of(model) | {
        "params": now.variant.params,
        "policy": now.policy,
        "states": now.states,
        "sought": {str(i): leaf for i, leaf in enumerate(jax.tree.leaves(now.sought))},
        "words": np.frombuffer(to_json(words).encode(), np.uint8),
    }
    write_tree(path, tree)


def read(path: epath.Path, first: Progress) -> Progress:
    """`first` is the same evolution at its start."""
    model = first.variant.model
    with damage_check(path):
        saved = read_tree(path)
        words = json.loads(saved["words"].tobytes())
        laws = storage.read_laws(words["laws"], model.library.laws)
        library = replace(model.library, laws=laws)
        model = replace(model, library=library, **storage.read_structure(saved))
        blank, shape = jax.tree.flatten(first.sought)
        return Progress(
            Variant(model, {"constants": {}} | saved["params"]),
            saved["policy"],
            saved["states"],
            Evolution.from_json(words["record"]),
            jax.tree.unflatten(shape, [saved["sought"][str(i)] for i in range(len(blank))]),
        )
