"""Invertible layers whose Jacobian is block diagonal, with the blocks given as data.

`together[i, j]` says whether latents i and j may mix. Every layer is a distrax bijector on vectors.
"""

import distrax
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from hcrl.nets.made import Params, as_columns, init_made, made

# Accelerators multiply in reduced precision by default, which would make inverses inexact.
EXACT = jax.lax.Precision.HIGHEST
MAX_LOG_SCALE = 3.0


class ActNorm(distrax.Bijector):
    """(x + shift) * exp(log_scale), with the log-scale clipped straight-through."""

    def __init__(self, params: Params) -> None:
        super().__init__(event_ndims_in=1, is_constant_jacobian=True)
        raw = params["log_scale"]
        clipped = jnp.clip(raw, -MAX_LOG_SCALE, MAX_LOG_SCALE)
        self.log_scale = raw + jax.lax.stop_gradient(clipped - raw)
        self.shift = params["shift"]

    @staticmethod
    def init(x: Float[Array, "row latent"]) -> Params:
        """Start by standardising `x`."""
        return {"shift": -x.mean(0), "log_scale": -jnp.log(x.std(0) + 1e-6)}

    def forward_and_log_det(self, x: Array) -> tuple[Array, Array]:
        y = (x + self.shift) * jnp.exp(self.log_scale)
        return y, jnp.broadcast_to(self.log_scale.sum(), x.shape[:-1])

    def inverse_and_log_det(self, y: Array) -> tuple[Array, Array]:
        x = y * jnp.exp(-self.log_scale) - self.shift
        return x, jnp.broadcast_to(-self.log_scale.sum(), y.shape[:-1])


class BlockLinear(distrax.Bijector):
    """x @ start @ L @ U, where `start` is fixed and L and U begin as the identity.

    One matrix holds L below its diagonal, U above it, and the logarithm of U's diagonal on it.
    """

    def __init__(self, params: Params, together: Bool[Array, "latent latent"]) -> None:
        super().__init__(event_ndims_in=1, is_constant_jacobian=True)
        packed, eye = params["lu"] * together, jnp.eye(len(together))
        start, start_log_det = jax.lax.stop_gradient((params["start"], params["start_log_det"]))
        lower = jnp.tril(packed, -1) + eye
        upper = jnp.triu(packed, 1) + eye * jnp.exp(packed)
        self.matrix = jnp.linalg.multi_dot([start, lower, upper], precision=EXACT)
        self.log_det = start_log_det + jnp.trace(packed)
        self.together = together

    @staticmethod
    def init(start: Float[Array, "latent latent"]) -> Params:
        """Start as the invertible, block-diagonal matrix `start`."""
        _, log_det = jnp.linalg.slogdet(start)
        return {"start": start, "start_log_det": log_det, "lu": jnp.zeros_like(start)}

    def forward_and_log_det(self, x: Array) -> tuple[Array, Array]:
        y = jnp.matmul(x, self.matrix, precision=EXACT)
        return y, jnp.broadcast_to(self.log_det, x.shape[:-1])

    def inverse_and_log_det(self, y: Array) -> tuple[Array, Array]:
        x = jnp.matmul(y, jnp.linalg.inv(self.matrix) * self.together, precision=EXACT)
        return x, jnp.broadcast_to(-self.log_det, y.shape[:-1])


class AffineAutoregressive(distrax.Bijector):
    """(x + t) * exp(s), where a MADE gives t and s from the earlier latents of the block."""

    def __init__(
        self, params: Params, together: Bool[Array, "latent latent"], dtype: DTypeLike = jnp.float32
    ) -> None:
        super().__init__(event_ndims_in=1)
        self.params, self.together, self.dtype = params, together, dtype

    @staticmethod
    def init(key: Array, together: Bool[Array, "latent latent"], units: int, gain: float) -> Params:
        """Start near the identity; exactly there if `gain` is 0."""
        return {**init_made(key, together, units, 2, gain), "bound": jnp.zeros(len(together))}

    def of_columns(self, x: Float[Array, "latent example"]) -> tuple[Array, Array]:
        """The shift and the log-scale, each like `x`."""
        out = made(self.params, x, self.together, self.dtype)
        bound = MAX_LOG_SCALE * jnp.tanh(jnp.exp(self.params["bound"]) / MAX_LOG_SCALE)[:, None]
        return out[:, 0], bound * jnp.tanh(out[:, 1] / jnp.maximum(bound, 1))

    def _shift_and_log_scale(self, x: Array) -> tuple[Array, Array]:
        shift, log_scale = self.of_columns(as_columns(x))
        return shift.T.reshape(x.shape), log_scale.T.reshape(x.shape)

    def forward_and_log_det(self, x: Array) -> tuple[Array, Array]:
        shift, log_scale = self._shift_and_log_scale(x)
        return (x + shift) * jnp.exp(log_scale), log_scale.sum(-1)

    def inverse_and_log_det(self, y: Array) -> tuple[Array, Array]:
        def settle_one_more(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            shift, log_scale = self._shift_and_log_scale(carry[0])
            return y * jnp.exp(-log_scale) - shift, -log_scale.sum(-1)

        start = jnp.zeros_like(y), jnp.zeros_like(y[..., 0])
        return jax.lax.fori_loop(0, y.shape[-1], settle_one_more, start)


def random_rotation(key: Array, together: Bool[Array, "latent latent"]) -> Array:
    """Draw an orthogonal matrix that mixes only the latents of one block."""
    return jnp.linalg.qr(jax.random.normal(key, together.shape) * together)[0] * together
