"""The seven shapes as triangle meshes, and their surfaces diced into points for rendering."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hcrl.data.worlds.ident.teapot import teapot

SHAPES = ("teapot", "spot", "fish", "cat", "koala", "penguin", "goathead")
# The longest side of each shape's bounding box.
EXTENT = 4.44


class Mesh(NamedTuple):
    """Faces run anticlockwise when seen from outside."""

    vertices: Float[np.ndarray, "vertex 3"]
    faces: Int[np.ndarray, "face 3"]


@cache
def load_mesh(name: str) -> Mesh:
    """A shape with z up, centred on its bounding box and scaled to `EXTENT`."""
    if name == "teapot":
        vertices, faces = teapot()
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
