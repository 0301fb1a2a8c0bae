"""A log's frames: the images that its `image_file` column names, or the video beside it."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.io.cells import Table
from hcrl.data.names import listed
from hcrl.data.pixels import stretched
from hcrl.data.reading import Reading
from hcrl.data.scaling import fitting_side, scaled_shape, scaling_notes, shrunk
from hcrl.data.sequences import Sequences

IMAGES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
VIDEOS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")
# FFmpeg would also take a playlist, and open whatever that names.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi"}


class Frames(NamedTuple):
    """Bytes [rows, height, width, channels], and the reading with their pixel range and side."""

    images: np.ndarray
    reading: Reading
    notes: list[str]


def _frames(
    images: np.ndarray, shape: Sequence[int], side: int, reading: Reading, source: str
) -> Frames:
    """Of images that had `shape` before they were scaled to `side`."""
    images, span = stretched(images, reading.pixel_range, source)
    reading = replace(reading, pixel_range=span, side=side)
    return Frames(images, reading, scaling_notes(source, shape, side))


def names_images(table: Table, column: str) -> bool:
    """Whether a column looks as if it held the paths of images."""
    return str(table.frame[column].iloc[0]).strip().lower().endswith(IMAGES)


def read_images(table: Table, column: str, reading: Reading) -> Frames:
    """They are grey if every image is, and RGB otherwise. Paths start at the table."""
    folder = Path(table.source).parent
    codes, names = table.texts(column)
    images = np.empty((0, 0, 0, 0), np.uint8)
    for row, code in enumerate(codes):
        place = f"{table.place(row)}: {names[code]}"
        image = _read_image(folder / names[code].replace("\\", "/"), place)
        if not row:
            shape, side = image.shape, reading.side or fitting_side(image.shape, len(codes))
        if image.shape[:2] != shape[:2]:
            raise InputError(
                f"{place} is {image.shape[1]}x{image.shape[0]} pixels, but the images before it "
                f"are {shape[1]}x{shape[0]}. Bring them all to one size."
            )
        if row and image.dtype != images.dtype:
            raise InputError(
                f"{place} has {8 * image.itemsize}-bit pixels, but the images before it have "
                f"{8 * images.itemsize}-bit ones. Save them all alike."
            )
        image = shrunk(image, side)
        if image.shape[2] > images.shape[3]:
            limits.check_unpacked(table.source, len(codes) * image.nbytes)
            earlier, images = images[:row], np.empty((len(codes), *image.shape), image.dtype)
            if row:
                images[:row] = earlier
        images[row] = image
    return _frames(images, shape, side, reading, table.source)


def _read_image(path: Path, place: str) -> np.ndarray:
    try:
        quiet = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
        with quiet, Image.open(path) as image:
            limits.check_image_side(place, max(image.size))
            # A camera's JPEG may hold a preview as its second frame.
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise InputError(f"{place} holds several frames. Save one file for each row.")
            return _image_pixels(ImageOps.exif_transpose(image))
    except FileNotFoundError as error:
        raise InputError(
            f"{place} does not exist. Give its path from the table's folder."
        ) from error
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{place} is past the limit of {limits.IMAGE_SIDE:,} pixels a side. Scale it down."
        ) from error
    except (OSError, SyntaxError) as error:
        raise InputError(f"{place} cannot be read ({error}). Save it as PNG or JPEG.") from error


def _image_pixels(image: Image.Image) -> np.ndarray:
    """Transparent parts are laid over black, since the colour beneath them is arbitrary."""
    if image.mode.startswith("I;16"):
        return np.asarray(image, np.uint16)[..., None]
    if image.mode in ("I", "F"):
        return np.asarray(image, np.float32)[..., None]
    grey = image.mode in ("1", "L", "LA")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.atleast_3d(np.asarray(image.convert("L" if grey else "RGB")))


def stem(path: Path) -> str:
    """A file's name without its suffix, or without both of `.csv.gz`."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def beside(path: Path, suffixes: Sequence[str]) -> Path | None:
    """The file that differs from `path` only in having one of these suffixes."""
    cased = (path.with_name(stem(path) + x) for each in suffixes for x in (each, each.upper()))
    found = list({each.name.lower(): each for each in cased if each.is_file()}.values())
    if len(found) > 1:
        raise InputError(
            f"{path} could go with {listed(each.name for each in found)}. "
            "Keep one beside it, or give the table as DATA and name the video with --video."
        )
    return found[0] if found else None


def video_of(table: Path, reading: Reading) -> Path | None:
    if reading.video is None:
        return beside(table, VIDEOS)
    return Path(reading.video).expanduser() if reading.names_video else None


def read_frames(path: Path, wanted: np.ndarray, rows: int, log: Path, reading: Reading) -> Frames:
    """The `wanted` frames in RGB, of a video with a frame for each of a log's `rows`."""
    slots = {frame: slot for slot, frame in enumerate(wanted.tolist())}
    images, count = np.empty((0, 0, 0, 3), np.uint8), 0
    shape: tuple[int, ...] = (1, 1, 3)
    with video_stream(path) as stream:
        side = _checked_side(path, stream, len(wanted), reading)
        for count, frame in enumerate(stream.container.decode(stream), 1):
            if count > rows and stream.frames >= count:
                count = stream.frames  # The rest need not be decoded to be refused.
                break
            if count - 1 not in slots:
                continue
            image = np.rot90(_frame_pixels(frame), frame.rotation // 90)
            if not len(images):
                shape, side = image.shape, _checked_side(path, frame, len(wanted), reading)
                images = np.empty((len(wanted), *scaled_shape(shape, side)), image.dtype)
            if image.shape != shape:
                raise InputError(f"{path} changes size at frame {count}. Bring it to one size.")
            images[slots[count - 1]] = shrunk(image, side)
    if count != rows:
        raise InputError(
            f"{path} has {count:,} frames, but {log} has {rows:,} rows. Each row needs its own "
            "frame: trim or resample one to the other, or pass --video none to read the log alone."
        )
    found = _frames(images, shape, side, reading, str(path))
    return found if shape[2] == 3 else found._replace(images=found.images.repeat(3, axis=3))


def _frame_pixels(frame: Any) -> np.ndarray:
    if frame.format.name.startswith("gray1"):
        return frame.to_ndarray(format="gray16le")[..., None]
    return frame.to_ndarray(format="rgb24")


def read_video(path: Path, reading: Reading) -> Sequences:
    """A video without a log."""
    stride = reading.stride or 1
    with video_stream(path) as stream:
        _checked_side(path, stream, stream.frames // stride, reading)
        count = 0
        for count, frame in enumerate(stream.container.decode(stream), 1):
            _checked_side(path, frame, count // stride, reading)
    rows = np.arange(0, count, stride)
    images, reading, notes = read_frames(path, rows, count, path, reading)
    return Sequences(
        images, source=str(path), warnings=notes, rows=rows, reading=reading, input_rows=count
    )


def _checked_side(path: Path, picture: Any, frames: int, reading: Reading) -> int:
    """The side at which to keep so many frames, unless they are past a limit."""
    shape = max(picture.height, 1), max(picture.width, 1), 3
    limits.check_image_side(str(path), max(shape[:2]))
    limits.check_rows(str(path), frames)
    side = reading.side or fitting_side(shape, frames)
    size, remedy = math.prod(scaled_shape(shape, side)), "Lower --side, or raise --stride."
    limits.check_limit(str(path), frames * size, limits.UNPACKED_BYTES, "bytes unpacked", remedy)
    return side


@contextmanager
def video_stream(path: Path) -> Iterator[Any]:
    """The file's first video stream."""
    if not find_spec("av"):
        raise InputError(
            f"{path} is a video, which needs PyAV: pip install 'hcrl[video]'. "
            "To read a log without its video, pass --video none."
        )
    import av

    remedy = f"Copy it again, or save it as one of {listed(VIDEOS)}."
    if not path.stat().st_size:
        raise InputError(f"{path} is empty. {remedy}")
    try:
        with path.open("rb") as file, av.open(file, "r", container_options=_CONTAINERS) as video:
            if not video.streams.video or video.streams.video[0].codec_context is None:
                raise InputError(f"{path} holds no pictures that can be decoded. {remedy}")
            yield video.streams.video[0]
    except av.FFmpegError as error:
        raise InputError(f"{path} is not a whole video ({error.strerror}). {remedy}") from error
