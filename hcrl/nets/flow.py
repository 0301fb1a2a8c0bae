"""The normalising flow of a level: layers of ActNorm, affine autoregression and linear mixing."""

from typing import Any

import distrax
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from hcrl.nets.bijectors import EXACT, ActNorm, AffineAutoregressive, BlockLinear, random_rotation
from hcrl.nets.made import LARGE, as_columns

FlowParams = dict[str, Any]


def _layer(params: FlowParams, together: Array, dtype: DTypeLike) -> distrax.Chain:
    return distrax.Chain(
        [
            BlockLinear(params["linear"], together),
            AffineAutoregressive(params["affine"], together, dtype),
            ActNorm(params["norm"]),
        ]
    )


class BlockFlow(distrax.Bijector):
    """One flow per block (HERCULES, Eq. 3), as a single flow with a block-diagonal Jacobian.

    The layers' parameters are stacked on a leading axis, so that a small flow compiles one layer.
    """

    def __init__(
        self,
        params: FlowParams,
        together: Bool[Array, "latent latent"],
        dtype: DTypeLike = jnp.float32,
    ) -> None:
        super().__init__(event_ndims_in=1)
        self.params, self.together, self.dtype = params, together, dtype

    @staticmethod
    def init(
        key: Array,
        x: Float[Array, "row latent"],
        together: Bool[Array, "latent latent"],
        *,
        layers: int,
        units: int,
        gain: float,
    ) -> FlowParams:
        """Make the layers in turn, so that each ActNorm standardises what reaches it from `x`."""

        def add_layer(x: Array, key: Array) -> tuple[Array, FlowParams]:
            affine_key, linear_key = jax.random.split(key)
            params = {
                "norm": ActNorm.init(x),
                "affine": AffineAutoregressive.init(affine_key, together, units, gain),
                "linear": BlockLinear.init(random_rotation(linear_key, together)),
            }
            return _layer(params, together, jnp.float32).forward(x), params

        return jax.lax.scan(add_layer, x, jax.random.split(key, layers))[1]

    @staticmethod
    def turn(params: FlowParams, matrix: Float[Array, "latent latent"]) -> FlowParams:
        """Make the flow's output `output @ matrix`, through its last linear layer."""
        # L and U stay 0 outside the blocks, where they get no gradient, and so need no mask here.
        old = BlockLinear(
            jax.tree.map(lambda all_: all_[-1], params["linear"]), jnp.ones_like(matrix)
        )
        last = BlockLinear.init(jnp.matmul(old.matrix, matrix, precision=EXACT))
        linear = jax.tree.map(lambda all_, new: all_.at[-1].set(new), params["linear"], last)
        return {**params, "linear": linear}

    def forward_and_log_det(self, x: Array) -> tuple[Array, Array]:
        """The chain of `_layer`s, with examples along the last axis as a MADE takes them."""

        def fixed(params: FlowParams) -> tuple[tuple[Array, ...], Array]:
            norm, linear = ActNorm(params["norm"]), BlockLinear(params["linear"], self.together)
            parts = norm.shift[:, None], jnp.exp(norm.log_scale)[:, None], linear.matrix.T
            return parts, norm.log_scale.sum() + linear.log_det

        def apply(z: Array, layer: tuple) -> tuple[Array, Array]:
            (offset, scale, matrix), affine = layer
            z = (z + offset) * scale
            shift, log_scale = AffineAutoregressive(affine, self.together, self.dtype).of_columns(z)
            mixed = jnp.matmul(matrix, (z + shift) * jnp.exp(log_scale), precision=EXACT)
            return mixed, log_scale.sum(0)

        parts, constant = jax.vmap(fixed)(self.params)
        layers = parts, self.params["affine"]
        unroll = self.params["affine"]["hidden"].shape[-1] >= LARGE
        y, log_dets = jax.lax.scan(apply, as_columns(x), layers, unroll=unroll)
        return y.T.reshape(x.shape), (log_dets.sum(0) + constant.sum()).reshape(x.shape[:-1])

    def inverse_and_log_det(self, y: Array) -> tuple[Array, Array]:
        def undo(y: Array, params: FlowParams) -> tuple[Array, Array]:
            return _layer(params, self.together, self.dtype).inverse_and_log_det(y)

        x, log_dets = jax.lax.scan(undo, y, self.params, reverse=True)
        return x, log_dets.sum(0)
