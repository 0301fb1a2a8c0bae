"""What a sentence means in a scene, or why it is refused.

The reader draws many taggings. Each is composed, and its phrases are matched with objects. A
meaning stands only if most of them give it, and few give another.
"""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from hcrl.core.errors import InputError
from hcrl.perception import reader
from hcrl.perception.backbones import Backbone
from hcrl.perception.composing import EXAMPLE, Malformed, compose
from hcrl.perception.executing import execute
from hcrl.perception.meaning import ANY, OPEN, Change, Clause, Meaning, Phrase
from hcrl.perception.scene import SURE, Scene
from hcrl.perception.tags import ASKS, ROLES, SENSES
from hcrl.perception.timeline import Timeline
from hcrl.perception.words import LONGEST, split

# The least share of all taggings that a meaning needs, and of those that make sense.
_OF_ALL, _OF_SENSIBLE = 0.3, 0.8
# The least share of the draws in which a phrase must fit exactly one object.
_FOUND = 0.25


def read(encoder: Backbone, text: str, scene: Scene, timeline: Timeline | None = None) -> Meaning:
    """`timeline` serves phrases such as "the ball that enters last"."""
    if not 0 < len(words := split(text)) <= LONGEST:
        raise InputError(f"The question has {len(words)} words. Ask in 1 to {LONGEST}: {EXAMPLE}")
    senses, roles, asks = reader.draws(encoder, words)
    rows = np.column_stack([senses, roles * (senses > 0), asks])
    composed, meanings, errors, rivals = Counter[Meaning](), Counter[Meaning](), Counter[str](), 0
    for row, count in zip(*np.unique(rows, axis=0, return_counts=True), strict=True):
        own = [SENSES[i] for i in row[: len(words)]], [ROLES[i] for i in row[len(words) : -1]]
        try:
            composed[compose(words, *own, ASKS[row[-1]])] += count
        except InputError as error:
            errors[str(error)] += count
            rivals += count * (not isinstance(error, Malformed))
    for meaning, count in composed.most_common():
        try:
            meanings[grounded(meaning, scene, timeline)] += count
        except InputError as error:
            errors[str(error)] += count
    best = meanings.most_common(2)
    if best and best[0][1] >= max(_OF_ALL * len(rows), _OF_SENSIBLE * (meanings.total() + rivals)):
        return best[0][0]
    if errors.total() >= sum(count for _, count in best[1:]):
        raise InputError(errors.most_common(1)[0][0])
    raise InputError(
        "The question could be read in more than one way, so please reword it. "
        + " Or: ".join(each.english for each, _ in best)
    )


def grounded(meaning: Meaning, scene: Scene, timeline: Timeline | None) -> Meaning:
    """With a name for each phrase that stands for one object, and in one standard order."""
    meaning = meaning.with_phrases(lambda phrase: _by_deed(phrase, scene, timeline))
    changes = [
        replace(change, subject=subject)
        for change in meaning.changes
        for subject in _each(change, scene)
    ]
    if len({(each.verb in ("remove", "uncharge"), each.subject) for each in changes}) < len(
        changes
    ):
        raise Malformed("it changes one object twice")
    changed = [each.subject.name for each in changes]
    clause = _clause(meaning.clause, scene, changed, meaning.ask not in (*OPEN, "goal"))
    other = meaning.other and _clause(meaning.other, scene, [clause.first.name], True)
    changes.sort(key=lambda change: change.subject.name)
    return replace(meaning, clause=clause, other=other, changes=tuple(changes))


def _by_deed(phrase: Phrase, scene: Scene, timeline: Timeline | None) -> Phrase:
    if not phrase.deed:
        return phrase
    deed = replace(phrase.deed, second=_named(phrase.deed.second, scene, []))
    names: Any = execute(Meaning("which", deed), scene, timeline).value if timeline else ()
    if len(names) != 1:
        raise InputError(f"{phrase.text!r} fits {len(names)} objects. Name one by its looks.")
    return _naming(phrase, scene, scene.names.index(names[0]))


def _clause(clause: Clause, scene: Scene, before: list[str], may_swap: bool) -> Clause:
    first = _named(clause.first, scene, before)
    second = clause.second if clause.verb == "be" else _named(clause.second, scene, [first.name])
    if clause.verb == "be":
        second = replace(second, scope="any")
    if first.name and first == second:
        raise Malformed(f"it names the {first.label} twice")
    is_plain = not (clause.is_negated or clause.bound or clause.ordinal) and first.scope == "any"
    if may_swap and clause.verb == "hit" and is_plain and second.scope != "all":
        first, second = sorted((first, second), key=lambda each: (not each.name, each == ANY))
    return replace(clause, first=first, second=second)


def _named(phrase: Phrase, scene: Scene, before: list[str]) -> Phrase:
    """ "The other cube" is none of those named `before`."""
    if phrase.scope == "all" and scene.fits(phrase).sum(1).mean() < 1.5:
        raise InputError(f"{phrase.text!r} fits fewer than two objects. Name each by its looks.")
    if phrase.scope != "one" or phrase.name:
        return phrase
    is_other = "other" in phrase.text.split()
    fits = scene.fits(phrase, ~np.isin(scene.names, before) | (not is_other))
    single = fits[fits.sum(1) == 1]
    if len(single) >= _FOUND * len(fits) and single.mean(0).max() >= SURE:
        return _naming(phrase, scene, single.mean(0).argmax())
    raise InputError(_why_not(phrase, scene, fits))


def _each(change: Change, scene: Scene) -> list[Phrase]:
    if change.subject.scope == "one":
        return [_named(change.subject, scene, [])]
    fits = scene.fits(change.subject)
    likely = fits.mean(0) > 0.5
    if not likely.any() or (fits == likely).all(1).mean() < SURE:
        raise InputError(_why_not(change.subject, scene, fits & (fits.mean(0) < 1)))
    return [_naming(change.subject, scene, index) for index in np.flatnonzero(likely)]


def _naming(phrase: Phrase, scene: Scene, index: Any) -> Phrase:
    name = scene.names[index]
    return Phrase(scope="one", name=name, text=phrase.text, label=scene.label(name))


def _why_not(phrase: Phrase, scene: Scene, fits: np.ndarray) -> str:
    shares = fits.mean(0)
    labels = [scene.label(name) for name in scene.names]
    likely = ", ".join(label for label, share in zip(labels, shares, strict=True) if share > 0.1)
    if not likely:
        return f"There is no such object as {phrase.text!r}. hcrl sees: {', '.join(labels)}."
    if (count := (shares >= SURE).sum()) > 1:
        return f"{phrase.text!r} fits {count} objects: {likely}. Add a colour, shape or place."
    return f"It is not sure that {phrase.text!r} is: {likely}. Name it by other looks, or by place."
