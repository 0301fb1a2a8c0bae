"""What decides a dynamics run, besides its seeds and settings."""

from typing import Any

from hcrl.core.storage import digest
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.fingerprints import code_digests
from hcrl.dcnet.model import Model
from hcrl.runs.requests import CODE, Request, data_request


def request_of(model: Model, data: Trajectories) -> Request:
    """The data, and the user's code in the primitives."""
    return {
        **data_request(data.origin, *_arrays(data, "states", "actions", "kinds", "graphs")),
        **labels_of(data),
        CODE: code_digests(model) or None,
    }


def labels_of(data: Trajectories) -> Request:
    return {
        "columns": [data.features, data.action_names],
        "entities, episodes or steps": digest(_arrays(data, "entities", "episodes", "steps")),
    }


def _arrays(data: Trajectories, *names: str) -> list[Any]:
    return [getattr(part, name) for part in data.parts for name in names]
