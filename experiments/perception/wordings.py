"""`python -m experiments.perception.wordings [FILE...]`: how the questions in those files are read.

Failures are shown for development sets alone, so that nobody tunes on the frozen ones.
"""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.perception.backbones import ENCODER, Backbone, load_encoder
from hcrl.perception.grounding import read
from hcrl.perception.scene import LOOKS, Scene

FOLDER = Path(__file__).with_name("questions")
# Looks, size, speed, and place across and down.
_CAST = {
    "R": ("red cube rubber neutral", 1.4, 0.0, 0.3, 0.5),
    "B": ("blue ball metal neutral", 1.0, 3.0, 0.1, 0.45),
    "P": ("purple ball rubber neutral", 1.0, 2.0, 0.5, 0.5),
    "G": ("green cylinder rubber neutral", 1.0, 0.0, 0.6, 0.15),
    "S": ("grey cube metal neutral", 0.7, 1.0, 0.65, 0.85),
    "Y": ("yellow ball metal neutral", 1.0, 1.5, 0.9, 0.55),
}


def scene() -> Scene:
    """The one that the questions are about."""
    looks, sizes, speeds, *places = map(np.array, zip(*_CAST.values(), strict=True))
    words = np.array([each.split() for each in looks])
    chances = {
        look: 1.0 * (words[:, [i]] == values) for i, (look, values) in enumerate(LOOKS.items())
    }
    twice = np.stack([np.stack(places, 1)] * 2, 1)
    return Scene(tuple(_CAST), chances, sizes, speeds + 0.5, twice, speeds > 0)


def _standard(program: str) -> str:
    """A collision has no first party, changes have no order, and a move's cause is its start's."""
    program = re.sub(
        r"hit\((\w),(\w)\)", lambda m: f"hit({min(m.groups())},{max(m.groups())})", program
    )
    program = re.sub(
        r"^(why|when|whether(?=.* because)) move", r"\1 start", program.replace("([])", "()")
    )
    question, _, changes = program.partition(" if ")
    return " ".join([question, *sorted(changes.split())])


def outcomes(path: Path, encoder: Backbone) -> pd.DataFrame:
    """For each question whether it is read "right", is "refused", or is read "wrong"."""
    rows, own = [], scene()
    for line in path.read_text().splitlines():
        if line.startswith("#"):
            continue
        wanted, text = line.split(" | ")
        try:
            found = read(encoder, text, own).program
            outcome = "right" if _standard(found) == _standard(wanted) else "wrong"
        except InputError as error:
            found, outcome = str(error), "refused"
        rows.append((text, wanted, found, outcome, wanted != "refuse"))
    return pd.DataFrame(rows, columns=["text", "wanted", "found", "outcome", "is_answerable"])


def main(paths: list[Path]) -> None:
    for path in paths:
        table = outcomes(path, load_encoder(ENCODER))
        failed = table[table.outcome != np.where(table.is_answerable, "right", "refused")]
        for row in () if path.name.startswith("frozen") else failed.itertuples():
            print(f"{row.outcome}: {row.text}\n    {row.wanted}  ->  {row.found[:170]}")
        for is_answerable, part in table.groupby("is_answerable"):
            kind = "answerable" if is_answerable else "unanswerable"
            print(f"{path.name}, {len(part)} {kind}: {part.outcome.value_counts().to_dict()}")


if __name__ == "__main__":
    main([*map(Path, sys.argv[1:])] or sorted(FOLDER.glob("*.txt")))
