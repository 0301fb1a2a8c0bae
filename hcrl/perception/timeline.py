"""One course of events, seen or simulated: who is in view, who moves, and who hits whom."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

# Seconds over which a speed is measured, and within which two events count as simultaneous.
_WINDOW, _AT_ONCE = 0.25, 0.16
# In radii a second: the least speed that counts as moving.
SLOWEST = 0.25


class Event(NamedTuple):
    """`kind` is "hit", "acts" (from afar), "enter", "exit", "start" or "stop"; `time` is in s."""

    time: float
    frame: int
    kind: str
    objects: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Timeline:
    """Arrays are [step, object, ...], and NaN where an object is not followed.

    Attributes:
        places, path: x and y as questions mean them; and on the floor, in each object's radii.
        meetings: the step, "hit" or "acts", and the two objects of each.
        frames, rate: each step's frame in the video, and its frames a second.
        seen: how many of the steps the video covers.
        least_move: in radii; a shorter move is taken for an error of tracking.
    """

    names: tuple[str, ...]
    places: np.ndarray
    path: np.ndarray
    in_view: np.ndarray
    meetings: Sequence[tuple[int, str, str, str]]
    frames: np.ndarray
    rate: float
    seen: int
    least_move: float
    slowest: float = SLOWEST

    @cached_property
    def times(self) -> np.ndarray:
        return self.frames / self.rate

    @cached_property
    def tolerance(self) -> float:
        """Seconds within which two events count as simultaneous."""
        return max(_AT_ONCE, 1.5 * np.diff(self.times[:2]).sum())

    @cached_property
    def speeds(self) -> np.ndarray:
        """The lesser of the speeds into and out of each step, so that a start is sharp."""
        step = np.diff(self.times[:2]).sum() or 1.0
        path = pd.DataFrame(self.path.reshape(len(self.path), -1)).interpolate(limit_area="inside")
        lag = max(min(round(_WINDOW / step), len(path) // 4), 1)
        moves = np.array([path.diff(way * lag) for way in (1, -1)]).reshape(2, *self.path.shape)
        return np.nan_to_num(np.fmin(*np.linalg.norm(moves, axis=-1))) / (lag * step)

    @cached_property
    def moving(self) -> np.ndarray:
        """Bouts of motion, without the pauses and the twitches that jitter makes."""
        found = np.zeros(self.in_view.shape, bool)
        for own, is_fast in enumerate((self.speeds > self.slowest).T):
            for (pause,) in ndimage.find_objects(ndimage.label(~is_fast)[0]):
                is_inner = pause.start > 0 and pause.stop < len(is_fast)
                if is_inner and np.ptp(self.times[pause]) < 2 * _WINDOW:
                    is_fast[pause] = True
            for (bout,) in ndimage.find_objects(ndimage.label(is_fast)[0]):
                path = self.path[max(bout.start - 1, 0) : bout.stop + 1, own]
                reach = np.fmax.reduce(path) - np.fmin.reduce(path)
                found[bout, own] = np.hypot(*reach) > self.least_move
        return found & self.in_view

    @cached_property
    def events(self) -> list[Event]:
        """In order of time. Those out of view are left out."""
        index, view, moving = self.names.index, self.in_view, self.moving
        found: list[tuple[int, str, tuple[str, ...]]] = [
            (step, kind, (first, second))
            for step, kind, first, second in self.meetings
            if view[min(step, len(view) - 1), [index(first), index(second)]].any()
        ]
        stays = view[1:] & view[:-1] & ~np.isnan(self.path[1:, :, 0] + self.path[:-1, :, 0])
        changes = {
            "enter": view[1:] & ~view[:-1],
            "exit": ~view[1:] & view[:-1],
            "start": moving[1:] & ~moving[:-1] & stays,
            "stop": ~moving[1:] & moving[:-1] & stays,
        }
        for kind, flags in changes.items():
            found += [(step + 1, kind, (self.names[own],)) for step, own in np.argwhere(flags)]
        return [self.event(*each) for each in sorted(found, key=lambda each: each[0])]

    def event(self, step: int, kind: str, objects: tuple[str, ...]) -> Event:
        step = min(step, len(self.frames) - 1)
        return Event(round(float(self.times[step]), 3), int(self.frames[step]), kind, objects)

    def causes(self, event: Event) -> list[Event]:
        """Its ancestors, as CLEVRER has them: what befell its objects before, and so on back."""
        slack = self.tolerance * (event.kind in ("start", "stop"))
        until, found = dict.fromkeys(event.objects, event.time + slack), []
        for each in reversed(self.events):
            is_before = any(each.time < until.get(name, -1) for name in each.objects)
            if is_before and each.kind in ("hit", "acts", "enter") and each != event:
                found.append(each)
                until |= {name: max(each.time, until.get(name, -1)) for name in each.objects}
        return found[::-1]


def in_view(circles: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[step, object] from pixels [step, object, (x, y, radius)].

    An object that is lost away from the edges is hidden, and has not left.
    """
    margins = np.minimum(circles[..., :2], np.subtract(size, 1) - circles[..., :2]).min(-1)
    strides = np.linalg.norm(np.diff(circles[..., :2], axis=0, prepend=np.nan), axis=-1)
    reach = 1.5 * circles[..., 2] + 2 * pd.DataFrame(strides).bfill().fillna(0).to_numpy()
    is_deep = pd.DataFrame(np.where(np.isnan(margins), np.nan, margins > reach))
    is_hidden = np.fmax(is_deep.ffill(), is_deep.bfill()).to_numpy() > 0
    return np.where(np.isnan(margins), is_hidden, margins >= -0.5)
