"""Random pictures of one object each, with its looks: lit solids, and flat figures."""

import colorsys
from typing import NamedTuple

import cv2
import numpy as np

from experiments.tracker.scenes import intersect, rotation
from hcrl.perception.appearance import crop
from hcrl.perception.scene import LOOKS

Rng = np.random.Generator
_SIDE, _RADIUS = 64, 17
_GRID = (np.moveaxis(np.indices((_SIDE, _SIDE), np.float32)[::-1], 0, -1) - 31.5) / _RADIUS
# The ranges of hue in degrees, of saturation and of value.
_COLOURS = {
    "red": ((-12, 10), (0.6, 0.95), (0.5, 1)),
    "orange": ((20, 38), (0.7, 1), (0.88, 1)),
    "yellow": ((46, 66), (0.5, 0.95), (0.62, 1)),
    "green": ((85, 155), (0.4, 0.95), (0.33, 0.9)),
    "cyan": ((168, 195), (0.45, 1), (0.52, 1)),
    "blue": ((208, 240), (0.5, 0.95), (0.45, 1)),
    "purple": ((265, 300), (0.45, 0.9), (0.45, 0.9)),
    "pink": ((315, 350), (0.25, 0.62), (0.85, 1)),
    "brown": ((18, 38), (0.42, 0.85), (0.35, 0.64)),
    "grey": ((0, 360), (0, 0.09), (0.33, 0.68)),
    "black": ((0, 360), (0, 0.2), (0.05, 0.17)),
    "white": ((0, 360), (0, 0.07), (0.88, 1)),
}


class Light(NamedTuple):
    """Unit vectors towards the lamps, their shares, the floor's colour and the camera's tilt."""

    lamps: np.ndarray
    shares: np.ndarray
    floor: np.ndarray
    tilt: float


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt((vectors**2).sum(-1, keepdims=True)) + 1e-9)


def _noise(rng: Rng, cells: int) -> np.ndarray:
    values = rng.standard_normal((cells, cells, 3), np.float32)
    return cv2.resize(values, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)


def _paint(rng: Rng, name: str) -> np.ndarray:
    hue, saturation, value = (rng.uniform(*each) for each in _COLOURS[name])
    return np.array(colorsys.hsv_to_rgb(hue / 360 % 1, saturation, value))


def _solid(rng: Rng, shape: str, tilt: float) -> tuple[np.ndarray, ...]:
    """The mask, the normals and points where it is set, and how far out from the top's middle."""
    axes = np.full(3, {"cube": 0.72, "cylinder": 0.85}.get(shape, 1.0))
    if shape == "object":
        axes *= 1.45, rng.uniform(0.45, 0.7), 0.55
    elif shape != "ball" and rng.random() < 0.4:
        axes *= 1.1, 1.1, rng.uniform(0.2, 1.3) if shape == "cylinder" else rng.uniform(0.6, 1.2)
    sin, cos, turn = np.sin(tilt), np.cos(tilt), rotation(rng.uniform(0, np.pi))
    view = np.array([[1, 0, 0], [0, -sin, -cos], [0, cos, -sin]])
    eye = -rng.uniform(15, 60) * (view[2] + rng.uniform(-0.3, 0.3) * view[0])
    start, rays = eye @ turn / axes, (_GRID @ view[:2] - eye) @ turn / axes
    mask, faces = intersect(shape, start, rays)
    faces, rays = faces[mask], rays[mask]
    if shape in ("ball", "object"):
        points = normals = faces
    else:
        is_side = (faces[:, 2] == 0) & (shape == "cylinder")
        along = np.abs(faces).argmax(1)[:, None]
        ends, ways = np.take_along_axis(faces - start, along, 1), np.take_along_axis(rays, along, 1)
        points, edge = start + ends / ways * rays, 1 - rng.choice([0.01, 0.08, 0.12, 0.18])
        normals = np.sign(points) * (np.abs(points) - edge).clip(0)
        if shape == "cylinder":
            out = np.hypot(*points[:, :2].T)[:, None] + 1e-9
            normals[:, :2] = (
                points[:, :2] / out * np.where(is_side[:, None], 1 - edge, out - edge).clip(0)
            )
    out = np.hypot(*points[:, :2].T) / (1.41 if shape == "cube" else 1) + 9 * (points[:, 2] < 0)
    return mask, _unit((normals / axes) @ turn.T), (points * axes) @ turn.T, out, eye


def _flat(rng: Rng, shape: str) -> np.ndarray:
    corners = {"disc": 48, "cube": 4}.get(shape) or rng.choice([3, 3, 5, 10, 48, 48])
    angles = np.arange(corners) * 2 * np.pi / corners + np.pi / 4
    outline = np.c_[np.cos(angles), np.sin(angles)] * (1 if corners == 48 else 1.25)
    if shape == "object" and corners > 5:
        star = np.resize([1.1, 0.5], corners)[:, None]
        outline *= star if corners == 10 else np.array([1.45, rng.uniform(0.35, 0.7)])
    outline = outline @ rotation(rng.choice([0, rng.uniform(0, 7), rng.uniform(0, 7)]))[:2, :2]
    canvas = np.zeros((_SIDE, _SIDE), np.uint8)
    cv2.fillPoly(canvas, [(8 * (outline * _RADIUS + 31.5)).astype(np.int32)], (1,), cv2.LINE_8, 3)
    return canvas > 0


def _matte(rng: Rng, paint: np.ndarray, normals: np.ndarray, light: Light) -> np.ndarray:
    lit = (normals @ light.lamps.T).clip(0) @ light.shares
    lit /= np.quantile(lit, 0.9) + 0.1
    ambient = rng.uniform(0.08, 0.6)
    tone = ambient + (1 - ambient) * lit + rng.uniform(0, 0.1) * (1 - normals[:, 2])
    return paint * (tone[:, None] / np.quantile(tone, 0.8)) ** rng.choice([0.45, 0.45, 1])


def _mirrored(rng: Rng, ways: np.ndarray, points: np.ndarray, light: Light) -> np.ndarray:
    """What rays from the surface meet: the floor with a shadow, other things, or a dim sky."""
    below = (0.5 - ways[:, 2:] * rng.uniform(3, 20) + rng.uniform(0, 1.5)).clip(0, 1)
    foot = points[:, :2] + ways[:, :2] * (points[:, 2:] + 0.9) / (-ways[:, 2:]).clip(0.02)
    shadow = np.exp(-((foot - rng.normal(0, 0.4, 2)) ** 2).sum(1, keepdims=True) / 2.5)
    ground = (0.5 + 0.5 * light.floor / light.floor.max()) * rng.uniform(0.7, 1.05)
    sky = rng.uniform(0.2, 0.8) + rng.uniform(0, 0.25) * ways @ rng.normal(0, 0.7, (3, 1))
    seen = below * ground * (1 - rng.uniform(0, 0.6) * shadow) + (1 - below) * sky.clip(0.1)
    for _ in range(rng.integers(4)):
        way = _unit(np.r_[rng.normal(0, 1, 2), -rng.uniform(0, 0.4)])
        cover = ((ways @ way - rng.uniform(0.88, 0.99)) * 60).clip(0, 1)[:, None]
        seen *= 1 - cover * rng.uniform(0.1, 0.7, 3)
    return seen


def _shaded(
    rng: Rng, shape: str, colour: str, is_metal: bool, spot: int, light: Light
) -> np.ndarray:
    """[row, column, (red, green, blue, cover)]."""
    paint, layer = _paint(rng, colour), np.zeros((_SIDE, _SIDE, 4), np.float32)
    is_flat = shape == "disc" or (not is_metal and shape in ("cube", "object") and light.tilt > 1.4)
    if is_flat:
        mask = _flat(rng, shape)
        out = np.hypot(*_GRID[mask].T)
    else:
        mask, normals, points, out, eye = _solid(rng, shape, light.tilt)
    paint = np.where((out < rng.uniform(0.4, 0.55) * abs(spot))[:, None], max(spot, 0.03), paint)
    if is_flat:
        pixels = paint * (1 + rng.choice([0, 0.03]) * _noise(rng, 12)[mask][:, :1])
        if (mark := rng.random()) < 0.3 and not spot:
            centre, across = _unit(rng.normal(size=2)) * rng.uniform(0.5, 0.7), _GRID[mask]
            is_dot = np.hypot(*(across - centre).T) < 0.22
            is_rim = cv2.erode(mask.astype(np.uint8), np.ones((3, 3)))[mask] == 0
            pixels[is_dot if mark < 0.15 else is_rim] = rng.choice([0.05, 0.3, 1])
    else:
        bumps = rng.choice([0, 0.01, 0.03]) * _noise(rng, rng.choice([10, 24, 48]))[mask]
        normals, rays = _unit(normals + bumps), _unit(points - eye)
        ways = rays - 2 * (rays * normals).sum(1, keepdims=True) * normals
        gloss = (ways @ light.lamps.T).clip(0)
        glints = (gloss ** np.exp(rng.uniform(3.3, 5.5)) @ rng.uniform(0.5, 2, len(gloss.T)))[
            :, None
        ]
        pixels = _matte(rng, paint, normals, light)
        if not is_metal:
            pixels += rng.uniform(0, 0.06) * (gloss**4 @ light.shares)[:, None]
        elif shape == "ball" and rng.random() < 0.25:
            pixels += glints
        else:
            sheen = rng.uniform(0, 0.5) * (gloss**8).sum(1, keepdims=True)
            pixels = paint * (_mirrored(rng, ways, points, light) + sheen)
            pixels += glints * (paint + rng.uniform(0.2, 0.7))
    layer[mask] = np.c_[pixels.clip(0, 1.2), np.ones(len(pixels))]
    return layer


def _shifted(layer: np.ndarray, offset: np.ndarray) -> np.ndarray:
    return cv2.warpAffine(layer, np.c_[np.eye(2), _RADIUS * offset], (_SIDE, _SIDE))


def _backdrop(rng: Rng, light: Light, cover: np.ndarray) -> np.ndarray:
    tone = 1 + rng.uniform(0, 0.05) * _noise(rng, 2)[..., :1]
    if (kind := rng.random()) < 0.3:
        tone += rng.uniform(0.02, 0.15) * _noise(rng, rng.choice([5, 12, 30]))[..., :1]
    elif kind < 0.42:
        u = (_GRID @ rotation(rng.uniform(0, 7))[:2, :2]) / rng.uniform(0.6, 4) + rng.random(2)
        pattern = (u // 1).sum(-1) % 2 if kind < 0.36 else (u % 1).min(-1) < 0.07
        tone *= 1 - rng.uniform(0.1, 0.5) * pattern[..., None]
    strength = rng.choice([0, 0.25, 0.4, 0.6])
    for lamp, share in zip(light.lamps, light.shares, strict=True):
        offset = lamp[:2] * (-1, np.sin(light.tilt)) + (0, 0.5 * np.cos(light.tilt))
        shade = cv2.GaussianBlur(_shifted(cover, offset), (0, 0), rng.uniform(0.6, 5))
        tone *= 1 - strength * share * shade[..., None]
    return light.floor * tone


def portrait(rng: Rng) -> tuple[np.ndarray, list[int]]:
    """A crop as `appearance` takes it, and the place of each look among its values."""
    shape = rng.choice(LOOKS["shape"], p=[0.27, 0.27, 0.28, 0.09, 0.09])
    is_above = shape == "disc" or (shape != "cylinder" and rng.random() < 0.2)
    angles, heights = rng.uniform(0, 7, count := rng.integers(1, 5)), rng.uniform(0.5, 2, count)
    colour = rng.choice([*_COLOURS, "grey"])
    floor = _paint(rng, rng.choice([each for each in _COLOURS if each != colour]))
    floor = floor if rng.random() < 0.3 else rng.uniform(0.35, 0.9) * rng.normal(1, 0.025, 3)
    lamps = _unit(np.c_[np.cos(angles), np.sin(angles) - 0.5, heights])
    tilt = np.radians(rng.uniform(82, 90) if is_above else rng.uniform(18, 65))
    light = Light(lamps, rng.dirichlet(np.full(count, 2.0)), floor, tilt)
    is_metal = rng.random() < (0.45 if shape == "ball" or not is_above else 0)
    spot = rng.choice([-1, 0, 1], p=[0.1, 0.8, 0.1]) * (colour not in ("black", "white"))
    layer = _shaded(rng, shape, colour, is_metal, spot, light)
    layers = [layer]
    if rng.random() < 0.2:
        other = _shaded(
            rng, rng.choice(LOOKS["shape"][:3]), rng.choice(list(_COLOURS)), False, 0, light
        )
        offset = _unit(rng.normal(size=2)) * rng.uniform(1.6, 2.5)
        layers.insert(int(offset[1] > 0), _shifted(other, offset))
    image = _backdrop(rng, light, layer[..., 3].copy())
    if rng.random() < 0.06:
        start = 32 + _unit(rng.normal(size=2)) * rng.uniform(17, 28)
        one, other = (start + np.outer([-9, 9], (start - 32)[::-1] * (1, -1))).astype(int).tolist()
        cv2.line(image, one, other, rng.uniform(0.1, 0.5, 3).tolist(), int(rng.integers(3, 9)))
    for each in layers:
        image = image * (1 - each[..., 3:]) + each[..., :3]
    image = 255 * image * rng.uniform(0.78, 1.08) * rng.normal(1, 0.015, 3)
    radius = np.sqrt(layer[..., 3].sum() / np.pi) * np.exp(rng.normal(0.02, 0.08))
    words = colour, shape, ("rubber", "metal")[int(is_metal)], LOOKS["charge"][spot + 1]
    labels = [values.index(word) for values, word in zip(LOOKS.values(), words, strict=True)]
    return _recorded(rng, image, radius), labels


def _recorded(rng: Rng, image: np.ndarray, radius: float) -> np.ndarray:
    """At a lower resolution, with noise and compression, and cropped a little off centre."""
    side = int(rng.uniform(13, 32) if rng.random() < 0.35 else rng.uniform(40, 80))
    is_raw = rng.random() < (0.4 if side < 32 else 0.1)
    method = cv2.INTER_NEAREST_EXACT if is_raw else cv2.INTER_AREA
    image = cv2.resize(image, (side, side), interpolation=method)
    if not is_raw:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.2, 0.8))
        image = image + rng.uniform(0, 3) * rng.standard_normal((side, side, 1))
    pixels = image.clip(0, 255).astype(np.uint8)
    if rng.random() < (0.3 if is_raw else 0.85):
        packed = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.uniform(65, 98))])
        pixels = np.asarray(cv2.imdecode(packed[1], cv2.IMREAD_COLOR))
    radius *= side / _SIDE
    x, y = (side - 1) / 2 + rng.normal(0, 0.07 * radius, 2)
    return crop(pixels, x, y, radius)
