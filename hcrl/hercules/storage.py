"""The folder of a hierarchy: one .npz file for the autoencoder, and one for each level."""

from collections.abc import Sequence

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.plugins import Plugin, named, parts_of
from hcrl.core.settings import still_meant
from hcrl.data import Reading
from hcrl.encoders.encoder import Encoder
from hcrl.hercules.autoencoder import Autoencoder
from hcrl.hercules.config import SETTINGS, make_config
from hcrl.hercules.growing import level_settings
from hcrl.hercules.hierarchy import Level, Run
from hcrl.hercules.kind import LevelKind, Parent
from hcrl.hercules.layout import Blocks
from hcrl.hercules.parts import KINDS, encoder_named
from hcrl.runs.format import Manifest, Storage, Tree, read_tree


def stage_name(number: int) -> str:
    """What a level is called in files and folders. The autoencoder is stage 0."""
    return f"level_{number}" if number else "autoencoder"


def _arrays(run: Run) -> dict[str, Tree]:
    stages = [
        {
            "weights": run.autoencoder.weights,
            "examples": run.examples,
            "history": run.autoencoder.history,
            "diverged": run.autoencoder.diverged,
        },
        *map(_level_arrays, run.levels),
    ]
    return {f"{stage_name(number)}.npz": tree for number, tree in enumerate(stages)}


def _level_arrays(level: Level) -> Tree:
    return {
        "params": level.params,
        "parent": {key: getattr(level.parent, key) for key in ("mask", "active", "slots", "sizes")},
        "assignment": level.assignment,
        "owner": level.blocks.owner,
        "history": level.history,
        "diverged": level.diverged,
    }


def _describe(run: Run) -> Manifest:
    return {
        "seeds": run.seeds,
        "diverged": run.diverged,
        "warnings": run.warnings,
        "config": run.config.to_dict(),
        "varied": run.varied,
        "reading": run.reading.to_json(),
        "shape": run.autoencoder.shape,
        "observation_names": run.autoencoder.observation_names,
        "deviations": run.autoencoder.deviations,
        "encoder_version": run.autoencoder.encoder.version,
        "levels": list(map(_describe_level, run.levels)),
    }


def _describe_level(level: Level) -> Manifest:
    return {
        "kind": level.kind.name,
        "version": level.kind.version,
        "varied": dict(level.parent.settings.varied_values),
        "source": level.source,
        "actions": level.actions,
        "names": level.names,
        "parents": level.blocks.parents,
        "groups": level.blocks.groups,
        "config": level.config.to_dict(),
    }


def read_run(folder: epath.Path, manifest: Manifest, plugins: Sequence[Plugin]) -> Run:
    """The stages that `manifest` lists. Settings that it predates take their defaults."""
    encoder = encoder_named(manifest["config"]["autoencoder"]["kind"], plugins)
    _check_version(encoder, manifest.get("encoder_version", 1))
    known = (*KINDS, *parts_of(LevelKind, plugins))
    kinds = [named(entry["kind"], known, "level kind") for entry in manifest["levels"]]
    config = _config(manifest["config"], kinds[-1] if kinds else None, encoder)
    first, *rest = (
        Tree(params={}, history={}) | read_tree(folder / f"{stage_name(number)}.npz")
        for number in range(1 + len(manifest["levels"]))
    )
    autoencoder = Autoencoder(
        encoder=encoder,
        config=config.autoencoder,
        shape=tuple(manifest["shape"]),
        observation_names=tuple(manifest["observation_names"]),
        deviations=_deviations(manifest, first["weights"]),
        weights=first["weights"],
        history=first["history"],
        diverged=first["diverged"],
    )
    levels = zip(kinds, manifest["levels"], rest, strict=True)
    return Run(
        seeds=tuple(manifest["seeds"]),
        config=config,
        reading=Reading.from_json(manifest["reading"], manifest["observation_names"]),
        autoencoder=autoencoder,
        examples=first["examples"],
        levels=tuple(_read_level(manifest, *each) for each in levels),
        warnings=tuple(manifest["warnings"]),
        varied=manifest["varied"],
    )


def _config(stored: Manifest, kind: LevelKind | None, encoder: Encoder) -> ConfigDict:
    """A run of no levels yet may hold the settings of a kind that it does not name."""
    if kind is None:
        stored = stored | {"level": still_meant(stored["level"], *[SETTINGS["level"]] * 2)}
    return make_config(settings=stored, kind=kind, encoder=encoder)


def _check_version(part: LevelKind | Encoder, stored: int) -> None:
    if part.version != stored:
        raise InputError(
            f"The run was trained with version {stored} of the {type(part).__name__} "
            f"{part.name!r}, and this is version {part.version}. Give that one, or fit again."
        )


def _deviations(manifest: Manifest, weights: Tree) -> np.ndarray:
    """A manifest without them is of a built-in encoder, whose projection has them."""
    if "deviations" in manifest or not manifest["observation_names"]:
        return np.array(manifest.get("deviations", ()), float)
    return weights["sensors" if "sensors" in weights else "projection"]["scale"]


def _read_level(manifest: Manifest, kind: LevelKind, entry: Manifest, saved: Tree) -> Level:
    _check_version(kind, entry.get("version", 1))
    stored = {"precision": manifest["config"]["precision"], "level": entry["config"]}
    config, varied = (
        make_config(settings=stored, kind=kind),
        entry.get("varied", manifest["varied"]),
    )
    blocks = Blocks(
        names=tuple(entry["names"]),
        assignment=saved["assignment"],
        parents=tuple(entry["parents"]),
        groups=tuple(map(tuple, entry["groups"])),
        owner=saved["owner"],
    )
    return Level(
        kind=kind,
        params=saved["params"],
        parent=Parent(**saved["parent"], settings=level_settings(config, varied)),
        blocks=blocks,
        config=config.level,
        source=entry["source"],
        history=saved["history"],
        diverged=saved["diverged"],
        actions=tuple(entry.get("actions", ())),
    )


STORAGE = Storage("hercules", _arrays, _describe, read_run)
run_digest = STORAGE.digest
