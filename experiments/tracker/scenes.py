"""Ray-cast videos with known tracks: shadows, highlights, textured floors, noise and H.264."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd

COLOURS = {
    "grey": (105, 105, 103),
    "red": (170, 45, 40),
    "blue": (45, 75, 190),
    "green": (45, 115, 45),
    "brown": (125, 85, 45),
    "purple": (130, 50, 170),
    "cyan": (50, 170, 170),
    "yellow": (180, 170, 60),
    "black": (28, 28, 30),
    "white": (245, 245, 240),
}
# Half the length, width and height, in radii.
_AXES = {
    "ball": (1, 1, 1),
    "cube": (0.85, 0.85, 0.85),
    "cylinder": (0.9, 0.9, 0.9),
    "puck": (1, 1, 0.2),
    "animal": (1.5, 0.6, 0.5),
}
_LIGHTS = np.array([[0.7, -0.5, 0.9], [-0.5, -0.9, 0.8], [-0.8, 0.9, 0.7]])
_DISTANCE, _FINE = 7.0, 2


@dataclass(frozen=True)
class Body:
    """A `spot` on its top is white if that is above 0, and black if below."""

    shape: str
    colour: str
    radius: float = 0.22
    metal: bool = False
    spot: float = 0.0

    @property
    def axes(self) -> np.ndarray:
        return self.radius * np.array(_AXES[self.shape])


@dataclass(frozen=True)
class Scene:
    """`poses` is [frame, body, (x, y, heading)] on the floor; a `tilt` of 90° looks down."""

    bodies: Sequence[Body]
    poses: np.ndarray
    floor: str = "plain"
    tilt: float = 90.0
    shadows: Sequence[float] = (0.16, 0.1, 0.05)
    softness: float = 0.1
    size: tuple[int, int] = (480, 320)
    zoom: float = 1.1
    quality: int = 20
    seed: int = 0

    @property
    def camera(self) -> tuple[np.ndarray, np.ndarray]:
        """Its place, and the matrix from offsets to homogeneous pixels."""
        sin, cos = np.sin(np.radians(self.tilt)), np.cos(np.radians(self.tilt))
        (width, height), focal = self.size, self.zoom * self.size[0]
        lens = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
        axes = np.array([[1, 0, 0], [0, -sin, -cos], [0, cos, -sin]])
        return _DISTANCE * np.array([0, -cos, sin]), lens @ axes

    def pixels(self, points: np.ndarray) -> np.ndarray:
        eye, matrix = self.camera
        seen = (points - eye) @ matrix.T
        return seen[..., :2] / seen[..., 2:]

    def truth(self) -> pd.DataFrame:
        """Each body's centre in each frame, in pixels."""
        heights = np.broadcast_to([body.axes[2] for body in self.bodies], self.poses.shape[:2])
        x, y = self.pixels(np.dstack([self.poses[..., :2], heights])).reshape(-1, 2).T
        step, entity = np.indices(heights.shape).reshape(2, -1)
        return pd.DataFrame({"step": step, "entity": entity, "x": x, "y": y})


def simulate(
    bodies: Sequence[Body], start: np.ndarray, frames: int, rng: np.random.Generator
) -> tuple[np.ndarray, list[tuple[int, int, int]]]:
    """Poses, and collisions (frame, body, body), of discs that start as rows (x, y, vx, vy)."""
    place, velocity = np.array(start, float)[:, :2], np.array(start, float)[:, 2:]
    heading, spin = rng.uniform(0, 2 * np.pi, len(bodies)), np.zeros(len(bodies))
    walks = np.array([body.shape == "animal" for body in bodies])
    speed, poses, hits = np.hypot(*velocity.T), [], []
    for frame in range(frames):
        poses.append(np.c_[place, heading])
        spin[walks] = 0.9 * spin[walks] + rng.normal(0, 0.025, walks.sum())
        ahead = np.c_[np.cos(heading), np.sin(heading)]
        inward = ahead[:, 1] * place[:, 0] - ahead[:, 0] * place[:, 1]
        heading = heading + spin + 0.1 * np.sign(inward) * walks * (np.hypot(*place.T) > 1.1)
        velocity = np.where(walks[:, None], speed[:, None] * ahead, 0.995 * velocity)
        place = place + velocity
        for i, j in combinations(range(len(bodies)), 2):
            distance = np.hypot(*(place[j] - place[i]))
            normal, reach = (place[j] - place[i]) / distance, bodies[i].radius + bodies[j].radius
            closing = (velocity[i] - velocity[j]) @ normal
            if distance < reach and walks[i]:
                place[[i, j]] += np.outer([-0.5, 0.5], normal) * (reach - distance)
            elif distance < reach and closing > 0:
                velocity[[i, j]] += np.outer([-0.9, 0.9], normal) * closing
                spin[[i, j]] = rng.normal(0, closing, 2)
                hits.append((frame + 1, i, j))
    return np.array(poses), hits


def random_scene(kind: str, seed: int, frames: int) -> tuple[Scene, list[tuple[int, int, int]]]:
    """Six "solids" seen at a slant, "pucks" on a textured floor, or four "animals" from above."""
    rng = np.random.default_rng([seed, len(kind)])
    names = list(COLOURS)
    if kind == "solids":
        shapes = rng.choice(["ball", "cube", "cylinder"], 6)
        colours = rng.permutation(["grey", *rng.choice(names[:8], 5)])
        bodies = [
            Body(s, c, 0.24, rng.random() < 0.5) for s, c in zip(shapes, colours, strict=True)
        ]
    elif kind == "pucks":
        shape = ("puck", "ball")[seed % 2]
        bodies = [Body(shape, c, rng.uniform(0.13, 0.24)) for c in rng.choice(names, 6)]
    else:
        bodies = [Body("animal", ("black", "brown", "white")[seed % 3], 0.17)] * 4
    places: list[np.ndarray] = []
    while len(places) < len(bodies):
        place = rng.uniform(-1, 1, 2) * (2.0, 1.5)
        if len(places) > 3:
            place = np.array([rng.choice([-1, 1]) * rng.uniform(3.6, 4.4), place[1]])
        if all(np.hypot(*(place - other)) > 0.6 for other in places):
            places.append(place)
    aims = np.array(places)[rng.integers(3, size=len(bodies))] - places
    aims += rng.normal(0, 0.25, aims.shape)
    speeds = np.array(
        [0, 0, 0.03, 0.05, 0.08, 0.09] if kind != "animals" else [0, 0.03, 0.04, 0.05]
    )
    velocity = aims * (speeds / np.hypot(*aims.T))[:, None]
    poses, hits = simulate(bodies, np.c_[places, velocity], frames, rng)
    if kind == "solids":
        shadows = rng.uniform(0.8, 1.5) * np.array([0.16, 0.1, 0.05])
        return Scene(bodies, poses, tilt=rng.uniform(28, 42), shadows=[*shadows], seed=seed), hits
    floor = ("wood", "tiles", "stone", "felt", "checks")[seed % 5]
    tilt = 60 if kind == "pucks" and seed % 3 == 2 else 90
    shade, softness = rng.uniform(0.25, 0.45), rng.choice([0.01, 0.15])
    return Scene(bodies, poses, floor, tilt, [shade], softness, quality=25, seed=seed), hits


def write(frames: Iterable[np.ndarray], path: Path, quality: int = 20) -> Path:
    with av.open(str(path), "w") as video:
        stream = video.add_stream("libx264", 25, {"crf": str(quality), "preset": "veryfast"})
        for number, frame in enumerate(frames):
            if not number:
                stream.height, stream.width = frame.shape[:2]
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        video.mux(stream.encode())
    return path


def render(scene: Scene) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(scene.seed)
    eye, _ = scene.camera
    rays = _rays(scene, np.zeros(2), np.array(scene.size), 1)
    floor = _floor(scene.floor, (eye - rays * eye[2] / rays[..., 2:])[..., :2], rng)
    noise = rng.normal(0, 1.5, (2 * len(floor), *floor.shape[1:])).astype(np.float32)
    for poses in scene.poses:
        image = floor * _light(scene, poses)[..., None]
        for i in np.argsort(-np.hypot(*(poses[:, :2] - eye[:2]).T)):
            _draw(image, scene, scene.bodies[i], poses[i])
        image = (
            cv2.GaussianBlur(image, (0, 0), 0.5) + noise[rng.integers(len(floor)) :][: len(floor)]
        )
        yield image.clip(0, 255).astype(np.uint8)


def _rays(scene: Scene, low: np.ndarray, high: np.ndarray, fine: int) -> np.ndarray:
    u, v = (
        (np.arange(a * fine, b * fine) + 0.5) / fine - 0.5 for a, b in zip(low, high, strict=True)
    )
    return np.dstack(np.broadcast_arrays(u, v[:, None], 1)) @ np.linalg.inv(scene.camera[1]).T


def _floor(name: str, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    x, y = np.moveaxis(points, -1, 0).astype(np.float32)

    def grain(across: float, along: float) -> np.ndarray:
        values = rng.normal(size=(256, 256)).astype(np.float32)
        return cv2.remap(values, across * x, along * y, cv2.INTER_CUBIC, None, cv2.BORDER_WRAP)

    colour, pattern = {
        "plain": ((132, 130, 128), 0 * x),
        "wood": ((175, 135, 90), 0.08 * grain(1, 14) + 0.04 * grain(4, 35)),
        "tiles": ((185, 180, 170), 0.03 * grain(9, 9) - 0.35 * (np.minimum(x % 1, y % 1) < 0.04)),
        "stone": ((140, 140, 135), 0.07 * (grain(2, 2) + grain(7, 7) + grain(25, 25))),
        "felt": ((60, 125, 85), 0.06 * grain(40, 40)),
        "checks": ((160, 160, 165), 0.3 * ((x // 0.5 + y // 0.5) % 2 - 0.5)),
    }[name]
    lamp = 1 - 0.03 * y - 0.006 * x**2 + 0.15 * np.exp(-((x + 2.5) ** 2 + (y - 2) ** 2) / 1.5)
    return (((1 + pattern) * lamp)[..., None] * colour).astype(np.float32)


def rotation(heading: float) -> np.ndarray:
    sin, cos = np.sin(heading), np.cos(heading)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _light(scene: Scene, poses: np.ndarray) -> np.ndarray:
    """Each lamp's shadow, and the dimness close beneath a body."""
    light = np.ones(scene.size[::-1], np.float32)
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    ring = np.c_[np.cos(angles), np.sin(angles)]
    lamps = [(np.array([0, 0, 1]), 0.3, 0.3)]
    lamps += [(_LIGHTS[i], s, scene.softness * (1 + i / 2)) for i, s in enumerate(scene.shadows)]
    for lamp, depth, softness in lamps:
        shade = np.zeros(light.shape, np.uint8)
        for body, (x, y, heading) in zip(scene.bodies, poses, strict=True):
            rim = ring / np.abs(ring).max(1, keepdims=True) if body.shape == "cube" else ring
            levels = np.linspace(-1, 1, 7)
            widths = np.sqrt(1 - levels**2) if body.shape in ("ball", "animal") else levels * 0 + 1
            unit = np.c_[np.kron(widths[:, None], rim), levels.repeat(len(rim))]
            points = (unit * body.axes) @ rotation(heading).T + (x, y, body.axes[2])
            outline = scene.pixels(points - lamp * points[:, 2:] / lamp[2])
            hull = cv2.convexHull((16 * outline).clip(-1e6, 1e6).astype(np.int32))
            cv2.fillConvexPoly(shade, hull, 255, cv2.LINE_AA, 4)
        blur = softness * scene.zoom * scene.size[0] / 35 + 0.3
        light *= 1 - depth / 255 * cv2.GaussianBlur(shade.astype(np.float32), (0, 0), blur)
    return light


def intersect(shape: str, start: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which rays meet the unit shape, and its normals there."""
    curved = {"cube": 0, "cylinder": 2, "puck": 2}.get(shape, 3)
    with np.errstate(all="ignore"):
        ends = np.array([(-1 - start) / rays, (1 - start) / rays])
        near, far = ends.min(0), ends.max(0)
        if curved:
            own, origin = rays[..., :curved], start[:curved]
            a, b = (own**2).sum(-1), own @ origin
            root = np.sqrt(b**2 - a * (origin @ origin - 1))
            near[..., :curved], far[..., :curved] = (
                ((s * root - b) / a)[..., None] for s in (-1, 1)
            )
        points = np.nan_to_num(start + near.max(-1, keepdims=True) * rays)
    return near.max(-1) < far.min(-1), points * (near == near.max(-1, keepdims=True))


def _draw(image: np.ndarray, scene: Scene, body: Body, pose: np.ndarray) -> None:
    centre, turn = np.r_[pose[:2], body.axes[2]], rotation(pose[2])
    box = scene.pixels(
        centre + ((2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1) * body.axes) @ turn.T
    )
    low, high = (ends.astype(int).clip(0, scene.size) for ends in (box.min(0) - 1, box.max(0) + 2))
    if (high <= low).any():
        return
    rays = _rays(scene, low, high, _FINE)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    start = (scene.camera[0] - centre) @ turn / body.axes
    hit, normals = intersect(body.shape, start, inward := rays @ turn / body.axes)
    normals = (normals / body.axes) @ turn.T
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-9
    lamps = _LIGHTS / np.linalg.norm(_LIGHTS, axis=1, keepdims=True)
    mirrored = rays - 2 * (rays * normals).sum(-1, keepdims=True) * normals
    gloss = (mirrored @ lamps.T).clip(0).max(-1, keepdims=True)
    if body.metal:
        tone = 0.35 + 0.7 * (0.5 - 5 * mirrored[..., 2:]).clip(0, 1) + 0.7 * gloss**8
    else:
        tone = 0.6 + (normals @ lamps.T).clip(0) @ np.array([[0.25], [0.25], [0.15]])
    paint = np.array(COLOURS[body.colour])
    if body.spot:
        top = start + (1 - start[2]) / inward[..., 2:] * inward
        off = np.hypot(*np.moveaxis((normals if body.shape == "ball" else top)[..., :2], -1, 0))
        paint = np.where(
            ((off < 0.5) & (normals[..., 2] > 0))[..., None], 245 * (body.spot > 0), paint
        )
    colour = tone * paint + (220 * gloss**120 if body.metal else 15 * gloss**6)
    layer = (np.dstack([colour.clip(0, 255), hit]) * hit[..., None]).astype(np.float32)
    layer = cv2.resize(layer, tuple(high - low), interpolation=cv2.INTER_AREA)
    window = image[low[1] : high[1], low[0] : high[0]]
    window[:] = window * (1 - layer[..., 3:]) + layer[..., :3]
