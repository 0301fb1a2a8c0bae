"""A benchmark's files: images in the CITRIS layout, readings as tables."""

from collections.abc import Sequence
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from hcrl.data.sequences import Sequences, Triplets
from hcrl.data.worlds.folder import Writer


def file_writers(
    levels: Sequence[Sequences], test: Sequences, triplets: Triplets
) -> dict[str, Writer]:
    """What writes each file, by file name."""
    writers: dict[str, Writer] = {}
    stems = {f"level_{number}": level for number, level in enumerate(levels, 1)}
    for stem, data in (stems | {"test_indep": test}).items():
        if test.observation_names:
            writers[f"{stem}.csv"] = partial(_write_table, data)
        else:
            targets = np.asarray(data.targets, np.float32)[0 if data is test else 1 :]
            writers[f"{stem}.npz"] = partial(_write_arrays, data, targets, ())
    mask = triplets.from_second.astype(np.uint8)
    writers["test_triplets.npz"] = partial(_write_arrays, triplets, mask, test.observation_names)
    return writers


def _write_arrays(
    data: Sequences | Triplets, targets: np.ndarray, sensors: Sequence[str], file: BinaryIO
) -> None:
    arrays: dict[str, Any] = {
        "latents": np.asarray(data.factors, np.float32),
        "keys": data.factor_names,
    }
    if set(data.factor_kinds) != {"continuous"}:
        arrays["kinds"] = data.factor_kinds
    if isinstance(data, Sequences) and data.actions is not None:
        arrays["actions"] = data.actions.astype(np.float32)
    if sensors:
        arrays |= {
            "observations": data.observations.astype(np.float32),
            "observation_names": sensors,
        }
    else:
        arrays["images"] = data.observations
    np.savez(file, targets=targets, **arrays)


def _write_table(data: Sequences, file: BinaryIO) -> None:
    flags = [f"do_{name}" for name in data.target_names]
    actions = [f"action_{name}" for name in data.action_names]
    header = ",".join([*data.observation_names, *actions, *flags, *data.factor_names])
    parts = data.observations, data.actions, data.targets, data.factors
    table = np.hstack([part for part in parts if part is not None])
    # Nine digits give back every float32 exactly.
    np.savetxt(file, table, fmt="%.9g", delimiter=",", header=header, comments="")
