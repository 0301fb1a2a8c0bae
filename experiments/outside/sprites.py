"""`python -m experiments.outside.sprites`: one shape that moves, turns and grows, in noisy grey.

It follows dSprites, with shapes that have no symmetry.
"""

import numpy as np
from PIL import Image, ImageDraw

import hcrl
from experiments.outside import sampling, scoring

_SIDE, _FINE, _NOISE = 48, 4, 2.0
NAMES = "x", "y", "size", "angle", "brightness", "shape"
_KINDS = "continuous", "continuous", "continuous", "circular", "continuous", "categorical"
_CORNERS = (
    (1, -0.6 + 0.7j, -0.2, -0.6 - 0.7j),
    (-0.5 - 0.8j, -0.5 + 0.8j, 0.7 + 0.8j, 0.7 + 0.3j, 0.3j, -0.8j),
    (1, 0.2 + 0.7j, -0.8 + 0.4j, -0.8 - 0.4j, 0.2 - 0.7j),
)


def _draw(rng: np.random.Generator) -> np.ndarray:
    return np.r_[rng.random(5) * (1, 1, 1, 2 * np.pi, 1), rng.integers(len(_CORNERS))]


def _step(state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The shape drifts the way that it points, and turns by its brightness."""
    _, _, _, angle, brightness, shape = state
    pull = 0.03 * np.cos(angle), 0.03 * np.sin(angle), 0, 0.4 * (brightness - 0.5), 0
    moved = state[:5] + pull + rng.normal(0, (0.04, 0.04, 0.04, 0.15, 0.04))
    x, y, size, _, brightness = 1 - np.abs(1 - np.abs(moved))
    return np.array([x, y, size, moved[3] % (2 * np.pi), brightness, shape])


def _frame(state: np.ndarray, side: int) -> np.ndarray:
    x, y, size, angle, brightness, shape = state
    turned = np.array(_CORNERS[int(shape)]) * (0.12 + 0.08 * size) * np.exp(1j * angle)
    corners = _FINE * side * (0.2 + 0.2j + 0.6 * (x + 1j * y) + turned)
    pen = ImageDraw.Draw(image := Image.new("L", (_FINE * side,) * 2, 20))
    pen.polygon([(each.real, each.imag) for each in corners], int(130 + 120 * brightness))
    return np.array(image.reduce(_FINE))


def observed(
    states: np.ndarray, rng: np.random.Generator, flags: np.ndarray | None = None, side: int = _SIDE
) -> hcrl.Sequences:
    frames = np.stack([_frame(state, side) for state in states])
    noisy = (frames + _NOISE * rng.standard_normal(frames.shape, np.float32)).round().clip(0, 255)
    names = () if flags is None else NAMES
    truth = {"factors": states, "factor_names": NAMES, "factor_kinds": _KINDS}
    return hcrl.Sequences(noisy.astype(np.uint8), flags, names, **truth)  # type: ignore[arg-type]


def world(
    rows: int = 12_000, test_rows: int = 3000, side: int = _SIDE
) -> tuple[hcrl.Sequences, hcrl.Sequences]:
    """A sequence in which a step redraws one variable or none, and independent frames."""
    rng = np.random.default_rng(0)
    states, flags, independent = sampling.states(_draw, _step, len(NAMES), rows, test_rows, rng)
    return observed(states, rng, flags, side), observed(independent, rng, side=side)


if __name__ == "__main__":
    scoring.score("sprites", *world())
