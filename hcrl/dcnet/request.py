"""What decides a dynamics run, besides its seeds and settings."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from hcrl.core.storage import digest
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.model import Model, blank_entity
from hcrl.dcnet.primitives.pair import Pair
from hcrl.dcnet.scenes.encoding import Constants, Entity
from hcrl.runs.code import program_digest
from hcrl.runs.requests import CODE, Request, data_request


def request_of(model: Model, data: Trajectories) -> Request:
    """The data, and the code of each direction that is a function."""
    functions = [each for law in model.library.laws for each in law.directions if callable(each)]
    return {
        **data_request(data.origin, *_arrays(data, "states", "actions", "kinds", "graphs")),
        **labels_of(data),
        CODE: [_direction_digest(model, each) for each in functions] or None,
    }


def labels_of(data: Trajectories) -> Request:
    return {
        "columns": [data.features, data.action_names],
        "entities, episodes or steps": digest(_arrays(data, "entities", "episodes", "steps")),
    }


def _arrays(data: Trajectories, *names: str) -> list[Any]:
    return [getattr(part, name) for part in data.parts for name in names]


def _direction_digest(model: Model, direction: Callable[[Pair], Any]) -> str:
    """Of its value, and of its derivative by the constants, some of which are learnt."""

    def moved(constants: Constants, source: Entity, target: Entity, alone: jax.Array) -> Any:
        def value(constants: Constants) -> jax.Array:
            pair = Pair(model.schema, constants, source, target, alone)
            return pair.in_space(direction(pair))

        vector, pull_back = jax.vjp(value, constants)
        return vector, pull_back(vector)

    constants = {name: np.asarray(value, np.float32) for name, value in model.constants.items()}
    blank = blank_entity(model.schema)
    return program_digest(direction, moved, constants, blank, blank, blank.alive)
