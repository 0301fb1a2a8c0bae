"""Yes-or-no questions about what would have happened, as a table.

`acts` asks whether `entity` would act on the entity `about` at any step. `ends_above` asks whether
its feature `about` would end above `threshold`. `factual` is the answer without the intervention.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data.io.files import file_errors
from hcrl.data.io.labels import names_in
from hcrl.data.io.track_files import read_keyed
from hcrl.data.names import name_key, positions
from hcrl.data.reading import Reading
from hcrl.data.trajectories.container import Trajectories

COLUMNS = ("episode", "do", "ask", "entity", "about", "threshold", "factual", "answer")
ASKS = ("acts", "ends_above")


def read_questions(path: Location, remembered: Reading | None = None) -> pd.DataFrame:
    """`remembered` settles the spelling of an ambiguous table."""
    file = Path(path).expanduser()
    with file_errors(file):
        table, keys = read_keyed(file, COLUMNS, remembered or Reading())
    columns = {}
    for name, key in zip(COLUMNS[:5], keys, strict=False):
        codes, names = names_in(table, key)
        columns[name] = names[codes]
    columns["ask"] = np.array([name_key(ask) for ask in columns["ask"]])
    table.refuse(~np.isin(columns["ask"], ASKS), keys[2], f"Use {' or '.join(ASKS)}.")
    columns["threshold"] = table.numbers(keys[5])
    is_open = np.isnan(columns["threshold"]) & (columns["ask"] == "ends_above")
    table.refuse(is_open, keys[5], "Fill it in.")
    for name, key in zip(COLUMNS[6:], keys[6:], strict=True):
        values, _ = table.parse(key)
        table.refuse((values != 0) & (values != 1), key, "An answer is 0 or 1.")
        columns[name] = values == 1
    return pd.DataFrame(columns)


def scenarios(questions: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Each question's index into the distinct pairs of `episode` and `do`, and those pairs."""
    pairs = questions[["episode", "do"]]
    return pairs.groupby(["episode", "do"], sort=False).ngroup().to_numpy(), pairs.drop_duplicates()


def answer(questions: pd.DataFrame, outcomes: Trajectories, index: np.ndarray) -> np.ndarray:
    """Read each question's answer off episode `index[question]` of `outcomes`."""
    answers = np.zeros(len(questions), bool)
    for row, (question, episode) in enumerate(zip(questions.itertuples(), index, strict=True)):
        outcome = outcomes.take([episode])
        entities = outcome.entities[0].tolist()
        [entity] = positions([question.entity], entities)
        [about] = positions(
            [question.about], entities if question.ask == "acts" else outcomes.features
        )
        if entity is None or about is None:
            unknown = question.entity if entity is None else question.about
            raise InputError(f"Question {row + 1} names {unknown!r}, which its episode lacks.")
        if question.ask == "acts":
            answers[row] = outcome.summary_graphs[0, entity, about]
        else:
            values = outcome.states[0, outcome.present[0, :, entity], entity, about]
            answers[row] = (values[-1:] > question.threshold).any()
    return answers
