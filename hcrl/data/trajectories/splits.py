"""Which episodes are learnt from, and which are kept aside."""

import numpy as np

from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.windows import pieces

_MOST_KEPT, _LONGEST, _MOST_KEPT_STATES = 48, 128, 200_000
_LENGTHS, _PIECES, _MOST_STATES = (32, 128), 20, 1_000_000


def split(data: Trajectories) -> tuple[Trajectories, Trajectories]:
    """A tenth of the episodes, evenly spaced, is kept aside.

    Of under ten, none can be spared, and nor can one that has over a fifth of all steps.
    """
    lengths, is_kept = data.extents[:, 0], np.zeros(len(data), bool)
    spare = np.flatnonzero(lengths <= lengths.sum() / 5)
    count = min(len(data) // 10, _MOST_KEPT)
    is_kept[spare[np.linspace(0, len(spare) - 1, count).astype(int)]] = True
    return data.take(~is_kept), data.take(is_kept) if is_kept.any() else data


def held_out_of(kept: Trajectories) -> Trajectories:
    """What a run keeps of the episodes that it did not learn from."""
    length = int(min(np.quantile(kept.extents[:, 0], 0.9), _LONGEST))
    return pieces(kept, max(length, 2), max(length, 2), _MOST_KEPT_STATES)


def cut_and_split(data: Trajectories) -> tuple[Trajectories, Trajectories]:
    """Pieces to train on, and pieces kept aside: whole episodes or, of few, every fifth piece."""
    lengths = data.extents[:, 0]
    length = max(
        int(min(np.quantile(lengths, 0.9), np.clip(lengths.sum() / _PIECES, *_LENGTHS))), 2
    )
    if len(data) >= 10:
        learnt, kept = split(data)
        return pieces(learnt, length, length, _MOST_STATES), held_out_of(kept)
    length = max(min(length, lengths.sum() // 3), 2)
    every = pieces(data, length, length, _MOST_STATES)
    is_kept = np.arange(len(every)) % 5 == min(len(every), 5) - 1
    return every.take(~is_kept) if len(every) > 1 else every, every.take(is_kept)
