"""What a sentence means in a video, or why it is refused.

A reading stands only if the seeds are sure of it, if each word is one that this meaning may be put
in, and if each phrase fits exactly one object.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from hcrl.core.errors import InputError
from hcrl.data.names import listed
from hcrl.data.worlds.entities.wording import USUAL_FACTOR
from hcrl.perception.corpus import CHANGES, MOODS, OUTCOMES, PHRASES, PRONOUN, ROLES, UNKNOWN
from hcrl.perception.reader import Read
from hcrl.perception.run import Engine
from hcrl.perception.sight import Sight
from hcrl.perception.words import LONGEST, NUMBER, split, stray_turns

EXAMPLE = "If the red cube had been heavier, would the blue ball have moved?"
_SURE = 0.8
_CHANGES = "remove one object, make it heavier or lighter, or take its charge away"
_OUTCOMES = "moves, stays still, hits or acts on another, or ends above or below some x or y"


class Meaning(NamedTuple):
    """A question or a goal, in terms of a video's objects.

    Attributes:
        do: the intervention, as `whatif` takes it; "" for a goal.
        outcome: "moves", "rests", "hits", "acts", "x_above", "x_below", "y_above" or "y_below".
        entity, about, threshold: of the outcome; "" and NaN where it has none.
        objects: the name of the object that each phrase stands for.
    """

    do: str
    outcome: str
    entity: str
    about: str
    threshold: float
    objects: dict[str, str]


class Reading(NamedTuple):
    """What each seed makes of a sentence and a video. `attributes` are [seed, 1, object, value]."""

    sight: Sight
    words: list[str]
    numbers: dict[int, float]
    read: Read
    attributes: list[np.ndarray]


def reading_of(engine: Engine, sight: Sight, text: str) -> Reading:
    words, numbers = split(text)
    if not 0 < len(words) <= LONGEST:
        raise InputError(f"The question has {len(words)} words. Ask in 1 to {LONGEST}: {EXAMPLE}")
    slots, attributes = engine.look([sight])
    return Reading(sight, words, numbers, engine.read(words, slots[:, 0]), attributes)


def meaning_of(engine: Engine, reading: Reading, seed: int | None = None) -> Meaning:
    """By one seed, or by the mean probabilities of all."""
    chosen, (sight, words, numbers, read, attributes) = engine.chosen(seed), reading
    tags = softmax(read.roles[chosen, : len(words)], -1).mean(0)
    classes = [softmax(each[chosen], -1).mean(0) for each in read.classes]
    roles = [ROLES[index] for index in tags.argmax(-1)]
    mood, change, outcome = (
        names[each.argmax()]
        for names, each in zip((MOODS, CHANGES, OUTCOMES), classes, strict=True)
    )
    if mood == "goal":
        change, classes = "", classes[::2]
    found = [each[chosen, 0].mean(0).argmax(-1) for each in attributes]
    looks = [f"{engine.values[0][a]} {engine.values[1][b]}" for a, b, _ in zip(*found, strict=True)]
    scene = _Scene(sight, looks)
    _check_words(engine.lexicon, scene, words, roles, (mood, change, outcome))
    parts = _parts(words, roles, change, outcome)
    if min(each.max(-1).min() for each in (tags, *classes)) < _SURE:
        raise _unsure("what is changed and what is asked")
    matches = dict(zip(PHRASES, expit(read.matches[chosen]).mean(0), strict=True))
    phrases = {role: " ".join(words[parts[role]]) for role in PHRASES if role in parts}
    names = {
        k: scene.find(phrase, matches[k]) for k, phrase in phrases.items() if phrase != PRONOUN
    }
    objects = {phrases[role]: name for role, name in names.items()}
    names = _with_pronouns(list(phrases), names, change)
    values = {role: numbers[part.start] for role, part in parts.items() if role not in PHRASES}
    do = _intervention(change, names.get("changed", ""), values.get("factor", USUAL_FACTOR))
    about, threshold = names.get("about", ""), values.get("threshold", math.nan)
    return Meaning(do, outcome, names["entity"], about, threshold, objects)


class _Scene(NamedTuple):
    sight: Sight
    looks: list[str]

    def lacks(self, phrase: str) -> InputError:
        return InputError(
            f"There is no such object as {phrase!r} in {self.sight.source}, as far as the run can "
            f"tell by colour, shape and charge. It sees: {listed(self.looks)}."
        )

    def find(self, phrase: str, matches: np.ndarray) -> str:
        if len(fitting := np.flatnonzero(matches > 0.5)) > 1:
            raise InputError(
                f"{phrase!r} fits {len(fitting)} objects in {self.sight.source}: "
                f"{listed(self.looks[index] for index in fitting)}. Say which."
            )
        if (np.maximum(matches, 1 - matches) < _SURE).any():
            raise _unsure(f"which object {phrase!r} is")
        if not len(fitting):
            raise self.lacks(phrase)
        return str(self.sight.names[fitting[0]])


def _unsure(what: str) -> InputError:
    return InputError(f"The run is not sure {what}. Word it more like: {EXAMPLE}")


def _quoted(words: Iterable[str]) -> str:
    return listed(dict.fromkeys("a number" if word == NUMBER else repr(word) for word in words))


def _check_words(
    lexicon: dict[str, list[str]],
    scene: _Scene,
    words: list[str],
    roles: list[str],
    classes: tuple[str, str, str],
) -> None:
    mood, change, outcome = classes
    if mood == "other":
        raise InputError(f"That is not a what-if question. Ask like this: {EXAMPLE}")
    known = {NUMBER}.union(*lexicon.values())
    strange = [word for word in words if word not in known]
    hint = f" (it does not know {_quoted(strange)})" if strange else ""
    if change == UNKNOWN:
        raise InputError(
            f"The question changes an unknown property, or more than one{hint}. "
            f"The run can {_CHANGES}."
        )
    if outcome == UNKNOWN:
        raise InputError(
            f"The question asks about an unknown outcome{hint}. Ask for a yes or a no, on whether "
            f"one object {_OUTCOMES}."
        )
    for role in PHRASES:
        phrase = [word for word, own in zip(words, roles, strict=True) if own == role]
        if phrase != [PRONOUN] and not set(phrase) <= set(lexicon["phrase"]):
            raise _unsure("what 'it' is") if PRONOUN in phrase else scene.lacks(" ".join(phrase))
    allowed = set().union(*(lexicon[name] for name in classes if name))
    unfit = [w for w, role in zip(words, roles, strict=True) if not role and w not in allowed]
    if unfit := unfit or stray_turns(words):
        raise InputError(
            f"The run cannot ground {_quoted(unfit)} here: that is an unknown property or word. "
            f"It can {_CHANGES}, and say whether one {_OUTCOMES}."
        )


def _parts(words: list[str], roles: list[str], change: str, outcome: str) -> dict[str, slice]:
    """Where each role stands. The meaning must have the roles that it needs, once each."""
    places = {role: np.flatnonzero(np.array(roles) == role) for role in set(roles) - {""}}
    needed = {"entity", *["changed"] * bool(change), *["about"] * (outcome in ("hits", "acts"))}
    needed |= {"threshold"} if outcome.endswith(("_above", "_below")) else set()
    optional = {"factor"} if change in ("heavier", "lighter") else set()
    parts = {role: slice(own[0], own[-1] + 1) for role, own in places.items()}
    if (
        set(parts) - optional != needed
        or any(set(roles[part]) != {role} for role, part in parts.items())
        or any(words[part] != [NUMBER] for role, part in parts.items() if role not in PHRASES)
    ):
        raise _unsure("which object is changed and which is asked about")
    return parts


def _with_pronouns(roles: list[str], names: dict[str, str], change: str) -> dict[str, str]:
    """Where "it" stands in one clause, the other must have just one object."""
    for role in set(roles) - set(names):
        others = [name for own, name in names.items() if (own == "changed") != (role == "changed")]
        if len(others) != 1 or len(roles) - len(names) > 1:
            raise InputError("'it' could be more than one object, or none. Name the object.")
        names = names | {role: others[0]}
    if names["entity"] == names.get("about"):
        raise InputError(f"The question asks whether {names['entity']} acts on itself.")
    if change == "remove" and names["changed"] in (names["entity"], names.get("about")):
        raise InputError(f"The question asks about {names['changed']}, which it also removes.")
    return names


def _intervention(change: str, name: str, factor: float) -> str:
    if not 0 < factor < math.inf or (change == "lighter" and factor < 1):
        raise InputError(f"A mass cannot be {factor:g} times {change}. Use a number above 1.")
    return {
        "": "",
        "remove": f"remove {name}",
        "heavier": f"{name}.mass*={factor:g}",
        "lighter": f"{name}.mass/={factor:g}",
        "discharge": f"{name}.charge=0",
    }[change]
