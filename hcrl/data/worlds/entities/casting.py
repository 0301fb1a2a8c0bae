"""A ray caster for balls, boxes and cylinders on a floor. It needs no GL."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hcrl.data.worlds.entities.video import rays

SIDE = 128
_ELEVATION, _DISTANCE, _MARGIN = np.radians(55), 5.6, 1.13
_LIGHT, _AMBIENT = np.array([-0.45, -0.3, 0.84], np.float32), 0.45
_FLOOR, _SPOT, _DEPTH_DIGITS = (190, 185, 175), 0.5, 3


class Solid(NamedTuple):
    """A "ball", a "box", or a "cylinder" about its own z. What has a frame axis may leave it out.

    Attributes:
        label: its number in the masks; 0 makes it a part of the background.
        half: its half extents [frame, 3].
        place, turn: its centre [frame, 3], and its own axes as columns [frame, 3, 3].
        spot: [frame]; a spot on its top is white if this is above 0, and black if below.
    """

    label: int
    shape: str
    colour: tuple[int, int, int]
    half: Any
    place: Any
    turn: Any = np.eye(3)
    spot: Any = 0


class Camera(NamedTuple):
    intrinsics: np.ndarray
    pose: np.ndarray


def looking_at(centre: Sequence[float], reach: float) -> Camera:
    """From above and from low y, with all that lies within `reach` of `centre` in sight."""
    sine, cosine = np.sin(_ELEVATION), np.cos(_ELEVATION)
    pose = np.eye(4)
    pose[:3, :3] = np.array([[1, 0, 0], [0, -sine, -cosine], [0, cosine, -sine]]).T
    pose[:3, 3] = np.asarray(centre) - _DISTANCE * reach * pose[:3, 2]
    focal, middle = SIDE / 2 * _DISTANCE / _MARGIN, (SIDE - 1) / 2
    return Camera(np.array([[focal, 0, middle], [0, focal, middle], [0, 0, 1]]), pose)


def upright(heading: float) -> np.ndarray:
    sine, cosine = np.sin(heading), np.cos(heading)
    return np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])


def render(solids: Sequence[Solid], camera: Camera, frames: int) -> tuple[np.ndarray, ...]:
    """Colours, depths to a thousandth of a unit, and masks, with one ray a pixel."""
    ways = rays(*camera, SIDE, SIDE).astype(np.float32)
    floor = (-camera.pose[2, 3] / ways[None, ..., 2]).round(_DEPTH_DIGITS).astype(np.float32)
    images = np.full((*floor.shape, 3), _FLOOR, np.uint8), floor, np.zeros(floor.shape, np.uint8)
    for solid in (each for each in solids if not each.label):
        _paint(images, solid, camera, ways)
    video = tuple(np.repeat(image, frames, 0) for image in images)
    for solid in (each for each in solids if each.label):
        _paint(video, solid, camera, ways)
    return video


def _paint(images: tuple[np.ndarray, ...], solid: Solid, camera: Camera, ways: np.ndarray) -> None:
    rgb, depth, masks = images
    half, place = (np.broadcast_to(each, (len(rgb), 3)) for each in (solid.half, solid.place))
    turn = np.broadcast_to(solid.turn, (len(rgb), 3, 3))
    pixels = _window(half, place, camera)
    # In the solid's own axes, scaled so that it reaches from -1 to 1, as [axis, frame, pixel].
    inward = (turn / half[:, None]).astype(np.float32)
    way = np.moveaxis(ways.reshape(-1, 3)[pixels] @ inward, -1, 0).copy()
    start = np.einsum("fw,fwa->af", camera.pose[:3, 3] - place, inward).astype(np.float32)
    with np.errstate(divide="ignore", invalid="ignore"):
        entry, leaving = _crossings(solid.shape, start[..., None], way)
    flat = pixels + np.arange(len(rgb))[:, None] * SIDE**2
    frame, pixel = np.nonzero((entry <= leaving) & (entry < depth.reshape(-1)[flat]))
    distance, flat = entry[frame, pixel], flat[frame, pixel]
    point = start[:, frame] + distance * way[:, frame, pixel]
    normal = np.einsum("pwa,ap->pw", inward[frame], _normals(solid.shape, point))
    lit = np.maximum(normal @ _LIGHT, 0) / np.linalg.norm(normal, axis=1)
    spot = np.broadcast_to(solid.spot, len(rgb))[frame]
    radius = _SPOT * (np.sqrt(2) if solid.shape == "box" else 1)
    is_spot = (spot != 0) & (point[2] > 0) & (np.hypot(point[0], point[1]) < radius)
    colour = np.where(is_spot[:, None], 255 * (spot[:, None] > 0), solid.colour)
    rgb.reshape(-1, 3)[flat] = colour * (_AMBIENT + (1 - _AMBIENT) * lit[:, None])
    depth.reshape(-1)[flat] = distance.round(_DEPTH_DIGITS)
    masks.reshape(-1)[flat] = solid.label


def _window(half: np.ndarray, place: np.ndarray, camera: Camera) -> np.ndarray:
    """[frame, pixel]: a square of the image that holds all that it shows of a solid."""
    corners = place[:, None] + np.linalg.norm(half, axis=1)[:, None, None] * (
        np.concatenate([camera.pose[:3, :2].T, -camera.pose[:3, :2].T])
    )
    seen = (corners - camera.pose[:3, 3]) @ camera.pose[:3, :3] @ camera.intrinsics.T
    seen = seen[..., :2] / seen[..., 2:]
    side = min(int(1.04 * np.ptp(seen, axis=1).max()) + 2, SIDE)
    column, row = np.clip(np.ceil(seen.mean(1) - side / 2), 0, SIDE - side).astype(int).T
    square = (np.arange(side)[:, None] * SIDE + np.arange(side)).ravel()
    return (row * SIDE + column)[:, None] + square


def _crossings(shape: str, start: np.ndarray, way: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The depths at which rays enter and leave a solid that is round in its first axes."""
    rounded = {"ball": 3, "cylinder": 2, "box": 0}[shape]
    middle, reach = -start[rounded:] / way[rounded:], 1 / np.abs(way[rounded:])
    entry, leaving = list(middle - reach), list(middle + reach)
    if rounded:
        start, way = start[:rounded], way[:rounded]
        speed = (way**2).sum(0)
        middle = -(start * way).sum(0) / speed
        reach = np.sqrt((1 - ((start + middle * way) ** 2).sum(0)) / speed)
        entry, leaving = [*entry, middle - reach], [*leaving, middle + reach]
    return np.max(entry, 0), np.min(leaving, 0)


def _normals(shape: str, point: np.ndarray) -> np.ndarray:
    if shape == "box":
        return point * (np.abs(point) == np.abs(point).max(0))
    if shape == "cylinder":
        is_cap = np.abs(point[2]) > np.hypot(point[0], point[1])
        return point * np.stack([~is_cap, ~is_cap, is_cap])
    return point
