"""Sentences with a sense and a role for each word, drawn from grammar.txt.

A rule is a name and its indented alternatives, each perhaps after a weight such as `3*`.

| markup | means |
|---|---|
| `(a|b|)`, `[a]` | a choice; something that is mostly left out |
| `$RULE`, `$RULE/form` | that rule, with its verbs in a form such as `past` or `pp_have` |
| `verb~`, `@` | a verb in that form; the rule that the form's second half names, as `_have` |
| `<sense ...>` | the sense of those words. Others have none, and `-` lifts one |
| `{a ...}` | their role: `a` and `b` in a clause, `x` and `y` in changes. `o` is the other clause |
| `!ask` | what the sentence asks |
"""

import random
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from hcrl.perception.composing import SLIGHT
from hcrl.perception.tags import ASKS, LINKS, ROLES, SENSES, TRAITS
from hcrl.perception.words import number, split

_TOKEN = re.compile(r"[<{][\w-]+|[()\[\]|>}]|[^\s()\[\]|<>{}]+")
_CLOSERS = {"(": ")", "[": "]", "<": ">", "{": "}"}
_OPTIONAL, _LONGEST = 0.3, 32
# A sentence is always kept if two of its words, or pairs of words, have been kept this seldom.
_RARE, _COMMON_KEPT = 4, 0.2
_words = cache(split)
_IRREGULAR = """be was been|become became become|begin began begun|break broke broken
bring brought brought|cast cast cast|catch caught caught|come came come|cost cost cost|cut cut cut
do did done|drive drove driven|eat ate eaten|fall fell fallen|feel felt felt|fly flew flown
find found found
forget forgot forgotten|get got gotten|go went gone|grind ground ground|grow grew grown|have had had
hide hid hidden|hit hit hit|hold held held|keep kept kept|leave left left|lie lay lain|light lit lit
lose lost lost|make made made|meet met met|outrun outran outrun|overtake overtook overtaken
put put put|quit quit quit|run ran run|send sent sent|set set set|shoot shot shot|show showed shown
shrink shrank shrunk|sing sang sung|sink sank sunk|sit sat sat|slide slid slid|speed sped sped
spin spun spun|split split split|spring sprang sprung|stand stood stood|stick stuck stuck
bear bore borne|undergo underwent undergone|withdraw withdrew withdrawn|wake woke woken
strike struck struck|take took taken|win won won|wind wound wound"""
_PAST = {verb: forms for verb, *forms in map(str.split, re.split(r"[|\n]", _IRREGULAR))}
_DOUBLED = re.compile(r"^(?:[^aeiou]*|qu|be|oc|om|forg|outr)[aeiou][bdgmnprt]$")
_FILLERS = (
    "um", "like", "just", "actually", "basically", "really", "maybe", "perhaps", "then", "even",
    "kind", "so", "now", "please", "well", "honestly", "indeed", "again", "here", ",", "too",
)  # fmt: skip


class Sentence(NamedTuple):
    """Senses, roles and the ask are places in `SENSES`, `ROLES` and `ASKS`; -1 is not learnt."""

    words: list[str]
    senses: list[int]
    roles: list[int]
    ask: int


class _Context(NamedTuple):
    sense: str = "none"
    role: str = "a"
    is_other: bool = False
    form: str = "base"


def inflected(verb: str, form: str) -> str:
    stem = verb + verb[-1] if _DOUBLED.match(verb) else verb
    softened = re.sub(r"(?<=[^aeiou])y$", "ie", verb)
    if form == "s":
        regular = softened + ("es" if re.search(r"(sh|ch|s|x|o)$", verb) else "s")
        return {"be": "is", "have": "has"}.get(verb, regular)
    if form == "ing":
        return {"be": "being", "lie": "lying"}.get(verb, stem.removesuffix("e") + "ing")
    if form in ("past", "pp"):
        regular = (stem if softened == verb else softened).removesuffix("e") + "ed"
        return _PAST.get(verb, [regular] * 2)[form == "pp"]
    return verb


def _parsed(tokens: Iterator[str], closer: str | None = None) -> list[list[Any]]:
    """Alternatives, each a list of tokens and of (opening token, alternatives)."""
    options: list[list[Any]] = [[]]
    for token in tokens:
        if token == closer:
            return options
        if token in _CLOSERS.values():
            raise ValueError(f"A stray {token} follows {options[-1]}.")
        if token == "|":
            options.append([])
        else:
            is_group = token[0] in _CLOSERS
            options[-1].append((token, _parsed(tokens, _CLOSERS[token[0]])) if is_group else token)
    if closer:
        raise ValueError(f"A {closer} is missing after {options[-1]}.")
    return options


@cache
def _rules() -> dict[str, tuple[list[Any], list[float]]]:
    rules: dict[str, tuple[list[Any], list[float]]] = {}
    for line in Path(__file__).with_name("grammar.txt").read_text().splitlines():
        if line.startswith(" "):
            weight, _, text = line.rpartition("* ")
            options, weights = next(reversed(rules.values()))
            options.append(_parsed(iter(_TOKEN.findall(text))))
            weights.append(float(weight or 1))
        elif line and not line.startswith("#"):
            rules[line] = [], []
    return rules


def _expanded(options: Any, at: _Context, rng: random.Random) -> Iterator[tuple[str, _Context]]:
    for item in rng.choice(options):
        if isinstance(item, tuple):
            (kind, name), inner = (item[0][0], item[0][1:]), at
            if kind == "<" and at.sense != "unknown":
                inner = at._replace(sense="none" if name == "-" else name)
            elif kind == "{":
                inner = at._replace(is_other=True) if name == "o" else at._replace(role=name)
            if kind != "[" or rng.random() < _OPTIONAL:
                yield from _expanded(item[1], inner, rng)
        elif item == "@" or item[0] == "$":
            name, _, form = item[1:].partition("/")
            rule = _rules()[name or "_" + at.form.partition("_")[2]]
            yield from _expanded(rng.choices(*rule)[0], at._replace(form=form or at.form), rng)
        else:
            yield inflected(item[:-1], at.form.partition("_")[0]) if item[-1] == "~" else item, at


def _misspelt(word: str, rng: random.Random) -> str:
    i = rng.randrange(1, len(word) - 1)
    swapped = word[:i] + word[i + 1] + word[i] + word[i + 2 :]
    return rng.choice([word[:i] + word[i + 1 :], word[:i] + word[i] + word[i:], swapped])


def _roughened(tagged: list[tuple[str, _Context]], rng: random.Random) -> Iterator[Any]:
    """As people type: without articles or commas, and with slips and stray words."""
    is_terse, is_bare = rng.random() < 0.05, rng.random() < 0.2
    for word, at in tagged:
        if (is_terse and word == "the") or (is_bare and word in ",.:;?"):
            continue
        if at.sense == "none" and rng.random() < 0.015:
            continue
        if rng.random() < 0.008:
            yield rng.choice(_FILLERS), _Context()
        yield _misspelt(word, rng) if len(word) > 5 and rng.random() < 0.015 else word, at


def sentence(rng: random.Random) -> Sentence:
    while True:
        tagged = list(_expanded([["$TEXT"]], _Context(), rng))
        ask = next(word[1:] for word, _ in tagged if word[1:] and word[0] == "!")
        tagged = [each for each in tagged if not (each[0][1:] and each[0][0] == "!")]
        pairs = [(word, at) for text, at in _roughened(tagged, rng) for word in _words(text)]
        own = [at.sense for _, at in pairs]
        is_tangled = "that" in own and (own.count("that") > 1 or set(own) & set(LINKS))
        if 0 < len(pairs) <= rng.uniform(0.7, 1) * _LONGEST and not is_tangled:
            break
    words, senses, roles = [word for word, _ in pairs], [], []
    for word, at in pairs:
        if at.sense == "unknown" and (word in SLIGHT or number(word) or word == "made"):
            at = at._replace(sense="none")
        role = {"a": "c", "b": "d"}.get(at.role, at.role) if at.is_other else at.role
        senses.append(-1 if ask == "other" else SENSES.index(at.sense))
        roles.append(-1 if ask == "other" or at.sense == "none" else ROLES.index(role))
    return Sentence(words, senses, roles, ASKS.index(ask))


def sentences(count: int, seed: int) -> list[Sentence]:
    """Common turns of phrase are thinned out, so that the rare ones are learnt too."""
    rng, seen, kept = random.Random(seed), Counter[Any](), list[Sentence]()
    naming = {SENSES.index(each) for each in (*TRAITS, "thing")}
    while len(kept) < count:
        drawn = sentence(rng)
        tagged = list(zip(drawn.words, drawn.senses, strict=True))
        keys = [*tagged, *(p for p in pairwise(tagged) if not naming & {p[0][1], p[1][1]})]
        if sum(seen[key] < _RARE for key in keys) > 1 or rng.random() < _COMMON_KEPT:
            seen.update(keys)
            kept.append(drawn)
    return kept
