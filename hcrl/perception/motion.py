"""Velocities from places, with no difference taken across a contact."""

import numpy as np

# A path bends by less than this share of the scene's usual move in a frame, unless it is struck.
_SMOOTH = 0.05


def velocities(places: np.ndarray, rate: float) -> np.ndarray:
    """From places [frame, object, axis], which are NaN where an object is absent.

    Of the three parabolas through a frame and two of its neighbours, each frame takes the slope of
    the straightest, as essentially non-oscillatory schemes do. The one that looks ahead is
    favoured, so that a contact at the very moment of a frame counts as past.
    """
    moves = np.diff(np.pad(places, [(2, 2), (0, 0), (0, 0)], constant_values=np.nan), axis=0)
    earlier, last, coming, later = (moves[i : i + len(places)] for i in range(4))
    slopes = [1.5 * coming - later / 2, 1.5 * last - earlier / 2, (last + coming) / 2]
    bends = np.linalg.norm([later - coming, last - earlier, coming - last], axis=-1)
    usual = np.sqrt(np.nansum(moves**2) / max(np.isfinite(moves[..., 0]).sum(), 1))
    bends[1:] += _SMOOTH * usual
    best = np.nan_to_num(bends, nan=np.inf).argmin(0)
    found = np.take_along_axis(np.array(slopes), best[None, ..., None], 0)[0]
    for fallback in (coming, last, 0 * places):
        found = np.where(np.isnan(found), fallback, found)
    return found * rate
