"""Gathering the report's parts, and filling in its template."""

from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np

from hcrl.hercules.hierarchy import Run
from hcrl.hercules.outcome import empty_notes
from hcrl.report import curves, heatmaps
from hcrl.report.graphs import drawing
from hcrl.report.scores import level_scores
from hcrl.report.settings import settings_tables
from hcrl.report.swaps import image_grids, sensor_maps, shown_seed
from hcrl.report.tree import tree


def render(
    run: Run,
    scores: Sequence[dict[str, Any]] = (),
    title: str = "hcrl run",
    graph: dict[str, Any] | None = None,
    diagnoses: Sequence[dict[str, Any]] = (),
) -> str:
    """Return an HTML page about `run` that needs no network, scripts or other files.

    `scores` are results of `evaluate`, at most one a level, in which None stands for NaN. `graph`
    and `diagnoses` are the summaries of what `graph` and `diagnose` return.
    """
    graphs: list[dict[str, Any]] = []
    while graph:
        graphs, graph = [drawing(graph), *graphs], graph["coarser"]
    seed, has_images = shown_seed(run), len(run.autoencoder.shape) > 1
    sensors = len(run.autoencoder.observation_names)
    return fill(
        "hercules.html",
        title=title,
        run=run,
        diverged=run.diverged,
        failures=list(empty_notes(run)),
        has_images=has_images,
        sensors=sensors,
        tree=tree(run),
        stages=curves.stages(run),
        colours=[curves.seed_colour(index) for index in range(len(run.seeds))],
        scores={each["level"]: level_scores(each) for each in scores},
        graphs=graphs,
        diagnoses=diagnoses,
        palette=heatmaps.palette(),
        swap_seed=None if seed is None else run.seeds[seed],
        grids=image_grids(run, seed) if seed is not None and has_images else [],
        sensor_maps=sensor_maps(run, seed) if seed is not None and sensors else [],
        settings=settings_tables(run),
    )


def fill(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hcrl.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = _figure
    page = environment.get_template(template).render(values)
    # A file name that is not UTF-8 holds surrogates, which could not be saved.
    return page.encode(errors="replace").decode()


def _figure(value: float, digits: int = 3) -> str:
    return f"{value:z.{digits}f}" if np.isfinite(value) else "–"
