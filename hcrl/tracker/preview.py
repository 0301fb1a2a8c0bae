"""Videos with their tracks drawn on."""

import colorsys
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from hcrl.runs.outputs import Output
from hcrl.tracker import video

_TRAIL = 25


def write_preview(output: Output, videos: Sequence[tuple[Path, pd.DataFrame]]) -> None:
    """One after another, at the size and rate of the first. Tables are in pixels."""
    drawn = (frame for path, table in videos for frame in _drawn(path, table))
    output.write(video.encoded(drawn, videos[0][0], output.path.suffix))


def _drawn(path: Path, table: pd.DataFrame) -> Iterator[np.ndarray]:
    columns = ["step", "x", "y", "radius", "angle"]
    entities = {
        str(name): own.reindex(columns=columns).to_numpy(float)
        for name, own in table.groupby("entity", sort=False)
    }
    for step, frame in enumerate(video.frames(path)):
        frame = frame.copy()
        for number, (name, rows) in enumerate(entities.items()):
            trail = rows[slice(*np.searchsorted(rows[:, 0], [step - _TRAIL, step + 1]))]
            if len(trail) and trail[-1, 0] == step:
                _draw(frame, name, trail, hue=0.618 * number % 1)
        yield frame


def _draw(frame: np.ndarray, name: str, trail: np.ndarray, hue: float) -> None:
    colour, pen = colorsys.hsv_to_rgb(hue, 0.7, 255), max(frame.shape) // 800 + 1
    points, (radius, angle) = trail[:, 1:3].round().astype(np.int32), trail[-1, 3:]
    x, y = points[-1].tolist()
    cv2.polylines(frame, [points], False, colour, pen, cv2.LINE_AA)
    cv2.circle(frame, (x, y), round(radius), colour, pen, cv2.LINE_AA)
    if np.isfinite(angle):
        tip = round(x + radius * np.cos(angle)), round(y + radius * np.sin(angle))
        cv2.line(frame, (x, y), tip, colour, pen, cv2.LINE_AA)
    corner = x - round(radius), y - round(radius) - 3 * pen
    cv2.putText(frame, name, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.4 * pen, colour, pen, cv2.LINE_AA)
