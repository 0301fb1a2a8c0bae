"""How the responses of two primitives combine into that of their composition (Definition 3)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

Array = jax.Array


class Response(NamedTuple):
    """What a primitive does to one target. All but `logit` are [changing value].

    Attributes:
        logit: of firing. Its sigmoid is the activation.
        move, chance: if it fires, it makes that move with that chance, which is 1 but on counts.
        output: what it passes on: its effect, scaled by the activation.
        variance: of the effect.
    """

    logit: Array
    move: Array
    chance: Array
    output: Array
    variance: Array


def in_parallel(first: Response, second: Response) -> Response:
    """It fires as the likelier part does, and the other adds its move in proportion."""
    logit = jnp.maximum(first.logit, second.logit)

    def share(part: Response) -> Array:
        ratio = jnp.exp(jax.nn.log_sigmoid(part.logit) - jax.nn.log_sigmoid(logit))
        return ratio * part.chance * part.move

    return Response(
        logit=logit,
        move=share(first) + share(second),
        chance=jnp.ones_like(first.chance),
        output=first.output + second.output,
        variance=jnp.maximum(first.variance, second.variance),
    )


def in_sequence(first: Response, second: Response) -> Response:
    """`second` has seen the output of `first`. It fires if both do: activations multiply."""
    against = jnp.stack([-first.logit, -second.logit, -first.logit - second.logit])
    logit = -jax.nn.logsumexp(against)
    return second._replace(logit=logit, variance=first.variance + second.variance)
