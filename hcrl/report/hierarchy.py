"""The report on a hierarchy: its blocks, its scores, and what each block controls."""

import logging
from typing import NamedTuple

import numpy as np

from hcrl.core.settings import as_text, flatten
from hcrl.hercules.config import LEVEL_SETTINGS
from hcrl.hercules.evaluation import Scores, per_seed
from hcrl.hercules.hierarchy import Level, Run
from hcrl.hercules.layout import NOISE
from hcrl.hercules.outcome import empty_notes
from hcrl.report import curves
from hcrl.report.graphs import drawing
from hcrl.report.page import Heatmap, fill, heatmap
from hcrl.report.swaps import image_grids, sensor_maps, shown_seed
from hcrl.runs.scores import Results

_MATRICES = {"r2": "R²", "spearman": "Spearman"}
_MEANINGS = {
    "r2_diag": "↑ a block predicts its own factors",
    "r2_sep": "↓ the other factor it predicts best",
    "r2_sep_mean": "↓ all other factors, on average",
    "spearman_diag": "↑ as r2_diag, by rank correlation",
    "spearman_sep": "↓ as r2_sep",
    "spearman_sep_mean": "↓ as r2_sep_mean",
    "mcc": "↑ latents match factors one to one",
    "dci_disentanglement": "↑ a latent serves one factor",
    "dci_completeness": "↑ a factor needs one latent",
    "dci_informativeness": "↑ the latents predict the factors",
    "triplet_distance": "↓ error in the factors after a swap",
}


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
        "scores": {each["level"]: _level_scores(each) for each in results.scores},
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
        "settings": section("settings", settings=_settings_tables(run)),
    }
    return {name: html for name, html in found.items() if html}


class Row(NamedTuple):
    meaning: str
    values: list[float]
    mean: float
    deviation: float


def _level_scores(scores: Scores) -> Scores:
    """One result of `evaluate`, with its table and heat maps. Means count diverged seeds too."""
    rows = {}
    for name, values in per_seed(scores).items():
        array = np.array(values, float)
        deviation = array.std() if len(array) > 1 else np.nan
        rows[name] = Row(_MEANINGS.get(name, ""), array.tolist(), array.mean(), deviation)
    matrices = {title: np.array(scores[key], float) for key, title in _MATRICES.items()}
    members, everyone = np.array(scores["members"], bool), np.arange(len(scores["seeds"]))

    def maps(seeds: np.ndarray) -> dict[str, Heatmap]:
        mostly = members[seeds].mean(0) > 0.5
        return {
            title: heatmap(values[seeds].mean(0), scores["names"], scores["factors"], mostly)
            for title, values in matrices.items()
        }

    seed_maps = [maps(seed) for seed in everyone[:, None]]
    return scores | {"rows": rows, "mean_maps": maps(everyone), "seed_maps": seed_maps}


class Table(NamedTuple):
    columns: list[str]
    rows: dict[str, list[str]]


def _settings_tables(run: Run) -> list[Table]:
    """The run's and the autoencoder's settings; then the levels', which `refine` can change."""
    common = {
        key: [as_text(value)] for key, value in flatten(run.config) if not key.startswith("level.")
    }
    used = [LEVEL_SETTINGS | dict(level.kind.settings) for level in run.levels]
    levels = {
        f"level.{key}": [
            as_text(run.varied.get(key, level.config[key])) if key in own else ""
            for level, own in zip(run.levels, used, strict=True)
        ]
        for key in sorted(set[str]().union(*used))
    }
    numbers = [f"Level {number}" for number in range(1, len(run.levels) + 1)]
    return [Table(["Value"], common), Table(numbers, levels)]


class Node(NamedTuple):
    """A block, or a level's noise.

    Attributes:
        level: counted from 1.
        sizes: how many latents it holds in each seed.
        needs: how many variables it is known to stand for.
        unchanged: whether its level passed it through.
    """

    name: str
    level: int
    sizes: list[int]
    children: list["Node"]
    needs: int = 0
    unchanged: bool = False
    is_noise: bool = False


def tree(run: Run) -> list[Node]:
    """The root's children: each block that has no parent, then the noise of every level."""
    roots, previous = list[Node](), list[Node]()
    for number, level in enumerate(run.levels, 1):
        nodes = []
        for index, parent in enumerate(level.blocks.parents):
            above = None if parent == NOISE else previous[parent]
            nodes.append(_block(level, number, index, above))
            (above.children if above else roots).append(nodes[-1])
        previous = nodes
    return roots + _noise(run)


def _block(level: Level, number: int, index: int, parent: Node | None) -> Node:
    name, inside = level.names[index], level.assignment == index
    needs = len(level.blocks.groups[index]) if level.blocks.named_by_targets else 0
    # An empty block has no active latents either, even if a split has just made it.
    existed = inside.any() or (parent is not None and parent.name == name)
    unchanged = bool(existed and not np.asarray(level.parent.active)[inside].any())
    return Node(name, number, inside.sum(1).tolist(), [], needs, unchanged)


def _noise(run: Run) -> list[Node]:
    """One chain, since a latent that is noise stays so at every later level."""
    chain = list[Node]()
    for number, level in reversed(list(enumerate(run.levels, 1))):
        sizes = (level.assignment == NOISE).sum(1).tolist()
        chain = [Node("noise", number, sizes, chain, is_noise=True)]
    return chain
