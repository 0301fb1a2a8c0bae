"""The regions of a frame that show objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from hcrl.tracker import network, shadows
from hcrl.tracker.video import LARGEST_SIDE, Size, Survey, resized, scaled

LEAST_AREA = 12
BINS = 12
# The mean logit below which a region is more likely a shadow or a stain than a new object.
SURE = 1.0
PIXEL = np.dtype(
    [("x", "i2"), ("y", "i2"), ("region", "i4"), ("rgb", "u1", 3), ("logit", "f2"), ("moved", "?")]
)
_FIRST_SIDE = 640
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
# The radii, in pixels, that the network knows best.
_RADII = 6, 26


def colour_bins(rgb: np.ndarray) -> np.ndarray:
    """Cells of log brightness and two log ratios, so that shading moves a colour along one axis."""
    red, green, blue = np.log(rgb.astype(np.float32) + 24).T
    axes = (red + green + blue) / 7.5 - 1.26, (red - green) / 3 + 0.54, (blue - green) / 3 + 0.54
    cells = (BINS * np.array(axes)).astype(int)
    return np.ravel_multi_index(tuple(cells), (BINS,) * 3, mode="clip")


@dataclass(frozen=True, eq=False)
class Region:
    """What shows of one object, or of several that the network did not part."""

    pixels: np.ndarray
    is_cut: bool
    is_touched: bool

    @property
    def area(self) -> int:
        return len(self.pixels)

    @property
    def logit(self) -> float:
        return float(self.pixels["logit"].mean(dtype=float))

    @cached_property
    def centre(self) -> np.ndarray:
        return np.array([self.pixels["x"].mean(), self.pixels["y"].mean()])

    @cached_property
    def offsets(self) -> np.ndarray:
        """From the centre, as complex numbers."""
        return self.pixels["x"] + 1j * self.pixels["y"].astype(float) - complex(*self.centre)

    @cached_property
    def histogram(self) -> np.ndarray:
        counts = np.bincount(colour_bins(self.pixels["rgb"]), minlength=BINS**3) / self.area
        return ndimage.gaussian_filter(counts.reshape((BINS,) * 3), (0.8, 0.5, 0.5)).ravel()

    @cached_property
    def mark(self) -> float:
        """The share of it that is a white spot on its own colour, less that of a black one."""
        low, high = self.pixels["rgb"].min(1), self.pixels["rgb"].max(1)
        is_inner = np.abs(self.offsets) < 0.9 * np.sqrt(self.area / np.pi)
        is_white, is_black = low > max(np.median(low) + 70, 160), high < 0.35 * np.median(high)
        return float(np.mean(is_inner * (1 * is_white - is_black)))

    @cached_property
    def moments(self) -> np.ndarray:
        """Three complex numbers that turn 1, 2 and 4 times as fast as the object.

        Their sizes are those of an off-centre mark, of elongation, and of squareness.
        """
        z, grey = self.offsets, self.pixels["rgb"].mean(1)
        inner = np.abs(z) < 0.85 * np.sqrt(self.area / np.pi)
        mark = np.abs(grey - np.median(grey)) * inner
        spread = [np.sum(np.abs(z) ** order) + 1e-9 for order in (1, 2, 4)]
        return np.array([mark @ z / 255, np.sum(z**2), -np.sum(z**4)]) / spread


@dataclass(frozen=True, eq=False)
class View:
    """The pixels of a frame that show objects."""

    pixels: np.ndarray
    size: Size

    def image(self, values: np.ndarray) -> np.ndarray:
        """A value for each of the pixels, and -1 on the floor."""
        out = np.full(self.size[::-1], -1, np.int32)
        out[self.pixels["y"], self.pixels["x"]] = values
        return out

    @cached_property
    def labels(self) -> np.ndarray:
        return self.image(self.pixels["region"])

    @cached_property
    def bins(self) -> np.ndarray:
        return self.image(colour_bins(self.pixels["rgb"]))

    @cached_property
    def regions(self) -> list[Region]:
        found, (width, height) = [], self.size
        for number in range(self.pixels["region"].max(initial=-1) + 1):
            own = self.pixels[self.pixels["region"] == number]
            x, y = own["x"].astype(int), own["y"].astype(int)
            is_cut = min(x.min(), y.min(), width - 1 - x.max(), height - 1 - y.max()) == 0
            box = self.labels[max(y.min() - 2, 0) : y.max() + 3, max(x.min() - 2, 0) : x.max() + 3]
            near = box[cv2.dilate((box == number).view(np.uint8), np.ones((3, 3))) > 0]
            found.append(Region(own, bool(is_cut), bool(((near >= 0) & (near != number)).any())))
        return found


class Backdrop(NamedTuple):
    """A video's median frame, and the log of the light in its sharp shadows if it has any."""

    median: np.ndarray
    shadow: float | None = None


def detect(frame: np.ndarray, backdrop: Backdrop) -> View:
    """The network's objects, cut along its seams."""
    median = backdrop.median
    objects, seams = np.moveaxis(network.logits(frame, median), -1, 0)
    mask, labels, count = objects > 0, np.full(objects.shape, -1), 0
    if backdrop.shadow is not None:
        mask = shadows.without_shadows(mask, frame, median, backdrop.shadow)
    for box, blob in shadows.blobs(mask, LEAST_AREA):
        parts = _parts(blob, seams[box] > -0.5)
        is_dimmed = shadows.is_dimmed(shadows.gains(frame[box], median[box]))
        for part in range(parts.max() + 1):
            own = _trimmed(blob & (parts == part), objects[box], is_dimmed)
            if own.sum() >= LEAST_AREA:
                labels[box][own], count = count, count + 1
    y, x = np.nonzero(labels >= 0)
    pixels = np.empty(len(x), PIXEL)
    pixels["x"], pixels["y"], pixels["region"] = x, y, labels[y, x]
    pixels["rgb"], pixels["logit"] = frame[y, x], objects[y, x]
    pixels["moved"] = np.abs(frame[y, x].astype(int) - median[y, x]).max(1, initial=0) > 12
    return View(pixels, (frame.shape[1], frame.shape[0]))


def _parts(blob: np.ndarray, seams: np.ndarray) -> np.ndarray:
    """Numbers from 0: each pixel takes that of the nearest sizeable piece between the seams."""
    apart = cv2.morphologyEx((blob & ~seams).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
    cores = ndimage.label(apart)[0]
    areas = np.bincount(cores.ravel())[1:]
    kept = np.flatnonzero(areas >= max(LEAST_AREA, areas.max(initial=0) / 12)) + 1
    if len(kept) < 2:
        return np.zeros(blob.shape, int)
    nearest = ndimage.distance_transform_edt(~np.isin(cores, kept), return_indices=True)[1]
    return np.searchsorted(kept, cores[tuple(nearest)])


def _depth(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]


def _trimmed(part: np.ndarray, logits: np.ndarray, is_dimmed: np.ndarray) -> np.ndarray:
    """Without the fringe of sharp shadow that the network tends to take in, though less surely."""
    peak = np.quantile(logits[part], 0.85)
    weak = part & (logits < peak * np.where(is_dimmed, 0.6, 0.08))
    fringes, count = ndimage.label(weak)
    depths = ndimage.maximum(_depth(weak), fringes, np.arange(count + 1))
    kept = part & ~(weak & (depths < 0.6 * _depth(part & ~weak).max())[fringes])
    kept = cv2.morphologyEx(ndimage.binary_fill_holes(kept).view(np.uint8), cv2.MORPH_OPEN, _CROSS)
    return part & (kept > 0)


def outline_contrast(region: Region, picture: np.ndarray) -> float:
    """How many times more the picture changes across a region's outline than round about it."""
    inside = np.zeros(picture.shape[:2], bool)
    inside[region.pixels["y"], region.pixels["x"]] = True
    spans = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((5, 5))).max(-1)
    distance = _depth(~inside)
    rim, around = spans[inside & (_depth(inside) < 1.5)], spans[np.abs(distance - 10) < 6]
    return float(np.median(rim) / (np.median(around) + 1)) if len(around) else 0.0


def _median(samples: Sequence[np.ndarray], size: Size) -> np.ndarray:
    stack = np.stack([resized(sample, size) for sample in samples], -1)
    stack.sort(-1, kind="stable")
    return stack[..., len(samples) // 2].copy()


def find_backdrop(video: Survey) -> Backdrop:
    median = _scaled_median(video)
    size = median.shape[1], median.shape[0]
    probes = [resized(each, size) for each in video.samples[:: len(video.samples) // 6 + 1]]
    masks = [network.logits(probe, median)[..., 0] > 0 for probe in probes]
    return Backdrop(median, shadows.shadow_gain(masks, probes, median))


def _scaled_median(video: Survey) -> np.ndarray:
    """The median frame, at a size that makes the objects suit the network."""
    factor = min(_FIRST_SIDE / max(video.size), 1)
    size = scaled(video.size, factor)
    median = _median(video.samples, size)
    probes = video.samples[:: len(video.samples) // 4 + 1]
    views = (detect(resized(probe, size), Backdrop(median)) for probe in probes)
    regions = [region for view in views for region in view.regions]
    moving = [each for each in regions if each.pixels["moved"].mean() > 0.5]
    if not (areas := np.sort([each.area for each in moving or regions])).size:
        return median
    # The median by area, which specks do not sway.
    radius = np.sqrt(areas[np.searchsorted(areas.cumsum(), areas.sum() / 2)] / np.pi)
    if _RADII[0] <= radius <= _RADII[1]:
        return median
    factor *= (1.5 * _RADII[0] if radius < _RADII[0] else 0.7 * _RADII[1]) / radius
    factor = min(factor, max(_FIRST_SIDE / max(video.size), 1), LARGEST_SIDE / max(video.size))
    return _median(video.samples, scaled(video.size, factor))
