"""A causal primitive, and its algebra (Definitions 1, 3 and 5).

`a + b` is parallel composition, `a >> b` sequential composition, and `a <= b` the abstraction
order. Types are checked on composing, before anything is traced.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Setting
from hcrl.data.names import listed
from hcrl.dcnet.layers import Params
from hcrl.dcnet.primitives.pair import Pair
from hcrl.dcnet.primitives.vocabulary import CUES, DIRECTIONS, FACTS, TRAITS
from hcrl.dcnet.scenes.encoding import Entity
from hcrl.dcnet.types import EVENT, PHYS, RULE, STATE, Sum, Tensor, Type, is_subtype, join, meet

Direction = str | Callable[[Pair], Array]
PairFunction = Callable[[Params, Pair, ConfigDict], Array]

# What each layer takes and gives. A rule never hears from physics directly.
_TYPES = {
    "physical": ((PHYS,), PHYS),
    "functional": ((PHYS, STATE, RULE), STATE),
    "event": ((PHYS, STATE, EVENT), EVENT),
    "rule": ((STATE, EVENT, RULE), RULE),
}
LAYERS = tuple(_TYPES)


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


class Outcome(NamedTuple):
    """What calling a trained primitive gives: its effect times its activation, and a variance."""

    outputs: dict[str, Array]
    activation: Array
    uncertainty: Array


@dataclass(frozen=True, eq=False)
class Primitive:
    """A typed mechanism: when its condition holds, a source has an effect on a target.

    Networks learn the condition, the gains along `directions`, and the uncertainty. A `condition`
    or an `effect` of your own takes their place, and its parameters are trained with the rest.
    Values are in the model's units, in which a typical step has length 1.

    Attributes:
        name: identifies it in a run, in explanations and in `disable NAME`.
        layer: "physical", "functional", "event" or "rule".
        directions: each with its first gain, or with one for positions and one for the rest. A
            direction is a name, or a function from a `Pair` to a vector in space.
        needs: facts about the pair, and traits of the data, without which it never fires. With
            "alone" it acts on an entity by itself, and otherwise from one on another.
        gives: facts that its firing brings about, for the symbolic channel.
        cue: a margin along which the logit of firing rises at first, from `logit`.
        exclusive: a group of primitives, of which at most one fires from a source in a step.
        certain: it fires whenever its needs hold, with its first gains.
        signed: its gains keep the signs that they start with.
        takes, returns: the types of its input and output, by default those of its layer.
        settings: its own, which a user sets as `NAME.KEY`.
        init: (key, pair, settings) -> its own parameters, a dict of arrays that may be nested.
        condition: (params, pair, settings) -> the logit of firing.
        effect: (params, pair, settings) -> the change of the target, in place of `directions`.
            `pair.in_space` makes one from a vector, and `pair.incoming` is that of `a` in `a >> b`.
        operator, parts: how `+` or `>>` composed it, and of what.
        params, trained: its own parameters and its response, once it is taken from a run.

    Example:
        >>> pull = Primitive("pull", "physical", {"stretch": 1.0})
        >>> cap = Primitive("cap", "physical", effect=lambda _, pair, __: jnp.tanh(pair.incoming))
        >>> run = hcrl.fit_dynamics("springs.csv", laws=[(pull >> cap).named("spring")])
    """

    name: str
    layer: str
    directions: Mapping[Direction, float | Sequence[float]] = field(default_factory=dict)
    needs: Sequence[str] = ()
    gives: Sequence[str] = ()
    cue: str = "none"
    logit: float = -3.0
    exclusive: str = ""
    certain: bool = False
    signed: bool = False
    _: KW_ONLY
    takes: Type | None = None
    returns: Type | None = None
    settings: Mapping[str, Setting] = field(default_factory=dict)
    init: Callable[[Array, Pair, ConfigDict], Params] | None = None
    condition: PairFunction | None = None
    effect: PairFunction | None = None
    operator: str = ""
    parts: tuple["Primitive", ...] = ()
    params: Params = field(default_factory=dict, repr=False)
    trained: Callable[[Entity, Array], Response] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not self.parts and bool(self.directions) == bool(self.effect):
            raise InputError(f"{self.name} needs either directions or an effect. Give it one.")
        if self.certain and self.condition:
            raise InputError(f"{self.name} is certain, and has a condition. Leave one out.")
        named = [each for each in self.directions if isinstance(each, str)]
        for what, words, known in (
            ("layer", [self.layer], LAYERS),
            ("direction", named, tuple(DIRECTIONS)),
            ("fact", (*self.needs, *self.gives), (*FACTS, *TRAITS)),
            ("cue", [self.cue], tuple(CUES)),
        ):
            if unknown := [word for word in words if word not in known]:
                raise InputError(
                    f"{self.name} names the {what} {unknown[0]!r}. "
                    f"Choose from: {listed(known, 60)}."
                )

    @property
    def input_type(self) -> Type:
        return self.takes or Sum(tuple(Tensor(base, (None,)) for base in _TYPES[self.layer][0]))

    @property
    def output_type(self) -> Type:
        return self.returns or Tensor(_TYPES[self.layer][1], (None,))

    @property
    def inputs(self) -> dict[str, Type]:
        """Its one slot, "effect": a change of the target's changing values."""
        return {"effect": self.input_type}

    @property
    def outputs(self) -> dict[str, Type]:
        return {"effect": self.output_type}

    @property
    def is_alone(self) -> bool:
        """Whether it acts on an entity by itself, and not from another."""
        return "alone" in self.needs

    @property
    def leaves(self) -> tuple["Primitive", ...]:
        """The uncomposed primitives that it is made of, from left to right."""
        return tuple(leaf for part in self.parts for leaf in part.leaves) or (self,)

    @property
    def functions(self) -> tuple[Callable[..., object], ...]:
        """The user's code in it, apart from that in its parts."""
        return tuple(filter(callable, (*self.directions, self.init, self.condition, self.effect)))

    def named(self, name: str) -> "Primitive":
        """The same primitive under another name."""
        return replace(self, name=name)

    def __add__(self, other: "Primitive") -> "Primitive":
        """Both act on the same input, and their effects add up."""
        if (takes := meet(self.input_type, other.input_type)) is None:
            raise InputError(
                f"No value fits both {self.name}.effect: {self.input_type} and "
                f"{other.name}.effect: {other.input_type}."
            )
        return self._composed("+", other, takes, join(self.output_type, other.output_type))

    def __rshift__(self, other: "Primitive") -> "Primitive":
        """`other` acts on this one's output (Theorem III.1, with the subtyping set right)."""
        if not is_subtype(self.output_type, other.input_type):
            raise InputError(
                f"{self.name}.effect: {self.output_type} cannot feed "
                f"{other.name}.effect: {other.input_type}."
            )
        return self._composed(">>", other, self.input_type, other.output_type)

    def __le__(self, other: "Primitive") -> bool:
        """Whether `other` may stand for this one, being itself or of a higher layer."""
        return self is other or LAYERS.index(self.layer) < LAYERS.index(other.layer)

    def _composed(
        self, operator: str, other: "Primitive", takes: Type, returns: Type
    ) -> "Primitive":
        return Primitive(
            f"({self.name} {operator} {other.name})",
            max(self.layer, other.layer, key=LAYERS.index),
            needs=("alone",) if self.is_alone and other.is_alone else (),
            certain=self.certain and other.certain,
            takes=takes,
            returns=returns,
            operator=operator,
            parts=(self, other),
        )

    def first_params(self, key: Array, pair: Pair, config: ConfigDict) -> Params:
        """What its `init` gives, as arrays that a run can store."""
        params = self.init(key, pair, self._section(config)) if self.init else {}
        flat = flatten_dict(dict(params)) if isinstance(params, Mapping) else None
        names = [name for path in flat or () for name in path]
        if flat is None or not all(isinstance(name, str) and "/" not in name for name in names):
            raise InputError(
                f"The init of {self.name} must return a dict of arrays, whose keys are text "
                "without '/'. Return, for example, {'gain': 1.0}."
            )
        return unflatten_dict({path: jnp.asarray(each, jnp.float32) for path, each in flat.items()})

    def own_terms(self, params: Params, pair: Pair, config: ConfigDict) -> dict[str, Array]:
        """The values of those of "condition" and "effect" that it has."""
        terms = {}
        for name, function, shape, remedy in (
            ("condition", self.condition, (), "Return one logit"),
            ("effect", self.effect, (pair.schema.changing,), "Return pair.in_space(vector)"),
        ):
            if function:
                value = function(params, pair, self._section(config))
                terms[name] = jnp.asarray(value, jnp.float32)
                if terms[name].shape != shape:
                    raise InputError(
                        f"The {name} of {self.name} has shape {terms[name].shape}, and must have "
                        f"{shape}. {remedy}."
                    )
        return terms

    def _section(self, config: ConfigDict) -> ConfigDict:
        return config[self.name] if self.settings else ConfigDict()

    def respond(self, context: Entity, incoming: Array) -> Response:
        """What it does once trained. Training differentiates this, and calling it evaluates it."""
        if self.parts:
            first = self.parts[0].respond(context, incoming)
            if self.operator == "+":
                return in_parallel(first, self.parts[1].respond(context, incoming))
            return in_sequence(first, self.parts[1].respond(context, first.output))
        if self.trained is None:
            raise InputError(
                f"{self.name} is not trained. Give it to fit_dynamics, and take it from that run "
                "with dcnet.primitive(run, name)."
            )
        return self.trained(context, incoming)

    @jax.default_matmul_precision("highest")
    def __call__(self, context: Entity, inputs: Mapping[str, Array]) -> Outcome:
        """Apply a trained primitive to one pair of entities.

        Args:
            context: what `dcnet.context` returned.
            inputs: under "effect", a change [changing value] that the target undergoes first.

        Returns:
            Its effect times its activation, under "effect" in `outputs`; the `activation`; and
            the effect's variance, as `uncertainty`.

        Example:
            >>> dcnet.primitive(run, "spring")(context, {"effect": jnp.zeros(4)}).activation
        """
        if "effect" not in inputs:
            raise InputError(f"{self.name} needs a value for its slot 'effect'.")
        response = self.respond(context, inputs["effect"])
        activation = jax.nn.sigmoid(response.logit)
        return Outcome({"effect": response.output}, activation, response.variance)


Law = Primitive  # The manual's word for one that is written as directions and gains.
