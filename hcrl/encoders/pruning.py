"""Which directions of the shares to keep as latents.

A share's spare directions fall silent, or fill with other groups' variables, which most steps
leave predictable. A level would keep such a mixture in the block, and give those variables away.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

# The contrastive loss takes a guess to err by 0.5. A direction is silent below the first deviation,
# and is scaled up to the second. The last share, which the loss does not see, needs the second.
_SILENT, _FAINT, _LATENT_SCALE = 0.15, 0.3, 0.5
# In shares of a direction's variance: it is foreign if other groups' interventions add this much
# to its prediction's error, beyond `_OWN_WEIGHT` times what its own add.
_FOREIGN, _OWN_WEIGHT = 0.08, 0.45


def _principal(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Deviations and axes [latent, axis], largest first."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(z.T)))
    return np.sqrt(variances.clip(0))[::-1], axes[:, ::-1]


def _foreignness(
    z: np.ndarray, past: np.ndarray, own: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal directions of `z`, from its `own` flag's to the `others`', which are positive."""
    errors = z - past @ np.linalg.lstsq(past[~own], z[~own])[0]
    flags = np.column_stack([others * ~own[:, None], own, np.ones(len(z))])
    *by_others, by_own, _ = np.linalg.pinv(flags)
    weights = sum(by_others) - _OWN_WEIGHT * by_own
    return np.linalg.eigh((errors.T * weights) @ errors - _FOREIGN * np.cov(z.T))


def _own_axes(
    z: np.ndarray, past: np.ndarray, targets: np.ndarray, group: int, least: int
) -> np.ndarray:
    """[latent, axis]: orthonormal, for what is neither silent nor foreign in a group's share."""
    deviations, axes = _principal(z)
    live = axes[:, : max(least, (deviations > _SILENT).sum())]
    own, others = targets[:, group] > 0, np.delete(targets, group, 1)
    foreignness, turn = _foreignness(z @ live, past, own, others)
    kept = live @ turn[:, : max(least, (foreignness < 0).sum())]
    return kept @ _principal(z @ kept)[1]


def _leading_axes(z: np.ndarray, shares: Sequence[slice], sizes: Sequence[int], count: int) -> list:
    """Each share's principal axes, `count` in all: first those that its variables need."""
    deviations, axes = zip(*(_principal(z[:, share]) for share in shares), strict=True)
    ranks = [np.arange(len(each)) for each in deviations]
    need = [(r < n) * (1 + (r == 0)) for r, n in zip(ranks, [*sizes, 0], strict=True)]
    is_kept = np.argsort(np.lexsort((-np.concatenate(deviations), -np.concatenate(need)))) < count
    return [each[:, is_kept[share]] for share, each in zip(shares, axes, strict=True)]


def choose_directions(
    z: np.ndarray,
    past: np.ndarray,
    targets: np.ndarray,
    shares: Sequence[slice],
    sizes: Sequence[int],
    count: int = 0,
) -> np.ndarray:
    """[latent of the network, kept latent].

    Args:
        z: [step, latent]: what the network gives.
        past: [step, feature]: what `z` is to be predicted from, linearly.
        targets: [step, share], for each share but the last.
        sizes: each share but the last keeps this many at least.
        count: how many to keep, or 0 to choose.
    """
    if count:
        axes = _leading_axes(z, shares, sizes, count)
    else:
        past = np.column_stack([past, np.ones(len(past))])
        axes = [_own_axes(z[:, shares[i]], past, targets, i, n) for i, n in enumerate(sizes)]
        deviations, last = _principal(z[:, shares[-1]])
        axes.append(last[:, deviations > _FAINT])
    directions = block_diag(*axes)
    return directions * _LATENT_SCALE * np.maximum(1, _FAINT / (z @ directions).std(0).clip(1e-4))
