"""The terms of one variable's regression, by stepwise search under a stated error rate.

Each input from another variable must pay for itself with the chi-squared quantile at its share of
the error rate, so that by Bonferroni's inequality a false link anywhere is that rare.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import combinations

import numpy as np
from scipy import special

from hcrl.structural.discovery.regression import Regression
from hcrl.structural.discovery.terms import Input, Term, line

Terms = frozenset[Term]
Allowed = Callable[[Input], bool]

# The levels at which the variable's own past, time, and the shape of a known input are tested.
_OWN_LEVEL, _CLOCK_LEVEL, _SHAPE_LEVEL = 0.003, 0.01, 0.002
_REQUIRED, _BEST_OF_SCAN, _MOST_MOVES, _MOST_REFUSALS, _MOST_PAIRED = 1e9, 5, 40, 8, 6
_MOST_TERMS, _MOST_RESTARTED, _MOST_WAVES, _AHEAD = 30, 20, 96, 4
_FINER = {"line": "curve", "curve": "spline", "spline": "fine spline", "product": "surface"}
# Near a unit root on both sides, the statistic has heavier tails (Dickey and Fuller, 1979).
_WALK_FACTOR = 1.5


@cache
def quantile(level: float, freedom: int) -> float:
    return float(special.chdtri(freedom, level))


def lag_share(given: Input) -> float:
    """Its share of a pair's error rate. The shares of all lags and spans add up to under 1."""
    return 0.03 if given.span else 0.4 / max(given.lag, 2 - given.lag) ** 1.8


def inputs_of(terms: Iterable[Term]) -> list[Input]:
    return sorted({given for term in terms for given in term.inputs})


def dropped(terms: Terms, is_gone: Allowed) -> Terms:
    return frozenset(term for term in terms if not any(map(is_gone, term.inputs)))


class Selection:
    """The search for one variable. `level` is the error rate of one pair of variables."""

    def __init__(
        self, regression: Regression, level: float, least_gain: float, required: Iterable[int] = ()
    ) -> None:
        self.regression, self.level, self.required = regression, level, frozenset(required)
        self.target, self.regressors = regression.target, regression.regressors
        self.least = 2 * least_gain * regression.count
        self._is_action = self.regressors.series.is_action[self.target]  # Only feedback matters.
        self._wanders = self.regressors.wanders
        self._prices: dict[Term, float] = {}
        self._gains: dict[Term, tuple[float, float]] = {}
        self._costs: dict[Terms, float] = {}
        self._line_prices = [self.price(line(each)) for each in self.regressors.inputs]

    def freedom(self, given: Input) -> int:
        return len(self.regressors.values(given)) * self.regression.width

    def threshold(self, given: Input) -> float:
        """What an input must gain to count as a link."""
        found = quantile(self.level * lag_share(given), self.freedom(given))
        walks = given.source != self.target and self._wanders[[given.source, self.target]].all()
        return max(found * (_WALK_FACTOR if walks else 1), self.least)

    def price(self, term: Term) -> float:
        if term not in self._prices:
            if term.kind != "line":
                level = _SHAPE_LEVEL if term.inputs else _CLOCK_LEVEL
                found = quantile(level, len(self.regression.places(term)) * self.regression.width)
            elif (given := term.inputs[0]).source == self.target:
                found = quantile(_OWN_LEVEL, self.freedom(given)) + 0.2 * given.lag
            else:
                found = self.threshold(given)
            self._prices[term] = found
        return self._prices[term]

    def cost(self, terms: Terms) -> float:
        if terms not in self._costs:
            inputs = [term.inputs[0] for term in sorted(terms) if term.kind == "line"]
            first = {given.source: given for given in sorted(inputs, key=_by_span, reverse=True)}
            prices = sum(map(self.price, terms)) + _REQUIRED * len(self.required - first.keys())
            # Further averages of a cause are no further links, and only shape its response.
            for given in inputs:
                if given.span and given != first[given.source] and given.source != self.target:
                    prices += quantile(_SHAPE_LEVEL, self.freedom(given)) - self.price(line(given))
            self._costs[terms] = self.regression.deviance(terms) + prices
        return self._costs[terms]

    def is_robust(self, terms: Terms, given: Input) -> bool:
        """Whether an input from another variable passes its test with a robust variance too."""
        if given.source == self.target or given.source in self.required:
            return True
        return self._pays(terms, dropped(terms, given.__eq__))

    def _pays(self, terms: Terms, without: Terms) -> bool:
        deviance = self.regression.deviance
        price = self.cost(terms) - deviance(terms) - self.cost(without) + deviance(without)
        return self.regression.robust_statistic(terms, without) > price

    def pruned(self, terms: Terms) -> Terms:
        """Without the inputs that are not robust."""
        while failed := [given for given in inputs_of(terms) if not self.is_robust(terms, given)]:
            terms = min((dropped(terms, given.__eq__) for given in failed), key=self.cost)
        return terms

    def descend(
        self, terms: Terms, allowed: Allowed, *, clock: bool = True, pairs: bool = False
    ) -> Terms:
        """Make the best move until none lowers the cost."""
        terms, refused = dropped(terms, lambda given: not allowed(given)), set[Input]()
        prices = self._scan_prices(allowed)

        def is_open(given: Input) -> bool:
            return given not in refused and allowed(given)

        def best(moves: Iterable[Terms]) -> Terms | None:
            known = set(inputs_of(terms))
            for move in sorted(dict.fromkeys(moves), key=self.cost):
                if self.cost(move) >= self.cost(terms):
                    break
                if not all(map(is_open, new := [i for i in inputs_of(move) if i not in known])):
                    continue
                if move > terms and not self._pays(move, terms):
                    refused.update(new[-1:])
                    self._gains |= dict.fromkeys(move - terms, (0, self.regression.deviance(terms)))
                elif move > terms or all(self.is_robust(move, given) for given in new):
                    return move
            return None

        def options() -> Iterator[Iterable[Terms]]:
            has_room = sum(bool(term.inputs) for term in terms) < _MOST_TERMS
            if has_room:
                is_trusted = len(refused) < _MOST_REFUSALS
                more = self._additions(terms, prices, refused, -5) if is_trusted else ()
                finer = () if self._is_action else self._refinements(terms, clock)
                yield [*more, *self._promising(terms, finer)]
            yield self._removals(terms)
            yield self._shifts(terms, is_open)
            if pairs and has_room and not self._is_action:
                yield self._pairs(terms, is_open)

        for _ in range(_MOST_MOVES):
            found = next((move for move in map(best, options()) if move is not None), None)
            if found is None:
                break
            terms = found
        return terms

    def search(self, terms: Terms, allowed: Allowed) -> Terms:
        """Descend, and then try to do without each cause, and without time, from there."""
        terms = self.descend(terms, allowed, pairs=True)
        if len(terms) > _MOST_RESTARTED or self._is_action:
            return terms
        for _ in range(2):
            other = self._better(terms, self._ahead(terms, allowed), allowed)
            if other == terms:
                break
            terms = other
        sources = {given.source for given in inputs_of(terms)} - self.required - {self.target}
        for source in sorted(sources):
            other = self.descend(terms, lambda i, gone=source: allowed(i) and i.source != gone)  # type: ignore[misc]
            if {i.source for i in inputs_of(other)} - sources - {self.target} or (
                self.cost(other) < self.cost(terms)
            ):
                terms = self._better(terms, other, allowed)
        for start in self._slow_starts(terms, allowed):
            terms = self._better(terms, start, allowed)
        if (timeless := frozenset(term for term in terms if term.inputs)) != terms:
            terms = self._better(terms, self.descend(timeless, allowed, clock=False), allowed)
        return terms

    def _better(self, terms: Terms, start: Terms, allowed: Allowed) -> Terms:
        other = self.descend(start, allowed)
        is_cheaper = self.cost(other) < self.cost(terms)
        return min(terms, self.pruned(other), key=self.cost) if is_cheaper else terms

    def _ahead(self, terms: Terms, allowed: Allowed) -> Terms:
        """With the best few inputs, whatever they cost: two causes may mask each other."""
        prices = self._scan_prices(allowed)
        for _ in range(_AHEAD):
            own = {given for given in self.regressors.inputs if given.source == self.target}
            terms = min(self._additions(terms, prices, own, -np.inf), key=self.cost, default=terms)
        return terms

    def _scan_prices(self, allowed: Allowed) -> np.ndarray:
        return np.where(list(map(allowed, self.regressors.inputs)), self._line_prices, np.inf)

    def _slow_starts(self, terms: Terms, allowed: Allowed) -> Iterator[Terms]:
        """A slow variable's own momentum hides its causes, which then gain nothing one by one."""
        inputs, known = self.regressors.inputs, inputs_of(terms)
        own = [given for given in known if given.source == self.target]
        if len(own) < 2 or not self.regressors.is_smooth[self.target]:
            return
        level = frozenset(line(i) for i in inputs if i[:2] == (self.target, 1) and i.span <= 4)
        scores, taken = self.regression.scan(level)[:, 0], {given.source for given in known}
        ranked = (inputs[i] for i in np.argsort(-scores))
        sources = dict.fromkeys(i.source for i in ranked if allowed(i) and i.source not in taken)
        for source in list(sources)[:2]:
            yield level | {line(i) for i in inputs if i.source == source and i.span}

    def _removals(self, terms: Terms) -> Iterator[Terms]:
        yield from (dropped(terms, given.__eq__) for given in inputs_of(terms))
        yield from (terms - {term} for term in sorted(terms) if term.kind != "line")

    def _additions(
        self, terms: Terms, prices: np.ndarray, refused: set[Input], least: float
    ) -> Iterator[Terms]:
        inputs, width = self.regressors.inputs, self.regression.width
        missing = self.required - {given.source for given in inputs_of(terms)}
        gains = self.regression.scan(terms) - prices[:, None]
        gains[:, 1] -= quantile(_SHAPE_LEVEL, 2 * width * self.regressors.width)
        if missing:
            gains[[given.source in missing for given in inputs]] += _REQUIRED
        taken = refused.union(inputs_of(terms))
        gains[[given in taken for given in inputs]] = -np.inf
        for i in np.argsort(-gains.max(1), kind="stable")[:_BEST_OF_SCAN]:
            if gains[i].max() > least:
                yield terms | {line(inputs[i])}
                if gains[i].argmax():
                    yield terms | {line(inputs[i]), Term("curve", (inputs[i],))}

    def _refinements(self, terms: Terms, clock: bool) -> Iterator[Term]:
        for term in sorted(terms):
            if term.kind not in _FINER or not self.regressors.bends(term.inputs[0]):
                continue
            # A spline of what seldom comes back to a value would fit any function of time.
            if term.kind == "line" or not self._wanders[term.inputs[0].source]:
                yield term._replace(kind=_FINER[term.kind])
        yield from (Term("product", pair) for pair in combinations(self._paired(terms), 2))
        options = [term for term in self.regressors.clock if clock and term not in terms]
        yield from (term for term in options if term.kind in ("level", "trend"))
        periodic = {t: x for t, x in self.regressors.clock.items() if t.kind in ("cycle", "season")}
        if periodic.keys() & options and sum(len(periodic.get(t, ())) for t in terms) < _MOST_WAVES:
            errors = self.regression.residuals(terms)
            errors /= errors.std(1, keepdims=True) + 1e-12
            power = {t: _power(periodic[t], errors) for t in options if t in periodic}
            yield from sorted(power, key=power.__getitem__)[-2:]

    def _promising(self, terms: Terms, candidates: Iterable[Term]) -> Iterator[Terms]:
        """A term that gained little is tried again only once the errors have shrunk enough."""
        now, deviance = self.regression.deviance(terms), self.regression.deviance
        for term in (each for each in candidates if each not in terms):
            gain, then = self._gains.get(term, (np.inf, now))
            growth = np.exp(min(abs(then - now) / self.regression.count, 20))
            if max(gain, 1) * growth > self.price(term) / 3:
                self._gains[term] = now - deviance(terms | {term}), now
                yield terms | {term}

    def _paired(self, terms: Terms) -> list[Input]:
        """The inputs whose products are tried: each source's first, and then the others."""
        plain = [given for given in inputs_of(terms) if not given.span]
        first = {given.source: given for given in reversed(plain)}.values()
        return sorted(list(dict.fromkeys([*first, *plain]))[:_MOST_PAIRED])

    def _shifts(self, terms: Terms, is_open: Allowed) -> Iterator[Terms]:
        """An input at a lag nearby, or two neighbouring lags at once, which give a rate."""
        for old in (given for given in inputs_of(terms) if not given.span):
            for new in (old._replace(lag=old.lag + step) for step in (-1, 1, -2, 2)):
                if new.lag >= 0 and is_open(new):
                    yield frozenset(_moved(term, old, new) for term in terms)
                    if new.lag > self.regressors.lags:
                        yield terms | {line(new)}

    def _pairs(self, terms: Terms, is_open: Allowed) -> Iterator[Terms]:
        """Products with new inputs, since causes may act only together."""
        regressors, errors = self.regressors, self.regression.residuals(terms)
        places = [i for i, each in enumerate(regressors.inputs) if is_open(each) and not each.span]
        inputs, known = [regressors.inputs[i] for i in places], set(inputs_of(terms))
        near = [i for i, given in enumerate(inputs) if given.lag <= 1 or given in known]
        if not near:
            return
        x = regressors.dictionary[places, : regressors.width].astype(np.float32)
        flat, own = (each.reshape(-1, x.shape[2]) for each in (x, x[near]))
        scores = sum(np.square((own * e.astype(np.float32)) @ flat.T) for e in errors)
        scores /= np.square(own) @ np.square(flat).T + 1e-6
        scores = np.reshape(scores, (len(near), x.shape[1], len(x), -1)).sum((1, 3))
        scores[np.arange(len(near)), near] = 0
        for place in np.argsort(-scores, axis=None)[:4]:
            i, j = divmod(int(place), len(x))
            pair = tuple(sorted({inputs[near[i]], inputs[j]}))
            if len(pair) == 2:
                yield terms | {*map(line, pair), Term("product", pair)}


def _power(columns: np.ndarray, errors: np.ndarray) -> float:
    """How much of `errors` some nearly orthogonal columns explain, beyond chance."""
    explained = np.square(errors @ columns.T) / (np.einsum("cr,cr->c", columns, columns) + 1e-12)
    return float((explained - 1).sum())


def _by_span(given: Input) -> int:
    return given.span


def _moved(term: Term, old: Input, new: Input) -> Term:
    return term._replace(inputs=tuple(sorted(new if i == old else i for i in term.inputs)))
