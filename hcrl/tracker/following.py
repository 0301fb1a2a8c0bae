"""Follow objects from frame to frame.

An object in full view is where its region's centroid is. One that touches another, or is partly
hidden, is where its last whole silhouette best explains the pixels. A pass forwards finds the
objects; a pass backwards, which knows their silhouettes from the start, measures them.
"""

from array import array
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from hcrl.tracker.detection import SURE, Region, View

ROW = np.dtype(
    [
        *((name, "f8") for name in ("step", "x", "y", "whole", "area", "width", "logit", "moved")),
        ("mark", "f8"),
        ("rgb", "f8", 3),
        ("moments", "c16", 3),
    ]
)
# For how many frames a hidden object is carried on, and how many sightings make it real.
_PATIENCE, _SIGHTINGS = 25, 4
_FORBIDDEN = 1e6


@dataclass(eq=False)
class Track:
    """`model` is the region that it last showed whole, and `turn` its rotation since."""

    model: Region
    histogram: np.ndarray
    place: np.ndarray
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    turn: float = 0.0
    shapes: deque[tuple[int, float]] = field(default_factory=lambda: deque(maxlen=21))
    sightings: int = 0
    wholes: int = 0
    unmatched: int = 0
    hidden: int = 0
    last: tuple[int, np.ndarray] = (0, np.zeros(2))
    values: array = field(default_factory=lambda: array("d"))

    @property
    def radius(self) -> float:
        return float(np.sqrt(self.model.area / np.pi))

    @property
    def rows(self) -> np.ndarray:
        """In the order of time."""
        return np.frombuffer(self.values, ROW)[::-1]


@dataclass(eq=False)
class _Guess:
    """Where a track is in one frame."""

    track: Track
    expected: np.ndarray
    place: np.ndarray
    turn: float
    number: int = -1
    region: Region | None = None
    is_direct: bool = False
    is_shared: bool = False
    is_seen: bool = True

    def cover(self, corner: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        return _silhouette(self.track.model, self.place - corner, self.turn, shape)


def likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The Bhattacharyya coefficient of histograms: 1 if they are equal, 0 if disjoint."""
    return np.sqrt(first) @ np.sqrt(second).T


def _silhouette(model: Region, centre: np.ndarray, turn: float, shape: Sequence[int]) -> np.ndarray:
    x, y = model.pixels["x"], model.pixels["y"]
    mask = np.zeros((np.ptp(y) + 1, np.ptp(x) + 1), np.float32)
    mask[y - y.min(), x - x.min()] = 1
    own = model.centre - (x.min(), y.min())
    matrix = cv2.getRotationMatrix2D(own.tolist(), -np.degrees(turn), 1)
    matrix[:, 2] += centre - own
    return cv2.warpAffine(mask, matrix, (shape[1], shape[0]))


def _crop(image: np.ndarray, corner: np.ndarray, side: int) -> np.ndarray:
    """A square, with -2 beyond the frame."""
    out = np.full((side, side), -2, image.dtype)
    (x0, y0), (x1, y1) = (np.clip(c, 0, image.shape[::-1]) for c in (corner, corner + side))
    if x1 > x0 and y1 > y0:
        out[y0 - corner[1] : y1 - corner[1], x0 - corner[0] : x1 - corner[0]] = image[y0:y1, x0:x1]
    return out


def _is_usual(track: Track, region: Region) -> bool:
    """Whether it has its recent size, or its recent shape at a size that changes gradually."""
    area, elongation = np.median(track.shapes, 0)
    is_scaled = abs(abs(region.moments[1]) - elongation) < 0.04
    is_gradual = 0.88 < region.area / track.model.area < 1.14
    return bool(0.82 < region.area / area < 1.22 or (is_scaled and is_gradual))


def _match(guesses: Sequence[_Guess], regions: Sequence[Region]) -> None:
    """Give each track at most one region, by place, colour and size."""
    if not guesses or not regions:
        return
    centres, areas = np.array([r.centre for r in regions]), np.array([r.area for r in regions])
    alike = likeness(
        np.array([each.track.histogram for each in guesses]),
        np.array([each.histogram for each in regions]),
    )
    costs = np.empty(alike.shape)
    for i, guess in enumerate(guesses):
        track = guess.track
        distance = np.hypot(*(centres - guess.expected).T) / track.radius
        growth = np.abs(np.log(areas / track.model.area))
        # A bounce can reverse the velocity, and a new track's is not known.
        reach = 8 if track.sightings < 2 else 2 + 2 * np.hypot(*track.velocity) / track.radius
        is_near = (distance < 1.3) & (alike[i] > 0.35)
        is_same = (distance < reach) & (alike[i] > 0.7) & (growth < 0.4)
        cost = np.minimum(distance, 1 + distance / 4) + 3 * (1 - alike[i]) + growth.clip(0, 1)
        costs[i] = np.where(is_near | is_same, cost + 0.5 * (track.hidden > 0), _FORBIDDEN)
    # A track may go without a region, so that a chain of poor matches never beats a good one.
    costs = np.hstack([costs, np.full((len(guesses), len(guesses)), 4.0)])
    for i, j in zip(*linear_sum_assignment(costs), strict=True):
        if j < len(regions):
            guess, region = guesses[i], regions[j]
            guess.number, guess.region = j, region
            is_clear = not region.is_cut and not region.is_touched
            guess.is_direct = not guess.track.wholes or (
                is_clear and _is_usual(guess.track, region)
            )
            is_far = np.hypot(*(region.centre - guess.expected)) > 1.3 * guess.track.radius
            if guess.is_direct or is_far:
                guess.place = guess.expected = region.centre


def _fit(guess: _Guess, guesses: Sequence[_Guess], view: View) -> None:
    """Move a silhouette to where it covers most of what the others leave or explain worse."""
    track = guess.track
    half = int(np.abs(track.model.offsets).max()) + 2
    search = int(min(0.6 * track.radius + 1.5 * np.hypot(*track.velocity), 3 * track.radius)) + 2
    corner, side = guess.expected.round().astype(int) - half - search, 2 * (half + search) + 1
    labels, bins = _crop(view.labels, corner, side), _crop(view.bins, corner, side).clip(0)
    others = [
        each
        for each in guesses
        if each is not guess
        and each.is_seen
        and np.abs(each.place - guess.expected).max() < side / 2 + 2 * each.track.radius
    ]
    chances = np.array([each.track.histogram[bins] for each in (guess, *others)]) + 1e-3
    costs = 0.7 * (1 - chances / chances.max(0)) + 0.3 * (chances < 1.3e-3)
    costs += [0.2 * (labels != each.number) for each in (guess, *others)]
    rest = np.ones(labels.shape)
    for other, cost in zip(others, costs[1:], strict=True):
        rest = np.minimum(rest, 1 + other.cover(corner, labels.shape) * (cost - 1))
    gains = np.where(labels >= 0, (rest - costs[0]).clip(0), -0.7 * (labels == -1))

    shifts = np.arange(-search, search + 1)
    dx, dy = shifts + (guess.expected.round() - guess.expected)[:, None]
    prior = 0.06 * np.hypot(dx, dy[:, None]) / track.radius
    can_turn = np.abs(track.model.moments[1]) > 0.25
    best = -np.inf
    for turn in (0, -0.1, 0.1, -0.25, 0.25) if can_turn else (0,):
        shape = 2 * half + 1, 2 * half + 1
        mask = _silhouette(track.model, np.full(2, half), track.turn + turn, shape)
        scores = cv2.matchTemplate(gains.astype(np.float32), mask, cv2.TM_CCORR) / track.model.area
        scores = scores - prior - 0.05 * abs(turn)
        if scores.max() > best:
            best, guess.turn = scores.max(), track.turn + turn
            guess.place = corner + half + _peak(scores)

    explained = guess.cover(corner, labels.shape) * gains.clip(0)
    guess.is_seen = guess.region is not None or explained.sum() > 0.15 * track.model.area
    if not guess.is_seen:
        guess.place, guess.turn = guess.expected, track.turn
    for other in others if guess.is_seen else ():
        if other.region and explained[labels == other.number].sum() > 0.1 * track.model.area:
            other.is_shared, other.is_direct = True, False


def _peak(scores: np.ndarray) -> np.ndarray:
    """The column and row of the maximum, refined by a parabola along each."""
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    place = np.array([column, row], float)
    for axis, (line, i) in enumerate([(scores[row], column), (scores[:, column], row)]):
        if 0 < i < len(line) - 1 and (bend := line[i - 1] - 2 * line[i] + line[i + 1]) < 0:
            place[axis] += (line[i - 1] - line[i + 1]) / (2 * bend)
    return place


def _locate(tracks: Sequence[Track], view: View) -> list[_Guess]:
    guesses = [_Guess(t, t.place + t.velocity, t.place + t.velocity, t.turn) for t in tracks]
    _match(guesses, view.regions)
    for _ in range(2):
        for guess in sorted(guesses, key=lambda each: each.region is not None):
            if not guess.is_direct:
                _fit(guess, guesses, view)
    return guesses


def _update(guess: _Guess, step: int) -> bool:
    """Move the track to its guess, and say whether it shows whole."""
    track, region = guess.track, guess.region
    is_clear = bool(region and not (region.is_cut or region.is_touched or guess.is_shared))
    if region and is_clear:
        track.shapes.append((region.area, abs(region.moments[1])))
    if region and guess.is_direct:
        share = 0.2 if track.wholes else 1
        track.histogram = track.histogram + share * (region.histogram - track.histogram)
        track.model, guess.turn = region, 0.0
        track.wholes += is_clear
    if guess.is_seen and track.sightings:
        share = 1 if track.sightings == 1 else 0.3 if track.hidden else 0.6
        track.velocity = track.velocity + share * (guess.place - track.place - track.velocity)
    track.place, track.turn = guess.place, guess.turn
    track.sightings += region is not None
    track.unmatched = 0 if region else track.unmatched + 1
    track.hidden = 0 if guess.is_seen else track.hidden + 1
    if guess.is_seen:
        track.last = step, guess.place
    return is_clear and guess.is_direct


def _lives(track: Track, view: View) -> bool:
    is_inside = ((track.place >= 0) & (track.place < view.size)).all()
    patience = min(_PATIENCE, track.sightings) if is_inside else 0
    return track.hidden <= patience


def _is_new(region: Region, guesses: Sequence[_Guess]) -> bool:
    if region.logit < SURE or any(guess.region is region for guess in guesses):
        return False
    x, y = region.pixels["x"], region.pixels["y"]
    corner, shape = np.array([x.min(), y.min()]), (np.ptp(y) + 1, np.ptp(x) + 1)
    cover = np.zeros(shape)
    for guess in guesses:
        if guess.is_seen:
            cover = np.maximum(cover, guess.cover(corner, shape))
    return bool(cover[y - corner[1], x - corner[0]].mean() < 0.3)


def discover(views: Iterable[View]) -> list[Track]:
    """The pass forwards: every track that lasted, as it was when last seen."""
    live: list[Track] = []
    ended: list[Track] = []
    needed = 1
    for step, view in enumerate(views):
        guesses, needed = _locate(live, view), min(step + 1, _SIGHTINGS)
        for guess in guesses:
            _update(guess, step)
        # What was never seen whole, and has no region of its own, may be a part of another object.
        over = [t for t in live if not _lives(t, view) or (not t.wholes and t.unmatched > 5)]
        ended += [track for track in over if track.sightings >= needed]
        live = [track for track in live if track not in over]
        for region in view.regions:
            if _is_new(region, guesses):
                track = Track(region, region.histogram, region.centre)
                _update(
                    _Guess(track, track.place, track.place, 0, region=region, is_direct=True), step
                )
                live.append(track)
    return ended + [track for track in live if track.sightings >= needed]


def measure(tracks: Sequence[Track], views: Iterable[tuple[int, View]]) -> None:
    """The pass backwards, from the last step to the first. It fills each track's rows."""
    waiting = sorted(tracks, key=lambda track: (track.last[0], track.wholes))
    live: list[Track] = []
    for step, view in views:
        while waiting and waiting[-1].last[0] == step:
            track = waiting.pop()
            track.velocity, track.hidden = -track.velocity, 0
            track.place = track.last[1] - track.velocity
            if not any(_is_same(track, other) for other in live):
                live.append(track)
        for guess in _locate(live, view):
            is_whole = _update(guess, step)
            if guess.is_seen:
                guess.track.values.frombytes(_row(guess, step, is_whole).tobytes())
        live = [track for track in live if _lives(track, view)]


def _is_same(track: Track, other: Track) -> bool:
    """Whether a later track has already been followed back to where this one ended."""
    gap = np.hypot(*(track.last[1] - other.place - other.velocity))
    is_alike = likeness(track.histogram, other.histogram) > 0.6
    return bool(not other.hidden and gap < 0.6 * other.radius and is_alike)


def _row(guess: _Guess, step: int, is_whole: bool) -> np.ndarray:
    model, row = guess.track.model, np.zeros((), ROW)
    shown = guess.region or model
    row["step"], row["whole"], (row["x"], row["y"]) = step, is_whole, guess.place
    row["area"], row["width"] = model.area, 4 * model.offsets.real.std()
    row["logit"], row["moved"] = shown.logit, shown.pixels["moved"].mean()
    row["rgb"], row["mark"] = np.median(model.pixels["rgb"], 0), model.mark
    row["moments"] = model.moments * np.exp(1j * guess.turn * np.array([1, 2, 4]))
    return row
