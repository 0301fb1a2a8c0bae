"""A plan for entities: a table whose actions replace those of a record, row for row."""

from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data.io.files import file_errors
from hcrl.data.io.reshaping import open_table
from hcrl.data.io.roles import ACTION
from hcrl.data.names import listed, positions, without
from hcrl.data.reading import Reading
from hcrl.data.trajectories.container import Trajectories

Plan: TypeAlias = Location | pd.DataFrame


def planned(data: Trajectories, plan: Plan) -> Trajectories:
    """`data` with the plan's actions. One that it lacks, and an empty cell, stay as recorded."""
    if data.table is None:
        raise InputError(
            f"A plan goes row for row with a table, and {data.source} is none. Use --do."
        )
    if isinstance(plan, pd.DataFrame):
        source, names, length = "The plan", list(map(str, plan)), len(plan)
    else:
        with file_errors(file := Path(plan).expanduser()):
            table = open_table(file, Reading(), data.reading)
        source, names, length = str(file), list(table.names), len(table)
    if length != len(data.table):
        raise InputError(
            f"{source} has {length} rows, and {data.source} has {len(data.table)}. Make them equal."
        )
    values = np.full((length + 1, len(data.action_names)), np.nan)
    plain = without(names, data.features)
    for index, name in enumerate(data.action_names):
        for column in (plain[i] for i in positions([name, ACTION + name], plain) if i is not None):
            own = (
                plan[column].astype(float)
                if isinstance(plan, pd.DataFrame)
                else table.numbers(column)
            )
            values[:-1, index] = own
    if np.isnan(values).all() or np.isinf(values).any():
        raise InputError(
            f"{source} must give finite values for some of the actions of {data.source}: "
            f"{listed(data.action_names) or 'it has none'}."
        )
    parts = []
    for part in data.parts:
        own = np.roll(values[part.rows], -(data.reading.timing == "end"), 1)
        parts.append(replace(part, actions=np.where(np.isnan(own), part.actions, own)))
    return data.with_parts(parts)
