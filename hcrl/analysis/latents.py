"""Between observations and causal variables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hcrl.data.names import listed, name_key
from hcrl.errors import InputError
from hcrl.hercules.hierarchy import Level, Run
from hcrl.hercules.outcome import check_variables
from hcrl.inputs import Data, for_run


class Encoding(NamedTuple):
    """A level's view of some observations.

    Attributes:
        latents: [seed, row, latent], without noise.
        assignment: [seed, latent], an index into `names`, or -1 for noise.
    """

    latents: np.ndarray
    assignment: np.ndarray
    names: tuple[str, ...]


def encode(run: Run, data: Data, level: int | None = None) -> Encoding:
    """Encode `Sequences`, a file or an array of observations. Levels count from 1."""
    check_variables(run, level)
    chosen = run.up_to(level)[-1]
    codes = run.autoencoder.encode(for_run(run, data).observations)
    return Encoding(run.lift(codes, level), chosen.assignment.copy(), chosen.names)


def decode(run: Run, latents: ArrayLike, level: int | None = None) -> np.ndarray:
    """A level's latents [seed, row, latent] to observations [seed, row, ...].

    Images with sensors come as records [seed, row], with the fields `image` and `sensors`.
    """
    z, seeds, size = np.asarray(latents, np.float32), len(run.seeds), run.autoencoder.latents
    if z.ndim != 3 or z.shape[::2] != (seeds, size) or not z.size:
        raise InputError(
            f"latents has shape {z.shape}, but this run needs ({seeds}, rows, {size}), as "
            "encode returns them."
        )
    for each in reversed(run.up_to(level)):
        z = each.inverse(z)
    return run.autoencoder.decode(z)


def mix(
    run: Run, first: Data, second: Data, taken: np.ndarray, level: int | None = None
) -> np.ndarray:
    """Decode `first` with the blocks that `taken` [seed, row, block] marks from `second`."""
    a, b = encode(run, first, level), encode(run, second, level)
    if len(b.latents[0]) not in (1, len(a.latents[0])):
        raise InputError(
            f"first has {len(a.latents[0])} rows and second {len(b.latents[0])}. "
            "Give second as many rows, or one."
        )
    never_noise = np.pad(taken, ((0, 0), (0, 0), (0, 1)))
    mask = np.take_along_axis(never_noise, a.assignment[:, None], axis=2)
    return decode(run, np.where(mask, b.latents, a.latents), level)


def swap(
    run: Run, first: Data, second: Data, names: str | Sequence[str], level: int | None = None
) -> np.ndarray:
    """`first`, with the blocks `names` taken from `second`, as observations [seed, row, ...]."""
    check_variables(run, level)
    taken = _named(run.up_to(level)[-1], [names] if isinstance(names, str) else names)
    return mix(run, first, second, taken[None, None], level)


def _named(level: Level, names: Sequence[str]) -> np.ndarray:
    keys = [name_key(name) for name in level.names]
    if unknown := [name for name in names if name_key(name) not in keys]:
        raise InputError(
            f"This level has no {listed(unknown)}. Choose from {listed(level.names, 50)}."
        )
    return np.isin(keys, [name_key(name) for name in names])
