"""A small U-Net that marks a frame's objects, and the seams where two of them meet.

It sees the frame beside the video's median. What moves differs from the median; what stands still
is known by its looks alone. `python -m experiments.tracker.training` makes its weights.
"""

from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

WEIGHTS = "weights.npz"
STRIDE = 16
# The side, stride, inputs and outputs of each convolution.
LAYERS = {
    "down_2": (4, 2, 8, 16),
    "down_4": (3, 2, 16, 32),
    "mix_4": (3, 1, 32, 32),
    "down_8": (3, 2, 32, 48),
    "mix_8": (3, 1, 48, 48),
    "down_16": (3, 2, 48, 64),
    "mix_16": (3, 1, 64, 64),
    "wide_16": (3, 1, 64, 64),
    "up_8": (1, 1, 64, 4 * 48),
    "join_8": (3, 1, 48, 48),
    "up_4": (1, 1, 48, 4 * 32),
    "join_4": (3, 1, 32, 32),
    "up_2": (1, 1, 32, 4 * 16),
    "join_2": (3, 1, 16, 16),
    "out": (1, 1, 16, 4 * 2),
}
_LOG = np.log(np.arange(256, dtype=np.float32) + 16)
Convolve = Callable[[Any, Any, int, int], Any]


def features(frame: np.ndarray, median: np.ndarray) -> np.ndarray:
    """[row, column, 8]: log colour against the surroundings and the median, and fine detail."""
    now, usual = cv2.LUT(frame, _LOG), cv2.LUT(median, _LOG)
    colour, change = now - cv2.blur(usual, (65, 65)), now - usual
    grey = cv2.merge([cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (now, change)])
    detail = grey - cv2.GaussianBlur(grey, (0, 0), 2)
    return np.arcsinh(cv2.merge([4 * colour, 6 * change, 30 * detail]))


def _convolve(x: np.ndarray, kernel: np.ndarray, side: int, stride: int) -> np.ndarray:
    pad = (side - 1) // 2
    padded = np.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0)))
    patches = np.moveaxis(sliding_window_view(padded, (side, side), (1, 2)), 3, -1)
    patches = patches[:, ::stride, ::stride]
    return (patches.reshape(-1, len(kernel)) @ kernel).reshape(*patches.shape[:3], -1)


def _doubled(x: Any) -> Any:
    """Four groups of channels become the four pixels of a square."""
    count, height, width, _ = x.shape
    squares = x.reshape(count, height, width, 2, 2, -1).swapaxes(2, 3)
    return squares.reshape(count, 2 * height, 2 * width, -1)


def forward(weights: Mapping[str, Any], x: Any, convolve: Convolve = _convolve) -> Any:
    """Logits [picture, row, column, (object, seam)], of NumPy's arrays or, in training, JAX's."""

    def linear(name: str, x: Any) -> Any:
        return convolve(x, weights[name], *LAYERS[name][:2]) + weights[f"{name}_bias"]

    def layer(name: str, x: Any) -> Any:
        return x.__array_namespace__().maximum(linear(name, x), 0)

    skips = {2: layer("down_2", x)}
    for scale in (4, 8, 16):
        x = layer(f"down_{scale}", skips[scale // 2])
        skips[scale] = x + layer(f"mix_{scale}", x)
    x = skips[16] + layer("wide_16", skips[16])
    for scale in (8, 4, 2):
        x = layer(f"join_{scale}", skips[scale] + _doubled(linear(f"up_{scale}", x)))
    return _doubled(linear("out", x))


@cache
def _weights() -> dict[str, np.ndarray]:
    with (files(__package__) / WEIGHTS).open("rb") as file, np.load(file) as archive:
        return {name: values.astype(np.float32) for name, values in archive.items()}


def logits(frame: np.ndarray, median: np.ndarray) -> np.ndarray:
    """[row, column, (object, seam)], for RGB bytes of any size."""
    height, width = frame.shape[:2]
    padding = (0, -height % STRIDE), (0, -width % STRIDE), (0, 0)
    x = np.pad(features(frame, median), padding, "edge")
    return forward(_weights(), x[None])[0, :height, :width]
