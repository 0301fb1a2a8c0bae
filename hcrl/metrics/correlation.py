"""How well each block of latents predicts each true factor (HERCULES, appendix B)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike
from scipy.special import ndtri

from hcrl.core.errors import InputError
from hcrl.metrics.checks import check_factors, check_latents
from hcrl.metrics.columns import halves, ranks, standardise, typical
from hcrl.metrics.probe import probe
from hcrl.metrics.scoring import drop_guesses, r2_scores, spearman_scores


class Correlations(NamedTuple):
    r2: Float[np.ndarray, "seeds blocks factors"]
    spearman: Float[np.ndarray, "seeds blocks factors"]


def correlations(
    latents: ArrayLike, assignment: ArrayLike, blocks: int, factors: ArrayLike, kinds: Sequence[str]
) -> Correlations:
    """Fit a probe for each seed and block on a random half of the rows, and score it on the rest.

    Args:
        latents: [seeds, rows, latents].
        assignment: [seeds, latents]; each latent's block, or -1 for noise.
        blocks: the number of blocks.
        factors: [rows, factors], the ground truth.
        kinds: "continuous", "circular" (radians) or "categorical", for each factor.

    An empty block scores 0. A seed with any latent that is not finite scores NaN throughout.
    """
    factors = check_factors(factors, kinds)
    latents = check_latents(latents, len(factors), ("seeds", "rows", "latents"))
    masks = _block_masks(np.asarray(assignment), blocks, latents.shape)
    finite = np.isfinite(latents).all(axis=(1, 2))

    scores = np.zeros((2, len(latents), blocks, len(kinds)))
    scores[:, ~finite] = np.nan
    probed = finite[:, None] & masks.any(axis=2)
    if probed.any():
        inputs = [_inputs(latents[seed], masks[seed, block]) for seed, block in np.argwhere(probed)]
        scores[:, probed] = _score(np.stack(inputs), factors, kinds)
    return Correlations(*scores)


def _block_masks(
    assignment: np.ndarray, blocks: int, shape: tuple[int, ...]
) -> Bool[np.ndarray, "seeds blocks latents"]:
    if assignment.shape != (shape[0], shape[2]):
        raise InputError(
            f"assignment has shape {assignment.shape}, but the latents need "
            f"{(shape[0], shape[2])}. Pass a block for each seed and latent."
        )
    if blocks < 1:
        raise InputError(f"blocks is {blocks}. Pass the number of blocks, at least 1.")
    if (unknown := np.setdiff1d(assignment, np.arange(-1, blocks))).size:
        raise InputError(
            f"assignment holds {unknown[0]}. Use a block from 0 to {blocks - 1}, or -1 for noise."
        )
    return assignment[:, None, :] == np.arange(blocks)[:, None]


def _inputs(
    latents: Float[np.ndarray, "rows latents"], mask: Bool[np.ndarray, " latents"]
) -> Float[np.ndarray, "rows inputs"]:
    """Show a block's latents standardised and as normal scores, which no monotone warp changes."""
    own = latents[:, mask]
    views = np.zeros((*latents.shape, 2), np.float32)
    views[:, : own.shape[1], 0] = standardise(own)
    views[:, : own.shape[1], 1] = ndtri(ranks(own) / (len(own) + 1))
    return views.reshape(len(own), -1) / np.float32(np.sqrt(own.shape[1]))


def _score(
    inputs: Float[np.ndarray, "probes rows inputs"], factors: np.ndarray, kinds: Sequence[str]
) -> Float[np.ndarray, "2 probes factors"]:
    fit, test = halves(len(factors))
    true, constant = factors[test], typical(factors[fit], kinds)
    predictions = [
        drop_guesses(predicted, true, kinds, constant)
        for predicted in probe(inputs[:, fit], factors[fit], kinds, inputs[:, test])
    ]
    r2 = [r2_scores(predicted, true, kinds, constant) for predicted in predictions]
    return np.array([r2, [spearman_scores(predicted, true, kinds) for predicted in predictions]])
