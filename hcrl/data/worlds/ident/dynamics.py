"""The factors of Temporal Causal3DIdent, and how each moves halfway to a goal that others set."""

from dataclasses import dataclass
from numbers import Real

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, Bool, Float

from hcrl.core.errors import InputError
from hcrl.data.worlds.ident.meshes import SHAPES
from hcrl.data.worlds.process import impose

NAMES = ("x", "y", "z", "alpha", "beta", "rot_s", "hue_o", "hue_s", "hue_b", "shape")
_KINDS = ("continuous",) * 3 + ("circular",) * 6 + ("categorical",)
_PARENTS = {
    "x": ("beta",),
    "y": ("alpha",),
    "z": ("alpha",),
    "alpha": ("hue_b",),
    "beta": ("hue_o",),
    "rot_s": ("x", "y"),
    "hue_s": ("hue_b",),
}
REACH, TURN = 2.0, 2 * np.pi
POSITION_NOISE, ANGLE_NOISE, SHAPE_CHANGE = 0.1, 0.15, 0.05
# A soft intervention multiplies a factor's noise, or the shape's chance to change, by this.
SOFT = 5.0


@jax.tree_util.register_static
@dataclass(frozen=True)
class Dynamics:
    """`shapes` adds the tenth factor, which then steers the object's hue. Noise is uniform."""

    shapes: bool
    soft: bool

    @property
    def names(self) -> tuple[str, ...]:
        return NAMES[: 9 + self.shapes]

    @property
    def kinds(self) -> tuple[str, ...]:
        return _KINDS[: len(self.names)]

    @property
    def graph(self) -> Bool[np.ndarray, "parent child"]:
        parents = _PARENTS | ({"hue_o": ("hue_s", "hue_b", "shape")} if self.shapes else {})
        return np.array([[a in (b, *parents.get(b, ())) for b in self.names] for a in self.names])

    def noise(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return rng.random((rows, len(self.names)), np.float32).clip(1e-6, 1 - 1e-6)

    def start(self, noise: Float[Array, "... factor"]) -> Float[Array, "... factor"]:
        """Each factor uniform over its range."""
        positions, angles, shape = jnp.split(noise, [3, 9], axis=-1)
        parts = REACH * (2 * positions - 1), TURN * angles, jnp.floor(len(SHAPES) * shape)
        return jnp.concatenate(parts, -1)

    def step(
        self,
        state: Float[Array, " factor"],
        targets: Bool[Array, " factor"],
        noise: Float[Array, " factor"],
        forced: Float[Array, " factor"] | float = np.nan,
    ) -> Float[Array, " factor"]:
        goals, widen = self._goals(state), jnp.where(targets & self.soft, SOFT, 1.0)
        mean, scale = (state[:3] + goals[:3]) / 2, POSITION_NOISE * widen[:3]
        # Inverting the truncated normal is redrawing until the position is within reach.
        low, high = ndtr((-REACH - mean) / scale), ndtr((REACH - mean) / scale)
        positions = (mean + scale * ndtri(low + noise[:3] * (high - low))).clip(-REACH, REACH)
        arc = (goals[3:] - state[3:9] + np.pi) % TURN - np.pi
        angles = (state[3:9] + arc / 2 + ANGLE_NOISE * widen[3:9] * ndtri(noise[3:9])) % TURN
        draw = noise[9:] / (SHAPE_CHANGE * widen[9:])
        shape = jnp.where(draw < 1, jnp.floor(len(SHAPES) * draw), state[9:])
        natural = jnp.concatenate([positions, angles, shape])
        is_redrawn = targets & jnp.logical_not(self.soft)
        return impose(forced, jnp.where(is_redrawn, self.start(noise), natural))

    def check(self, name: str, value: object) -> None:
        """Refuse a value that the factor cannot take."""
        kind, number = self.kinds[self.names.index(name)], isinstance(value, Real) and float(value)
        fits, wanted = {
            "continuous": (abs(number) <= REACH, "a number within ±2"),
            "circular": (0 <= number <= TURN, "an angle from 0 to 2π"),
            "categorical": (number in range(len(SHAPES)), "a whole number from 0 to 6"),
        }[kind]
        if not (isinstance(value, Real) and fits):
            raise InputError(f"Cannot set {name} to {value!r}. Use {wanted}.")

    def _goals(self, state: Float[Array, " factor"]) -> Float[Array, " 9"]:
        x, y, _, alpha, beta, _, hue_o, hue_s, hue_b = state[:9]
        wanted = hue_o
        if self.shapes:
            mean = jnp.angle(jnp.exp(1j * hue_s) + jnp.exp(1j * hue_b))
            fifth = TURN / 5
            by_shape = jnp.array([0, fifth, mean, 2 * fifth, mean + np.pi, 3 * fifth, 4 * fifth])
            wanted = by_shape[state[9].astype(int)]
        place = 1.5 * jnp.sin(beta), 1.5 * jnp.sin(alpha), 1.5 * jnp.cos(alpha)
        return jnp.array([*place, hue_b, hue_o, jnp.arctan2(x, y), wanted, TURN - hue_b, hue_b])
