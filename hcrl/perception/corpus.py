"""Sentences drawn from the grammar, each with all that the reader should make of it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hcrl.data.worlds.entities.wording import Rng, choose, compose, in_present
from hcrl.perception import grammar
from hcrl.perception.words import NUMBER, split

UNKNOWN, PRONOUN, LENGTH = "unknown", "it", 32
MOODS = ("what if", "goal", "other")
CHANGES, OUTCOMES = (*grammar.CHANGES, UNKNOWN), (*grammar.OUTCOMES, UNKNOWN)
PHRASES = ("changed", "entity", "about")
ROLES = ("", *PHRASES, "factor", "threshold")
# The words that were seen for each attribute: colours, shapes and charges.
Values = Sequence[Sequence[str]]
_ARTICLES = "(the |the |the |the |the |the |that |this |)"
_SORTS = {"known": 0.62, "goal": 0.06, "other": 0.08, "change": 0.12, "outcome": 0.09, "open": 0.03}


class Sentence(NamedTuple):
    """`classes` are a mood, a change and an outcome, and -1 where there is none to tell.

    `fits` [phrase, value] says which colours, shapes and charges a phrase allows, and `refers`
    [phrase] whether the sentence has one such phrase that describes an object.
    """

    words: list[str]
    roles: list[int]
    classes: tuple[int, int, int]
    fits: np.ndarray
    refers: np.ndarray


def sentences(count: int, values: Values) -> list[Sentence]:
    rng, found = np.random.default_rng(0), list[Sentence]()
    while len(found) < count:
        sentence = _filled(*_template(rng), values, rng)
        found += [sentence] * (len(sentence.words) <= LENGTH)
    return found


def _template(rng: Rng) -> tuple[str, tuple[int, int, int]]:
    sort = rng.choice(list(_SORTS), p=list(_SORTS.values()))
    change, outcome = int(rng.integers(len(CHANGES) - 1)), int(rng.integers(len(OUTCOMES) - 1))
    first, second = grammar.CHANGES[CHANGES[change]], grammar.OUTCOMES[OUTCOMES[outcome]]
    if sort == "goal":
        return compose(first, second, rng, grammar.GOALS), (1, -1, outcome)
    if sort == "other":
        return compose(first, second, rng, grammar.OTHER_FRAMES), (2, -1, -1)
    frames = grammar.OPEN_FRAMES if sort == "open" else grammar.FRAMES
    if sort == "change":
        both = f"{first} (and|or) {rng.choice(list(grammar.CHANGES.values()))}"
        first = both if rng.random() < 0.12 else grammar.OTHER_CHANGES
        change = CHANGES.index(UNKNOWN)
    elif sort != "open" and rng.random() < 0.22:
        changes, frames = grammar.PARAPHRASES[rng.integers(len(grammar.PARAPHRASES))]
        first = changes[CHANGES[change]]
    if sort in ("outcome", "open"):
        second = grammar.OTHER_OUTCOMES if sort == "outcome" else second
        outcome = OUTCOMES.index(UNKNOWN)
    return compose(first, second, rng, frames), (0, change, outcome)


def _filled(template: str, classes: tuple[int, int, int], values: Values, rng: Rng) -> Sentence:
    parts, words, roles = re.split(r"\{(\w+)}", template), list[str](), list[int]()
    fits = np.ones((len(PHRASES), sum(map(len, values))), bool)
    refers = np.zeros(len(PHRASES), bool)
    for place, part in enumerate(parts):
        role = ROLES.index(part) if place % 2 else 0
        if role and part in PHRASES:
            is_possessive, name = parts[place + 1].startswith("'s"), part
            is_bare = parts[place - 1].endswith((" no ", " a heavier ", " a lighter "))
            if set(roles) & {1, 2} and not (is_possessive or is_bare) and rng.random() < 0.07:
                part = PRONOUN
            else:
                part, fits[role - 1] = _phrase(values, rng)
                part = choose("" if is_bare else _ARTICLES, rng) + part
                refers[role - 1] = parts[1::2].count(name) == 1
        elif role:
            part = NUMBER
        words += (own := split(part)[0])
        roles += [role] * len(own)
    return Sentence(words, roles, classes, fits, refers)


def _phrase(values: Values, rng: Rng) -> tuple[str, np.ndarray]:
    allowed, words = [list(each) for each in values], ["", str(rng.choice(grammar.ANY_SHAPE))]
    for attribute in (0, 1):
        if (draw := rng.random()) < 0.03:
            words[attribute] = word = choose(grammar.STRANGE[attribute], rng)
            allowed[attribute] = [each for each in values[attribute] if word in _said(each)]
        elif draw < 0.8:
            allowed[attribute] = [value := str(rng.choice(values[attribute]))]
            words[attribute] = str(rng.choice(_said(value)))
    if rng.random() < 0.1:
        words.insert(0, str(rng.choice(list(grammar.OF_CHARGE))))
        allowed[2] = list(grammar.OF_CHARGE[words[0]])
    fits = np.concatenate([np.isin(*pair) for pair in zip(values, allowed, strict=True)])
    return " ".join(words), fits


def _said(value: str) -> tuple[str, ...]:
    return grammar.SYNONYMS.get(value, (value,))


def lexicon(values: Values) -> dict[str, list[str]]:
    """The words that a phrase, a mood, and each known change and outcome may be put in."""
    described = [word for each in (*values[0], *values[1]) for word in _said(each)]
    changes = [changes for changes, _ in grammar.PARAPHRASES]
    frames = [frames for _, frames in grammar.PARAPHRASES]
    templates = {
        "phrase": " ".join(["the that this", *described, *grammar.ANY_SHAPE, *grammar.OF_CHARGE]),
        "what if": " ".join([grammar.FRAMES, *frames, "if would have"]),
        "goal": grammar.GOALS,
        **{
            name: " ".join(each[name] for each in (grammar.CHANGES, *changes))
            for name in CHANGES[:-1]
        },
        **{name: f"{own} {in_present(own)}" for name, own in grammar.OUTCOMES.items()},
    }
    return {
        name: sorted(set(split(re.sub(r"\{\w+}|[()|~/\[\]]", " ", text))[0]))
        for name, text in templates.items()
    }
