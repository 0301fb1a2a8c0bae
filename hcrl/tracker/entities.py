"""From one video to its entities: tracks that are real, joined across the times out of sight."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from hcrl.core.storage import writing
from hcrl.tracker import detection, video
from hcrl.tracker.detection import PIXEL, SURE, View
from hcrl.tracker.following import Track, discover, likeness, measure
from hcrl.tracker.video import Size

_COUNT_BYTES = 8
# A track of fewer frames must be twice as sure.
_BRIEF = 25


class Found(NamedTuple):
    """A video's size and length, and the rows of each entity, in the video's own pixels."""

    size: Size
    length: int
    entities: list[np.ndarray]


class _Spool:
    """Views in a file, to be read back from the last to the first."""

    def __init__(self, file: IO[bytes], size: Size) -> None:
        self.file, self.size, self.length = file, size, 0

    def record(self, views: Iterable[View]) -> Iterator[View]:
        for view in views:
            self.file.write(view.pixels.tobytes() + view.pixels.nbytes.to_bytes(_COUNT_BYTES))
            self.length += 1
            yield view

    def backwards(self) -> Iterator[tuple[int, View]]:
        end = self.file.tell()
        for step in reversed(range(self.length)):
            self.file.seek(end - _COUNT_BYTES)
            count = int.from_bytes(self.file.read(_COUNT_BYTES))
            end = self.file.seek(end - _COUNT_BYTES - count)
            yield step, View(np.frombuffer(self.file.read(count), PIXEL), self.size)


def find_entities(path: Path) -> Found:
    survey = video.survey(path)
    full, backdrop = survey.size, detection.find_backdrop(survey)
    del survey
    size = backdrop.median.shape[1], backdrop.median.shape[0]
    views = (detection.detect(video.resized(frame, size), backdrop) for frame in video.frames(path))
    length, entities = entities_in(views, backdrop.median)
    across, down = np.divide(full, size)
    for rows in entities:
        rows["x"], rows["y"] = (rows["x"] + 0.5) * across - 0.5, (rows["y"] + 0.5) * down - 0.5
        rows["width"] *= across
        rows["area"] *= across * down
    return Found(full, length, entities)


def entities_in(views: Iterable[View], median: np.ndarray) -> tuple[int, list[np.ndarray]]:
    """How many views there were, and each entity's rows, in the order of their first steps."""
    size = median.shape[1], median.shape[0]
    with writing("a temporary file (see TMPDIR)"), TemporaryFile() as file:
        spool = _Spool(file, size)
        tracks = discover(spool.record(views))
        measure(tracks, spool.backwards())
    joined = _joined([track for track in tracks if _is_sure(track, median)], size)
    real = without_satellites(_real(joined, size, spool.length))
    inside = (rows[_margin(rows, size) >= -0.5] for rows in real)
    kept = [rows for rows in inside if len(rows)]
    return spool.length, sorted(kept, key=lambda rows: (rows["step"][0], rows["x"][0]))


def places(rows: np.ndarray) -> np.ndarray:
    return np.stack([rows["x"], rows["y"]], -1)


def best(rows: np.ndarray) -> np.ndarray:
    """The rows in which it shows whole, if there are any."""
    return rows[rows["whole"] > 0] if rows["whole"].any() else rows


def radius(rows: np.ndarray) -> float:
    """That of the disc with the same area."""
    return float(np.sqrt(np.median(best(rows)["area"]) / np.pi))


def _margin(rows: np.ndarray, size: Size) -> np.ndarray:
    """How far the centre is inside the frame."""
    return np.minimum(places(rows), np.subtract(size, 1) - places(rows)).min(-1)


def _speed(rows: np.ndarray) -> float:
    speeds = np.hypot(*np.diff(places(rows), axis=0).T) / np.diff(rows["step"])
    return float(np.quantile(speeds, 0.9)) if len(speeds) else 0.0


def _is_sure(track: Track, median: np.ndarray) -> bool:
    """What is a part of the median must have an outline there, as a stain has not."""
    rows = track.rows
    if not len(rows) or np.median(rows["logit"]) < SURE * (2 if len(rows) < _BRIEF else 1):
        return False
    has_moved = rows["moved"].max() > 0.5 or np.ptp(places(rows), axis=0).max() > radius(rows)
    return bool(has_moved or detection.outline_contrast(track.model, median) > 1.7)


def _joined(tracks: Sequence[Track], size: Size) -> list[np.ndarray]:
    """A track goes on as a later one that looks the same, and starts where it could have got to."""
    if not tracks:
        return []
    rows = [track.rows for track in tracks]
    firsts, lasts = (np.array([each[end] for each in rows]) for end in (0, -1))
    before = np.array([radius(best(each)[-10:]) for each in rows])[:, None]
    after = np.array([radius(best(each)[:10]) for each in rows])
    speeds = np.array([_speed(each) for each in rows])
    histograms = np.array([track.histogram for track in tracks])

    gap = firsts["step"] - lasts["step"][:, None]
    distance = np.linalg.norm(places(firsts) - places(lasts)[:, None], axis=-1)
    reach = 3 * before + 1.5 * np.maximum(speeds, speeds[:, None]) * gap.clip(0)
    unlike, growth = 1 - likeness(histograms, histograms), np.abs(np.log(after / before))
    is_sized = np.array([each["whole"].any() for each in rows])
    growth *= is_sized & is_sized[:, None]
    is_possible = (gap > 0) & (distance < reach) & (unlike < 0.2) & (growth < 0.25)
    costs = 3 * unlike + 2 * growth + distance / max(size) + 0.1 * np.log(gap.clip(1))
    pairs = zip(*linear_sum_assignment(np.where(is_possible, costs - 10, 0)), strict=True)
    following = {i: j for i, j in pairs if is_possible[i, j]}

    chains = [[i] for i in range(len(rows)) if i not in following.values()]
    for chain in chains:
        while chain[-1] in following:
            chain.append(following[chain[-1]])
    return [np.concatenate([rows[i] for i in chain]) for chain in chains]


def _real(entities: Sequence[np.ndarray], size: Size, length: int) -> list[np.ndarray]:
    """What travels is an object. What stays put must be plain to see, and of a likely size."""
    travels = [np.ptp(places(rows), axis=0).max() > 1.5 * radius(rows) for rows in entities]
    moving = [radius(rows) for rows, flag in zip(entities, travels, strict=True) if flag]
    least = np.median(moving) / 2.5 if moving else max(size) / 150

    def is_object(rows: np.ndarray) -> bool:
        is_lasting = len(rows) > 0.6 * length or (len(rows) > 10 and rows["moved"].mean() > 0.5)
        is_inside = np.median(_margin(rows, size)) > 0.7 * radius(rows)
        is_plain = np.median(rows["logit"]) > 1.5 and radius(rows) > least
        return bool(is_lasting and is_inside and is_plain)

    return [rows for rows, flag in zip(entities, travels, strict=True) if flag or is_object(rows)]


def without_satellites(entities: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Without tracks that always cling to a larger or longer one, as its shadow or a part does."""

    def clings(rows: np.ndarray, host: np.ndarray) -> np.ndarray:
        _, own, theirs = np.intersect1d(rows["step"], host["step"], True, return_indices=True)
        share, length = radius(rows) / radius(host), len(rows) / len(host)
        offsets = (places(rows)[own] - places(host)[theirs]) @ [1, 1j] / radius(host)
        travels = np.ptp(places(rows), axis=0).max() > 1.5 * radius(host)
        is_lesser = (share < 0.7 and (travels or length < 0.9)) or (length < 0.7 and travels)
        is_near = np.abs(offsets) < 1.6 * (1 + share)
        # A shadow keeps its offset, where a neighbour passes by or goes round.
        usual = offsets[is_near].sum() / max(is_near.sum(), 1)
        is_beside = is_lesser & is_near & (np.abs(offsets - usual) < 0.5)
        is_within = np.abs(offsets) < (1 if is_lesser else 0.6 * (share * length < 1))
        return np.isin(np.arange(len(rows)), own[is_beside | is_within])

    def is_satellite(rows: np.ndarray) -> bool:
        is_held = np.zeros(len(rows), bool)
        for host in (each for each in entities if each is not rows):
            is_held |= clings(rows, host)
        return bool(is_held.mean() > 0.8)

    return [rows for rows in entities if not is_satellite(rows)]
