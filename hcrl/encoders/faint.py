"""Telling faint variables from noise in a table of sensors, where variance cannot.

What an autoencoder leaves of the sensors holds their noise, its own misfit, and any variable too
faint to pay for a latent. Noise and misfit spread over many directions alike. A variable stands
out from them, since many sensors share it or since it lasts. Unlike the misfit, it also changes in
the steps in which the latents hardly do.
"""

import numpy as np
from scipy import linalg

from hcrl.data import Sequences
from hcrl.encoders.architecture import Weights
from hcrl.encoders.projection import spread

_FEATURES, _ROWS_A_FEATURE, _SAMPLE_STEPS, _MOST_FAINT = 768, 10, 16384, 32
# Directions stand out if they have this multiple of the next one's strength.
_LASTING_GAP, _SHARED_GAP = 2.0, 4.0
# The least autocorrelation of one that lasts, and what misfit is taken to have where no other
# direction is left to show it.
_LEAST_LASTING, _MISFIT_LASTING = 0.25, 0.4
# Its squared change in the latents' calmest steps, as a share of that in their wildest.
_LEAST_INDEPENDENCE = 0.65
# The share of a direction that those before it, times a few features, must leave.
_LEAST_NEW, _FEW = 0.75, 128
# One that moves the sensors as the latents do, by this share, is the latents' own error.
_MOST_ALONG = 0.7
# In deviations of a sensor: what rounding leaves.
_ROUNDING = 1e-5
_STANDARD_ERRORS = 5.5


def unrelated_sensors(data: Sequences) -> np.ndarray:
    """Whether each sensor is pure noise: unrelated to its past, the others, targets and actions."""
    at = spread(data.transitions, _SAMPLE_STEPS)
    if not len(at):
        return np.zeros(data.observations.shape[1], bool)
    now, before = (_standardised(data.observations[rows]) for rows in (at, at - 1))
    causes = [_standardised(each[at]) for each in (data.targets, data.actions) if each is not None]
    same, lagged = now.T @ now * (1 - np.eye(now.shape[1])), now.T @ before
    links = [same, lagged, lagged.T]
    links += [own.T @ each for own in (now, _standardised(np.abs(now))) for each in causes]
    return np.asarray(np.abs(np.hstack(links)).max(1) < _STANDARD_ERRORS * np.sqrt(len(at)))


def _standardised(x: np.ndarray) -> np.ndarray:
    deviations = x.std(0)
    return np.asarray((x - x.mean(0)) / np.where(deviations > 0, deviations, np.inf))


def _features(own: Weights, codes: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    inputs = np.column_stack([np.ones(len(codes)), codes])
    return np.hstack([inputs, decoded, np.tanh(inputs @ own["random"])])


def fit_faint(
    x: np.ndarray, codes: np.ndarray, decoded: np.ndarray, gaps: np.ndarray, steps: np.ndarray
) -> Weights | None:
    """What `faint_latents` needs, and their `loadings` on `x`; None if there is no such variable.

    Args:
        x: standardised sensors.
        codes, decoded, gaps: their latents, the components decoded from those, and what that
            leaves of `x`.
        steps: the rows that follow another in their episode.
    """
    rng, size = np.random.default_rng(0), codes.shape[1]
    count = min(_FEATURES, len(x) // _ROWS_A_FEATURE)
    slopes = rng.normal(size=(size, count)) / (np.sqrt(max(size, 1)) * codes.std(0)[:, None])
    own = {"random": np.vstack([rng.normal(size=count) - codes.mean(0) @ slopes, slopes])}
    features = _features(own, codes, decoded)
    gram = features.T @ features + 1e-8 * len(x) * np.eye(features.shape[1])
    explained = np.linalg.solve(gram, features.T @ x)
    left = x - features @ explained
    deviations = left.std(0) + _ROUNDING
    left /= deviations
    rank = int((x.std(0) > 0).sum()) - size
    if rank < 1 or len(steps) < _ROWS_A_FEATURE * 10:
        return None
    directions = _standing_out(left, steps, rank)
    changes = np.square(left[steps] @ directions - left[steps - 1] @ directions)
    pace = np.square(np.diff(_standardised(codes), axis=0)[steps - 1]).sum(1)
    calm, wild = pace <= np.quantile(pace, 0.2), pace >= np.quantile(pace, 0.8)
    directions = directions[:, changes[calm].mean(0) > _LEAST_INDEPENDENCE * changes[wild].mean(0)]
    slopes = np.linalg.lstsq(features[:, : 1 + size], x / deviations)[0][1:]
    directions = directions[:, _share_along(left.T @ (left @ directions), slopes) < _MOST_ALONG]
    directions = directions[:, _are_new(left @ directions, features[:, : 1 + size + _FEW])]
    if not directions.size:
        return None
    weights = directions / deviations[:, None]
    explained = np.column_stack([_sparing_fit(features, gram, y, count) for y in (x @ weights).T])
    loadings = np.linalg.lstsq(x @ weights - features @ explained, gaps)[0]
    return own | {"sensors": weights, "explained": explained, "loadings": loadings}


def _share_along(loadings: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Of each column of `loadings`, in the span of the rows of `slopes`."""
    along = np.linalg.qr(slopes.T)[0].T @ loadings
    return np.asarray(np.square(along).sum(0) / np.square(loadings).sum(0))


def _are_new(found: np.ndarray, features: np.ndarray) -> np.ndarray:
    """A faint variable whose effect varies with the others shows in several directions."""
    is_new, known = np.ones(found.shape[1], bool), np.ones((len(found), 1))
    for index, y in enumerate(found.T):
        left = y - known @ np.linalg.lstsq(known.T @ known, known.T @ y)[0]
        is_new[index] = _cross_validated(left, known.shape[1]) > _LEAST_NEW * y.var()
        if is_new[index] and known.shape[1] < min(_FEATURES, len(y) // _ROWS_A_FEATURE):
            known = np.hstack([known, y[:, None] * features])
    return is_new


def _cross_validated(left: np.ndarray, inputs: int) -> float:
    """Generalised cross-validation: about a regression's error on rows that it has not seen."""
    return float(np.square(left).mean() / max(1 - inputs / len(left), 0.1) ** 2)


def _sparing_fit(features: np.ndarray, gram: np.ndarray, y: np.ndarray, random: int) -> np.ndarray:
    """Weights on as many of the `random` last features as help, since each adds some error."""
    fits, errors = [], []
    for size in len(gram) - random + np.array([0, random // 16, random // 4, random]):
        weights = np.linalg.solve(gram[:size, :size], y @ features[:, :size])
        fits.append(np.pad(weights, (0, len(gram) - size)))
        errors.append(_cross_validated(y - features @ fits[-1], size))
    return np.asarray(fits[np.argmin(errors)])


def _standing_out(left: np.ndarray, steps: np.ndarray, rank: int) -> np.ndarray:
    """Uncorrelated directions of unit variance: those that last, then those that sensors share."""
    covariance, lagged = left.T @ left / len(left), left[steps].T @ left[steps - 1] / len(steps)
    lasting, turns = linalg.eigh((lagged + lagged.T) / 2, covariance + 0.03 * np.eye(len(lagged)))
    lasting = np.append(lasting[::-1][:rank].clip(0, 0.999), _MISFIT_LASTING)
    ratios = np.square(lasting) / (1 - np.square(lasting))
    found = turns[:, ::-1][:, : _above_gap(ratios, _LASTING_GAP, lasting > _LEAST_LASTING)]
    variances, axes = np.linalg.eigh(covariance)
    variances, axes = variances[::-1][:rank], axes[:, ::-1]
    # The last directions of a few sensors fall away steeply, so only the first half can stand out.
    shared = axes[:, : _above_gap(variances, _SHARED_GAP, np.arange(rank) < rank / 2)]
    kept = np.zeros((len(covariance), 0))
    for direction in np.hstack([found, shared]).T:
        new = direction - kept @ (kept.T @ covariance @ direction)
        if (variance := new @ covariance @ new) > 0.5 * direction @ covariance @ direction:
            kept = np.column_stack([kept, new / np.sqrt(variance)])
    return kept


def _above_gap(strengths: np.ndarray, gap: float, is_enough: np.ndarray) -> int:
    """How many of the falling strengths come before the last gap."""
    gaps = np.flatnonzero(((strengths[:-1] > gap * strengths[1:]) & is_enough[:-1])[:_MOST_FAINT])
    return int(gaps[-1]) + 1 if len(gaps) else 0


def faint_latents(
    own: Weights, x: np.ndarray, codes: np.ndarray, decoded: np.ndarray
) -> np.ndarray:
    """[row, latent], from the arguments of `fit_faint` for other rows."""
    return np.asarray(x @ own["sensors"] - _features(own, codes, decoded) @ own["explained"])
