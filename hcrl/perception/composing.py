"""From tagged words to a meaning, by rule. Tags that do not add up to a question are refused."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from hcrl.core.errors import InputError
from hcrl.perception import tags
from hcrl.perception.meaning import ANY, OPEN, Change, Clause, Meaning, Phrase
from hcrl.perception.words import number

EXAMPLE = "If the red cube had been heavier, would the blue ball have moved?"
_SUPPOSED = "A question may suppose that objects are removed, heavier, lighter or uncharged."
_KNOWN = (
    "Name objects by colour, shape, material, size or place, and ask how they move, stop, collide, "
    "enter or leave."
)
_KINDS = tags.COLOURS, tags.SHAPES, tags.MATERIALS, tags.SIZES, tags.MOTIONS, tags.SPEEDS
_RELATIVE = {*tags.SIZES, *tags.PLACES, *tags.SPEEDS}
_OPPOSITES = {"still": "move", "miss": "hit", "stay": "exit"}
# A verb that adds nothing beside one of these others, as "moving" in "stop moving".
_YIELDS = {
    "exist": tags.VERBS,
    "be": tags.VERBS,
    "move": ("start", "stop", "exit", "enter"),
    "still": ("stop",),
    "hit": ("miss",),
}
# With these, an event "at the end" may come at any time before it.
_UP_TO = " by the ", " until ", " in the end "
# Words that cannot be what is unknown in a question.
SLIGHT = {
    "the", "a", "an", "of", "to", "on", "in", "at", "from", "with", "and", "had", "is", "be", "it",
    "were", "was", "been", "we", "you", "i", ",",
}  # fmt: skip
# Words that would turn a question round, or narrow it, if they were given no sense.
_VITAL = {
    (word, "none")
    for word in ("prevent", "prevented", "avoid", "except", "unless", "never", "almost", "nearly")
}
_HELPERS = "does", "did", "will", "would", "is", "was"
_BINARY, _STATES = ("hit", "acts", "be"), ("exist", "move")


class Malformed(InputError):
    """Tags that make no question, and so count as no rival to a reading."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The question was not understood: {reason}. Ask one thing at a time.")


class Word(NamedTuple):
    place: int
    text: str
    sense: str
    role: str


class _Sentence(NamedTuple):
    texts: Sequence[str]
    words: Sequence[Word]

    def of(self, senses: Collection[str], roles: str = "abcdxy") -> list[Word]:
        return [each for each in self.words if each.sense in senses and each.role in roles]

    def one(self, senses: Collection[str], roles: str = "abcdxy") -> str:
        """The one of these senses that those roles have, or ""."""
        if len(found := {each.sense for each in self.of(senses, roles)}) > 1:
            raise Malformed(f"it says both {' and '.join(map(repr, sorted(found)))}")
        return "".join(found)

    def naming(self, role: str) -> list[Word]:
        own = self.of((*tags.TRAITS, *tags.NOUNS), role)
        return own if any(each.sense != "the" for each in own) else []

    def is_plural(self, role: str) -> bool:
        nouns = self.of((*tags.SHAPES, "thing"), role)
        return any(each.text.endswith("s") or each.text == "them" for each in nouns)

    def value(self, words: Sequence[Word]) -> float | None:
        values = [value for each in words if (value := number(each.text)) is not None]
        if words and len(values) != 1:
            raise Malformed("its number is not plain; write it in digits")
        return values[0] if values else None


def compose(texts: Sequence[str], senses: Sequence[str], roles: Sequence[str], ask: str) -> Meaning:
    """Its phrases are not yet matched with objects."""
    every = map(Word._make, zip(range(len(texts)), texts, senses, roles, strict=True))
    sentence = _with_predicate(_Sentence(texts, [each for each in every if each.sense != "none"]))
    if ask == "other" or not (sentence.words or ask == "events"):
        raise InputError(f"That is not a question that hcrl answers. {_KNOWN} Such as: {EXAMPLE}")
    unknown = sentence.of(["unknown"])
    if any(each.text not in SLIGHT for each in unknown):
        said, is_change = " ".join(each.text for each in unknown), unknown[0].role in "xy"
        raise InputError(f"hcrl cannot tell about {said!r}. {_SUPPOSED if is_change else _KNOWN}")
    if overlooked := [t for t, sense in zip(texts, senses, strict=True) if (t, sense) in _VITAL]:
        raise Malformed(f"{overlooked[0]!r} has no part in it")
    changes = _changes(sentence)
    is_future = bool(sentence.of(["later"]) or (sentence.of(["will"]) and not changes))
    if sentence.of(("if", "would")) and not (changes or is_future):
        raise InputError(f"It is not clear what the question supposes. {_SUPPOSED}")
    clause = _main(sentence, ask)
    _check_fit(ask, clause)
    # In "Would a heavier cube have moved?", the changed object is the subject too.
    is_shared = changes and "would a " in " ".join(texts) and changes[0].verb != "remove"
    if is_shared and ask == "whether" and not sentence.naming("a") and "collision" not in texts:
        clause = replace(clause, first=changes[0].subject)
    if sentence.of(["that"]):
        phrases = filter(None, (_phrase(sentence, role) for role in "abxy"))
        if sentence.of(tags.LINKS) or ask == "order" or not any(each.deed for each in phrases):
            raise Malformed("it has too many clauses")
        link, other = "", None
    else:
        link, other = _linked(sentence, ask, clause)
    if ask == "whether" and clause.verb == "hit" and clause.ordinal and not link:
        clause, link, other = _ranked(sentence, clause)
    if link == "because" and clause.verb == "move" and not clause.is_negated:
        clause = replace(clause, verb="start")
    if ask == "order":
        clause = replace(clause, ordinal=clause.ordinal.removeprefix("first"))
    meaning = _resolved(Meaning(ask, clause, link, other, changes, is_future), sentence)
    if meaning.kind != "explanatory" and (ask == "why" or link == "because"):
        raise InputError("hcrl gives causes only for what the video shows. Ask about that.")
    return meaning


def _with_predicate(sentence: _Sentence) -> _Sentence:
    """In "Is the cube made of metal?", what follows the noun does not name the cube."""
    nouns = sentence.of((*tags.SHAPES, "thing"), "a")
    if not (nouns and sentence.of(["be"])) or sentence.naming("b"):
        return sentence
    later = [each for each in sentence.naming("a") if each.place > nouns[-1].place]
    return sentence._replace(
        words=[w._replace(role="b") if w in later else w for w in sentence.words]
    )


def _phrase(sentence: _Sentence, role: str) -> Phrase | None:
    if not (own := sentence.naming(role)):
        return None
    senses, span = {each.sense for each in own}, sentence.texts[own[0].place : own[-1].place + 1]
    for kind in _KINDS:
        sentence.one(kind, role)
    between = [each for each in sentence.words if own[0].place < each.place < own[-1].place]
    is_split = any(each.sense in tags.VERBS and each.sense not in _STATES for each in between)
    if is_split or "or" in span or "and the" in " ".join(span):
        raise Malformed(f"{' '.join(span)!r} is not one object")
    if marked := [each for each in ("it", "all", "any") if each in senses]:
        scope: str = marked[0]
    elif sentence.is_plural(role):
        scope = "all" if "the" in senses else "any"
    else:
        scope = "one"
    traits = tuple(each for each in tags.TRAITS if each in senses)
    if scope == "it" and traits:
        raise Malformed(f"{' '.join(span)!r} is not one object")
    is_superlative = any(each.text.endswith(("est", "most")) for each in own)
    is_extreme = bool(senses & _RELATIVE) and (scope == "one" or is_superlative)
    phrase = Phrase(traits, scope, is_extreme=is_extreme, text=" ".join(span))
    if any(each.place == own[-1].place + 1 for each in sentence.of(["that"])) and role not in "cd":
        return _with_deed(sentence, phrase, own[0].place)
    return phrase


def _with_deed(sentence: _Sentence, phrase: Phrase, start: int) -> Phrase:
    """As in "the ball that hits the cube"."""
    deed = _clause(sentence, "cd")
    if phrase.scope != "one" or not deed.verb or deed.first != ANY or deed.second.scope == "it":
        raise Malformed(f"it is not clear which object {phrase.text!r} is")
    text = " ".join(sentence.texts[start : sentence.of(tags.SENSES, "cd")[-1].place + 1])
    return Phrase(scope="one", deed=replace(deed, first=replace(phrase, scope="any")), text=text)


def _pair(sentence: _Sentence, roles: str) -> tuple[Phrase | None, Phrase | None]:
    """In "the red and blue balls", both are one ball."""
    first, second = (_phrase(sentence, role) for role in roles)
    has_noun = sentence.of((*tags.SHAPES, "thing", "it", "any"), roles[0])
    if first and second and not has_noun and sentence.is_plural(roles[1]):
        shape = tuple(each for each in second.traits if each in tags.SHAPES)
        if "and" in sentence.texts[sentence.naming(roles[0])[-1].place :][:2]:
            return replace(first, traits=first.traits + shape), replace(second, scope="one")
    return first, second


def _changes(sentence: _Sentence) -> tuple[Change, ...]:
    if sentence.of((*tags.VERBS, "not", *tags.ORDINALS), "xy"):
        raise InputError(f"hcrl cannot suppose that. {_SUPPOSED}")
    said = []
    for roles in ("abcdx", "y"):
        factor = sentence.value(sentence.of(("number", "times"), roles[-1]))
        verb = sentence.one(tags.CHANGES, roles) or "heavier" * (factor is not None)
        if factor is not None and (verb not in ("heavier", "lighter") or not 0 < factor != 1):
            raise Malformed(f"a mass cannot change by a factor of {factor:g}")
        said.append(("lighter", round(1 / factor, 6)) if factor and factor < 1 else (verb, factor))
    changes = []
    for subject, own, shared in zip(_pair(sentence, "xy"), said, said[::-1], strict=True):
        verb, factor = own if own[0] else shared
        if subject and verb:
            is_single = subject.scope == "any" and subject.text.startswith(("a ", "an "))
            scope = "one" if is_single else subject.scope.replace("any", "all")
            changes.append(Change(verb, replace(subject, scope=scope), factor))
        elif subject or own[0]:
            raise Malformed("it does not say what happens to which object")
    return tuple(changes)


def _clause(sentence: _Sentence, roles: str) -> Clause:
    """Its verb is "" if it has none."""
    verbs = {each.sense for each in sentence.of(tags.VERBS, roles)}
    verbs = {each for each in verbs if not (verbs - {each}) & set(_YIELDS.get(each, ()))} or verbs
    verb, (first, second) = sentence.one(verbs, roles), _pair(sentence, roles)
    is_negated, subject = verb in _OPPOSITES, sentence.naming(roles[0])
    if nots := sentence.of(["not"], roles):
        if nots[-1].place - nots[0].place >= len(nots):
            raise Malformed("it has two negations")
        leads = not subject or nots[0].place < subject[0].place
        if leads and nots[-1].text in ("no", "none", "nothing"):
            first = replace(first or ANY, scope="no")
        # "Didn't it move?" asks the same as "Did it move?".
        elif not (subject and subject[0].place == nots[0].place + 1 and nots[0].text == "not"):
            is_negated = not is_negated
    verb = _OPPOSITES.get(verb, verb)
    if first and second and verb not in (*_BINARY, ""):
        if sentence.texts[subject[-1].place + 1 :][:1] != ["and"]:
            raise Malformed(f"{second.text!r} has no part in it")
    elif second and verb not in (*_BINARY, ""):
        first, second = second, None
    if second and not first and "its" in sentence.texts:
        first = Phrase(scope="it")
    if verb == "hit" and first and not second and _is_mutual(sentence, roles):
        first = second = replace(first, scope=first.scope.replace("all", "any"))
    moment = sentence.one(tags.MOMENTS, roles)
    moment = "" if moment == "always" and (is_negated or verb not in _STATES) else moment
    text = f" {' '.join(sentence.texts)} "
    if moment == "begin" and verb in ("enter", "exit") and " start o" in text:
        raise Malformed("it speaks both of the start and of a later event")
    if moment == "end" and verb == "stop":
        verb, is_negated = "move", not is_negated
    if moment == "end" and verb not in _STATES and any(each in text for each in _UP_TO):
        moment = ""
    ordinal, bound = sentence.one(tags.ORDINALS, roles), _bound(sentence, roles, verb)
    return Clause(verb, first or ANY, second or ANY, is_negated, ordinal, moment, bound)


def _is_mutual(sentence: _Sentence, roles: str) -> bool:
    text = " ".join(sentence.texts)
    if "each other" in text or "one another" in text or "between" in sentence.texts:
        return True
    is_definite = sentence.of(["the"], roles[0]) and not sentence.of(("all", "any"), roles[0])
    return sentence.is_plural(roles[0]) and bool(is_definite or "any two" in text)


def _bound(sentence: _Sentence, roles: str, verb: str) -> tuple[str, float, str] | None:
    side, numbers = sentence.one(tags.BOUNDS, roles), sentence.of(("number", "times"), roles)
    value, sign = sentence.value(numbers), {"": "=", "under": "<"}.get(side, ">")
    if verb in ("x", "y"):
        if value is None or not side:
            raise Malformed(f"it gives no {verb} to compare with")
        return sign, value, "place"
    if value is None:
        return (sign, 1, "times") if side == "over" else None
    what = "first" if numbers[0].role == roles[0] else "second"
    bound = sign, value - (side == "least"), "times" if numbers[0].sense == "times" else what
    return None if bound[:2] == (">", 0) else bound


def _main(sentence: _Sentence, ask: str) -> Clause:
    clause = _clause(sentence, "ab")
    first, verb = clause.first, clause.verb
    if ask in OPEN and first.deed and not verb:
        return first.deed
    if ask in OPEN:
        if first.scope in ("it", "no") or clause.bound or first.deed:
            raise Malformed("it is not clear which objects it asks for")
        # In "What does the ball hit?", the ball is not what is asked for.
        if (
            verb == "hit"
            and any(
                sentence.texts[each.place - 1] in _HELPERS[:4] for each in sentence.of(["the"], "a")
            )
            and ask not in tags.FEATURES
        ):
            raise Malformed("it is not clear which objects it asks for")
        is_single = ask != "count" and not sentence.is_plural("a")
        is_extreme = first.is_extreme or (is_single and bool(_RELATIVE & set(first.traits)))
        first, verb = replace(first, scope="any", is_extreme=is_extreme), verb or "exist"
    elif not verb and (ask == "events" or (ask == "whether" and first.scope == "any")):
        verb = "any" if ask == "events" else "exist" * (first != ANY)
    if not verb or (verb in ("exist", "any") and clause.second != ANY):
        raise Malformed("it names no event that hcrl knows")
    clause = replace(clause, verb=verb, first=first)
    motions = [each for each in first.traits if each in tags.MOTIONS]
    if motions and verb == "exist" and first.scope == "any":
        plain = replace(first, traits=tuple(each for each in first.traits if each not in motions))
        clause = replace(clause, verb="move", first=plain, is_negated=motions == ["resting"])
    if ask in ("why", "when") and clause.verb == "move":
        verb = "stop" if clause.is_negated else "start"
        clause = replace(clause, verb=verb, is_negated=False, moment="")
    is_why_not = "why" in sentence.texts and "not" in sentence.texts[sentence.texts.index("why") :]
    if ask == "why" and (is_why_not or sentence.of(("not", "miss", "stay"), "ab")):
        if not {"responsible", "cause", "blame"} & set(sentence.texts):
            raise InputError("hcrl gives the causes of events, and not of their absence.")
        return replace(clause, is_negated=True)
    if verb == "be" and (ask != "whether" or not clause.second.traits):
        raise Malformed("it does not say what the object should be")
    return clause


def _check_fit(ask: str, clause: Clause) -> None:
    """No part of a clause may be one that the ask would pass over."""
    is_event = clause.verb not in ("exist", "be", "x", "y")
    is_plain = not clause.bound and clause.first.scope != "no"
    fits = {
        **dict.fromkeys(
            ("times", "when", "order"), is_event and is_plain and not clause.is_negated
        ),
        **dict.fromkeys(("why", "events"), is_event and is_plain),
    }
    is_joint = clause.verb not in _BINARY and clause.second != ANY
    if not fits.get(ask, True) or (is_joint and ask != "whether"):
        raise Malformed("it asks for something that its event does not have")


def _ranked(sentence: _Sentence, clause: Clause) -> tuple[Clause, str, Clause | None]:
    """An ordinal ranks the first party among all that hit the second, so order them thus."""
    place, (first, second) = sentence.of(tags.ORDINALS)[0].place, map(sentence.naming, "ab")
    if first and second and place < first[0].place:
        return replace(clause, ordinal=""), "during", Clause("hit", ordinal=clause.ordinal)
    if second and place > second[-1].place:
        return replace(clause, first=clause.second, second=clause.first), "", None
    return clause, "", None


def _linked(sentence: _Sentence, ask: str, main: Clause) -> tuple[str, Clause | None]:
    link = "or" if ask == "order" else sentence.one(tags.LINKS)
    other = _clause(sentence, "cd")
    if other == Clause(""):
        if link and not (ask == "why" and link == "because"):
            raise Malformed(f"nothing follows {link!r}")
        return "", None
    if (link := link or "because") == "because":
        if ask != "whether":
            raise Malformed("it asks about causes in a way that hcrl does not know")
        other = replace(other, verb=other.verb or "exist")
    elif not other.verb:
        if main.verb in _BINARY and link != "or" and sentence.texts[-2:][0] not in ("does", "did"):
            raise InputError(f"Say what {other.first.text!r} does: does it hit, or is it hit?")
        other = replace(main, first=other.first, ordinal="", moment="")
    is_elided = sentence.texts[min([w.place for w in sentence.of(tags.VERBS, "cd")] or [0]) - 1 :]
    has_gerund = any(each.endswith("ing") for each in is_elided[:2])
    if other.first == ANY and not sentence.naming("c") and (has_gerund or other.second != ANY):
        other = replace(other, first=Phrase(scope="it"))
    if other.is_negated and other.verb == "move" and link != "because":
        other = replace(other, verb="stop", is_negated=False)
    if other.is_negated or other.bound or other.verb in ("be", "x", "y"):
        raise Malformed(f"what follows {link!r} is not an event")
    return link, other


def _resolved(meaning: Meaning, sentence: _Sentence) -> Meaning:
    """Each "it" becomes the first object that another part of the question names."""

    def named(phrase: Phrase, candidates: Sequence[Phrase], taken: Phrase = ANY) -> Phrase:
        if phrase.scope != "it":
            return phrase
        found = [each for each in candidates if each.scope == "one" and each != taken]
        if not found or phrase.text in ("they", "them"):
            raise InputError(f"It is not clear what {phrase.text or 'it'!r} stands for. Name it.")
        return found[0]

    def filled(clause: Clause, candidates: Sequence[Phrase]) -> Clause:
        first = named(clause.first, candidates, clause.second)
        return replace(clause, first=first, second=named(clause.second, candidates, first))

    main, other = meaning.clause, meaning.other
    kept = [each.subject for each in meaning.changes if each.verb != "remove"]
    main = filled(main, [*kept, *((other.first, other.second) if other else ())])
    # In "Which one hits the cube after it enters?", "it" may be the object that is asked for.
    is_subject = any(sentence.texts[w.place - 1] in _HELPERS for w in sentence.naming("b")[:1])
    own = [main.first, main.second] if meaning.ask not in OPEN or is_subject else []
    changes = tuple(replace(c, subject=named(c.subject, own)) for c in meaning.changes)
    return replace(meaning, clause=main, other=other and filled(other, own), changes=changes)
