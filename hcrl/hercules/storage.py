"""The folder of a hierarchy: one .npz file for the autoencoder, and one for each level."""

from collections.abc import Sequence

from etils import epath
from ml_collections import ConfigDict

from hcrl.core.plugins import Plugin, named, parts_of
from hcrl.core.settings import override
from hcrl.data import Reading
from hcrl.hercules.autoencoder import Autoencoder
from hcrl.hercules.config import make_config
from hcrl.hercules.hierarchy import Level, Run
from hcrl.hercules.kind import LevelKind, Parent
from hcrl.hercules.kinds.biscuit import BISCUIT
from hcrl.hercules.kinds.citris import hercules_level
from hcrl.hercules.layout import Blocks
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
        "parent": level.parent._asdict(),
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
        "levels": list(map(_describe_level, run.levels)),
    }


def _describe_level(level: Level) -> Manifest:
    return {
        "kind": level.kind.name,
        "source": level.source,
        "actions": level.actions,
        "names": level.names,
        "parents": level.blocks.parents,
        "groups": level.blocks.groups,
        "config": level.config.to_dict(),
    }


def read_run(folder: epath.Path, manifest: Manifest, plugins: Sequence[Plugin]) -> Run:
    """The stages that `manifest` lists. Settings that it predates take their defaults."""
    config, kinds = make_config(settings=manifest["config"]), parts_of(LevelKind, plugins)
    first, *rest = (
        {"params": {}, "history": {}} | read_tree(folder / f"{stage_name(number)}.npz")
        for number in range(1 + len(manifest["levels"]))
    )
    autoencoder = Autoencoder(
        config=config.autoencoder,
        shape=tuple(manifest["shape"]),
        observation_names=tuple(manifest["observation_names"]),
        weights=first["weights"],
        history=first["history"],
        diverged=first["diverged"],
    )
    levels = zip(manifest["levels"], rest, strict=True)
    return Run(
        seeds=tuple(manifest["seeds"]),
        config=config,
        reading=Reading.from_json(manifest["reading"], manifest["observation_names"]),
        autoencoder=autoencoder,
        examples=first["examples"],
        levels=tuple(_read_level(entry, saved, config, kinds) for entry, saved in levels),
        warnings=tuple(manifest["warnings"]),
        varied=manifest["varied"],
    )


def _read_level(
    entry: Manifest, saved: Tree, config: ConfigDict, kinds: Sequence[LevelKind]
) -> Level:
    section = override(config.level, entry["config"])
    blocks = Blocks(
        names=tuple(entry["names"]),
        assignment=saved["assignment"],
        parents=tuple(entry["parents"]),
        groups=tuple(map(tuple, entry["groups"])),
        owner=saved["owner"],
    )
    return Level(
        kind=named(entry["kind"], [hercules_level(section), *kinds, BISCUIT], "kind of level"),
        params=saved["params"],
        parent=Parent(**saved["parent"]),
        blocks=blocks,
        config=section,
        source=entry["source"],
        history=saved["history"],
        diverged=saved["diverged"],
        actions=tuple(entry.get("actions", ())),
    )


STORAGE = Storage("hercules", _arrays, _describe, read_run)
run_digest = STORAGE.digest
