"""RGB-D frames with object masks, the camera that took them, and their file."""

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
_NEEDED = ("rgb", "depth", "masks", "intrinsics", "pose", "rate")


@dataclass(frozen=True, eq=False)
class Video:
    """One episode, from a pinhole camera that stands still.

    Attributes:
        rgb: bytes [frame, row, column, 3].
        depth: [frame, row, column], along the optical axis; 0 or NaN where it is not known.
        masks: [frame, row, column]; 0 is the background, and n is the n-th object in every frame.
        intrinsics: [3, 3], from the camera's axes (right, down, ahead) to (column, row, 1).
        pose: [4, 4], from the camera's axes to the world's, in which the floor is z = 0.
        rate: frames a second.
        names: of the objects, which answers use and questions do not.
        labels: the words [object, 3] for each one's colour, shape and charge. Training needs them.
    """

    rgb: np.ndarray
    depth: np.ndarray
    masks: np.ndarray
    intrinsics: np.ndarray
    pose: np.ndarray
    rate: float
    names: np.ndarray = None  # type: ignore[assignment]  # `__post_init__` numbers the objects
    labels: np.ndarray | None = None
    source: str = "the video"

    def __post_init__(self) -> None:
        frames = np.shape(self.masks)
        self._require("masks", "iu", frames if len(frames) == 3 and all(frames) else (-1,) * 3)
        self._require("rgb", "u", (*frames, 3))
        self._require("depth", "fiu", frames)
        for name, shape in (("intrinsics", (3, 3)), ("pose", (4, 4)), ("rate", ())):
            self._require(name, "fiu", shape)
        limits.check_image_side(self.source, max(frames[1:]))
        if self.rgb.dtype != np.uint8 or self.masks.min() < 0:
            raise InputError(f"{self.source}: rgb must be uint8, and masks must not be negative.")
        self._check_camera()
        self._check_objects()
        object.__setattr__(self, "rate", float(self.rate))

    def _require(self, name: str, kinds: str, shape: tuple[int, ...]) -> None:
        value = np.asarray(getattr(self, name))
        if value.dtype.kind not in kinds or value.shape != shape:
            wanted = "[frame, row, column]" if -1 in shape else shape
            what = {"iu": "whole numbers", "u": "bytes", "U": "words"}.get(kinds, "numbers")
            raise InputError(
                f"{self.source}: {name} is {value.dtype} of shape {value.shape}, but must be "
                f"{what} of shape {wanted}."
            )
        object.__setattr__(self, name, value)

    def _check_camera(self) -> None:
        turn, numbers = self.pose[:3, :3], (self.intrinsics, self.pose, self.rate)
        if not (
            all(np.isfinite(each).all() for each in numbers)
            and np.allclose(turn @ turn.T, np.eye(3), atol=1e-3)
            and np.linalg.det(self.intrinsics) > 0
            and self.rate > 0
        ):
            raise InputError(
                f"{self.source} has no usable camera. Give intrinsics with focal lengths above 0, "
                "a pose that only turns and shifts, and a rate above 0."
            )

    def _check_objects(self) -> None:
        highest = int(self.masks.max())
        limits.check_entities(self.source, highest)
        if self.names is None:
            object.__setattr__(self, "names", [f"object_{n + 1}" for n in range(highest)])
        if not highest:
            raise InputError(f"{self.source}: the masks show no object. Number them from 1.")
        self._require("names", "U", (max(np.size(self.names), highest),))
        check_unique(self.names.tolist(), self.source)
        if self.labels is not None:
            self._require("labels", "U", (len(self.names), len(ATTRIBUTES)))

    def to_bytes(self) -> bytes:
        """The .npz file that `load_video` reads."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[:-1]}
        kept = {name: value for name, value in arrays.items() if value is not None}
        np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **kept)
        return buffer.getvalue()


def load_video(path: Location) -> Video:
    """Read an .npz file that has an array for each attribute of `Video`."""
    file = Path(path).expanduser()
    with file_errors(file):
        archive = Archive(file)
        arrays: dict[str, Any] = {name: archive[name] for name in _NEEDED}
        arrays |= {name: archive.optional(name) for name in ("names", "labels")}
    return Video(**arrays, source=str(file))


def rays(intrinsics: np.ndarray, pose: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """[row, column, 3]: the way in the world from the camera to each pixel at a depth of 1."""
    row, column = np.mgrid[:rows, :columns]
    pixels = np.stack([column, row, np.ones_like(row)], -1)
    return pixels @ np.linalg.inv(intrinsics).T @ pose[:3, :3].T
