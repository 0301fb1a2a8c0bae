"""Step labels [episode, step], which are evenly spaced but for jitter, rounding and pauses."""

import numpy as np
import pandas as pd

# As shares of the spacing: how far a time may always be from its label, and how far at most.
_LEAST_SLACK, _MOST_SLACK = 0.1, 0.45
# Rounding can make a step twice as long as most, and a longer one is a pause.
_PAUSE = 2.5


def filled(labels: np.ndarray, spacing: float) -> np.ndarray:
    """Each NaN becomes the last label before it, plus `spacing` for each step since."""
    grid = spacing * np.arange(labels.shape[1])
    origins = pd.DataFrame((labels - grid).T).ffill().bfill().to_numpy().T
    return np.where(np.isnan(labels), origins + grid, labels)


def step_lengths(*labels: np.ndarray) -> np.ndarray:
    """The distances between labels, but for pauses. Without any, a step has length 1."""
    lengths = np.concatenate([np.diff(each).ravel() for each in labels])
    usual = lengths[lengths < _PAUSE * np.median(lengths)] if lengths.size else lengths
    return usual if usual.size else np.ones(1)


def unevenness(lengths: np.ndarray) -> float:
    """The most by which the length of a step differs from the mean."""
    return float(np.abs(lengths - lengths.mean()).max())


def steps_at(labels: np.ndarray, episode: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The step of its episode that each time names, or -1 if it is too far from any label."""
    count, length = labels.shape
    spacing = (lengths := step_lengths(labels)).mean()
    # Episodes are laid end to end, so that one search serves all.
    since = labels - labels[:, :1]
    starts = np.arange(count) * (since.max() + 2 * spacing)
    wanted = times - labels[episode, 0] + starts[episode]
    flat = np.interp(wanted, (since + starts[:, None]).ravel(), np.arange(count * length))
    step = np.clip(flat.round().astype(int) - episode * length, 0, length - 1)
    slack = np.clip(unevenness(lengths), _LEAST_SLACK * spacing, _MOST_SLACK * spacing)
    return np.where(np.abs(times - labels[episode, step]) <= slack, step, -1)
