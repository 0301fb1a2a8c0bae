"""The rows of each table, as a function of the scale and the recipe: "ours" or "paper"."""

from collections.abc import Callable, Iterator

from configs.tables.ident import table6, table7
from configs.tables.row import Row
from configs.tables.voronoi import fine_steps, table8

ROWS: dict[str, Callable[[str, str], Iterator[Row]]] = {
    "table6": table6,
    "table7": table7,
    "table8": table8,
    "fine_steps": fine_steps,
}
# The paper's Table 1 repeats the others, without the distance of each variable.
SUMMARIES = {"table1": ("table7", "table6", "table8")}
