"""`python -m experiments.outside.lamps`: four moving things, a lamp and a digit, in noisy frames.

This world was written after the encoder, and nothing was tuned on it.
"""

import numpy as np
from PIL import Image, ImageDraw

import hcrl
from experiments.outside import sampling, scoring

_SIDE, _FINE, _NOISE = 40, 4, 2.0
_THINGS = {"ball": "orange", "box": "deepskyblue", "wedge": "violet", "bar": "lime"}
NAMES = (*(f"{thing}_{axis}" for thing in _THINGS for axis in "xy"), "lamp", "digit")
_KINDS = ("continuous",) * 8 + ("categorical",) * 2
_DIGITS = "111101101101111", "010110010010111", "111001111100111", "111001011001111"


def _draw(rng: np.random.Generator) -> np.ndarray:
    return np.r_[rng.random(8), rng.integers(2), rng.integers(len(_DIGITS))]


def _step(state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each thing drifts after the next; the ball tends to light the lamp, which turns the digit."""
    places, (lamp, digit) = state[:8], state[8:]
    moved = places + 0.1 * (np.roll(places, 2) - places) + rng.normal(0, 0.05, 8)
    lit = places[0] > 0.5 if rng.random() < 0.1 else lamp
    turned = (digit + (rng.random() < 0.1 * lamp)) % len(_DIGITS)
    return np.r_[1 - np.abs(1 - np.abs(moved)), lit, turned]


def _frame(state: np.ndarray) -> np.ndarray:
    pen = ImageDraw.Draw(image := Image.new("RGB", (_FINE * _SIDE,) * 2, (40, 45, 60)))
    corners = _FINE * (np.array([2, 8]) + np.array([32, 26]) * state[:8].reshape(4, 2))
    (ball, box, wedge, bar), size = corners, 4 * _FINE
    pen.ellipse([*ball, *ball + size], _THINGS["ball"])
    pen.rectangle([*box, *box + 0.75 * size], _THINGS["box"])
    pen.polygon([*wedge, *wedge + np.array([size, 0]), *wedge + size], _THINGS["wedge"])
    pen.rectangle([*bar, *bar + np.array([size, size / 3])], _THINGS["bar"])
    frame = np.array(image.reduce(_FINE))
    frame[2, 4] = (255, 60, 40) if state[8] else (70, 30, 30)
    frame[1:6, 30:33][np.array(list(_DIGITS[int(state[9])])).reshape(5, 3) == "1"] = 220
    return frame


def _observed(
    states: np.ndarray, rng: np.random.Generator, flags: np.ndarray | None = None
) -> hcrl.Sequences:
    frames = np.stack([_frame(state) for state in states])
    noisy = (frames + _NOISE * rng.standard_normal(frames.shape, np.float32)).round().clip(0, 255)
    names = () if flags is None else NAMES
    truth = {"factors": states, "factor_names": NAMES, "factor_kinds": _KINDS}
    return hcrl.Sequences(noisy.astype(np.uint8), flags, names, **truth)  # type: ignore[arg-type]


def world(rows: int = 20_000, test_rows: int = 3000) -> tuple[hcrl.Sequences, hcrl.Sequences]:
    """A sequence in which a step redraws one variable or none, and independent frames."""
    rng = np.random.default_rng(0)
    states, flags, independent = sampling.states(_draw, _step, len(NAMES), rows, test_rows, rng)
    return _observed(states, rng, flags), _observed(independent, rng)


if __name__ == "__main__":
    scoring.score("lamps", *world())
