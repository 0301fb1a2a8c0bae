"""The worlds' questions in English, drawn from a small grammar.

In a template, (a|b|) is a choice. {changed} is what the intervention acts on, and {entity} and
{about} are what is asked about. An outcome has ~ after its subject, and [moved/move] gives its
verb after "have" and without.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from hcrl.data.interventions import parse
from hcrl.data.worlds.entities.staging import Look

Rng = np.random.Generator
# What a bare "heavier" or "lighter" multiplies or divides a mass by.
USUAL_FACTOR = 3.0

_IS, _MASS = "(had been|had been|were|was)", "(mass|weight)"
_ITS = f"(the {_MASS} of {{changed}}|{{changed}}'s {_MASS})"
_CHARGE = "(the charge (of|on) {changed}|{changed}'s charge)"
CHANGES = {
    "remove": (
        f"({{changed}} {_IS} (removed|absent|missing|gone|taken (away|out)|left out)"
        "|{changed} (had (not|never) been|were not|was not) (there|present|in the scene)"
        "|{changed} (had (not|never) existed|did not exist)"
        "|(we|you|I) ((had |)removed|(had taken|took) (away|out)) {changed})"
    ),
    "heavier": (
        f"({{changed}} {_IS} {{factor}} times (as (heavy|massive)|heavier|more massive)"
        f"|{{changed}} (had had|had) {{factor}} times (the|its|as much) {_MASS}"
        "|{changed} (had |)weighed {factor} times (as much|more)"
        f"|{_ITS} {_IS} (multiplied by {{factor}}|{{factor}} times (larger|greater|higher)))"
    ),
    "lighter": (
        f"({{changed}} {_IS} {{factor}} times (lighter|as light|less (heavy|massive))"
        "|{changed} (had |)weighed {factor} times less"
        f"|{_ITS} {_IS} (divided by {{factor}}|{{factor}} times (smaller|lower)))"
    ),
    "discharge": (
        f"({{changed}} {_IS} (uncharged|discharged|(electrically |)neutral)"
        "|{changed} (had had|had|(had |)carried) (no|zero) (electric |)charge"
        "|{changed} ((had not been|were not|was not) charged|(had |)lost its charge)"
        f"|{_CHARGE} {_IS} (removed|zero|switched off|taken away))"
    ),
}
UNMEASURED = {
    "heavier": (
        f"({{changed}} {_IS} (heavier|heavier|more massive)|{{changed}} (had |)weighed more"
        f"|{{changed}} (had had|had) (more|a (greater|larger|higher)) {_MASS}"
        f"|{_ITS} {_IS} (larger|greater|higher|increased))"
    ),
    "lighter": (
        f"({{changed}} {_IS} (lighter|lighter|less (heavy|massive))|{{changed}} (had |)weighed less"
        f"|{{changed}} (had had|had) (less|a (smaller|lower)) {_MASS}"
        f"|{_ITS} {_IS} (smaller|lower|reduced|decreased))"
    ),
}
_SETTING = (
    f"(the {{property}} of {{changed}} {_IS} (set|changed) to {{value}} (at|in) step {{step}}"
    "|at step {step} we had set the {property} of {changed} to {value})"
)
ENDS = "{entity} ~ ([ended/end] (up |)|[finished/finish] )"
_ABOVE = "(above|greater than|larger than|over|higher than|>) {threshold}"
OUTCOMES = {
    "acts": (
        "({entity} ~ ([acted/act] on|[affected/affect]|[influenced/influence]"
        "|[interacted/interact] with|[exerted/exert] a force on) {about}"
        "|{entity} and {about} ~ ([interacted/interact]|[acted/act] on each other)"
        "|{about} ~ [been/be] (affected|influenced) by {entity})"
    ),
    "x_above": (
        f"{ENDS}((to the |)right of x = {{threshold}}|(at (an |)|with (an |its |))x {_ABOVE})"
    ),
    "y_above": f"{ENDS}((beyond|above) y = {{threshold}}|(at (a |)|with (a |its |))y {_ABOVE})",
    "z_above": f"{ENDS}((above|higher than) z = {{threshold}}|at a height {_ABOVE})",
    "stock_above": f"{ENDS}with (more than {{threshold}} units of food|a stock of food {_ABOVE})",
}
# {if} is a condition with its conjunction, and {would} an outcome as a question.
FRAMES = (
    "({if}, {would}?|{if}, {would}?|{would} {if}?|(suppose|imagine) (that |){change}. {would}?"
    "|what if {change}? {would}?|{if}, is it true that {stated}?)"
)
NOUNS = {
    "ball": ("ball", "sphere"),
    "cube": ("cube", "box", "block"),
    "cylinder": ("cylinder", "puck", "disc"),
}
_PROPERTIES = {"vx": "velocity along x", "vy": "velocity along y", "stock": "stock of food"}
_CHOICE, _VERB = re.compile(r"\(([^()]*)\)"), re.compile(r"\[([^/]*)/([^]]*)]")


def choose(template: str, rng: Rng) -> str:
    while _CHOICE.search(template):
        template = _CHOICE.sub(lambda found: str(rng.choice(found[1].split("|"))), template)
    return template


def in_present(text: str) -> str:
    """With each verb in the third person singular."""

    def one(found: re.Match[str]) -> str:
        return "is" if found[2] == "be" else found[2] + ("es" if found[2].endswith("h") else "s")

    return _VERB.sub(one, text)


def compose(change: str, outcome: str, rng: Rng, frames: str = FRAMES) -> str:
    """A question from the templates of its two clauses. Its names are left to fill."""
    change, (subject, rest) = choose(change, rng), choose(outcome, rng).split(" ~ ")
    perfect, plain = _VERB.sub(r"\1", rest), _VERB.sub(r"\2", rest)
    predicate = f"have {perfect}" if rng.random() < 0.7 else plain
    condition = f"if {change}"
    if (found := re.match(r"(\{changed}) (had|were) (.*)", change)) and rng.random() < 0.3:
        condition = f"{found[2]} {found[1]} {found[3]}"
    parts = {"if": condition, "change": change, "subject": subject, "plain": plain}
    parts |= {"would": f"would {subject} {predicate}", "stated": f"{subject} would {predicate}"}
    present = plain if " and " in subject else in_present(rest)
    parts |= {"predicate": predicate, "present": f"{subject} {present}"}
    text = choose(frames, rng)
    for name, part in parts.items():
        text = text.replace(f"{{{name}}}", part)
    return text


def word(question: Any, looks: Mapping[str, Look], rng: Rng) -> str:
    """A row of a table of questions, about a scene whose entities have `looks`."""
    item = parse(question.do)
    name, _, feature = item.subject.partition(".")
    values = {"changed": _phrase(name, looks, rng), "entity": _phrase(question.entity, looks, rng)}
    if feature == "mass":
        kind = "heavier" if item.verb == "*=" else "lighter"
        is_bare = item.value == USUAL_FACTOR and rng.random() < 0.5
        change, values["factor"] = (UNMEASURED if is_bare else CHANGES)[kind], f"{item.value:g}"
    elif item.first is None:
        change = CHANGES["discharge" if feature else "remove"]
    else:
        change, values["property"] = _SETTING, _PROPERTIES.get(feature, feature)
        values |= {"value": f"{item.value:g}", "step": f"{item.first:g}"}
    if question.ask == "acts":
        outcome, values["about"] = OUTCOMES["acts"], _phrase(question.about, looks, rng)
    else:
        outcome = OUTCOMES[f"{question.about}_above"]
        values["threshold"] = f"{question.threshold:g}"
    text = compose(change, outcome, rng).format(**values)
    return re.sub(r"(^|[.?] )[a-z]", lambda found: found[0].upper(), text)


def _phrase(name: str, looks: Mapping[str, Look], rng: Rng) -> str:
    """Words that fit this entity and no other."""
    colour, shape = looks[name][:2]
    if shape in ("goal", "belief", "norm"):
        return "the norm" if shape == "norm" else f"the {colour} agent's {shape}"
    noun = rng.choice(NOUNS.get(shape, (shape,))) if rng.random() < 0.4 else shape
    options = [f"the {colour} {noun}"] * 4
    options += [f"the {noun}"] * ([look.shape for look in looks.values()].count(shape) == 1)
    options += [f"the {colour} object"] * ([look[0] for look in looks.values()].count(colour) == 1)
    return options[rng.integers(len(options))]
