"""The seven shapes as triangle meshes, and their surfaces diced into points for rendering."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

SHAPES = ("teapot", "spot", "fish", "cat", "koala", "penguin", "goathead")
# The longest side of each shape's bounding box.
EXTENT = 4.44
# The teapot is four tubes: body, lid, spout and handle. Each one's centre line is a curve through
# these points, given as (outwards, up, radius).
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


class Mesh(NamedTuple):
    """Faces run anticlockwise when seen from outside."""

    vertices: Float[np.ndarray, "vertex 3"]
    faces: Int[np.ndarray, "face 3"]


@cache
def load_mesh(name: str) -> Mesh:
    """A shape with z up, centred on its bounding box and scaled to `EXTENT`."""
    if name == "teapot":
        vertices, faces = _teapot()
    else:
        with (files(__package__) / "meshes.npz").open("rb") as file, np.load(file) as archive:
            vertices, faces = archive[f"{name}_vertices"], archive[f"{name}_faces"]
    low, high = vertices.min(0), vertices.max(0)
    return Mesh((vertices - (low + high) / 2) * EXTENT / (high - low).max(), faces.astype(int))


def dice(mesh: Mesh, spacing: float) -> Float[np.ndarray, "6 point"]:
    """Positions and smooth normals: a point in each cube of side `spacing` that the mesh meets."""
    attributes = np.hstack([mesh.vertices, _vertex_normals(mesh)]).astype(np.float32)[mesh.faces]
    corners = attributes[..., :3]
    longest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=-1).max(1)
    cuts = np.ceil(2 * longest / spacing).clip(1).astype(int)
    points = np.vstack(
        [(_barycentric_grid(n) @ attributes[cuts == n]).reshape(-1, 6) for n in np.unique(cuts)]
    )
    cube, offset = np.divmod(points[:, :3] / spacing, 1)
    central_first = np.argsort(np.square(offset - 0.5).sum(1), kind="stable")
    cube = (cube - cube.min(0)).astype(int)[central_first]
    _, first = np.unique(np.ravel_multi_index(cube.T, cube.max(0) + 1), return_index=True)
    points = points[central_first[first]]
    points[:, 3:] /= np.linalg.norm(points[:, 3:], axis=1, keepdims=True) + 1e-12
    return points.T


def _barycentric_grid(cuts: int) -> Float[np.ndarray, "point 3"]:
    low, high = np.triu_indices(cuts + 1)
    return np.column_stack([low, high - low, cuts - high]).astype(np.float32) / int(cuts)


def _vertex_normals(mesh: Mesh) -> Float[np.ndarray, "vertex 3"]:
    """The area-weighted mean of the normals of the faces around each vertex."""
    a, b, c = mesh.vertices[mesh.faces.T]
    normals = np.zeros_like(mesh.vertices)
    np.add.at(normals, mesh.faces.T, np.cross(b - a, c - a))
    return normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12)


def _teapot() -> tuple[np.ndarray, np.ndarray]:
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
