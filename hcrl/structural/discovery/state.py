"""What the steps of graph discovery share: its rules, its regressions and its result."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from hcrl.structural.discovery.orientation import Edge
from hcrl.structural.discovery.regression import Regression
from hcrl.structural.discovery.selection import Selection, Terms, inputs_of
from hcrl.structural.discovery.terms import Input, Regressors, line
from hcrl.structural.series import Series

FEWEST_ROWS, _FEWEST_READINGS, _MANY_TERMS = 30, 200, 6


class Arc(NamedTuple):
    """One input of a variable, by the places of both among the series' names."""

    cause: int
    effect: int
    lag: int
    sign: int
    gain: float
    confidence: float


@dataclass
class Structure:
    """What `discover` finds.

    Attributes:
        arcs: the links, each variable's own past among them.
        inputs, bent: all that each variable was regressed on, and what acts on it nonlinearly.
        cycles: the keys of its periodic `seasonality.regressors`.
        innovations: [row], for each sensor that is well predicted: its residuals, where known.
        unsettled: the same-step arcs that may point the other way.
        confounded: pairs whose noise is correlated, though neither acts on the other.
        feedback: (variable, action), where the action follows that variable.
    """

    arcs: list[Arc] = field(default_factory=list)
    inputs: dict[int, list[Input]] = field(default_factory=dict)
    bent: dict[int, list[Input]] = field(default_factory=dict)
    cycles: dict[int, list[tuple[str, int]]] = field(default_factory=dict)
    innovations: dict[int, np.ndarray] = field(default_factory=dict)
    unsettled: list[Edge] = field(default_factory=list)
    confounded: list[Edge] = field(default_factory=list)
    feedback: list[Edge] = field(default_factory=list)
    required: frozenset[Edge] = frozenset()


class Rules(NamedTuple):
    """The chance of any false link, the least gain of a link, and edges (cause, effect)."""

    error_rate: float
    least_gain: float = 0.0
    required: frozenset[Edge] = frozenset()
    forbidden: frozenset[Edge] = frozenset()


class Discovery:
    """The search in progress. `terms` holds each variable's regression so far."""

    def __init__(self, series: Series, sources: list[int], rules: Rules) -> None:
        self.series, self.sources, self.rules = series, sources, rules
        self.regressors = Regressors(series, sources)
        self.level = rules.error_rate / max(len(sources) * (len(sources) - 1), 2)
        self.is_slow = ~np.asarray(series.is_read.all(0))
        self.found, self.terms = Structure(required=rules.required), dict[int, Terms]()
        self.searches: dict[int, Selection] = {}
        for target in sources:
            used = (series.is_read & ~series.flags)[self.regressors.rows, target]
            if not series.is_static[target] and used.sum() >= FEWEST_ROWS:
                self.searches[target] = self.selection(target, used)

    def selection(self, target: int, used: np.ndarray) -> Selection:
        required = [cause for cause, effect in self.rules.required if effect == target]
        regression = Regression(self.regressors, target, used)
        return Selection(regression, self.level, self.rules.least_gain, required)

    def allows(self, target: int, same_step: Iterable[int], given: Input) -> bool:
        source, series = given.source, self.series
        if (source, target) in self.rules.forbidden:
            return False
        if series.is_static[source]:
            return given == Input(source, 0)
        if source == target:
            return given.lag > 0
        # Between its readings a slow sensor is unobserved, and its effects would seem its causes.
        if self.is_slow[target] and not series.is_action[source]:
            return (source, target) in self.rules.required and given.lag > 0
        if given.lag > self.regressors.lags and not self._reaches(target, given.lag):
            return False
        return given.lag > 0 or source in same_step

    def _reaches(self, target: int, lag: int) -> bool:
        used = self.searches[target].regression.used
        return bool(self.series.places[self.regressors.rows[used]].min() >= lag)

    def lagged(self, target: int) -> None:
        """What a slow sensor drives is judged just after its readings, when it is known."""
        search, rows = self.searches[target], self.regressors.rows
        for slow in np.flatnonzero(self.is_slow & ~self.is_slow[target]).tolist():
            used = search.regression.used & self.series.is_read[rows - 1, slow]
            if used.sum() >= _FEWEST_READINGS:
                self.searches[target] = self.selection(target, used)
                self._search_lags(target)
                if slow in (given.source for given in inputs_of(self.terms[target])):
                    return
        self.searches[target] = search
        self._search_lags(target)

    def _search_lags(self, target: int) -> None:
        """First its own last value, the actions and time, so that no sensor stands in for those."""
        search, allowed = self.searches[target], partial(self.allows, target, ())
        own, is_action = Input(target, 1), self.series.is_action
        terms = search.descend(
            frozenset(), lambda i: allowed(i) and (i == own or is_action[i.source]), clock=False
        )
        terms = search.descend(terms, lambda i: allowed(i) and (i == own or line(i) in terms))
        if len(terms) > _MANY_TERMS:  # So many lags of the actions stand in for a sensor between.
            terms = min(terms, search.descend(terms & {line(own)}, allowed), key=search.cost)
        self.terms[target] = search.search(terms, allowed)
