"""Images together with sensors, as one array with a record for each row.

Rows of records are taken, joined and stored like any others, so neither half can be left behind.
"""

import numpy as np
from numpy.typing import ArrayLike

from hcrl.data import arrays

FIELDS = ("image", "sensors")


def with_sensors(images: ArrayLike, sensors: ArrayLike, place: str = "the data") -> np.ndarray:
    """Join images and sensors into one array of observations, for `Sequences`.

    Args:
        images: [rows, height, width, channels], or another form that `Sequences` takes.
        sensors: [rows, sensors].
        place: what errors call the data.

    Returns:
        [rows] records with the fields `image` and `sensors`.

    Example:
        >>> with_sensors(np.zeros((3, 32, 48, 3)), np.zeros((3, 2)))["sensors"].shape
        (3, 2)
    """
    frames = arrays.images(arrays.numeric(images, f"{place}: images"), f"{place}: images")
    return pack(frames, arrays.matrix(sensors, len(frames), f"{place}: sensors"))


def pack(images: np.ndarray | None, sensors: np.ndarray | None) -> np.ndarray:
    """Records from [..., height, width, channels] and [..., sensors], or the one that is given."""
    if images is None or sensors is None:
        return np.asanyarray(sensors if images is None else images)
    fields = [("image", np.uint8, images.shape[-3:]), ("sensors", np.float64, sensors.shape[-1:])]
    records = np.empty(sensors.shape[:-1], fields)
    records["image"], records["sensors"] = images, sensors
    return records


def unpack(observations: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The images and the sensors of some rows; None for what they lack."""
    if is_packed(observations):
        return observations["image"], observations["sensors"]
    return (observations, None) if observations.ndim > 2 else (None, observations)


def is_packed(observations: object) -> bool:
    return isinstance(observations, np.ndarray) and observations.dtype.names == FIELDS
