"""A pinhole camera above the plane of motion.

Pixels count from the picture's centre, in typical apparent radii, so that the plane is as large as
its picture there. `slope` is how fast things grow across the picture, for each of its longer sides.
"""

from typing import Any, NamedTuple

import numpy as np

NAMES = "slope_x", "slope_y", "focal", "solid"


class Camera(NamedTuple):
    """`focal` is the log of the focal length in `side`s. `solid` is 1 for balls, 0 for discs."""

    side: float
    slope_x: Any
    slope_y: Any
    focal: Any
    solid: Any

    @property
    def distance(self) -> Any:
        return self.side * np.exp(self.focal)

    @property
    def axes(self) -> np.ndarray:
        """Rows: the plane's two axes and its normal, in the camera's right, down and ahead."""
        a, b = (each * np.exp(self.focal) for each in (self.slope_x, self.slope_y))
        rows = np.array([[1, 0, -a], [-a * b, 1 + a * a, -b], [a, b, 1]])
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def pixels(self, place: np.ndarray, log_size: Any) -> np.ndarray:
        """A larger solid has its centre higher up."""
        depth = self.solid * -np.expm1(log_size)
        x, y, z = (a * place.real + b * place.imag + c * depth for a, b, c in self.axes.T)
        return (x + 1j * y) * np.maximum(1 + z / self.distance, 0.02) ** -1

    def nearness(self, pixel: np.ndarray) -> np.ndarray:
        growth = (self.slope_x * pixel.real + self.slope_y * pixel.imag) / self.side
        return np.maximum(1 + growth, 0.05)

    def magnification(self, pixel: np.ndarray) -> np.ndarray:
        """[..., 2]: about how long a short step along each axis of the plane looks."""
        near = self.nearness(pixel)
        return np.stack([near * self.axes[0, 0], near**2 * self.axes[1, 1]], -1)

    def places(self, pixel: np.ndarray, log_size: Any) -> np.ndarray:
        """The inverse of `pixels`."""
        axes = self.axes
        depth = 1 - self.solid * np.expm1(log_size) / (self.distance * axes[2, 2])
        depth = depth / self.nearness(pixel)
        point = np.array([pixel.real * depth, pixel.imag * depth, self.distance * (depth - 1)])
        return np.tensordot(axes[0] + 1j * axes[1], point, 1)

    def log_width(self, pixel: np.ndarray, log_size: Any) -> np.ndarray:
        """Half the apparent width. A solid looks wider towards the sides."""
        widening = self.solid / 2 * np.log1p((pixel.real / self.distance) ** 2)
        return log_size + np.log(self.nearness(pixel)) + widening
