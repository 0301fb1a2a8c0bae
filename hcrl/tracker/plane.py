"""From pixels to the plane on which the objects move, as a homography."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import least_squares

from hcrl.core.errors import InputError
from hcrl.tracker.video import Size

AUTO = "auto"
_FORM = "Give 'auto', or four points as 'COLUMN,ROW=X,Y COLUMN,ROW=X,Y ...'."
_REMEDY = "Give --plane four points instead, or leave it out to keep pixels."


def mapped(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """NaN for points at or beyond the horizon."""
    out = points @ homography[:, :2].T + homography[:, 2]
    return out[..., :2] / np.where(out[..., 2:] > 0, out[..., 2:], np.nan)


def stretch(homography: np.ndarray, points: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """What a step of one pixel at each point becomes. Steps are complex numbers."""
    half = np.stack([direction.real, direction.imag], -1) / 2
    return (mapped(homography, points + half) - mapped(homography, points - half)) @ [1, 1j]


def level(homography: np.ndarray) -> np.ndarray:
    """The horizon's direction, along which a length is not foreshortened."""
    a, b, _ = homography[2]
    along = complex(b, -a) if np.hypot(a, b) > 1e-5 * abs(homography[2, 2]) else 1
    return np.asarray(along / abs(along), complex)


def from_points(points: str | ArrayLike) -> np.ndarray:
    """Of four rows (column, row, x, y)."""
    try:
        if isinstance(points, str):
            words = points.replace(";", " ").split()
            points = [[[float(n) for n in h.split(",")] for h in w.split("=")] for w in words]
        pairs = np.array(points, float).reshape(len(np.array(points)), 2, 2)
    except (TypeError, ValueError):
        raise InputError(f"--plane cannot be read. {_FORM}") from None
    if len(pairs) != 4 or not np.isfinite(pairs).all():
        raise InputError(f"--plane needs four points, all of finite numbers. {_FORM}")
    image, plane = (_basis(pairs[:, side]) for side in (0, 1))
    homography = plane @ np.linalg.inv(image)
    if np.isnan(mapped(homography, pairs[:, 0])).any():
        raise InputError(
            "The points of --plane go round in another order on the plane than in the picture. "
            "Check which pixel belongs to which point."
        )
    return homography


def _basis(points: np.ndarray) -> np.ndarray:
    """The homography that takes the three axes and their sum to four points."""
    centred = np.c_[points - points.mean(0), np.ones(4)]
    areas = [abs(np.linalg.det(np.delete(centred, i, 0))) for i in range(4)]
    if min(areas) <= 1e-3 * max(areas):
        raise InputError(
            "Three points of --plane lie on one line. Choose four like the corners of a rectangle."
        )
    columns = np.c_[points, np.ones(4)].T
    return columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3])


def from_sizes(entities: Sequence[np.ndarray], size: Size, field_of_view: float) -> np.ndarray:
    """An overhead view, in units of a pixel at the picture's centre.

    An object's width is inversely proportional to its depth, and over a plane inverse depth is
    linear in the row. That gives the horizon, and with the focal length the camera's tilt.
    """
    centre, focal = np.subtract(size, 1) / 2, size[0] / 2 / np.tan(np.radians(field_of_view) / 2)
    slope = _depth_slope(entities, centre, focal)
    sin, cos = np.array([1, slope]) / np.hypot(1, slope)
    rays = np.array([[1, 0, -centre[0]], [0, 1, -centre[1]], [0, 0, focal]]) / focal
    return np.array([[focal, 0, 0], [0, focal / sin, 0], [0, cos / sin, 1]]) @ rays


def _depth_slope(entities: Sequence[np.ndarray], centre: np.ndarray, focal: float) -> float:
    """The cotangent of the tilt. It allows for solids looking wider towards the sides."""
    whole = [rows[rows["whole"] > 0] for rows in entities]
    whole = [rows[:: len(rows) // 200 + 1] for rows in whole if len(rows) > 4]
    whole = [rows for rows in whole if np.ptp(rows["y"]) > np.median(rows["width"])]
    if not whole:
        raise InputError(
            f"No object travels far enough up or down the picture to show the plane. {_REMEDY}"
        )

    def errors(values: np.ndarray) -> np.ndarray:
        parts = []
        for rows in whole:
            u, v = (rows["x"] - centre[0]) / focal, (rows["y"] - centre[1]) / focal
            expected = np.log((1 + values[0] * v).clip(1e-3)) + values[1] * np.log1p(u**2) / 2
            error = np.log(rows["width"]) - expected
            parts.append(error - error.mean())
        return np.concatenate(parts)

    fit = least_squares(
        errors, [0.0, 0.5], bounds=([-10, 0], [10, 1]), loss="soft_l1", f_scale=0.01
    )
    if np.median(np.abs(fit.fun)) > 0.04:
        raise InputError(
            "The objects' widths change with more than their distance, as when long ones turn, "
            f"so they do not show the plane. {_REMEDY}"
        )
    return float(fit.x[0])
