"""The report on a hierarchy: its blocks, its scores, and what each block controls."""

import logging

from hcrl.hercules.hierarchy import Run
from hcrl.hercules.outcome import empty_notes
from hcrl.report import curves
from hcrl.report.graphs import drawing
from hcrl.report.page import fill
from hcrl.report.scores import level_scores
from hcrl.report.settings import settings_tables
from hcrl.report.swaps import image_grids, sensor_maps, shown_seed
from hcrl.report.tree import tree
from hcrl.runs.scores import Results


def sections(run: Run, results: Results) -> dict[str, str]:
    """The HTML of each section, by its name."""
    graphs, graph = list[object](), results.graph
    while graph:
        graphs.insert(0, drawing(graph))
        graph = graph["coarser"]
    for note in (failures := list(empty_notes(run))):
        logging.getLogger("hcrl").warning(note)
    seed, has_images = shown_seed(run), len(run.autoencoder.shape) > 1
    sensors = len(run.autoencoder.observation_names)
    values = {
        "run": run,
        "failures": failures,
        "has_images": has_images,
        "sensors": sensors,
        "scores": {each["level"]: level_scores(each) for each in results.scores},
        "swap_seed": None if seed is None else run.seeds[seed],
    }

    def section(name: str, **own: object) -> str:
        return fill(f"hierarchy/{name}.html", **values, **own)

    grids = image_grids(run, seed) if seed is not None and has_images else []
    maps = sensor_maps(run, seed) if seed is not None and sensors else []
    found = {
        "summary": section("summary"),
        "diagnosis": section("diagnosis", diagnoses=results.diagnoses) if results.diagnoses else "",
        "hierarchy": section("tree", tree=tree(run)),
        "graph": section("graph", graphs=graphs) if graphs else "",
        "scores": section("scores"),
        "swaps": section("swaps", grids=grids, sensor_maps=maps),
        "training": curves.section(run, curves.stages(run)),
        "settings": section("settings", settings=settings_tables(run)),
    }
    return {name: html for name, html in found.items() if html}
