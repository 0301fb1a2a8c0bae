"""Sequences and triplets from the .npz layouts of CITRIS, Causal3DIdent, BISCUIT and hcrl."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hcrl.data import arrays
from hcrl.data.archive import Archive
from hcrl.data.names import listed, name_key, positions, without
from hcrl.data.reading import Reading
from hcrl.data.records import pack, with_sensors
from hcrl.data.sequences import Sequences, Triplets
from hcrl.errors import InputError

IDENT_KINDS = {
    **dict.fromkeys(("x", "y", "z"), "continuous"),
    **dict.fromkeys(("alpha", "beta", "gamma", "rot_s", "hue_o", "hue_s", "hue_b"), "circular"),
    **dict.fromkeys(("shape", "material"), "categorical"),
}
IMAGE_KEYS = ("images", "frames", "imgs")
WORLD_IMAGES = {"optimized_images.npz": "imgs", "observations.npz": "obs"}


class Columns(NamedTuple):
    """An array whose last axis has names."""

    values: np.ndarray | None = None
    names: Sequence[str] = ()

    def keep(self, names: Sequence[str]) -> "Columns":
        found = [i for i in positions(names, self.names) if i is not None]
        if self.values is None or not found:
            return Columns()
        return Columns(self.values[..., found], [self.names[i] for i in found])


class Contents(NamedTuple):
    """What the layouts share, for sequences and for triplets alike."""

    observations: np.ndarray
    targets: Columns
    factors: Columns
    kinds: Sequence[str]


def read_archive(path: Path, reading: Reading) -> Sequences:
    archive = Archive(path)
    found = _contents(archive)
    if _holds_triplets(found):
        raise InputError(
            f"{path} holds triplets, not a sequence. Give a file such as train.npz or "
            "test_indep.npz here; hcrl.data.load_triplets reads this one."
        )
    observations = found.observations
    if "observations" in archive.unused():
        observations = with_sensors(observations, archive["observations"], str(path))
    is_doubtful = "observations" in archive and observations.ndim == 3
    note = (
        f"{path}: an array of shape {observations.shape} is read as grey images. If it holds "
        "episodes of sensors, save it as (rows, sensors), with an array `episodes`."
    )
    data = Sequences(
        observations=observations,
        observation_names=archive.names("observation_names"),
        targets=found.targets.values,
        target_names=found.targets.names,
        episodes=archive.optional("episodes"),
        actions=_actions(archive, len(np.atleast_1d(found.observations))),
        action_names=archive.names("action_names"),
        factors=found.factors.values,
        factor_names=found.factors.names,
        factor_kinds=found.kinds,
        source=str(path),
        warnings=[note] * is_doubtful,
    )
    if unused := archive.unused():
        note = (
            f"{path}: these arrays are not used: {listed(unused)}. Those that are read are named "
            "images, observations, observation_names, targets, keys_targets, latents, keys, kinds, "
            "episodes, actions and action_names."
        )
        data = replace(data, warnings=(*data.warnings, note))
    return _apply(data, reading)


def read_triplets(path: Path) -> Triplets:
    found = _contents(Archive(path))
    factors = found.factors.values
    if factors is None or factors.ndim != 3 or factors.shape[1] != 3:
        raise InputError(
            f"{path} holds no triplets: they need latents of shape (triplets, 3, factors). "
            "Give a file such as test_triplets.npz."
        )
    mask = found.targets.keep(found.factors.names).values
    if mask is None or mask.shape[-1] != factors.shape[-1]:
        # The file's mask is over groups; the factors show where each value came from.
        mask = np.abs(factors[:, 2] - factors[:, 1]) < np.abs(factors[:, 2] - factors[:, 0])
    return Triplets(found.observations, factors, mask, found.factors.names, found.kinds, str(path))


def is_world_folder(path: Path) -> bool:
    """Whether this is one sequence of BISCUIT's CausalWorld, which takes several files."""
    has_images = any((path / name).is_file() for name in WORLD_IMAGES)
    return has_images and (path / "interventions.npz").is_file()


def read_world_folder(path: Path, reading: Reading) -> Sequences:
    name = next(name for name in WORLD_IMAGES if (path / name).is_file())
    images = Archive(path / name)[WORLD_IMAGES[name]]
    if images.ndim == 5:
        cameras = [arrays.images(view, str(path / name)) for view in images.swapaxes(0, 1)]
        images = np.concatenate(cameras, axis=-1)
    targets = _variables(path / "interventions.npz", len(images))
    factors = _variables(path / "causal_vars.npz", len(images))
    data = Sequences(
        images, *targets, factors=factors.values, factor_names=factors.names, source=str(path)
    )
    return _apply(data, reading)


def _contents(archive: Archive) -> Contents:
    if "raw_latents" in archive:
        return _causal3dident(archive)
    observations = archive[archive.first_of(*IMAGE_KEYS, "observations")]
    keys = archive.names("keys") or archive.names("causal_keys")
    factors = _columns(archive, "latents", keys)
    targets = _columns(archive, "targets", archive.names("keys_targets") or keys)
    found = Contents(observations, targets, factors, archive.names("kinds"))
    if found.kinds:
        return found
    if "ball_vel_dir" in keys:
        return _pong(found)
    if "keys_targets" in archive:
        kinds = ["categorical" if name == "score" else "continuous" for name in factors.names]
        return found._replace(kinds=kinds)
    return found


def _columns(archive: Archive, key: str, names: Sequence[str]) -> Columns:
    if key not in archive:
        return Columns()
    place = f"{archive.path}: {key}"
    values = np.array(arrays.numeric(archive[key], place))
    values = values.reshape(-1, 1) if values.ndim < 2 else values
    return Columns(values, arrays.column_names(names, values.shape[-1], "c", place))


def _pong(found: Contents) -> Contents:
    """Without projections and targets never set; positions go from pixels to [-1, 1]."""
    targets, factors = (
        columns.keep([name for name in columns.names if not name.endswith("_proj")])
        for columns in (found.targets, found.factors)
    )
    if targets.values is not None and not _holds_triplets(found):
        targets = targets.keep(np.array(targets.names)[targets.values.any(axis=0)].tolist())
    if factors.values is not None:
        pixels = [name.endswith(("_x", "_y")) for name in factors.names]
        factors = factors._replace(values=np.where(pixels, factors.values / 16 - 1, factors.values))
    special = {"ball_vel_dir": "circular"}
    special |= {name: "categorical" for name in factors.names if name.startswith("score")}
    kinds = [special.get(name, "continuous") for name in factors.names]
    return Contents(found.observations, targets, factors, kinds)


def _causal3dident(archive: Archive) -> Contents:
    """Without the alpha channel and the factors that never change."""
    names = list(IDENT_KINDS)
    raw = np.asarray(_columns(archive, "raw_latents", names[:10]).values)
    shapes = _columns(archive, archive.first_of("shape_latents"), names[10:]).values
    if shapes is None or shapes.shape[:-1] != raw.shape[:-1]:
        raise InputError(
            f"{archive.path}: raw_latents and shape_latents differ in their rows. "
            "Save one row of each for every image."
        )
    values = np.concatenate([raw, shapes], axis=-1)
    flat = values.reshape(-1, len(names))
    varying = np.array(names)[(flat != flat[:1]).any(axis=0)].tolist()
    images = archive["imgs"]
    if images.ndim > 3:
        images = images[..., :3] if images.shape[-1] <= 4 else images[..., :3, :, :]
    return Contents(
        images,
        _columns(archive, "interventions", names).keep(varying),
        Columns(values, names).keep(varying),
        [IDENT_KINDS[name] for name in varying],
    )


def _holds_triplets(found: Contents) -> bool:
    if found.factors.values is not None:
        return found.factors.values.ndim == 3
    return found.observations.ndim == 5 and found.observations.shape[1] == 3


def _actions(archive: Archive, rows: int) -> np.ndarray | None:
    """Actions, like targets, may lack the row of the first frame."""
    actions = archive.optional("actions")
    if actions is None or actions.shape[:1] != (rows - 1,):
        return actions
    return np.concatenate([np.zeros((1, *actions.shape[1:]), actions.dtype), actions])


def _variables(path: Path, rows: int) -> Columns:
    """An archive with one array for each variable; a vector gives NAME_0, NAME_1 and so on."""
    if not path.is_file():
        return Columns()
    archive = Archive(path)
    blocks = {key: arrays.matrix(archive[key], rows, f"{path}: {key}") for key in archive}
    names = [
        key if block.shape[1] == 1 else f"{key}_{i}"
        for key, block in blocks.items()
        for i in range(block.shape[1])
    ]
    return Columns(np.hstack(list(blocks.values())), names) if names else Columns()


def _apply(data: Sequences, reading: Reading) -> Sequences:
    """Apply --factors, --ignore and --time to the names that the columns would have in a table."""
    unwanted = [*reading.ignore, *filter(None, [reading.time])]
    ignored: list[str] = []

    def wanted(values: np.ndarray | None, names: Sequence[str], prefix: str = "") -> Columns:
        kept = [name for name in names if without([prefix + name], unwanted)]
        ignored.extend(prefix + name for name in without(names, kept))
        return Columns(values, names).keep(kept)

    targets = wanted(data.targets, data.target_names, "do_")
    actions = wanted(data.actions, data.action_names, "action_")
    factors = wanted(data.factors, data.factor_names)
    observations = Columns()
    if data.observation_names:
        sensors = wanted(data.sensors, data.observation_names)
        moved = sensors.keep(without(reading.factors, factors.names))
        observations = sensors.keep(without(sensors.names, moved.names))
        blocks = [part.values for part in (factors, moved) if part.values is not None]
        factors = Columns(np.hstack(blocks), [*factors.names, *moved.names]) if blocks else factors
    if observations.values is None and data.images is None:
        raise InputError(
            f"{data.source}: --factors and --ignore leave none of "
            f"{listed(data.observation_names)} as an observation. Name fewer columns."
        )
    kinds = dict(zip(map(name_key, data.factor_names), data.factor_kinds, strict=True))
    kinds |= {name_key(name): kind for name, kind in reading.factors.items() if kind}
    return replace(
        data,
        observations=pack(data.images, observations.values),
        observation_names=observations.names,
        targets=targets.values,
        target_names=targets.names,
        actions=actions.values,
        action_names=actions.names,
        factors=factors.values,
        factor_names=factors.names,
        factor_kinds=[kinds.get(name_key(name), "continuous") for name in factors.names],
        ignored=ignored,
        reading=reading,
    )
