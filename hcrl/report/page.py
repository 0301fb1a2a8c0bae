"""The page that holds a report's sections, and the templates that make them."""

from typing import Any

import jinja2
import numpy as np

from hcrl.report.heatmaps import palette

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("hcrl.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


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
