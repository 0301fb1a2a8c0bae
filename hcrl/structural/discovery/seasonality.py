"""What time alone can explain: each recording's level, trends and cycles."""

import numpy as np
from scipy import ndimage

from hcrl.structural.series import Series

# With more recordings than this, they share their trends and cycles; with more still, their level.
_MOST_APART, _MOST_LEVELS = 16, 256
_DEGREE, _WAVES, _MOST_COLUMNS, _SEASONS = 3, (8, 16, 32), 200, 3
# A line stands this many times above the median of the periodogram around it.
_LINE, _MOST_LINES, _PADDING, _FEWEST_TURNS = 20, 16, 16, 2.5


def unbroken(series: Series) -> np.ndarray:
    """[row]: the stretches over which `frames` count time. A dropped row does not end one."""
    skips = (np.diff(series.episodes) != 0) & (np.diff(series.frames) == 1)
    return np.r_[0, np.cumsum(skips | (np.diff(series.recordings) != 0))]


def frequencies(series: Series) -> list[float]:
    """The spectral lines of the longest stretch, in turns a step, strongest first."""
    stretches = unbroken(series)
    rows = np.flatnonzero(stretches == np.bincount(stretches).argmax())[: 2**16]
    steps = np.arange(series.frames[rows[0]], series.frames[rows[-1]] + 1)
    count, lines = len(steps), []
    for column in series.standard[:, rows] if count >= 32 else ():
        x = np.interp(steps, series.frames[rows], column)
        x = (x - np.polynomial.Polynomial.fit(steps, x, 1)(steps)) * np.hanning(count)
        fine = np.abs(np.fft.rfft(x, _PADDING * count)) ** 2
        around = ndimage.median_filter(fine[::_PADDING], 31, mode="mirror") + 1e-6 * count
        height = fine / np.interp(np.arange(len(fine)) / _PADDING, np.arange(len(around)), around)
        is_peak = (fine == ndimage.maximum_filter1d(fine, 7 * _PADDING)) & (height > _LINE)
        lines += [(height[i], i / _PADDING) for i in np.flatnonzero(is_peak)]
    turns: list[float] = []
    for _, line in sorted(lines, reverse=True):
        if line >= _FEWEST_TURNS and all(abs(line - each) > 1 for each in turns):
            turns.append(line)
    return [each / count for each in turns[:_MOST_LINES]]


def regressors(series: Series, rows: np.ndarray) -> dict[tuple[str, int], np.ndarray]:
    """Groups of columns [column, row], by kind and number: "level", "trend", "drift",
    "cycle" and "season". A drift is a trend of any smooth shape, and a season a cycle of any shape.
    """
    recordings = np.unique(series.recordings[rows], return_inverse=True)[1]
    found, frames = {}, series.frames[rows].astype(np.float64)
    if 0 < recordings[-1] < _MOST_LEVELS:
        found["level", 0] = np.arange(1, recordings[-1] + 1)[:, None] == recordings

    def apart(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each group's rows, and the time within it from -1 to 1."""
        groups = np.unique(groups, return_inverse=True)[1]
        groups = groups * (groups[-1] < _MOST_APART)
        member = np.arange(groups[-1] + 1)[:, None] == groups
        low, span = np.array([(frames[own].min(), np.ptp(frames[own])) for own in member]).T
        return member, 2 * (frames - low[groups]) / span[groups].clip(1) - 1

    def in_each(member: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return (member[:, None] * columns).reshape(-1, len(rows))

    member, time = apart(recordings)
    powers = np.polynomial.legendre.legvander(time, _DEGREE).T
    for degree in range(1, _DEGREE + 1):
        found["trend", degree] = in_each(member, powers[degree])
    for count in (each for each in _WAVES if each * len(member) <= _MOST_COLUMNS):
        waves = np.cos(np.pi / 2 * np.arange(1, count + 1)[:, None] * (time + 1))
        found["drift", count] = in_each(member, waves)
    member, time = apart(unbroken(series)[rows])
    for number, frequency in enumerate(frequencies(series)):
        waves = np.stack([wave(2 * np.pi * frequency * frames) for wave in (np.cos, np.sin)])
        found["cycle", 2 * number] = in_each(member, waves)
        found["cycle", 2 * number + 1] = in_each(member, waves * time)  # It swells, or shifts.
        period = round(1 / frequency)
        slip = abs(1 / period - frequency) * np.ptp(frames)
        if number < _SEASONS and slip < 0.25 and period * len(member) <= _MOST_COLUMNS:
            found["season", period] = in_each(
                member, np.arange(1, period)[:, None] == frames % period
            )
    return {key: np.asarray(x, np.float64) for key, x in found.items() if 8 * len(x) <= len(rows)}
