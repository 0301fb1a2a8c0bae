"""Random pictures to train the tracker's network on: a frame, its video's median, and labels.

Objects are lit solids, flat figures and animals. Shadows, highlights, floor patterns, walls, and
what the median keeps of objects that have left, are there to be ignored.
"""

from typing import NamedTuple

import cv2
import numpy as np

from experiments.tracker.scenes import intersect, rotation

SIDE = 128
Rng = np.random.Generator
_Y, _X = np.indices((SIDE, SIDE), np.float32)


class Figure(NamedTuple):
    """A square picture. `points` lie on a solid's surface, in pixels from its foot."""

    cover: np.ndarray
    radius: float
    normals: np.ndarray | None = None
    points: np.ndarray | None = None
    tilt: float = np.pi / 2


class Placed(NamedTuple):
    figure: Figure
    colour: np.ndarray
    centre: np.ndarray


class Lamp(NamedTuple):
    direction: np.ndarray
    depth: np.ndarray
    blur: float


def _spread(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _view(tilt: float) -> np.ndarray:
    """Rows: right, down and ahead."""
    sin, cos = np.sin(tilt), np.cos(tilt)
    return np.array([[1, 0, 0], [0, -sin, -cos], [0, cos, -sin]], np.float32)


def _radius(rng: Rng) -> float:
    return rng.uniform(10, 28) if rng.random() < 0.6 else _spread(rng, 3, 36)


def solid(rng: Rng, tilt: float) -> Figure:
    shape, radius = rng.choice(["ball", "cube", "cylinder"]), _radius(rng)
    axes = np.full(3, radius * {"ball": 1, "cube": 0.8, "cylinder": 0.9}[shape])
    if rng.random() < (0.6 if tilt > 1.2 else 0.15):
        axes *= (1.3, rng.uniform(0.4, 0.8), 0.5) if rng.random() < 0.4 else (1, 1, 0.25)
    turn, view = rotation(rng.uniform(0, np.pi)), _view(tilt)
    half = int(np.linalg.norm(axes)) + 4
    across = (np.indices((4 * half, 4 * half), np.float32)[::-1] + 0.5) / 2 - half
    distance, lean = radius * rng.uniform(15, 60), rng.uniform(-0.2, 0.2) * view[0]
    eye = -distance * (view[2] + lean)
    rays = np.moveaxis(across, 0, -1) @ view[:2] - eye
    hit, normals = intersect(shape, eye @ turn / axes, rays @ turn / axes)
    normals = (normals / axes) @ turn.T
    normals *= hit[..., None] / (np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-9)
    small = cv2.resize(np.dstack([normals, hit]).astype(np.float32), (2 * half, 2 * half))
    normals = _blur(small[..., :3], rng.uniform(0.2, 0.3 + radius / 25))
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-6
    angles, levels = np.arange(16) * np.pi / 8, np.sin(np.linspace(-1.5, 1.5, 7))
    ring = np.c_[np.cos(angles), np.sin(angles)]
    ring = ring / np.abs(ring).max(1, keepdims=True) if shape == "cube" else ring
    widths = np.sqrt(1 - levels**2) if shape == "ball" else np.ones(7)
    points = (np.c_[np.kron(widths[:, None], ring), levels.repeat(16)] * axes) @ turn.T
    return Figure(small[..., 3], radius, normals, points + np.array([0, 0, axes[2]]), tilt)


def flat(rng: Rng) -> Figure:
    """A disc, a polygon, or an animal with a bent body and perhaps a tail and legs."""
    radius, kind, heading = _radius(rng) * rng.uniform(0.6, 1), rng.random(), rng.uniform(0, 7)
    half = int(2 * radius) + 4
    canvas, turn = np.zeros((4 * half, 4 * half), np.uint8), rotation(heading)[:2, :2]

    def at(points: np.ndarray) -> np.ndarray:
        return (2 * (radius * points @ turn + half)).round().astype(np.int32)

    if kind < 0.6:
        corners = 40 if kind < 0.35 else rng.choice([3, 4, 4, 4, 5, 6])
        angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
        stretch = (1.4, rng.uniform(0.4, 0.9)) if rng.random() < 0.3 else (1, 1)
        cv2.fillConvexPoly(canvas, at(np.c_[np.cos(angles), np.sin(angles)] * stretch), (255,))
    else:
        along, bend = np.linspace(-1.2, 1.2, 24), rng.normal(0, 0.2)
        spine = np.c_[along, bend * along**2]
        knots = rng.uniform(0.3, 0.65) * rng.uniform((0.2, 0.7, 0.6, 0.6, 0.3), (0.7, 1, 1, 1, 0.7))
        widths = np.interp(along, np.linspace(-1.2, 1.2, 5), knots)
        for (x, y), width in zip(at(spine).tolist(), widths, strict=True):
            cv2.circle(canvas, (x, y), max(round(2 * radius * width), 2), (255,), -1)
        for root in spine[[0, 8, 8, 12, 12, 16, 16][: rng.choice([0, 1, 7])]]:
            cv2.polylines(
                canvas, [at(np.array([root, root + rng.normal(0, 0.6, 2)]))], False, (110,), 2
            )
    return Figure(cv2.resize(canvas, (2 * half, 2 * half)).astype(np.float32) / 255, radius)


def _colour(rng: Rng, vivid: float) -> np.ndarray:
    hue = rng.random(3)
    hue = (hue - hue.min()) / np.ptp(hue)
    return (rng.uniform(50, 245) * (1 - vivid * hue)).astype(np.float32)


def _grain(rng: Rng, across: float, along: float, side: int = SIDE) -> np.ndarray:
    count = int(min(1.5 * side / min(across, along), 96)) + 3
    values = rng.standard_normal((count, count), np.float32)
    turn = rotation(rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)]))[:2] / [[across], [along]]
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(values, turn, (side, side), None, flags, cv2.BORDER_WRAP)


def _pattern(rng: Rng) -> np.ndarray:
    """Checks, tiles, planks or stripes."""
    angle, period = rng.choice([0, rng.uniform(0, np.pi)]), _spread(rng, 7, 70)
    sin, cos, squash = np.sin(angle), np.cos(angle), rng.choice([1, rng.uniform(1, 2.5)])
    u = ((cos * _X + sin * squash * _Y) / period + rng.random()).astype(np.float32)
    v = ((cos * squash * _Y - sin * _X) / period + rng.random()).astype(np.float32)
    kind, line = rng.integers(5), rng.uniform(1, 3) / period
    if kind < 2:
        return (np.floor(u) + np.floor(v)) % 2 - 0.5
    if kind == 2:
        return np.sin(2 * np.pi * u) * (np.sin(2 * np.pi * v) if rng.random() < 0.5 else 0.5)
    u = u / 4 + np.floor(v) * 0.37 if kind == 3 else u
    tones = rng.normal(0, 0.15, (8, 8)).astype(np.float32)[u.astype(int) % 8, v.astype(int) % 8]
    return tones * rng.integers(2) - ((u % 1 < line / (4 if kind == 3 else 1)) | (v % 1 < line))


def _floor(rng: Rng, is_plain: bool) -> np.ndarray:
    base = _colour(rng, rng.uniform(0, 0.1 if rng.random() < 0.55 else 0.7))
    base *= 0.25 if rng.random() < 0.06 else 1
    tone = _grain(rng, 90, 90)[..., None] * (rng.uniform(0, 0.1) + rng.normal(0, 0.01, 3))
    for _ in range(0 if is_plain else rng.integers(1, 4)):
        scale = _spread(rng, 1, 16)
        if rng.random() < 0.25:
            layer = _blur(_pattern(rng), 0.5) * _spread(rng, 0.08, 0.9)
        else:
            layer = _grain(rng, scale, scale * rng.choice([1, 1, 4, 15]))
            layer = np.tanh(3 * layer) if rng.random() < 0.15 and scale < 6 else layer
            layer = layer * _spread(rng, 0.02, 0.2)
        tone = tone + layer[..., None] * (1 + rng.normal(0, rng.choice([0.05, 0.4]), 3))
    image = (base * np.exp(tone)).astype(np.float32)
    for _ in range(rng.integers(1, 4) if rng.random() < 0.25 else 0):
        paint = (_colour(rng, rng.random()) * rng.choice([0.3, 1])).tolist()
        x, y, u, v = rng.integers(-SIDE // 2, 3 * SIDE // 2, 4).tolist()
        width = int(rng.choice([1, 2, 3, 5, 10]))
        if (kind := rng.integers(4)) == 0:
            cv2.circle(image, (x, y), int(rng.uniform(25 + 4 * width, 160)), paint, width)
        elif kind == 1:
            cv2.line(
                image, (3 * x - 2 * u, 3 * y - 2 * v), (3 * u - 2 * x, 3 * v - 2 * y), paint, width
            )
        else:
            corner = x + int(rng.choice([-400, 400])), y + int(rng.choice([-400, 400]))
            cv2.rectangle(image, (x, y), corner, paint, width if kind == 2 else -1)
    return image


def _painted(rng: Rng, figure: Figure, floor: np.ndarray, lamps: list[Lamp]) -> np.ndarray:
    """Many solids are as grey as the floor, since those are the hardest to tell from shadows."""
    side, kind, normals = len(figure.cover), rng.random(), figure.normals
    colour = _colour(rng, rng.uniform(0.35, 0.95))
    if kind < (0.15 if normals is None else 0.4):
        colour = floor * (rng.uniform(0.6, 1.15) + rng.normal(0, 0.015, 3))
    elif kind < 0.5:
        colour = _colour(rng, 0.15) * rng.choice([0.2, 0.3, 1.3])
    if normals is None and np.abs(np.log((colour + 16) / (floor + 16))).max() < 0.25:
        colour = floor * 0.5 if floor.mean() > 70 else floor + 60
    image = np.ones((side, side, 3), np.float32) * colour.astype(np.float32)
    middle, radius = side // 2, figure.radius
    if rng.random() < (0.5 if normals is None else 0.1):
        paint = (_colour(rng, rng.random()) * rng.choice([0.3, 1, 1.4])).tolist()
        x, y = (middle + radius * rng.uniform(-0.55, 0.55, 2)).astype(int).tolist()
        if (mark := rng.integers(5)) < 2:
            cv2.circle(image, (x, y), int(radius * rng.uniform(0.15, 0.4)), paint, -1)
        elif mark == 2:
            cv2.line(image, (x, y), (side - x, side - y), paint, int(radius / 4) + 1)
        elif mark == 3:
            image[cv2.erode(figure.cover, np.ones((rng.choice([3, 5]),) * 2)) < 0.5] = paint
        else:
            scale = _spread(rng, 1, 8)
            image *= np.exp(0.2 * _grain(rng, scale, scale, side))[..., None]
    if normals is None:
        return image
    toward = np.array(
        [each.direction / np.linalg.norm(each.direction) for each in lamps], np.float32
    )
    ahead = _view(figure.tilt)[2]
    mirrored = ahead - 2 * (normals @ ahead)[..., None] * normals
    gloss = (mirrored @ toward.T).clip(0).max(-1, keepdims=True)
    if rng.random() < 0.45:
        below = (0.5 - rng.uniform(2, 10) * mirrored[..., 2:]).clip(0, 1)
        sky, scale = rng.uniform(0.15, 0.7), radius * rng.uniform(0.15, 0.6) + 1
        tone = sky + (1 - sky) * below + rng.uniform(0, 1) * gloss**8
        blotch = (2 * _grain(rng, scale, 1.5 * scale, side)[..., None] - 2).clip(0, 1)
        image *= 1 - blotch * (rng.uniform(0, 0.6) + rng.uniform(0, 0.3, 3)) * rng.integers(2)
        return image * tone + rng.uniform(50, 300) * gloss ** _spread(rng, 30, 300)
    lit = (normals @ toward.T).clip(0) @ rng.dirichlet(np.ones(len(lamps)))[:, None]
    contrast = rng.uniform(0.25, 0.9)
    return image * (1 + contrast * (lit - 0.6)) + rng.uniform(0, 25) * gloss**6


def _windows(side: int, centre: np.ndarray) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Where a figure lies in the picture, and which part of it that is."""
    starts = [int(each) - side // 2 for each in centre[::-1]]
    spans = [(min(max(s, 0), SIDE), min(max(s + side, 0), SIDE)) for s in starts]
    own = (
        slice(a - s, b - s) if b > a else slice(0) for (a, b), s in zip(spans, starts, strict=True)
    )
    return tuple(slice(*span) for span in spans), tuple(own)


def _composed(
    floor: np.ndarray, things: list[Placed], lamps: list[Lamp]
) -> tuple[np.ndarray, np.ndarray]:
    """The picture, and which thing each pixel shows."""
    image, labels = floor.copy(), np.zeros((SIDE, SIDE), np.uint8)
    for lamp in lamps if things else ():
        shade = np.zeros((SIDE, SIDE), np.float32)
        for figure, _, centre in things:
            if figure.points is None:
                shift = lamp.direction[:2] / lamp.direction[2] * (-0.3, 0.3) * figure.radius
                place, own = _windows(len(figure.cover), centre + shift)
                shade[place] = np.maximum(shade[place], figure.cover[own])
                continue
            cast = figure.points - lamp.direction * figure.points[:, 2:] / lamp.direction[2]
            outline = (cast - figure.points.mean(0)) @ _view(figure.tilt)[:2].T + centre - 0.5
            cv2.fillConvexPoly(shade, cv2.convexHull(outline.round().astype(np.int32)), (1,))
        image *= 1 - _blur(shade, lamp.blur)[..., None] * lamp.depth
    for number, (figure, colour, centre) in enumerate(sorted(things, key=lambda t: t.centre[1]), 1):
        place, own = _windows(len(figure.cover), centre)
        image[place] += figure.cover[own][..., None] * (colour[own] - image[place])
        labels[place][figure.cover[own] > 0.5] = number
    return image, labels


def _lamps(rng: Rng) -> list[Lamp]:
    """The last shines straight down, and stands for the dimness close beneath things."""
    count, strength = rng.choice([1, 1, 2, 3, 3]), rng.random() > 0.12
    lamps = []
    for angle in rng.uniform(0, 2 * np.pi, count):
        depth = strength * rng.uniform(0.1, 0.65) / count * (1 + rng.normal(0, 0.07, 3))
        direction = np.array([np.cos(angle), np.sin(angle), rng.uniform(0.5, 1.8)])
        lamps.append(Lamp(direction, depth.astype(np.float32), _spread(rng, 0.5, 5)))
    beneath = np.full(3, strength * rng.uniform(0, 0.45), np.float32)
    return [*lamps, Lamp(np.array([0, 0, 1.0]), beneath, rng.uniform(1.5, 5))]


def _glow(rng: Rng, centre: np.ndarray, tint: np.ndarray) -> np.ndarray:
    width, height = _spread(rng, 5, 35) * rng.uniform(0.7, 1.4, 2)
    distance = (((_X - centre[0]) / width) ** 2 + ((_Y - centre[1]) / height) ** 2).astype(
        np.float32
    )
    return np.exp(-distance.clip(0, 30))[..., None] * tint.astype(np.float32)


def _recorded(rng: Rng, pair: list[np.ndarray], noise: np.ndarray) -> list[np.ndarray]:
    blur, level, quality = _spread(rng, 0.35, 1.2), _spread(rng, 0.4, 5), int(rng.uniform(45, 98))
    first, second, fixed = noise[rng.choice(len(noise), 3, replace=False)]
    fixed = fixed * _spread(rng, 0.2, 2.5)
    grains = level * first + fixed, 0.3 * level * second + fixed
    out = []
    for image, grain in zip(pair, grains, strict=True):
        pixels = (_blur(image, blur) + grain).clip(0, 255).astype(np.uint8)
        packed = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        out.append(np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR)))
    return out


def picture(rng: Rng, figures: list[Figure], noise: np.ndarray) -> np.ndarray:
    """Bytes [row, column, 8]: the frame, the median, and the masks of objects and of seams."""
    is_slanted = figures[0].tilt < 1.2
    floor, lamps = _floor(rng, rng.random() < (0.7 if is_slanted else 0.25)), _lamps(rng)
    ground = np.median(floor[::16, ::16], (0, 1))
    if rng.random() < 0.25:
        floor += _glow(rng, rng.uniform(0, SIDE, 2), ground * rng.uniform(-0.3, 0.6))
    things: list[Placed] = []
    for index in rng.integers(len(figures), size=rng.integers(1, 7)):
        figure, centre = figures[index], rng.uniform(0, SIDE, 2)
        if things and rng.random() < 0.4:
            angle, reach = rng.uniform(0, 7), figure.radius + things[-1].figure.radius
            centre = things[-1].centre + reach * rng.uniform(0.6, 1.1) * np.array(
                [np.cos(angle), np.sin(angle)]
            )
        if all(
            np.hypot(*(centre - t.centre)) > 0.55 * (figure.radius + t.figure.radius)
            for t in things
        ):
            colour = _painted(rng, figure, ground, lamps[:-1]).astype(np.float32)
            things.append(Placed(figure, colour, centre.round()))
    still = [each for each in things if rng.random() < 0.4]
    median = _composed(floor, still, lamps)[0]
    if rng.random() < 0.4:
        gone = [t._replace(centre=t.centre + rng.normal(0, _spread(rng, 3, 50), 2)) for t in things]
        share = (rng.uniform(0, 2) + 0.5 * _grain(rng, 25, 25)).clip(0, 1)[..., None]
        ghosts = _composed(floor, [*still, *gone[: rng.integers(1, 3)]], lamps)[0]
        median += share * ((_blur(ghosts, 2) if rng.random() < 0.3 else ghosts) - median)
    if rng.random() < 0.3:
        tint = rng.uniform(-0.3, 0.6) + rng.normal(0, 0.04, 3)
        floor = floor + _glow(rng, things[0].centre + rng.normal(0, 25, 2), ground * tint)
    frame, labels = _composed(floor, things, lamps)
    frame *= np.float32(np.exp(rng.normal(0, rng.choice([0.003, 0.04]))))
    square = np.ones((5, 5), np.uint8)
    highest, lowest = (
        cv2.dilate(labels, square),
        cv2.erode(labels - np.uint8(1), square) + np.uint8(1),
    )
    pair = _recorded(rng, [frame, median], noise)
    if rng.random() < 0.08:
        pair = [each[..., [1, 1, 1]] for each in pair]
    return np.dstack([*pair, labels > 0, (labels > 0) & (highest != lowest)])


def pictures(count: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    size = min(count // 40 + 2, 150)
    tilts = np.radians([22, 28, 35, 45, 60, 90, 90])
    sets = [[solid(rng, tilt) for _ in range(size)] for tilt in tilts]
    sets += [[flat(rng) for _ in range(2 * size)] for _ in range(4)]
    noise = rng.standard_normal((64, SIDE, SIDE, 3), np.float32)
    noise = 0.5 * noise + noise[..., :1]
    out = np.empty((count, SIDE, SIDE, 8), np.uint8)
    for i in range(count):
        out[i] = picture(rng, sets[i % len(sets)], noise)
    return out
