"""What each block controls, shown by taking it from another observation."""

from typing import NamedTuple

import numpy as np

from hcrl.data.records import is_packed
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.latents import mix
from hcrl.hercules.outcome import is_empty
from hcrl.report.page import Heatmap, heatmap, image_uri, viewable

MOST_SENSORS = 64
_MOST_PAIRS = 4
# Before compression and base64, which about cancel out on noisy images.
_IMAGE_BYTES = 2_000_000


class Grid(NamedTuple):
    """A row for each pair: first, second, reconstruction, what that misses, and one a block."""

    names: tuple[str, ...]
    rows: list[list[str]]
    aspect: float


def shown_seed(run: Run) -> int | None:
    """The index of the first seed that has variables and did not diverge."""
    return next(iter(np.flatnonzero(~run.has_diverged & ~is_empty(run)).tolist()), None)


def image_grids(run: Run, seed: int) -> list[Grid]:
    """One grid a level, with fewer pairs of examples where there are many or large images."""
    stack, half = run.reading.stack or 1, len(run.examples) // 2
    tile = viewable(_part(run.examples, "image")[0], stack)
    columns = sum(4 + len(level.names) for level in run.levels)
    pairs = max(1, min(_MOST_PAIRS, half, _IMAGE_BYTES // (columns * tile.size)))
    first, second = run.examples[:pairs], run.examples[half : half + pairs]
    grids = []
    for number, level in enumerate(run.levels, 1):
        given = _part(np.stack([first, second]), "image")
        decoded = _part(_swapped(run, first, second, number)[seed], "image")
        missed = np.abs(given[0].astype(int) - decoded[0]).astype(np.uint8)
        images = np.stack([*given, decoded[0], missed, *decoded[1:]], axis=1)
        rows = [[image_uri(image, stack) for image in row] for row in images]
        grids.append(Grid(level.names, rows, tile.shape[1] / tile.shape[0]))
    return grids


def sensor_maps(run: Run, seed: int) -> list[Heatmap]:
    """For each level, [block, sensor]: the root mean square change, in standard deviations.

    Of very many sensors, those that move most are kept.
    """
    first, second = (run.examples[rows] for rows in np.triu_indices(len(run.examples), 1))
    deviations, maps = run.autoencoder.deviations, []
    for number, level in enumerate(run.levels, 1):
        decoded = _part(_swapped(run, first, second, number)[seed], "sensors")
        moves = np.sqrt(((decoded[1:] - decoded[0]) ** 2).mean(1))
        moves /= np.where(deviations > 0, deviations, np.inf)
        kept = np.sort(np.argsort(-moves.max(0, initial=0))[:MOST_SENSORS])
        names = [run.autoencoder.observation_names[index] for index in kept]
        maps.append(heatmap(moves[:, kept], level.names, names, darkest=np.sqrt(2)))
    return maps


def _part(observations: np.ndarray, field: str) -> np.ndarray:
    return observations[field] if is_packed(observations) else observations


def _swapped(run: Run, first: np.ndarray, second: np.ndarray, level: int) -> np.ndarray:
    """[seed, 1 + block, pair, ...]: `first` reconstructed, then with each block of `second`."""
    blocks = len(run.levels[level - 1].names)
    taken = np.eye(1 + blocks, blocks, k=-1, dtype=bool).repeat(len(first), axis=0)
    firsts, seconds = (np.concatenate([rows] * (1 + blocks)) for rows in (first, second))
    decoded = mix(run, firsts, seconds, taken[None], level)
    return decoded.reshape(len(run.seeds), 1 + blocks, *first.shape)
