"""The answer that a meaning has in one timeline."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hcrl.core.errors import InputError
from hcrl.perception import tags
from hcrl.perception.meaning import ANY, OPEN, Clause, Meaning, Phrase
from hcrl.perception.scene import DRAWS, LOOKS, SURE, Scene
from hcrl.perception.timeline import Event, Timeline

# The share of the video that counts as its start, or its end, for an event.
_EDGE = 0.15
# An answer about motion must hold with the least speed this much lower, and higher.
_MARGIN = 1.4
_TIMED = ("when", "why", "events", "order")


class Result(NamedTuple):
    """`events` are those that the answer rests on."""

    value: Any
    events: tuple[Event, ...] = ()


def execute(meaning: Meaning, scene: Scene, timeline: Timeline) -> Result:
    """It is refused unless it is the same for nearly all the looks that the objects may have."""
    draws = _distinct_draws(meaning, scene)
    results = {draw: _Case(meaning, scene, timeline, draw).result() for draw in draws}
    votes = Counter[Any]()
    for draw, count in draws.items():
        votes[results[draw].value] += count
    [(value, count)] = votes.most_common(1)
    if count < SURE * DRAWS:
        raise InputError(
            f"The answer hangs on looks that are not sure: {_doubts(meaning, scene)}. Ask by "
            "other looks, or film the objects larger."
        )
    draw = next(draw for draw in draws if results[draw].value == value)
    if meaning.ask not in _TIMED and meaning.clause.verb in ("move", "start", "stop"):
        for slowest in (timeline.slowest / _MARGIN, timeline.slowest * _MARGIN):
            if _Case(meaning, scene, replace(timeline, slowest=slowest), draw).result()[0] != value:
                raise InputError(
                    "The answer hangs on an object that barely creeps, and could count as moving "
                    "or as still. Ask about each object in turn, or about another moment."
                )
    return results[draw]


def _distinct_draws(meaning: Meaning, scene: Scene) -> dict[int, int]:
    """One draw of each kind that matters to the question, and how many are like it."""
    columns = [scene.fits(replace(each, is_extreme=False)) for each in meaning.phrases()]
    columns += [scene.draws[meaning.ask]] if meaning.ask in tags.FEATURES else []
    _, first, counts = np.unique(np.hstack(columns).astype(str), True, False, True, axis=0)
    return dict(zip(first.tolist(), counts.tolist(), strict=True))


def _doubts(meaning: Meaning, scene: Scene) -> str:
    traits = {trait for each in meaning.phrases() for trait in each.traits}
    return ", ".join(
        f"the {look} of the {scene.label(name)}"
        for look, values in LOOKS.items()
        if look == meaning.ask or traits & {*values, "charged" * (look == "charge")}
        for name, chances in zip(scene.names, scene.chances[look], strict=True)
        if chances.max() < 0.97
    )


@dataclass(frozen=True, eq=False)
class _Case:
    """A question, with one draw of the objects' looks."""

    meaning: Meaning
    scene: Scene
    timeline: Timeline
    draw: int

    def result(self) -> Result:
        ask, clause = self.meaning.ask, self.meaning.clause
        if ask in OPEN:
            return self._open(clause)
        if ask == "order":
            return self._order()
        if self.meaning.link == "because":
            return self._because()
        if ask == "whether":
            return self._whether(clause)
        if ask == "why":
            event = self._needed(replace(clause, is_negated=False))
            causes = self.timeline.causes(event)
            others = [e for e in self.timeline.events if e.kind in ("hit", "enter") and e != event]
            found = [each for each in others if each not in causes] if clause.is_negated else causes
            return Result(tuple(found), (event,))
        events = tuple(self._events(replace(clause, is_negated=False), self._window))
        values = {"times": len(events), "when": tuple(each.time for each in events)}
        return Result(values.get(ask, events), events)

    def _fit(self, phrase: Phrase, among: Any = None) -> list[str]:
        names = np.array(self.scene.names)
        allowed = True if among is None else np.isin(names, list(among))
        return names[self.scene.fits(phrase, allowed)[self.draw]].tolist()

    @cached_property
    def _window(self) -> tuple[float, float]:
        """The first and the last time that the main clause is about."""
        meaning, times, seen = self.meaning, self.timeline.times, self.timeline.seen
        start, end = (times[seen - 1] + 0.002, times[-1]) if meaning.is_future else (0, times[-1])
        is_state, slack = meaning.clause.verb in ("exist", "move"), self.timeline.tolerance
        if meaning.other and meaning.link in ("before", "after", "during"):
            time = self._needed(meaning.other).time
            is_late = is_state or meaning.clause.verb in ("start", "stop")
            start, end = {
                "before": (start, time - (slack if is_late else 0.002)),
                "after": (max(start, time + (-slack if is_late and not is_state else 0.002)), end),
                "during": (time, time) if is_state else (time - slack, time + slack),
            }[meaning.link]
        if meaning.clause.moment in ("begin", "end"):
            edge = 0 if is_state else _EDGE * (end - start)
            start, end = (
                (start, start + edge) if meaning.clause.moment == "begin" else (end - edge, end)
            )
        return start - 0.001, end + 0.001

    def _pairs(self, clause: Clause, window: tuple[float, float]) -> list[tuple[str, str, Event]]:
        """Each event of that verb, under each object that can be its first and its second."""
        kinds = {"acts": ("acts", "hit"), "move": ("start",), "exist": ("enter",)}
        events, seconds = self.timeline.events, self._fit(clause.second)
        if clause.verb == "move" or (clause.verb == "start" and self.meaning.ask in _TIMED):
            events = sorted([*events, *self._arrivals_in_motion()])
        return [
            (first, second, event)
            for event in events
            if clause.verb == "any" or event.kind in kinds.get(clause.verb, (clause.verb,))
            if window[0] <= event.time <= window[1]
            for first, second in zip(event.objects, event.objects[::-1], strict=True)
            if len(event.objects) == 1 or second in seconds
        ]

    def _arrivals_in_motion(self) -> list[Event]:
        """One that already moves when it is first seen starts then, as far as the video shows."""
        line = self.timeline
        firsts = (line.in_view & ~np.isnan(line.path[..., 0])).argmax(0)
        own = enumerate(zip(line.names, firsts, strict=True))
        return [
            line.event(step, "start", (name,)) for i, (name, step) in own if line.moving[step, i]
        ]

    def _events(self, clause: Clause, window: tuple[float, float]) -> list[Event]:
        firsts = self._fit(clause.first)
        found = sorted(
            {event for first, _, event in self._pairs(clause, window) if first in firsts}
        )
        return _nth(found, clause.ordinal)

    def _needed(self, clause: Clause) -> Event:
        """The first such event, which the question takes for granted."""
        if not (found := self._events(clause, (0, np.inf))):
            raise InputError(
                f"The question takes for granted that {clause.english()}, but hcrl finds no such "
                "event. Ask 'What happens?' to see those that it finds."
            )
        return found[0]

    def _satisfying(self, clause: Clause) -> dict[str, list[Event]]:
        """The objects of which the clause is true, whatever its first phrase, with the evidence."""
        line, window = self.timeline, self._window
        during = (window[0] <= line.times) & (line.times <= window[1])
        present = line.in_view.any(0)
        found: dict[str, list[Event]] = {}
        if clause.verb in ("exist", "move") and not clause.ordinal:
            view = line.in_view[during]
            flags = view if clause.verb == "exist" else line.moving[during]
            present = view.any(0) if clause.verb == "move" else present
            gaps = ~flags & (view | (clause.verb == "exist"))
            is_so = flags.any(0) & ~(gaps.any(0) & (clause.moment == "always"))
            found = {name: [] for name in np.array(line.names)[is_so].tolist()}
        elif clause.verb in ("x", "y"):
            for name, values in zip(
                line.names, line.places[..., "xy".index(clause.verb)].T, strict=True
            ):
                if len(known := values[~np.isnan(values)]) and _within(known[-1], clause):
                    found[name] = []
        elif clause.verb == "be":
            found = {name: [] for name in self._fit(clause.second)}
        else:
            found = self._with_events(clause)
        if clause.is_negated:
            return {
                name: [] for name in np.array(line.names)[present].tolist() if name not in found
            }
        return found

    def _with_events(self, clause: Clause) -> dict[str, list[Event]]:
        pairs, found = self._pairs(clause, self._window), {}
        for name in dict.fromkeys(first for first, _, _ in pairs):
            partners = {second for first, second, _ in pairs if first == name}
            is_all = set(self._fit(clause.second)) - {name} <= partners
            if clause.bound and clause.bound[2] == "second" and not _within(len(partners), clause):
                continue
            if clause.second.scope != "all" or is_all:
                found[name] = [event for first, _, event in pairs if first == name]
        if clause.ordinal:
            rivals = found if clause.first.name else self._fit(clause.first, found)
            times = {name: found[name][-(clause.ordinal == "last")].time for name in rivals}
            chosen = _nth(sorted(set(times.values())), clause.ordinal)
            return {name: found[name] for name, time in times.items() if time in chosen}
        return found

    def _open(self, clause: Clause) -> Result:
        ask, found = self.meaning.ask, self._satisfying(clause)
        if clause.moment == "end" and set(clause.first.traits) & {*tags.PLACES, *tags.SPEEDS}:
            raise InputError(
                "A place or a speed names an object as it is at first. Ask without the end."
            )
        names = self._fit(clause.first, found)
        events = tuple(sorted({event for name in names for event in found[name]}))
        if ask in tags.FEATURES:
            words = self.scene.draws[ask][self.draw, [self.scene.names.index(n) for n in names]]
            return Result(", ".join(dict.fromkeys(words.tolist())), events)
        return Result(len(names) if ask == "count" else tuple(names), events)

    def _whether(self, clause: Clause) -> Result:
        found, subjects, scope = (
            self._satisfying(clause),
            self._fit(clause.first),
            clause.first.scope,
        )
        if clause.second != ANY and clause.verb not in ("hit", "acts", "be"):
            subjects, scope = [*subjects, *self._fit(clause.second)], "all"
        names = [name for name in subjects if name in found]
        events = tuple(sorted({event for name in names for event in found[name]}))
        if clause.bound and clause.bound[2] in ("times", "first"):
            return Result(
                _within(len(events if clause.bound[2] == "times" else names), clause), events
            )
        if scope == "all":
            line = self.timeline
            there = [name for name in subjects if line.in_view[:, line.names.index(name)].any()]
            return Result(bool(names) and set(there) <= set(names), events)
        return Result(bool(names) != (scope == "no"), events)

    def _because(self) -> Result:
        clause, cause = self.meaning.clause, self.meaning.other or Clause("exist")
        if clause.is_negated:
            raise InputError("hcrl gives the causes of events, and not of their absence.")
        effects = self._events(clause, (0, np.inf))
        causes = sorted({each for effect in effects for each in self.timeline.causes(effect)})
        if cause.verb in ("exist", "move"):
            names = set(self._fit(cause.first))
            found = [each for each in (*causes, *effects) if names & set(each.objects)]
        else:
            found = [each for each in self._events(cause, (0, np.inf)) if each in causes]
        return Result(bool(found), tuple(sorted({*found, *effects})))

    def _order(self) -> Result:
        clause, other = self.meaning.clause, self.meaning.other or self.meaning.clause
        both = sorted(self._needed(replace(each, ordinal="")) for each in (clause, other))
        return Result(both[-(clause.ordinal == "last")], tuple(both))


def _nth(items: list[Any], ordinal: str) -> list[Any]:
    if ordinal in ("", "last"):
        return items[-1:] if ordinal else items
    return items[tags.ORDINALS.index(ordinal) :][:1]


def _within(value: float, clause: Clause) -> bool:
    sign, limit, _ = clause.bound or ("=", value, "")
    return bool({">": value > limit, "<": value < limit, "=": value == limit}[sign])
