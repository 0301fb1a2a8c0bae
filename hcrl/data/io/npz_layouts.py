"""Sequences and triplets from the .npz layouts of CITRIS, Causal3DIdent, BISCUIT and hcrl."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data import arrays
from hcrl.data.io.archive import Archive
from hcrl.data.names import listed, name_key, positions, without
from hcrl.data.pixels import stretched_array
from hcrl.data.reading import Reading
from hcrl.data.records import pack, with_sensors
from hcrl.data.sequences import Sequences, Triplets

IDENT_KINDS = {
    **dict.fromkeys(("x", "y", "z"), "continuous"),
    **dict.fromkeys(("alpha", "beta", "gamma", "rot_s", "hue_o", "hue_s", "hue_b"), "circular"),
    **dict.fromkeys(("shape", "material"), "categorical"),
}
IMAGE_KEYS = ("images", "frames", "imgs")
ITHOR_STATES = ("_open", "_on", "_sliced", "_broken", "_pickedup", "_cooked")
# CausalWorld's files of images: the array's name, and the axes of one observation.
WORLD_IMAGES = {"optimized_images.npz": ("imgs", 3), "observations.npz": ("obs", 4)}
WORLD_LABELS = ("interventions.npz", "causal_vars.npz", "triplet_masks.npz")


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
    if any(key in archive for key in IMAGE_KEYS):
        observations, span = stretched_array(observations, reading.pixel_range, str(path))
        reading = replace(reading, pixel_range=span)
    if "observations" in archive.unused():
        observations = with_sensors(observations, archive["observations"], str(path))
    is_unclear = "observations" in archive and observations.ndim == 3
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
        warnings=[note] * is_unclear,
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
    """Whether this is one sequence or test set of BISCUIT's CausalWorld, in several files."""
    return all(any((path / n).is_file() for n in names) for names in (WORLD_IMAGES, WORLD_LABELS))


def read_world_folder(path: Path, reading: Reading) -> Sequences:
    """A sequence or a stack of them, which have targets; or independent frames, with factors."""
    if (path / "triplet_masks.npz").is_file():
        raise InputError(
            f"{path} holds CausalWorld's triplets, which come without factors. "
            "Give train, val or test; or val_indep or test_indep to score."
        )
    images, rows = _world_images(path)
    targets = _variables(path / "interventions.npz", rows)
    factors = _variables(path / "causal_vars.npz", rows)
    # The other arrays are the simulator's settings, and a height that BISCUIT does not score.
    factors = factors.keep([n for n in factors.names if "/" not in n and not n.endswith("_height")])
    is_angle = [name.endswith("_angle") for name in factors.names]
    if factors.values is not None:
        factors.values[:, is_angle] %= 2 * np.pi
    length = 1 if targets.values is None else rows[-1]
    joints = _variables(path / "step_infos.npz", rows, ["joint_positions"])
    actions = _with_previous(joints, length)
    data = Sequences(
        images,
        *targets,
        episodes=np.arange(len(images)) // length,
        actions=actions.values,
        action_names=actions.names,
        factors=factors.values,
        factor_names=factors.names,
        factor_kinds=["circular" if each else "continuous" for each in is_angle],
        source=str(path),
    )
    return _apply(data, reading)


def _world_images(path: Path) -> tuple[np.ndarray, tuple[int, ...]]:
    """The images, with cameras as channels, and the axes of their rows: [episodes,] steps."""
    file = next(path / name for name in WORLD_IMAGES if (path / name).is_file())
    key, axes = WORLD_IMAGES[file.name]
    images = Archive(file)[key]
    leading = max(1, images.ndim - axes)
    rows, images = images.shape[:leading], images.reshape(-1, *images.shape[leading:])
    if images.ndim == 5:
        cameras = [arrays.images(view, str(file)) for view in images.swapaxes(0, 1)]
        images = np.concatenate(cameras, axis=-1)
    return images, rows


def _with_previous(joints: Columns, length: int) -> Columns:
    """BISCUIT's action is the robot's motion: its pose, and that of the episode's step before."""
    if joints.values is None:
        return joints
    row = np.arange(len(joints.values))
    values = np.hstack([joints.values, joints.values[row - (row % length > 0)]])
    return Columns(values, [*joints.names, *(f"previous_{name}" for name in joints.names)])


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
    if "causal_keys" in archive and factors.values is not None:
        return _ithor(found)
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


def _ithor(found: Contents) -> Contents:
    """An object's states are classes. The generator sums or averages those of its pieces."""
    values, names = found.factors
    is_state = [name.endswith(ITHOR_STATES) for name in names]
    factors = Columns(np.where(is_state, np.asarray(values) > 0, np.asarray(values)), names)
    kinds = ["categorical" if each else "continuous" for each in is_state]
    return found._replace(factors=factors, kinds=kinds)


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


def _variables(path: Path, rows: tuple[int, ...], keys: Sequence[str] = ()) -> Columns:
    """An archive with one array for each variable; a vector gives NAME_0, NAME_1 and so on."""
    if not path.is_file():
        return Columns()
    archive, blocks = Archive(path), {}
    for key in keys or archive:
        values = arrays.numeric(archive[key], f"{path}: {key}")
        if values.shape[: len(rows)] != rows or not values.size:
            raise InputError(
                f"{path}: {key} has shape {values.shape}, but the images' rows have {rows}. "
                "Give one row for each image."
            )
        blocks[key] = values.reshape(math.prod(rows), -1).astype(np.float64)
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
        input_rows=len(data),
        reading=reading,
    )
