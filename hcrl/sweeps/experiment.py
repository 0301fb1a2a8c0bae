"""An experiment's config: its data, its seeds and its model."""

import runpy
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.plugins import Part, Plugin, load_plugins
from hcrl.core.settings import Declared, Setting, Settings, configure, flatten, still_meant
from hcrl.core.storage import Location
from hcrl.data.worlds.config import world_settings
from hcrl.data.worlds.entities import ENTITY_WORLDS
from hcrl.dcnet.config import choose_primitives, names
from hcrl.dcnet.primitives.seed import SEED_LIBRARY
from hcrl.hercules.config import make_config
from hcrl.hercules.parts import ENCODERS, KINDS, choose_encoder, choose_kind
from hcrl.runs.seeds import check_seeds
from hcrl.sweeps.dynamics import DYNAMICS, OWN_FILES
from hcrl.sweeps.hierarchies import HIERARCHIES
from hcrl.sweeps.method import Method

SETTINGS = {
    "world": Setting("files", "a generated world; or `files` or `trajectories` for your own"),
    "seeds": Setting((0, 1, 2), "the seeds to train", most=2**32 - 1),
    "scale": Setting("small", "a label for the results"),
    "wave": Setting(0, "how many seeds train at once; 0 chooses"),
}


def method_of(world: str) -> Method:
    return DYNAMICS if world in (*ENTITY_WORLDS, OWN_FILES) else HIERARCHIES


def declared_settings(values: Mapping[str, Any], parts: Sequence[Part] = ()) -> Declared:
    """Those of an experiment on the world, and with the parts, that `values` name."""
    method = method_of(world := values["world"])
    data = method.files if world in ("files", OWN_FILES) else world_settings(world)
    return {**SETTINGS, "data": data, **method.settings(values, parts)}


def experiment_config(
    world: str = "files",
    preset: str = "quick",
    *,
    kind: Plugin | None = None,
    encoder: Plugin | None = None,
    laws: Sequence[Plugin] = (),
    plugins: Sequence[Plugin] = (),
) -> ConfigDict:
    """Make the config of an experiment, for `make train` and `hcrl sweep`.

    Args:
        world: a generated world; "files" for your own sequences; or "trajectories".
        preset, kind, encoder: for sequences, as in `fit`.
        laws: for entities, as in `fit_dynamics`.
        plugins: further parts, which `kind`, `autoencoder.kind` or `laws` may name later.

    Returns:
        A locked config to edit: the model's settings, with `seeds` and `data` beside them.

    Example:
        >>> config = hcrl.experiment_config("sensors", kind="examples/sparse_level.py")
        >>> config.level.sparsity = 2.0
    """
    model = make_config(preset).to_dict() if method_of(world) is HIERARCHIES else {}
    return changed({"world": world, **model}, *_named(load_plugins(plugins), kind, laws, encoder))


def _named(
    parts: Sequence[Part],
    kind: Plugin | None,
    laws: Sequence[Plugin],
    encoder: Plugin | None = None,
) -> tuple[dict[str, str], tuple[Part, ...]]:
    """The settings that name the chosen parts, and `parts` with the new ones among them."""
    level, coder = choose_kind(kind, parts), choose_encoder(encoder, parts)
    own = choose_primitives(laws, parts)
    found = {"kind": level and level.name, "autoencoder.kind": coder and coder.name}
    found["laws"] = ",".join(law.name for law in own)
    chosen = {key: name for key, name in found.items() if name}
    known = set(map(id, (*parts, *KINDS, *ENCODERS, *SEED_LIBRARY.values())))
    new = [part for part in (level, coder, *own) if part and id(part) not in known]
    return chosen, (*new, *parts)


def changed(
    config: Settings, settings: Settings | None = None, plugins: Sequence[Plugin] = ()
) -> ConfigDict:
    """A checked copy of an experiment's config, with `settings` laid over it."""
    values, given = dict(flatten(config)), dict(flatten(settings or {}))
    parts = load_plugins(plugins, given.pop("plugins", ()), values.pop("plugins", ()))
    if str(given.get("seeds")).isdigit():  # A count, as with `hcrl fit --seeds`.
        given["seeds"] = check_seeds(int(given["seeds"]))
    before, now = (declared_settings(each, parts) for each in (values, values | given))
    found = configure(now, still_meant(values, before, now), given)
    check_seeds(found.seeds)
    # A part that is named by its file joins the plug-ins, whose code decides a sweep's cells.
    chosen, parts = _named(parts, found.get("kind"), names(found.get("laws", "")))
    return ConfigDict(found.to_dict() | chosen | {"plugins": parts}).lock()


def load_configs(
    path: Location,
    settings: Settings | None = None,
    plugins: Sequence[Plugin] = (),
    *,
    sweep: bool = True,
) -> list[ConfigDict]:
    """Run a config file, and return what its `sweep()` yields, or else its `get_config()`."""
    if not (path := Path(path).expanduser()).is_file():
        raise InputError(f"There is no config file {path}. Give a Python file with get_config().")
    parts = load_plugins(plugins)
    try:
        module = runpy.run_path(str(path))
        make = module.get("sweep") if sweep else None
        # A sweep may yield one object again and again, so each is copied as it comes.
        found = [config.to_dict() for config in (make() if make else [module["get_config"]()])]
        if not found or not all(each.keys() >= SETTINGS.keys() for each in found):
            raise ValueError("it must give at least one config made by hcrl.experiment_config")
    except Exception as error:  # The file is the user's code, which can raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join(
            [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)][-1:]
        )
        raise InputError(
            f"{path}{line} is not a usable config: {type(error).__name__}: {error}"
        ) from error
    return [changed(config, settings, parts) for config in found]
