"""Which variables act on which, at what lags: a sparse nonlinear regression for each of them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from hcrl.structural.discovery.delays import add_delays
from hcrl.structural.discovery.same_step import add_same_step
from hcrl.structural.discovery.selection import Selection, Terms, dropped, inputs_of, lag_share
from hcrl.structural.discovery.stand_ins import without_drift, without_stand_ins, without_trends
from hcrl.structural.discovery.state import Arc, Discovery, Rules, Structure
from hcrl.structural.discovery.terms import Input, Term, impulse, line
from hcrl.structural.series import Series

# Shares of a variable's variance: its errors if it is predicted well, or almost exactly.
_PREDICTED, _EXACT = 0.5, 1e-4
_FEEDBACK, _ADDED_NOISE = 0.05, 0.03


def discover(series: Series, sources: list[int], rules: Rules) -> Structure:
    """The links among `sources`, which vary, and of which none is a copy or a sum of others."""
    if not sources:
        return Structure()
    work = Discovery(series, sources, rules)
    for target in work.searches:
        work.lagged(target)
    add_delays(work)
    add_same_step(work)
    for target, search in work.searches.items():
        work.terms[target] = search.pruned(work.terms[target])
        without_drift(work, target)
    if not series.is_learned:
        without_stand_ins(work)
        without_trends(work)
        _through_noise(work)
        for target in work.searches:
            _static_causes(work, target)
    found = work.found
    for target, search in work.searches.items():
        terms, arcs = work.terms[target], list(_arcs(work, target))
        if series.is_action[target]:
            causes = {
                arc.cause
                for arc in arcs
                if not series.is_action[arc.cause] and arc.gain > _FEEDBACK
            }
            found.feedback += [(cause, target) for cause in sorted(causes)]
            continue
        found.arcs += arcs
        found.inputs[target] = inputs_of(terms)
        found.bent[target] = inputs_of(term for term in terms if term.kind != "line")
        found.cycles[target] = [
            (t.kind, t.number) for t in sorted(terms) if t.kind in ("cycle", "season")
        ]
        errors = search.regression.residuals(terms)[0]
        if not series.is_learned and errors.var() < _PREDICTED and len(errors) > len(series) / 2:
            found.innovations[target] = np.bincount(work.regressors.rows, errors, len(series))
    # An action that moves with a sensor's noise follows that sensor.
    for pair in [pair for pair in found.confounded if series.is_action[list(pair)].any()]:
        found.confounded.remove(pair)
        sensor, action = sorted(pair)
        found.feedback += [(sensor, action)] * (not series.is_action[sensor])
    found.feedback = sorted(set(found.feedback))
    present = {(arc.cause, arc.effect) for arc in found.arcs if arc.lag == 0}
    found.unsettled = [e for e in found.unsettled if e in present and not series.is_action[e[0]]]
    return found


def _through_noise(work: Discovery) -> None:
    """Try the actions again on the sensors that their own past predicts, with noise added to those.

    A filtered signal follows from its last values almost exactly, whatever drives it.
    """
    series, is_action = work.series, work.series.is_action
    smooth = [
        j
        for j, terms in work.terms.items()
        if not is_action[j] and {given.source for given in inputs_of(terms)} == {j}
        if work.searches[j].regression.residuals(terms).var() < _EXACT
    ]
    if not (smooth and is_action.any()):
        return
    noise = np.random.default_rng(0).normal(size=series.values.shape)
    noise *= _ADDED_NOISE * series.scale * np.isin(series.owner, smooth)
    other = Discovery(replace(series, values=series.values + noise), work.sources, work.rules)
    for j in smooth:
        other.lagged(j)
        search, terms = other.searches[j], other.terms[j]
        kept = [i for i in inputs_of(terms) if i.source == j or is_action[i.source]]
        terms = search.pruned(search.descend(terms, kept.__contains__))
        if any(is_action[given.source] for given in inputs_of(terms)):
            work.searches[j], work.terms[j] = search, terms


def _static_causes(work: Discovery, target: int) -> None:
    """Replace the recordings' levels by the constant columns that explain them.

    Such a column has one value a recording, so the test counts recordings, and not rows.
    """
    series, terms, level = work.series, work.terms[target], Term("level")
    if level not in terms:
        return
    regression, rows = work.searches[target].regression, work.regressors.rows
    found, firsts = regression.solve(terms), np.unique(series.first_rows[rows])
    offsets = np.r_[0, found.weights[np.isin(found.columns, regression.places(level)), 0]]
    statics = [
        i for i in work.sources if series.is_static[i] and work.allows(target, (), Input(i, 0))
    ]
    x, chosen = np.ones((1, len(firsts))), list[int]()
    while (free := len(firsts) - len(x) - 1) > 1 and (rest := sorted({*statics} - {*chosen})):
        own = np.vstack([offsets, series.standard[:, firsts][rest]])
        own -= np.linalg.lstsq(x.T, own.T)[0].T @ x
        shares = (own[1:] @ own[0]) ** 2 / (np.square(own[1:]).sum(1) * (own[0] @ own[0]) + 1e-12)
        if special.betaincc(0.5, free / 2, min(shares.max(), 1)) > work.level:
            break
        chosen.append(rest[shares.argmax()])
        x = np.vstack([x, series.standard[chosen[-1], firsts]])
    if chosen:
        work.terms[target] = terms - {level} | {line(Input(i, 0)) for i in chosen}


def _responses(work: Discovery, target: int) -> Iterator[list[Input]]:
    """The inputs of each link. A slow response takes several, whose own signs mean nothing."""
    inputs = inputs_of(work.terms[target])
    for source in sorted({given.source for given in inputs}):
        own = sorted((i for i in inputs if i.source == source), key=lambda i: (i.span, i.lag))
        is_slow = work.regressors.is_smooth[target] and (source != target or len(own) > 2)
        yield from [own] if is_slow or own[-1].span else ([given] for given in own)


def _arcs(work: Discovery, target: int) -> Iterator[Arc]:
    search, terms = work.searches[target], work.terms[target]
    regression, first = search.regression, Input(target, 1)
    for own in _responses(work, target):
        given, without = own[0], dropped(terms, own.__contains__)
        gain = regression.deviance(without) - regression.deviance(terms)
        if given == first:
            whole = dropped(terms, lambda i: i.source == target)
            statistic = regression.deviance(whole) - regression.deviance(terms)
        else:
            statistic = (
                gain if given.source == target else regression.robust_statistic(terms, without)
            )
        if given.source == target and statistic < search.threshold(given):
            continue
        chance = special.chdtrc(sum(map(search.freedom, own)), statistic)
        chance *= work.rules.error_rate / work.level / lag_share(given)
        size, sure = max(gain, 0) / 2 / regression.count, max(1 - float(chance), 0)
        yield Arc(given.source, target, given.lag, _sign(search, terms, own), size, sure)


def _sign(search: Selection, terms: Terms, own: list[Input]) -> int:
    """That of the largest effect of a lasting change; 0 if it is not monotone, or joins blocks."""
    regression, without = search.regression, dropped(terms, own.__contains__)
    if search.freedom(own[0]) > 1:
        return 0
    straight = regression.solve(without | set(map(line, own)))
    whole, alone = regression.solve(terms).covariance, regression.solve(without).covariance
    if (alone - straight.covariance)[0, 0] < 0.15 * (alone - whole)[0, 0]:
        return 0
    weights = [straight.weights[straight.columns == regression.places(line(i)), 0][0] for i in own]
    response = np.cumsum(np.dot(weights, [impulse(each) for each in own]))[: own[0].lag + 32]
    return int(np.sign(response[np.abs(response).argmax()]))
