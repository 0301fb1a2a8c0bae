"""Each object's size and path, by fitting an upright solid to the points under its mask.

Nothing here is learnt. A pixel's depth puts a point on the object's surface, so that a centre is
found far more finely than a pixel is wide, and whatever hides a part of the object.
"""

from typing import NamedTuple

import numpy as np

from hcrl.data.worlds.entities.video import Video, rays

_FEWEST_POINTS, _SAMPLED_FRAMES, _ROUNDS, _DAMPING = 4, 6, 5, 0.02
# The share of an object's height that counts as its top, and the worth in points of the least
# certain direction below which a frame's place is taken from the frames around it.
_TOP, _LEAST_EVIDENCE = 0.06, 0.3
_HEADINGS = np.linspace(0, np.pi / 2, 6, endpoint=False)
# A path bends by less than this share of the scene's usual move in a frame, unless it is struck.
_SMOOTH = 0.05
# Without masks, an object is what lies within so many radii, and above this share of its height.
_NEAR, _RAISED = 1.3, 0.1


class Track(NamedTuple):
    """`places` [frame, 2] is NaN before an object's first frame and after its last.

    `radius` is that of the circle around it, and `misfit` the root mean square distance of its
    points from the solid, over its radius or its height, whichever is less.
    """

    places: np.ndarray
    radius: float
    misfit: float


class _Cloud(NamedTuple):
    """Points, as x + iy and a height, in order of their frames. `counts` has each frame's."""

    level: np.ndarray
    height: np.ndarray
    counts: np.ndarray

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over each frame, none of which may be empty."""
        return np.add.reduceat(values, np.cumsum(self.counts) - self.counts)

    def around(self, centres: np.ndarray) -> np.ndarray:
        return self.level - np.repeat(centres, self.counts)

    def of(self, frames: np.ndarray) -> "_Cloud":
        kept = np.repeat(np.isin(np.arange(len(self.counts)), frames), self.counts)
        return _Cloud(self.level[kept], self.height[kept], self.counts[frames])


class _Solid(NamedTuple):
    """`free` is a ball's or a cylinder's radius, or a cube's heading. A cube is `top` wide."""

    shape: str
    top: float
    free: float


def track(video: Video, masks: np.ndarray, count: int) -> list[Track | None]:
    """A track for each of the masks' objects, or None for one that shows no point."""
    flat = np.flatnonzero(masks != 0)
    flat, (x, y, z) = _points(video, flat)
    frame, label = flat // masks[0].size, masks.reshape(-1)[flat]
    owned = (label == number + 1 for number in range(count))
    return [
        _follow(_Cloud(x[own] + 1j * y[own], z[own], np.bincount(frame[own], minlength=len(masks))))
        for own in owned
    ]


def _points(video: Video, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of some pixels that have a depth, and their places [axis, pixel] in the world."""
    depth, lens, pose = map(np.asarray, (video.depth, video.intrinsics, video.pose))
    ways, own = rays(lens, pose, *depth.shape[1:]).reshape(-1, 3), depth.reshape(-1)[flat]
    flat, own = (each[np.isfinite(own) & (own > 0)] for each in (flat, own))
    return flat, (pose[:3, 3] + own[:, None] * ways[flat % len(ways)]).T


def masks_around(video: Video, circles: np.ndarray) -> np.ndarray:
    """What stands above the floor near each circle [frame, object, (x, y, radius)], as masks."""
    masks = np.zeros(video.rgb.shape[:3], np.int16)
    rows, columns = np.indices(masks.shape[1:])
    for frame, own in enumerate(np.nan_to_num(circles, nan=-1e-9).astype(np.float32)):
        x, y, radius = own.T[..., None, None]
        distances = np.where(radius > 0, np.hypot(columns - x, rows - y) / radius, np.inf)
        masks[frame] = (distances.argmin(0) + 1) * (distances.min(0) < _NEAR)
    flat, (_, _, heights) = _points(video, np.flatnonzero(masks))
    is_raised = heights > _RAISED * np.quantile(heights, 0.95) if len(flat) else flat > 0
    return masks * np.isin(np.arange(masks.size), flat[is_raised]).reshape(masks.shape)


def circles_of(camera: np.ndarray, states: np.ndarray) -> np.ndarray:
    """[..., (column, row, radius)] in pixels, of bodies [..., (x, y, radius)] on the floor."""
    seen = states @ camera[:, :3].T + camera[:, 3]
    focal = np.linalg.norm(np.cross(camera[0, :3], camera[2, :3]))
    return np.concatenate([seen[..., :2], focal * states[..., 2:]], -1) / seen[..., 2:]


def _follow(cloud: _Cloud) -> Track | None:
    counts = cloud.counts
    seen = np.flatnonzero(counts >= _FEWEST_POINTS)
    if not len(seen) or np.median(cloud.height) <= 0:
        return None
    clear = np.flatnonzero(counts >= np.median(counts[seen]))
    sampled = np.unique(clear[np.linspace(0, len(clear) - 1, _SAMPLED_FRAMES).astype(int)])
    solid, own = _best_solid(cloud.of(sampled)), cloud.of(seen)
    _, centres, misfit, evidence = _fit(own, solid, is_free=False)
    is_sure = evidence > _LEAST_EVIDENCE
    if is_sure.any():
        is_between = (seen > seen[is_sure][0]) & (seen < seen[is_sure][-1])
        seen, centres = seen[is_sure | ~is_between], centres[is_sure | ~is_between]
    frames = np.arange(len(counts))
    path = [np.interp(frames, seen, axis, np.nan, np.nan) for axis in (centres.real, centres.imag)]
    radius = solid.top / np.sqrt(2) if solid.shape == "cube" else solid.free
    # A flat face also fits a cylinder far wider than what is seen of it.
    is_alike = _width(own) / 2 < radius < 2 * _width(own)
    return Track(np.stack(path, 1), radius, misfit / min(radius, solid.top) if is_alike else np.inf)


def _best_solid(cloud: _Cloud) -> _Solid:
    highest = np.quantile(cloud.height, 0.95)
    top = float(np.median(cloud.height[cloud.height > (1 - _TOP) * highest]))
    cubes = (_Solid("cube", top, heading) for heading in _HEADINGS)
    cube = min(cubes, key=lambda cube: _fit(cloud, cube, is_free=False, rounds=2)[2])
    starts = _Solid("ball", top, top / 2), _Solid("cylinder", top, _width(cloud)), cube
    return min((_fit(cloud, start, is_free=True) for start in starts), key=lambda fit: fit[2])[0]


def _width(cloud: _Cloud) -> float:
    return float(np.quantile(np.abs(cloud.around(_centroids(cloud))), 0.9))


def _centroids(cloud: _Cloud) -> np.ndarray:
    return cloud.total(cloud.level) / cloud.counts


def _fit(
    cloud: _Cloud, solid: _Solid, *, is_free: bool, rounds: int = _ROUNDS
) -> tuple[_Solid, np.ndarray, float, np.ndarray]:
    """Gauss-Newton over each frame's centre, and over `free`, which all frames share.

    Returns the solid, the centres, the misfit, and the evidence for each centre.
    """
    centres = _centroids(cloud)
    for _ in range(rounds + is_free):
        gap, normal, slope = _gaps(solid, cloud.around(centres), cloud.height)
        # A frame's normal matrix acts on a complex number v as `even` v + `odd` conj(v).
        even, odd = cloud.total(np.abs(normal) ** 2) / 2 + _DAMPING, cloud.total(normal**2) / 2
        pulls = [cloud.total(normal * each) for each in (gap, slope)[: 1 + is_free]]
        moves = [(even * pull - odd * pull.conj()) / (even**2 - np.abs(odd) ** 2) for pull in pulls]
        centres = centres + moves[0]
        if is_free:
            shared = [(pulls[1].conj() * move).real.sum() for move in moves]
            change = (shared[0] - slope @ gap) / (slope @ slope - shared[1] + 1e-9)
            change = np.clip(change, *np.array([-0.3, 0.3]) * (solid.shape == "cube" or solid.free))
            solid, centres = solid._replace(free=solid.free + change), centres + change * moves[1]
    gap = _gaps(solid, cloud.around(centres), cloud.height)[0]
    if solid.shape != "ball":
        is_top = cloud.height > (1 - _TOP) * solid.top
        gap = np.hypot(gap, is_top * np.minimum(np.abs(cloud.height - solid.top), _TOP * solid.top))
    return solid, centres, float(np.sqrt(np.mean(gap**2))), even - np.abs(odd)


def _gaps(solid: _Solid, offset: np.ndarray, height: np.ndarray) -> tuple[np.ndarray, ...]:
    """How far points lie outside a solid, its normal there, and that distance's slope in `free`.

    A point on a flat top says only that it is not beyond the rim.
    """
    if solid.shape == "ball":
        above = height - solid.free
        distance = np.sqrt(offset.real**2 + offset.imag**2 + above**2) + 1e-12
        return distance - solid.free, offset / distance, -above / distance - 1
    if solid.shape == "cylinder":
        distance = np.abs(offset) + 1e-12
        gap, normal, slope = distance - solid.free, offset / distance, -np.ones(len(offset))
    else:
        turn = np.exp(1j * solid.free)
        own = offset / turn
        is_first = np.abs(own.real) > np.abs(own.imag)
        face = np.where(is_first, np.sign(own.real), 1j * np.sign(own.imag))
        along = own * face.conj()
        gap, normal, slope = along.real - solid.top / 2, face * turn, along.imag
    tells = (height <= (1 - _TOP) * solid.top) | (gap > 0)
    return gap * tells, normal * tells, slope * tells


def velocities(places: np.ndarray, rate: float) -> np.ndarray:
    """From places [frame, object, axis], which are NaN where an object is absent.

    No difference is taken across a contact. Of the three parabolas through a frame and two of its
    neighbours, each frame takes the slope of the straightest, as essentially non-oscillatory
    schemes do. The one that looks ahead is favoured, so that a contact at the very moment of a
    frame counts as past.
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
