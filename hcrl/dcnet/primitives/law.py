"""A law: what a primitive of the library is before it is trained."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hcrl.core.errors import InputError
from hcrl.data.names import listed
from hcrl.dcnet.primitives.algebra import check_layer
from hcrl.dcnet.primitives.vocabulary import CUES, DIRECTIONS, FACTS, TRAITS
from hcrl.dcnet.types import EVENT, PHYS, RULE, STATE, Sum, Tensor, Type

Direction = str | Callable[[Any], Any]

# What each layer takes and gives. A rule never hears from physics directly.
_TAKES = {
    "physical": (PHYS,),
    "functional": (PHYS, STATE, RULE),
    "event": (PHYS, STATE, EVENT),
    "rule": (STATE, EVENT, RULE),
}
_GIVES = {"physical": PHYS, "functional": STATE, "event": EVENT, "rule": RULE}


@dataclass(frozen=True)
class Law:
    """A primitive moves its target along `directions`, by gains that it learns, when it fires.

    Attributes:
        directions: each with its first gain, or with one for positions and one for the rest. A
            direction is a name, or a function from a `Pair` to a vector in space.
        needs: facts about the pair, and traits of the data, without which it never fires. With
            "alone" it acts on an entity by itself, and otherwise from one on another.
        gives: facts that its firing brings about, for the symbolic channel.
        cue: a margin along which the log-odds of firing rise at first, from `logit`.
        exclusive: a group of laws, of which at most one fires from one source in a step.
        certain: it fires whenever its needs hold, with its first gains.
        signed: its gains keep the signs that they start with.
    """

    name: str
    layer: str
    directions: Mapping[Direction, float | Sequence[float]]
    needs: Sequence[str] = ()
    gives: Sequence[str] = ()
    cue: str = "none"
    logit: float = -3.0
    exclusive: str = ""
    certain: bool = False
    signed: bool = False

    def __post_init__(self) -> None:
        check_layer(self.name, self.layer)
        if not self.directions:
            raise InputError(f"{self.name} has no direction. Give it at least one.")
        named = [each for each in self.directions if isinstance(each, str)]
        for what, words, known in (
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
    def takes(self) -> Type:
        return Sum(tuple(Tensor(base, (None,)) for base in _TAKES[self.layer]))

    @property
    def returns(self) -> Type:
        return Tensor(_GIVES[self.layer], (None,))
