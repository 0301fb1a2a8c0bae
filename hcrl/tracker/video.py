"""A video's frames, one at a time, and a file of such frames."""

import mmap
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple, cast

import av
import cv2
import numpy as np

from hcrl.core.errors import InputError
from hcrl.core.storage import writing
from hcrl.data import limits
from hcrl.data.io.files import file_errors
from hcrl.data.io.frames import video_stream

CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
LARGEST_SIDE = 1280
_SAMPLES = 48
Size = tuple[int, int]


class Survey(NamedTuple):
    """A video's width and height, and some frames spread evenly over it."""

    size: Size
    samples: list[np.ndarray]


def frames(path: Path) -> Iterator[np.ndarray]:
    """RGB bytes, upright as a player shows them."""
    shape = None
    with file_errors(path), video_stream(path) as stream:
        for number, frame in enumerate(stream.container.decode(stream)):
            limits.check_image_side(str(path), max(frame.width, frame.height))
            image = np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90)
            if image.shape != (shape := shape or image.shape):
                raise InputError(f"{path} changes size at frame {number}. Bring it to one size.")
            yield np.ascontiguousarray(image)
    if shape is None:
        raise InputError(f"{path} has no frames. Copy it again, or choose another video.")


def frame_rate(path: Path) -> float:
    with file_errors(path), video_stream(path) as stream:
        return float(stream.average_rate or 25)


def encoded(pictures: Iterable[np.ndarray], like: Path, suffix: str) -> bytes:
    """An H.264 file at the size of the first picture and the rate of `like`. It stays on disk."""
    rate = Fraction(frame_rate(like)).limit_denominator(1001)
    with writing("a temporary file (see TMPDIR)"), TemporaryFile() as file:
        with av.open(file, "w", CONTAINERS[suffix.lower()]) as movie:
            stream = movie.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"})
            for number, frame in enumerate(pictures):
                if not number:  # H.264 needs even sides.
                    stream.height, stream.width = (side + side % 2 for side in frame.shape[:2])
                fitted = resized(frame, (stream.width, stream.height))
                movie.mux(stream.encode(av.VideoFrame.from_ndarray(fitted, "rgb24")))
            movie.mux(stream.encode())
        file.flush()
        return cast(bytes, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def scaled(size: Size, factor: float) -> Size:
    return max(round(size[0] * factor), 1), max(round(size[1] * factor), 1)


def resized(image: np.ndarray, size: Size) -> np.ndarray:
    if image.shape[1::-1] == size:
        return image
    method = cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_CUBIC
    return cv2.resize(image, size, interpolation=method)


def survey(path: Path) -> Survey:
    """The length is not known ahead, so every other sample goes whenever there are too many."""
    samples: list[np.ndarray] = []
    stride = 1
    for number, frame in enumerate(frames(path)):
        size = frame.shape[1], frame.shape[0]
        if number % stride == 0:
            samples.append(resized(frame, scaled(size, min(LARGEST_SIDE / max(size), 1))))
        if len(samples) > _SAMPLES:
            samples, stride = samples[::2], 2 * stride
    return Survey(size, samples)
