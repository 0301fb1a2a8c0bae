"""Primitives and their algebra (Definitions 1, 3 and 5).

`a + b` is parallel composition, `a >> b` sequential composition, and `a <= b` the abstraction
order. Types are checked on composing, before anything is traced.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from hcrl.core.errors import InputError
from hcrl.dcnet.types import Sum, Type, is_subtype

LAYERS = ("physical", "functional", "event", "rule")
Slots = Mapping[str, Type]
Values = Mapping[str, Any]


class Outcome(NamedTuple):
    """Outputs, already scaled by the activation, and their variance."""

    outputs: Values
    activation: jax.Array
    uncertainty: jax.Array


@dataclass(frozen=True, eq=False)
class Primitive:
    """Typed slots and four pure functions. `adapter(context, inputs)` feeds the other three.

    `condition` gives the activation, from 0 to 1; `executor` the outputs by slot; and
    `uncertainty` their variance.
    """

    name: str
    layer: str
    inputs: Slots
    outputs: Slots
    adapter: Callable[[Any, Values], Any]
    condition: Callable[[Any], jax.Array]
    executor: Callable[[Any], Values]
    uncertainty: Callable[[Any], jax.Array]

    def __post_init__(self) -> None:
        check_layer(self.name, self.layer)

    @jax.default_matmul_precision("highest")
    def __call__(self, context: Any, inputs: Values) -> Outcome:
        if missing := self.inputs.keys() - inputs.keys():
            raise InputError(f"{self.name} needs a value for its slot {min(missing)!r}.")
        adapted = self.adapter(context, {slot: inputs[slot] for slot in self.inputs})
        activation = self.condition(adapted)
        outputs = jax.tree.map(lambda value: activation * value, self.executor(adapted))
        return Outcome(outputs, activation, self.uncertainty(adapted))

    def __add__(self, other: "Primitive") -> "Primitive":
        """Both act on the same inputs, and outputs of one name add up."""
        shared = self.inputs.keys() & other.inputs.keys()
        inputs = {**self.inputs, **other.inputs}
        inputs |= {slot: _narrower(self, other, slot) for slot in shared}
        outputs = {**self.outputs, **other.outputs}
        for slot in self.outputs.keys() & other.outputs.keys():
            outputs[slot] = _either(self.outputs[slot], other.outputs[slot])

        def run(context: Any, values: Values) -> Outcome:
            first, second = self(context, values), other(context, values)
            total = {**first.outputs, **second.outputs}
            for slot in first.outputs.keys() & second.outputs.keys():
                total[slot] = jax.tree.map(jnp.add, first.outputs[slot], second.outputs[slot])
            return Outcome(total, *map(jnp.maximum, first[1:], second[1:]))

        return _composite(self, "+", other, inputs, outputs, run)

    def __rshift__(self, other: "Primitive") -> "Primitive":
        """`other` acts on this one's outputs (Theorem III.1, with the subtyping set right)."""
        wiring = {slot: _feeder(self, other, slot) for slot in other.inputs}

        def run(context: Any, values: Values) -> Outcome:
            first = self(context, values)
            second = other(context, {slot: first.outputs[fed] for slot, fed in wiring.items()})
            activation = first.activation * second.activation
            return Outcome(second.outputs, activation, first.uncertainty + second.uncertainty)

        return _composite(self, ">>", other, self.inputs, other.outputs, run)

    def __le__(self, other: "Primitive") -> bool:
        """Whether `other` may stand for this one: it is of a higher layer, with the same slots."""
        is_higher = LAYERS.index(self.layer) < LAYERS.index(other.layer)
        is_alike = (self.inputs.keys(), self.outputs.keys()) == (
            other.inputs.keys(),
            other.outputs.keys(),
        )
        return self is other or (is_higher and is_alike)


def check_layer(name: str, layer: str) -> None:
    if layer not in LAYERS:
        raise InputError(f"{name} has the layer {layer!r}. Choose from: {', '.join(LAYERS)}.")


def _composite(
    first: Primitive,
    sign: str,
    second: Primitive,
    inputs: Slots,
    outputs: Slots,
    run: Callable[[Any, Values], Outcome],
) -> Primitive:
    return _Composite(
        f"({first.name} {sign} {second.name})",
        max(first.layer, second.layer, key=LAYERS.index),
        inputs,
        outputs,
        adapter=run,
        condition=lambda outcome: outcome.activation,
        executor=lambda outcome: outcome.outputs,
        uncertainty=lambda outcome: outcome.uncertainty,
    )


class _Composite(Primitive):
    """Its parts have scaled their outputs by their own activations already."""

    def __call__(self, context: Any, inputs: Values) -> Outcome:
        return self.adapter(context, inputs)


def _narrower(first: Primitive, second: Primitive, slot: str) -> Type:
    """What both accept in a slot that they share."""
    ours, theirs = first.inputs[slot], second.inputs[slot]
    common = [each for each in _options(ours) if is_subtype(each, theirs)]
    common += [e for e in _options(theirs) if is_subtype(e, ours) and e not in common]
    if not common:
        raise InputError(
            f"No value fits both {first.name}.{slot}: {ours} and {second.name}.{slot}: {theirs}."
        )
    return common[0] if len(common) == 1 else Sum(tuple(common))


def _either(first: Type, second: Type) -> Type:
    options = tuple(dict.fromkeys((*_options(first), *_options(second))))
    return options[0] if len(options) == 1 else Sum(options)


def _options(kind: Type) -> tuple[Type, ...]:
    return kind.options if isinstance(kind, Sum) else (kind,)


def _feeder(first: Primitive, second: Primitive, slot: str) -> str:
    """The output that feeds an input: the one of its name, or else the only one that fits."""
    wanted = second.inputs[slot]
    offered = [slot] if slot in first.outputs else list(first.outputs)
    fitting = [name for name in offered if is_subtype(first.outputs[name], wanted)]
    if len(fitting) != 1:
        shown = " or ".join(f"{first.name}.{name}: {first.outputs[name]}" for name in offered)
        verb = "could each" if fitting else "cannot"
        raise InputError(f"{shown or first.name} {verb} feed {second.name}.{slot}: {wanted}.")
    return fitting[0]
