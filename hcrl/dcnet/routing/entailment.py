"""A NeuroSAT-style network that decides entailment: premises with a negated goal have no model."""

from functools import cache
from importlib.resources import files

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jaxtyping import Array, Float

from hcrl.dcnet.layers import Params, Rng, init_mlp, mlp, normal
from hcrl.training.devices import exact_jit

WIDTH, ROUNDS = 16, 8
WEIGHTS = "entailment.npz"
Formula = Float[Array, "clause 2 variable"]


def init_solver(rng: Rng) -> Params:
    return {
        "start": normal(rng, (WIDTH,)),
        "clause": init_mlp(rng, (WIDTH, 2 * WIDTH, WIDTH)),
        "literal": init_mlp(rng, (3 * WIDTH, 2 * WIDTH, WIDTH)),
        "vote": init_mlp(rng, (WIDTH, WIDTH, 1)),
    }


def contradiction(params: Params, formula: Formula) -> Array:
    """The logit that a formula has no model. `formula[c, 1, v]` marks "not v" in clause c.

    Literals and clauses pass messages, so neither their order nor a variable's sign matters.
    Empty clauses are padding.
    """
    holds = formula.reshape(len(formula), -1)

    def one_round(literals: Array, _: None) -> tuple[Array, None]:
        heard = holds.T @ jax.nn.relu(mlp(params["clause"], holds @ literals))
        negated = jnp.roll(literals, len(literals) // 2, axis=0)
        inputs = jnp.concatenate([literals, negated, jnp.tanh(heard)], -1)
        return jax.nn.standardize(literals + mlp(params["literal"], inputs)), None

    start = jnp.tile(params["start"], (holds.shape[1], 1))
    literals, _ = jax.lax.scan(one_round, start, length=ROUNDS)
    return jnp.where(holds.any(0), mlp(params["vote"], literals)[:, 0], -30).max()


_contradictions = exact_jit(jax.vmap(contradiction, (None, 0)))


@cache
def trained_solver() -> Params:
    """`python -m experiments.entailment` trains these weights."""
    with (files(__package__) / WEIGHTS).open("rb") as file, np.load(file) as archive:
        return unflatten_dict(dict(archive), sep="/")


def entails(formulas: np.ndarray) -> np.ndarray:
    """For formulas [..., clause, 2, variable], the probability that each has no model."""
    flat = formulas.reshape(-1, *formulas.shape[-3:]).astype(np.float32)
    logits = _contradictions(trained_solver(), flat)
    return np.asarray(jax.nn.sigmoid(logits)).reshape(formulas.shape[:-3])
