"""The images that a table's `image_file` column names."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.io.cells import Table
from hcrl.data.pixels import Span, stretched

IMAGES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")


def names_images(table: Table, column: str) -> bool:
    """Whether a column looks as if it held the paths of images."""
    return str(table.frame[column].iloc[0]).strip().lower().endswith(IMAGES)


def read_images(table: Table, column: str, span: Span | None) -> tuple[np.ndarray, Span | None]:
    """[rows, height, width, 1 or 3] bytes, and the range of deeper pixels that they span.

    They are grey if every image is. Paths start at the table.
    """
    folder = Path(table.source).parent
    codes, names = table.texts(column)
    images = np.empty((0, 0, 0, 0), np.uint8)
    for row, code in enumerate(codes):
        place = f"{table.place(row)}: {names[code]}"
        image = _read_image(folder / names[code].replace("\\", "/"), place)
        if row and image.shape[:2] != images.shape[1:3]:
            raise InputError(
                f"{place} is {image.shape[1]}x{image.shape[0]} pixels, but the images before it "
                f"are {images.shape[2]}x{images.shape[1]}. Bring them all to one size."
            )
        if row and image.dtype != images.dtype:
            raise InputError(
                f"{place} has {8 * image.itemsize}-bit pixels, but the images before it have "
                f"{8 * images.itemsize}-bit ones. Save them all alike."
            )
        if image.shape[2] > images.shape[3]:
            limits.check_unpacked(table.source, len(codes) * image.nbytes)
            earlier, images = images[:row], np.empty((len(codes), *image.shape), image.dtype)
            if row:
                images[:row] = earlier
        images[row] = image
    return stretched(images, span, table.source)


def _read_image(path: Path, place: str) -> np.ndarray:
    try:
        quiet = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
        with quiet, Image.open(path) as image:
            limits.check_image_side(place, max(image.size))
            # A camera's JPEG may hold a preview as its second frame.
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise InputError(f"{place} holds several frames. Save one file for each row.")
            return _pixels(ImageOps.exif_transpose(image))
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


def _pixels(image: Image.Image) -> np.ndarray:
    """Transparent parts are laid over black, since the colour beneath them is arbitrary."""
    if image.mode.startswith("I;16"):
        return np.asarray(image, np.uint16)[..., None]
    if image.mode in ("I", "F"):
        return np.asarray(image, np.float32)[..., None]
    grey = image.mode in ("1", "L", "LA")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.atleast_3d(np.asarray(image.convert("L" if grey else "RGB")))
