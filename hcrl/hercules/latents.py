"""Between observations and causal variables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.data.names import listed, name_key
from hcrl.data.records import unpack
from hcrl.hercules.hierarchy import Level, Run
from hcrl.hercules.inputs import Data, for_run
from hcrl.hercules.outcome import check_variables


class _Blocks(NamedTuple):
    latents: np.ndarray
    assignment: np.ndarray
    names: tuple[str, ...]


class Encoding(_Blocks):
    """A level's view of some observations. It unpacks as `latents, assignment, names`.

    Attributes:
        latents: [seed, row, latent], without noise. Row i is that of the input's row i, and is NaN
            if that was left out: as a gap, by a stride, or for want of earlier rows to stack.
        assignment: [seed, latent], an index into `names`, or -1 for noise.
        rows, episodes: the rows that were not left out, rising, and the episode of each.
    """

    rows: np.ndarray
    episodes: np.ndarray


def encode(run: Run, data: Data, level: int | None = None) -> Encoding:
    """Give the latents of each observation, and the block that each latent belongs to.

    Args:
        run: what `fit`, `refine` or `restore` returned.
        data: a path, `Sequences`, or an array of observations. A run of the kind `STATE` needs
            episodes with their actions.
        level: counted from 1; the last by default.

    Returns:
        `latents` [seed, row, latent], their `assignment` [seed, latent], and the blocks' `names`.

    Example:
        >>> latents, assignment, names = hcrl.encode(run, "log.csv")
        >>> table = pd.read_csv("log.csv").assign(z0=latents[0, :, 0])
    """
    return _encoding(run, _read(run, data), level)


def _read(run: Run, data: Data) -> Sequences:
    if isinstance(data, Sequences):
        data = replace(data, rows=None, input_rows=len(data))
    return for_run(run, data)


def _encoding(run: Run, data: Sequences, level: int | None) -> Encoding:
    check_variables(run, level)
    chosen = run.up_to(level)[-1]
    rows, found = np.asarray(data.rows), run.lift(run.codes(data), level)
    latents = np.full((len(found), data.input_rows or len(data), found.shape[2]), np.nan, "f4")
    latents[:, rows] = found
    encoding, order = Encoding(latents, chosen.assignment.copy(), chosen.names), np.argsort(rows)
    encoding.rows, encoding.episodes = rows[order], np.asarray(data.episodes)[order]
    return encoding


def decode(run: Run, latents: ArrayLike, level: int | None = None) -> np.ndarray:
    """Turn a level's latents back into observations: the inverse of `encode`.

    Args:
        run: what `fit`, `refine` or `restore` returned.
        latents: [seed, row, latent]. A row with NaN gives NaN sensors and a black image.
        level: counted from 1; the last by default.

    Returns:
        Observations [seed, row, ...]. Images with sensors come as records [seed, row], with the
        fields `image` and `sensors`.

    Example:
        >>> reconstructed = hcrl.decode(run, hcrl.encode(run, "log.csv").latents)
    """
    z, seeds, size = np.asarray(latents, np.float32), len(run.seeds), run.latents
    if z.ndim != 3 or z.shape[::2] != (seeds, size) or not z.size:
        raise InputError(
            f"latents has shape {z.shape}, but this run needs ({seeds}, rows, {size}), as "
            "encode returns them."
        )
    is_missing = np.asarray(np.isnan(z).any(-1))
    z = np.where(is_missing[..., None], np.float32(0), z)
    for each in reversed(run.up_to(level)):
        z = each.inverse(z)
    observations = run.observations(z)
    if is_missing.any():
        for own, rows in zip(observations := np.array(observations), is_missing, strict=True):
            for part, blank in zip(unpack(own), (0, np.nan), strict=True):
                if part is not None:
                    part[rows] = blank
    return observations


def mix(
    run: Run, first: Data, second: Data, taken: np.ndarray, level: int | None = None
) -> np.ndarray:
    """Decode `first` with the blocks that `taken` [seed, row, block] marks from `second`."""
    # Motion does not show in an observation, so each stands alone and needs no actions.
    sides = (_read(run, each) for each in (first, second))
    a, b = (_encoding(run, replace(x, episodes=np.arange(len(x))), level) for x in sides)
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
    """Give observations the values that some variables have in others.

    Args:
        run: what `fit`, `refine` or `restore` returned.
        first: the observations to edit.
        second: as many observations, or one, to take the values from.
        names: the blocks to take.
        level: counted from 1; the last by default.

    Returns:
        The edited observations [seed, row, ...], as `decode` gives them.

    Example:
        >>> edited = hcrl.swap(run, images[:10], images[10:20], ["hue"])
    """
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
