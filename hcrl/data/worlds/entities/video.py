"""Frames in memory, perhaps with depth, masks and the camera, and their file."""

import io
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data import limits
from hcrl.data.io.archive import Archive
from hcrl.data.io.files import file_errors
from hcrl.data.names import check_unique

ATTRIBUTES = ("colour", "shape", "charge")
CHARGES = {"negative": -1.0, "neutral": 0.0, "positive": 1.0}
_OPTIONAL = ("depth", "masks", "intrinsics", "pose", "names", "labels")


@dataclass(frozen=True, eq=False)
class Video:
    """One episode, from a camera that stands still. Only `rgb` is needed.

    Attributes:
        rgb: bytes [frame, row, column, 3].
        depth: [frame, row, column], along the optical axis; 0 or NaN where it is not known.
        masks: [frame, row, column]; 0 is the background, and n is the n-th object in every frame.
        intrinsics: [3, 3], from the camera's axes (right, down, ahead) to (column, row, 1).
        pose: [4, 4], from the camera's axes to the world's, in which the floor is z = 0.
        rate: frames a second.
        names: of the masks' objects, which answers use and questions do not.
        labels: the words [object, 3] for their colour, shape and charge, in place of those seen.

    Example:
        >>> perception.ask(perception.Video(frames, rate=30), "How many balls are there?").answer
        2
    """

    rgb: np.ndarray
    depth: np.ndarray | None = None
    masks: np.ndarray | None = None
    intrinsics: np.ndarray | None = None
    pose: np.ndarray | None = None
    rate: float = 25.0
    names: np.ndarray | None = None
    labels: np.ndarray | None = None
    source: str = "the video"

    def __post_init__(self) -> None:
        frames = np.shape(self.rgb)[:-1]
        self._require("rgb", "u", (*frames, 3) if len(frames) == 3 and all(frames) else (-1,) * 4)
        self._require("rate", "fiu", ())
        limits.check_image_side(self.source, max(frames[1:]))
        if self.rgb.dtype != np.uint8 or not 0 < self.rate < np.inf:
            raise InputError(f"{self.source}: rgb must be uint8, and the rate above 0.")
        object.__setattr__(self, "rate", float(self.rate))
        if self.depth is not None:
            self._require("depth", "fiu", frames)
            self._check_camera()
        if self.masks is not None:
            self._check_objects(self._require("masks", "iu", frames))
        elif self.names is not None or self.labels is not None:
            raise InputError(f"{self.source}: names and labels go with masks. Give those too.")

    def _require(self, name: str, kinds: str, shape: tuple[int, ...]) -> np.ndarray:
        value = np.asarray(getattr(self, name))
        if value.dtype.kind not in kinds or value.shape != shape:
            wanted = "[frame, row, column, 3]" if -1 in shape else shape
            what = {"iu": "whole numbers", "u": "bytes", "U": "words"}.get(kinds, "numbers")
            raise InputError(
                f"{self.source}: {name} is {value.dtype} of shape {value.shape}, but must be "
                f"{what} of shape {wanted}."
            )
        object.__setattr__(self, name, value)
        return value

    def _check_camera(self) -> None:
        if self.intrinsics is None or self.pose is None:
            raise InputError(f"{self.source}: depth needs intrinsics and a pose. Or leave it out.")
        lens, pose = (
            self._require("intrinsics", "fiu", (3, 3)),
            self._require("pose", "fiu", (4, 4)),
        )
        if not (
            all(np.isfinite(each).all() for each in (lens, pose))
            and np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-3)
            and np.linalg.det(lens) > 0
        ):
            raise InputError(
                f"{self.source} has no usable camera. Give intrinsics with focal lengths above 0, "
                "and a pose that only turns and shifts."
            )

    def _check_objects(self, masks: np.ndarray) -> None:
        highest = int(masks.max())
        limits.check_entities(self.source, highest)
        if self.names is None:
            object.__setattr__(self, "names", [f"object_{n + 1}" for n in range(highest)])
        if not highest or masks.min() < 0:
            raise InputError(f"{self.source}: the masks must number the objects from 1.")
        names = self._require("names", "U", (max(np.asarray(self.names).size, highest),))
        check_unique(names.tolist(), self.source)
        if self.labels is not None:
            self._require("labels", "U", (len(names), len(ATTRIBUTES)))

    def to_bytes(self) -> bytes:
        """The .npz file that `load_video` reads."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[:-1]}
        kept = {name: value for name, value in arrays.items() if value is not None}
        np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **kept)
        return buffer.getvalue()


def load_video(path: Location) -> Video:
    """Read an .npz file that has `rgb`, `rate`, and any other attributes of `Video`."""
    file = Path(path).expanduser()
    with file_errors(file):
        archive = Archive(file)
        arrays: dict[str, Any] = {name: archive[name] for name in ("rgb", "rate")}
        arrays |= {name: archive.optional(name) for name in _OPTIONAL}
    return Video(**arrays, source=str(file))


def rays(intrinsics: np.ndarray, pose: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """[row, column, 3]: the way in the world from the camera to each pixel at a depth of 1."""
    row, column = np.mgrid[:rows, :columns]
    pixels = np.stack([column, row, np.ones_like(row)], -1)
    return pixels @ np.linalg.inv(intrinsics).T @ pose[:3, :3].T
