import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from hcrl import InputError
from hcrl.dcnet import Primitive
from hcrl.dcnet.primitives.primitive import LAYERS, Response
from hcrl.dcnet.types import (
    EVENT,
    PHYS,
    RULE,
    STATE,
    Base,
    Function,
    Product,
    Sum,
    Tensor,
    is_subtype,
)

FORCE = Base("Force", PHYS)
quick = settings(derandomize=True, max_examples=40, deadline=None)
types = st.recursive(
    st.sampled_from([PHYS, STATE, EVENT, RULE, FORCE]),
    lambda inner: (
        st.builds(Tensor, inner, st.sampled_from([(2,), (3,), (None,)]))
        | st.builds(Function, inner, inner)
        | st.builds(Product, st.tuples(inner, inner))
        | st.builds(Sum, st.tuples(inner, inner))
    ),
    max_leaves=4,
)


def affine(slope, shift, layer="physical", takes=PHYS, gives=PHYS, name="affine"):
    """As if trained: it fires with the logit x + shift, and has the effect slope x + shift."""

    def respond(context, incoming):
        x = incoming + context
        move, logit = slope * x + shift, x + shift
        return Response(logit, move, jnp.ones(()), jax.nn.sigmoid(logit) * move, slope**2)

    return Primitive(name, layer, {"normal": 1}, takes=takes, returns=gives, trained=respond)


numbers = st.floats(-2, 2)
primitives = st.builds(affine, numbers, numbers, st.sampled_from(LAYERS))


def assert_same(first, second, x):
    chex.assert_trees_all_close(first(0.5, {"effect": x}), second(0.5, {"effect": x}), atol=1e-5)
    assert first.layer == second.layer


@quick
@given(types, types, types)
def test_subtyping_is_reflexive_and_transitive_and_a_sum_is_an_upper_bound(a, b, c):
    assert is_subtype(a, a)
    assert is_subtype(a, Sum((b, a)))
    assert is_subtype(a, Sum((c, Sum((b, a)))))
    assert is_subtype(a, c) or not (is_subtype(a, b) and is_subtype(b, c))
    assert is_subtype(Function(Sum((a, b)), a), Function(a, Sum((a, c))))


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        (FORCE, PHYS),
        (Tensor(FORCE, (3,)), Tensor(PHYS, (None,))),
        (Function(PHYS, FORCE), Function(FORCE, PHYS)),
        (Product((FORCE, RULE)), Product((PHYS, RULE))),
        (EVENT, Sum((EVENT, RULE))),
    ],
)
def test_strict_subtypes(narrow, wide):
    assert is_subtype(narrow, wide)
    assert not is_subtype(wide, narrow)


@quick
@given(primitives, primitives, primitives, numbers)
def test_the_axioms_of_composition(a, b, c, x):
    assert_same(a + b, b + a, x)
    assert_same((a + b) + c, a + (b + c), x)
    assert_same((a >> b) >> c, a >> (b >> c), x)
    assert_same(a >> (b + c), (a >> b) + (a >> c), x)


@quick
@given(primitives, primitives, primitives)
def test_abstraction_is_a_partial_order(a, b, c):
    assert a <= a
    assert a is b or not (a <= b and b <= a)
    assert a <= c or not (a <= b <= c)
    assert affine(1, 0, "physical") <= affine(1, 0, "rule")


def test_composition_has_its_closed_form_under_jit_and_vmap():
    def gated(slope, shift, x):
        return (slope * x + shift) / (1 + np.exp(-x - shift))

    x = np.linspace(-1, 1, 5, dtype=np.float32)
    composite = affine(2, 1) >> (affine(-1, 0) + affine(3, -1))
    found = jax.jit(jax.vmap(lambda x: composite(0.0, {"effect": x})))(jnp.asarray(x))
    inner = gated(2, 1, x)
    np.testing.assert_allclose(
        found.outputs["effect"], gated(-1, 0, inner) + gated(3, -1, inner), atol=1e-5
    )
    np.testing.assert_allclose(found.uncertainty, 4 + 9)


def test_an_ill_typed_composition_fails_at_once_and_names_both_slots():
    kick, norm = affine(1, 0, gives=FORCE, name="kick"), affine(1, 0, takes=RULE, name="norm")
    assert (kick >> affine(1, 0)).outputs == {"effect": PHYS}
    with pytest.raises(InputError, match=r"kick\.effect: Force cannot feed norm\.effect: Rule"):
        kick >> norm
    with pytest.raises(InputError, match=r"kick\.effect: Phys and norm\.effect: Rule"):
        kick + norm
    with pytest.raises(InputError, match="Phys cannot feed"):
        affine(1, 0) >> affine(1, 0, takes=FORCE)
