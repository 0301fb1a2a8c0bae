"""Observations and plots as images that a page can hold inline."""

from base64 import b64encode
from io import BytesIO

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

LONGEST_SIDE = 128


def viewable(image: np.ndarray, stack: int = 1) -> np.ndarray:
    """[height, width, channels] as RGB, taking every nth pixel of a large image.

    The first three channels are colour, if there are three. Others stand beside them in grey.
    The frames of a stack are shown in that way one after the other.
    """
    if stack > 1:
        return np.concatenate([viewable(frame) for frame in np.split(image, stack, -1)], axis=1)
    stride = -(-max(image.shape[:2]) // LONGEST_SIDE)
    image, channels = image[::stride, ::stride], image.shape[2]
    panels = [[0, 1, 2]] if channels >= 3 else []
    panels += [[channel] * 3 for channel in range(3 * len(panels), channels)]
    return np.concatenate([image[..., panel] for panel in panels], axis=1)


def image_uri(image: np.ndarray, stack: int = 1) -> str:
    """An observation, losslessly; the page scales it up."""
    file = BytesIO()
    Image.fromarray(viewable(image, stack)).save(file, "png")
    return _png_uri(file)


def figure_uri(figure: Figure) -> str:
    file = BytesIO()
    figure.savefig(file, format="png", dpi=200, metadata={"Software": None})
    return _png_uri(file)


def _png_uri(file: BytesIO) -> str:
    return "data:image/png;base64," + b64encode(file.getvalue()).decode()
