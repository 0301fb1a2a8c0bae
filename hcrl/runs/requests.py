"""A request is all that decides a run. Its folder keeps it, so that no other takes its result."""

import json
from typing import Any

from ml_collections import ConfigDict

from hcrl.core.settings import flatten
from hcrl.core.storage import digest, to_json
from hcrl.data.origin import Origin, identity

Request = dict[str, Any]
# Entries of a request: digests of its data's bits, of generated data's settings, and of user code.
DATA, WORLD, CODE = "data", "generated data", "custom code"
_OF_MONITORING = "checkpoint_seconds", "tensorboard"


def data_request(origin: Origin | None, *arrays: Any) -> Request:
    """The entries for the `arrays` of a data set that are learnt from."""
    generated = identity(origin, arrays)
    return {DATA: digest(arrays)} | ({WORLD: generated} if generated else {})


def settings_request(config: ConfigDict) -> Request:
    """The settings, but for those that only say how training is watched."""
    return {key: value for key, value in config.to_dict().items() if key not in _OF_MONITORING}


def difference(held: Request | None, wanted: Request, assumed: Request | None = None) -> str | None:
    """The first entry in which two requests differ.

    A `held` one that is older than an entry is taken to have the `assumed` value, such as a
    setting's default. `CODE` may be left out of `wanted` until it can be traced.
    """
    assumed, held, wanted = (
        dict(flatten(json.loads(to_json(each or {})))) for each in (assumed, held, wanted)
    )
    held = {key: value for key, value in assumed.items() if key in wanted} | held
    excused = {WORLD} if CODE in wanted else {WORLD, CODE}
    if WORLD in held and held[WORLD] == wanted.get(WORLD):
        excused.add(DATA)
    keys = (key for key in wanted | held if key not in excused)
    return next((key for key in keys if held.get(key) != wanted.get(key)), None)
