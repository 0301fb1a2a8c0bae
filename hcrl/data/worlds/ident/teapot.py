"""A teapot, modelled as four tubes: body, lid, spout and handle."""

import numpy as np
from jaxtyping import Float
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

# Each part's centre line, as (outwards, up, radius). Curves are drawn through these points.
_PARTS = (
    ((0, 0, 0), (0, 0.02, 1.2), (0, 0.3, 1.62), (0, 0.9, 1.8), (0, 1.6, 1.6), (0, 2.2, 1.25)),
    ((0, 2.15, 1.3), (0, 2.35, 0.95), (0, 2.55, 0.22), (0, 2.85, 0.36), (0, 3.0, 0)),
    ((1.3, 0.85, 0.62), (2.15, 1.05, 0.5), (2.6, 1.7, 0.32), (3.15, 2.35, 0.26), (3.2, 2.4, 0)),
    (
        (-1.3, 1.85, 0.2),
        (-2.3, 1.95, 0.2),
        (-2.8, 1.5, 0.2),
        (-2.45, 0.85, 0.2),
        (-1.6, 0.55, 0.2),
    ),
)
_RINGS, _SIDES = 24, 32


def teapot() -> tuple[np.ndarray, np.ndarray]:
    """Vertices and faces, with the spout along a diagonal of the xy-plane."""
    rings = np.stack([_tube(np.array(part, float)) for part in _PARTS])
    index = np.arange(rings.size // 3).reshape(rings.shape[:-1])
    beside = np.roll(index, -1, axis=-1)
    a, b, c, d = index[:, :-1], beside[:, :-1], beside[:, 1:], index[:, 1:]
    faces = np.stack([np.stack([a, b, c], -1), np.stack([a, c, d], -1)]).reshape(-1, 3)
    return Rotation.from_euler("z", 45, degrees=True).apply(rings.reshape(-1, 3)), faces


def _tube(line: Float[np.ndarray, "point 3"]) -> Float[np.ndarray, "ring side 3"]:
    curve, along = CubicSpline(np.linspace(0, 1, len(line)), line), np.linspace(0, 1, _RINGS)
    (x, z, radius), (dx, dz, _) = curve(along).T[..., None], curve(along, 1).T[..., None]
    heading = np.arctan2(dz, dx) if line[:, 0].any() else np.pi / 2
    angle = np.linspace(0, 2 * np.pi, _SIDES, endpoint=False)
    across, sideways = radius * np.cos(angle), radius * np.sin(angle)
    return np.stack([x + across * np.sin(heading), sideways, z - across * np.cos(heading)], -1)
