"""A report's page, and what its sections are made of: templates, heat maps and inline images."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("hcrl.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_SHADES = 20
LONGEST_SIDE = 128


def page(title: str, sections: dict[str, str]) -> str:
    """An HTML page that needs no network, scripts or other files. `sections` come from `fill`."""
    whole = fill("page.html", title=title, sections=sections, palette=palette())
    # A file name that is not UTF-8 holds surrogates, which could not be saved.
    return whole.encode(errors="replace").decode()


def fill(template: str, **values: Any) -> str:
    """A template's HTML, in which all of `values` stay text."""
    return _TEMPLATES.get_template(template).render(values)


def _figure(value: float, digits: int = 3) -> str:
    return f"{value:z.{digits}f}" if np.isfinite(value) else "–"


_TEMPLATES.filters["figure"] = _figure


class Cell(NamedTuple):
    """`shade` is an index into `palette()`."""

    value: float
    shade: int
    outlined: bool


class Heatmap(NamedTuple):
    """A table, so that its names and figures can be searched, copied and read aloud."""

    columns: Sequence[str]
    rows: list[tuple[str, list[Cell]]]


def heatmap(
    values: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    outlined: np.ndarray | None = None,
    darkest: float = 1.0,
) -> Heatmap:
    """Shade `values` [row, column] from 0 to `darkest`. NaN gets the lightest shade."""
    shades = np.nan_to_num(values / darkest).clip(0, 1) * (_SHADES - 1)
    outlined = np.zeros(values.shape, bool) if outlined is None else outlined
    lines = zip(values, shades.round().astype(int), outlined, strict=True)
    cells = [list(map(Cell, *line)) for line in lines]
    return Heatmap(columns, list(zip(rows, cells, strict=True)))


def palette() -> list[tuple[str, str]]:
    """Each shade's background, and a text colour that can be read on it."""
    depths = np.linspace(0, 0.9, _SHADES)
    return [(to_hex(colormaps["Blues"](d)), "#fff" if d > 0.62 else "#1c2430") for d in depths]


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
