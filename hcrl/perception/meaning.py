"""What a question means: as data, as a short program, and in plain English."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from hcrl.data.worlds.entities.wording import USUAL_FACTOR
from hcrl.perception.tags import FEATURES, PLACES, SHAPES

# The asks whose answer is about the objects that can be the first of the main clause.
OPEN = ("count", "which", *FEATURES)
_VERBS = {
    "any": "takes part",
    "exist": "is in view",
    "be": "is",
    "hit": "hits",
    "enter": "enters",
    "exit": "leaves the view",
    "move": "moves",
    "start": "starts to move",
    "stop": "stops",
    "acts": "acts on",
    "x": "ends with x",
    "y": "ends with y",
}
_ASKS = {
    "whether": "Is it so that {}",
    "count": "Count each X such that {}",
    "which": "Name each X such that {}",
    **{feature: f"Give the {feature} of X, where {{}}" for feature in FEATURES},
    "times": "Count the times that {}",
    "when": "Give the times at which {}",
    "why": "Give the causes of this: {}",
    "events": "List the events in which {}",
    "order": "Say which comes first: {}",
    "goal": "Bring it about that {}",
}
_MOMENTS = {"begin": "at the start", "end": "at the end", "always": "throughout"}
_BOUNDS = {">": "more than", "<": "less than", "=": "exactly"}


@dataclass(frozen=True)
class Phrase:
    """An object, or a kind of object.

    Attributes:
        traits: what an object must be, from `tags.TRAITS`.
        scope: "one" object, or "any", "all" or "no" objects with those traits.
        name: of the one object, once it is known. The traits are then dropped.
        is_extreme: whether a size, place or speed picks the utmost object, and not a class.
        deed: what the one object does, if the phrase names it by that.
        text, label: the question's words for it, and what the named object looks like.
    """

    traits: tuple[str, ...] = ()
    scope: str = "any"
    name: str = ""
    is_extreme: bool = False
    deed: "Clause | None" = None
    text: str = field(default="", compare=False)
    label: str = field(default="", compare=False)

    @property
    def program(self) -> str:
        return self.name or f"{self.scope.removeprefix('any')}[{' '.join(self.traits)}]"

    @property
    def english(self) -> str:
        if self.name:
            return f"the {self.label}"
        words = [each for each in self.traits if each not in PLACES]
        words += [] if set(words) & set(SHAPES) else ["object"]
        words += [f"at the {each}" for each in self.traits if each in PLACES]
        return " ".join([{"any": "some", "all": "every"}.get(self.scope, self.scope), *words])


ANY = Phrase()


@dataclass(frozen=True)
class Clause:
    """An event or a state.

    Attributes:
        second: the other party, or a second subject if the verb takes none.
        bound: a sign, a number, and what it limits: "times", "first", "second" or "place".
    """

    verb: str
    first: Phrase = ANY
    second: Phrase = ANY
    is_negated: bool = False
    ordinal: str = ""
    moment: str = ""
    bound: tuple[str, float, str] | None = None

    def program(self, is_open: bool = False) -> str:
        parties = [self.first, self.second]
        while len(parties) > is_open and parties[-1] == ANY:
            parties.pop()
        call = f"{self.verb}({','.join(each.program for each in parties)})"
        parts = "not" * self.is_negated, self.ordinal, "" if call == "any()" else call
        bound = f"{self.bound[0]}{self.bound[1]:g}" if self.bound else ""
        return _joined(*parts, self.moment and f"@{self.moment}", bound)

    def english(self, is_open: bool = False) -> str:
        subject, verb = self.first.english, _VERBS[self.verb]
        if is_open:
            subject = "X" if self.first == ANY else f"X, {subject},"
        if self.verb in ("hit", "acts", "be"):
            verb += f" {self.second.english}"
        elif self.second != ANY:
            subject = f"each of {subject} and {self.second.english}"
        if self.bound:
            sign, value, what = self.bound
            unit = {"times": " time(s)", "place": ""}.get(what, " object(s)")
            verb += f"{',' * bool(unit)} {_BOUNDS[sign]} {value:g}{unit}"
        not_ = ("no longer" if self.moment == "end" else "never") * self.is_negated
        not_ = "not yet" if self.is_negated and self.moment == "begin" else not_
        ordinal = self.ordinal and f"(the {self.ordinal} such event)"
        return _joined(subject, not_, verb, _MOMENTS.get(self.moment, ""), ordinal)


@dataclass(frozen=True)
class Change:
    """One of `tags.CHANGES`, to one object. A factor is above 1, or None if none was said."""

    verb: str
    subject: Phrase
    factor: float | None = None

    @property
    def program(self) -> str:
        return f"{self.verb}({self.subject.program}{f',{self.factor:g}' if self.factor else ''})"

    @property
    def english(self) -> str:
        state = {"remove": "removed", "uncharge": "uncharged"}.get(self.verb)
        state = state or f"{self.factor or USUAL_FACTOR:g} times {self.verb}"
        return f"{self.subject.english} is {state}"

    @property
    def do(self) -> str:
        name, factor = self.subject.name, f"{self.factor or USUAL_FACTOR:g}"
        return {
            "remove": f"remove {name}",
            "heavier": f"{name}.mass*={factor}",
            "lighter": f"{name}.mass/={factor}",
            "uncharge": f"{name}.charge=0",
        }[self.verb]


@dataclass(frozen=True)
class Meaning:
    """A question or a goal, in terms of a video's objects.

    Attributes:
        ask: "whether", "count", "times", "which", "colour", "shape", "material", "when", "why",
            "events", "order" or "goal".
        clause: the event or state that is asked about.
        link, other: "before", "after", "during", "because" or "or", and the clause that follows.
        changes: what the question supposes.
        is_future: whether it is about the time after the video's end.
    """

    ask: str
    clause: Clause
    link: str = ""
    other: Clause | None = None
    changes: tuple[Change, ...] = ()
    is_future: bool = False

    @property
    def kind(self) -> str:
        """CLEVRER's name for it: descriptive, explanatory, predictive or counterfactual."""
        if self.changes or self.is_future:
            return "counterfactual" if self.changes else "predictive"
        return "explanatory" if self.ask == "why" or self.link == "because" else "descriptive"

    @property
    def program(self) -> str:
        """Such as "whether hit(object_1,object_2) if remove(object_3)"."""
        return _joined(
            self.ask,
            "next" * self.is_future,
            self.clause.program(self.ask in OPEN),
            self.link,
            self.other.program() if self.other else "",
            "if" * bool(self.changes),
            *(each.program for each in self.changes),
        )

    @property
    def english(self) -> str:
        """The question again, in fixed words."""
        clause, frame = self.clause, _ASKS[self.ask]
        if self.ask in ("why", "events") and clause.is_negated:
            clause = Clause(clause.verb, clause.first, clause.second)
            frame = frame.replace("causes", "non-causes").replace("events", "lost events")
        if self.ask == "order" and clause.ordinal == "last":
            clause = Clause(clause.verb, clause.first, clause.second)
            frame = frame.replace("first", "last")
        link = self.link.replace("during", "when")
        other = self.other.english() if self.other else ""
        text = _joined(clause.english(self.ask in OPEN), link, other)
        text += ", after the video's end" * self.is_future
        if self.changes:
            text += f", if {' and '.join(each.english for each in self.changes)}"
        text = frame.format(text).replace(" in which some object takes part", "")
        return text + ("?" if self.ask == "whether" else ".")

    @property
    def do(self) -> str:
        """The intervention, as `whatif` takes it; "" if there is none."""
        return "; ".join(each.do for each in self.changes)

    @property
    def outcome(self) -> str:
        """The main clause's verb: "moves", "rests", "hits", "acts", "x_above", "y_below", ..."""
        verb, bound = self.clause.verb, self.clause.bound
        if bound and bound[2] == "place":
            return f"{verb}_{'above' if bound[0] == '>' else 'below'}"
        if self.clause.is_negated:
            return "rests" if verb == "move" else f"never {verb.removesuffix('s')}s"
        return f"{verb.removesuffix('s')}s"

    @property
    def entity(self) -> str:
        """The name of the main clause's first object, or ""."""
        return self.clause.first.name

    @property
    def about(self) -> str:
        """The name of the main clause's second object, or ""."""
        return self.clause.second.name

    @property
    def threshold(self) -> float:
        """The number in the main clause, or NaN."""
        return self.clause.bound[1] if self.clause.bound else math.nan

    @property
    def objects(self) -> dict[str, str]:
        """The name of the object that each phrase stands for."""
        return {each.text: each.name for each in self.phrases() if each.name and each.text}

    def phrases(self) -> Iterator[Phrase]:
        yield from (each.subject for each in self.changes)
        for clause in filter(None, (self.clause, self.other)):
            yield from (clause.first, clause.second)

    def with_phrases(self, change: Callable[[Phrase], Phrase]) -> "Meaning":
        def changed(clause: Clause) -> Clause:
            return replace(clause, first=change(clause.first), second=change(clause.second))

        changes = tuple(replace(each, subject=change(each.subject)) for each in self.changes)
        other = self.other and changed(self.other)
        return replace(self, clause=changed(self.clause), other=other, changes=changes)

    def summary(self) -> dict[str, Any]:
        """As JSON can hold it."""
        keys = "kind ask english program do outcome entity about threshold objects"
        return {key: getattr(self, key) for key in keys.split()}


def _joined(*parts: str) -> str:
    return " ".join(filter(None, parts))
