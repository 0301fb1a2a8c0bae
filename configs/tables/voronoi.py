"""The Voronoi rows: the paper's Table 8, and the curve over the number of fine steps.

Graph n is the world of seed n. No setting was tuned on these three.
"""

from collections.abc import Iterator

from configs.tables.row import Changes, Row, compare, supervised

GRAPHS = (1, 2, 3)
GROUPINGS = {
    "interleaving": "interleaved;single",
    "5-1": "0,1,2,3,4|5;single",
    "three levels": "0,1,2,3,4|5;0,1,2,3|4|5;single",
}
FRAMES = {"small": 12_000, "paper": 100_000}
FINE_STEPS = {"small": (250, 1_000, 4_000, 12_000), "paper": (250, 1_000, 10_000, 100_000)}
_LONGER = {"autoencoder.steps": 20_000, "level.steps": 10_000, "level.epochs": 60}


def _graph(number: int, scale: str, preset: str) -> Changes:
    changes: Changes = {"data.seed": number}
    if scale == "small":
        return changes
    sizes = {"data.frames": FRAMES[scale], "data.test_frames": 8_000, "data.triplets": 8_000}
    return {**changes, **sizes, "seeds": (0, 1, 2, 3, 4), **(_LONGER if preset == "quick" else {})}


def table8(scale: str, recipe: str) -> Iterator[Row]:
    preset = "paper" if recipe == "paper" else "quick"
    for number in GRAPHS:
        graph = _graph(number, scale, preset)
        yield from compare(f"graph {number}", "voronoi", preset, graph, "citris")
        yield supervised(f"graph {number}", "voronoi", preset, graph)
    for percent in (20, 50, 99):
        noisy = {**_graph(1, scale, preset), "data.false_positives": percent / 100}
        setting = f"graph 1, {percent}% false positives"
        yield from compare(setting, "voronoi", preset, noisy, "citris")
    for name, levels in GROUPINGS.items():
        for number in GRAPHS:
            grouped = {**_graph(number, scale, preset), "data.levels": levels}
            yield from compare(f"graph {number}, {name}", "voronoi", preset, grouped)


def fine_steps(scale: str, recipe: str) -> Iterator[Row]:
    """All methods see the same fine steps."""
    preset = "paper" if recipe == "paper" else "quick"
    for steps in FINE_STEPS[scale]:
        few = {**_graph(1, scale, preset), "data.frames": (FRAMES[scale], steps + 1)}
        rows = compare(f"{steps} fine steps", "voronoi", preset, few, "citris", "citris-ft")
        yield from (row for row in rows if row.protocol != "paper")
