"""The form of one column's equation: its orders, its criterion, and whether it has a network."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict
from scipy import signal

from hcrl.structural.identification.criterion import (
    START,
    Criterion,
    Fit,
    Form,
    Key,
    Problem,
    Tap,
    is_stable,
    without_transients,
)

Known = dict[Key, float]
MOST_AR, MOST_MA, SPARE_LAGS = 3, 4, 3
_MOST_MOVES, _HIGHEST_ORDER, _SHORTEST_RUN, _LONGEST_RUN, _FEWEST_RECORDINGS = 12, 4, 16, 1000, 3
# The share of the squared error that a further part must remove.
_CLEAR, _STRONG_CYCLE = 0.12, 0.3
_MOST_FOLDS = 0.75
# The weight of an error that a whole recording shares, for up to so many recordings.
_SHARED, _MOST_RECORDINGS = 0.02, 64
# The time constants, in steps, from which the fit of a few lags in series starts.
_TIME_CONSTANTS = 3, 12, 50, 200


def _fit(problem: Problem, form: Form, known: Known, steps: int) -> Fit:
    criterion = Criterion(problem, form)
    return criterion.minimise(criterion.start(known), steps)


def _descend(
    fit: Fit, moves: Callable[[Fit], Iterator[tuple[Form, Known, int]]], steps: int
) -> Fit:
    """Stepwise search. Each move is tried for a few steps, and the best is trained to the end."""
    problem = fit.criterion.problem
    for _ in range(_MOST_MOVES):
        tried = [_fit(problem, form, known, min(few, steps)) for form, known, few in moves(fit)]
        best = min(tried, key=lambda each: each.cost, default=fit)
        if best is fit or best.cost > fit.cost + 10:
            break
        if (best := best.criterion.minimise(best.theta, steps)).cost >= fit.cost:
            break
        fit = best
    return fit


def _has_long_runs(problem: Problem) -> bool:
    return len(problem.rows) >= _SHORTEST_RUN * len(problem.starts)


def _noise_moves(fit: Fit, most_ar: int = 1) -> Iterator[tuple[Form, Known, int]]:
    form, known = fit.form, fit.known
    if not _has_long_runs(fit.criterion.problem):
        return
    if form.ma < MOST_MA:
        yield form._replace(ma=form.ma + 1), known, 4
    if form.ar < most_ar:
        yield form._replace(ar=form.ar + 1), known, 3
    if form.ar < most_ar and form.ma < MOST_MA:  # A slow disturbance, under other noise.
        ar, ma = fit.criterion.noise_polynomials(fit.theta)
        start = _of_noise(np.convolve(ar, [1, -0.98]), np.convolve(ma, [1, -0.95]))
        yield form._replace(ar=form.ar + 1, ma=form.ma + 1), known | start, 4


def _of_noise(ar: np.ndarray, ma: np.ndarray) -> Known:
    return {("ar", i): -x for i, x in enumerate(ar[1:])} | {
        ("ma", i): x for i, x in enumerate(ma[1:])
    }


def _moves(fit: Fit, longest: int) -> Iterator[tuple[Form, Known, int]]:
    """Other noise, one more hidden state, and each input a step earlier or later."""
    form, known, problem = fit.form, fit.known, fit.criterion.problem
    column, order = problem.column, max(fit.criterion.own, default=0)
    yield from _noise_moves(fit)
    if order < min(_HIGHEST_ORDER, longest):
        taps = tuple(sorted({*form.taps, *((column, lag + 1) for lag in range(order + 1))}))
        yield form._replace(taps=taps), known, 2
        for pole in (0.6, 0.9) if order and 0 < form.ma < MOST_MA else ():
            yield form._replace(taps=taps, ma=form.ma + 1), _with_pole(fit, pole), 6
    for tap in form.taps:
        source, lag = tap
        if source == column or sum(each[0] == source for each in form.taps) > 1:
            yield _replaced(form, tap, None), known, 2
        if source == column:
            continue
        for new in ((source, each) for each in {lag - 1, lag + 1, min(lag, 1)} - {lag}):
            if 0 < new[1] <= longest and new not in form.taps:
                moved = {
                    tuple(new if part == tap else part for part in k): v for k, v in known.items()
                }
                yield form._replace(taps=(*form.taps, new)), known, 1
                if lag:
                    yield _replaced(form, tap, new), moved, 2
        if source in problem.innovations and tap not in form.noisy:
            yield form._replace(noisy=(*form.noisy, tap)), known, 1


def _replaced(form: Form, old: Tap, new: Tap | None) -> Form:
    def own(taps: tuple[Tap, ...]) -> tuple[Tap, ...]:
        return tuple(filter(None, (new if tap == old else tap for tap in taps)))

    return form._replace(taps=own(form.taps), bent=own(form.bent), noisy=own(form.noisy))


def _with_pole(fit: Fit, pole: float) -> Known:
    """The same gain and noise, behind one more first-order lag."""
    ar, ma = fit.criterion.noise_polynomials(fit.theta)
    own = np.convolve(fit.criterion.own_polynomial(fit.theta), [1, -pole])
    known = {key: (1 - pole) * value for key, value in fit.known.items()}
    known |= {("tap", (fit.criterion.problem.column, i)): -x for i, x in enumerate(own) if i}
    return known | _of_noise(ar, np.convolve(ma, [1, -pole]))


def _is_sound(fit: Fit) -> bool:
    """Sensor noise can only flatten a slope, and no more than to nothing."""
    known = fit.known
    return all(
        -1 < known["noise", tap] / (known["tap", tap] or 1e-12) < 0 for tap in fit.form.noisy
    )


class Judged(NamedTuple):
    """A fit, its parameters without each fold, and its errors on the folds left out.

    Attributes:
        step_error: the mean square of the errors that it minimises.
        drifts: [fold]; the share of each in the mean square error of free runs.
    """

    fit: Fit
    members: np.ndarray
    step_error: float
    drifts: np.ndarray

    @property
    def run_error(self) -> float:
        return float(self.drifts.sum())

    def beats(self, other: "Judged") -> bool:
        """Whether its free runs are clearly better: by half, or by enough and in most folds."""
        ratio = self.run_error / np.nan_to_num(other.run_error + 1e-300, nan=np.inf)
        has_rows = self.drifts > 0
        wins = (self.drifts < other.drifts)[has_rows].mean() if has_rows.any() else 0
        return bool(ratio < 0.5 or (ratio < 1 - _CLEAR and wins >= _MOST_FOLDS))


def judge(fit: Fit) -> Judged:
    own, members = fit.criterion, fit.criterion.without_each_fold(fit.theta)
    tested = Criterion(
        own.problem.from_the_start(), fit.form._replace(noisy=(), has_cycles=False, levels=0)
    )
    total, drifts = 0.0, np.zeros(len(members))
    for fold, theta in enumerate(members):
        errors = own.errors(theta)
        assert errors is not None
        total += np.square(errors[own.problem.folds == fold]).sum()
        drifts[fold] = np.square(_drift(tested, tested.start(Fit(own, theta, 0).known), fold)).sum()
    return Judged(fit, members, total / own.count, drifts / own.count)


def _drift(tested: Criterion, theta: np.ndarray, fold: int) -> np.ndarray:
    """The errors of free runs through a fold, with the inputs as measured; NaN if it is not linear.

    An episode starts from rest, and any other run from the state that its first rows tell.
    """
    problem, poles = tested.problem, tested.own_polynomial(theta)
    rows = np.flatnonzero(problem.folds == fold)
    if any(tap[0] == problem.column for tap in tested.form.bent) or not is_stable(poles, 1.002):
        return np.full(1, np.nan)
    residuals = tested.residuals(theta)[rows]
    if len(poles) == 1 or not len(rows):
        return residuals
    starts = np.union1d(tested.starts - rows[0], np.arange(0, len(rows), _LONGEST_RUN))
    starts = starts[(starts >= 0) & (starts < len(rows))]
    runs = np.split(residuals, starts[1:])
    drift = np.concatenate([signal.lfilter([1], poles, run) for run in runs])
    given = problem.given * (problem.series.places[problem.rows[rows[starts]]] > 1)
    given = np.repeat(given, list(map(len, runs)))
    return without_transients(drift[None], poles, len(poles) - 1, starts, given)[0]


def with_network(fit: Fit, bent: tuple[Tap, ...], config: ConfigDict, seed: int) -> Fit:
    """From a fit with no shapes. The prior keeps the network's share near the size of the rest."""
    problem, rng = (
        fit.criterion.problem,
        np.random.default_rng([seed, fit.criterion.problem.column]),
    )
    room = len(problem.rows) // (12 * (len(bent) + 2))
    units = max(1, min(config.units, 3 + 3 * len(bent), room))
    criterion = Criterion(problem, fit.form._replace(bent=bent, units=units))
    theta, others = criterion.start(fit.known), np.ones(len(fit.criterion.x), bool)
    others[list(fit.criterion.own.values())] = False
    drive = fit.theta[: len(others)][others] @ fit.criterion.x[others]
    size = np.hypot(drive.std(), fit.criterion.residuals(fit.theta).std()) + 1e-9
    weights, biases, _ = criterion.layer(theta)
    weights[:] = 1.5 * rng.normal(size=weights.shape) / np.sqrt(len(bent))
    biases[:] = rng.normal(size=units)
    inner, offsets, out = criterion.layer(criterion.precision)
    # The output weights first: while they are 0, a step would only take the others to their prior.
    out[:] = 4 * problem.weight_decay / size**2
    theta = criterion.minimise(theta, 1).theta
    inner[:] = offsets[:] = problem.weight_decay
    return criterion.minimise(theta, config.steps)


class Choice(NamedTuple):
    """`plain` has no network; `best` is the same, or has one."""

    plain: Fit
    best: Judged


def choose(
    problem: Problem, form: Form, longest: int, is_open_loop: bool, config: ConfigDict, seed: int
) -> Choice:
    """Orders by the information criterion, and the rest by the errors on held-out folds.

    A free run's errors are minimised only in an open loop: under feedback that would be biased.
    """
    steps, column, bent = config.steps, problem.column, form.bent
    fit = _fit(problem, form, {}, steps)
    if not problem.series.is_learned:
        fit = _descend(fit, lambda each: _moves(each, longest), steps)
        if not _is_sound(fit):
            fit = _fit(problem, fit.form._replace(noisy=()), fit.known, steps)
        bent = fit.form.bent
    outer = tuple(tap for tap in bent if tap[0] != column)
    shaped = judge(
        fit if bent == outer else _fit(problem, fit.form._replace(bent=outer), fit.known, steps)
    )
    best = shaped
    for trial in _variants(shaped.fit, is_open_loop, longest, steps):
        if np.isfinite(trial.deviance) and (found := judge(trial)).beats(best):
            best = found
    if best.fit.form.runs_freely:
        bent = outer = best.fit.form.bent
    if not bent:
        return Choice(best.fit, best)
    plain = _fit(problem, best.fit.form._replace(bent=()), best.fit.known, steps)
    if not np.isfinite(plain.deviance):
        plain = _fit(problem, best.fit.form._replace(bent=()), {}, steps)
    best = judge(plain)
    if outer and not (problem.series.is_learned and outer != bent):
        found = judge(with_network(plain, outer, config, seed))
        if found.step_error < best.step_error and not found.run_error > 1.05 * best.run_error:
            best = found
    if outer != bent and not plain.form.runs_freely:
        found = judge(with_network(plain, bent, config, seed))
        if found.step_error < (1 - 10 / len(problem.rows)) * best.step_error:
            best = found
    return Choice(plain, best)


def _variants(fit: Fit, is_open_loop: bool, longest: int, steps: int) -> Iterator[Fit]:
    """Simplest first: fits to the errors of a free run, and a level for each recording.

    A recording's first value tells its level.
    """
    problem, fits = fit.criterion.problem, [fit]
    if problem.series.is_learned or not _has_long_runs(problem):
        return
    if is_open_loop and fit.criterion.own:
        free = fit.form._replace(runs_freely=True, ar=0, ma=0, noisy=())
        orders = range(1, min(_HIGHEST_ORDER, longest + 1))
        fits = [_lags_in_series(problem, free, order, steps) for order in orders]
        for each in list(fits):
            bent = tuple(tap for tap in each.form.taps if tap[0] in dict(free.bent))
            fits += [
                _fit(problem, each.form._replace(bent=bent), each.known, steps) for _ in bent[:1]
            ]
        fits += [_fit(problem, free, fit.known, steps), fit]
    count = len(np.unique(problem.series.recordings[problem.rows]))
    has_starts = len(np.unique(problem.tap(first := (problem.column, START)))) >= _FEWEST_RECORDINGS
    for each in fits:
        form, errors = each.form, each.criterion.errors(each.theta)
        if errors is not None and form.runs_freely and 1 < count <= _MOST_RECORDINGS:
            # Recordings differ in ways that were not logged, which must not pass for a response.
            size = each.criterion.own_polynomial(each.theta).sum() ** 2 * errors.var() + 1e-30
            form = form._replace(levels=_SHARED * len(errors) / count / size)
            yield _fit(problem, form, each.known, steps)
        elif each is not fit:
            yield each
        if has_starts:
            yield _fit(problem, form._replace(taps=(*form.taps, first)), each.known, steps)


def _lags_in_series(problem: Problem, form: Form, order: int, steps: int) -> Fit:
    """Each cause at one delay, behind `order` lags: the usual model of a slow process."""
    own = tuple((problem.column, lag + 1) for lag in range(order))
    first = {tap[0]: tap for tap in sorted(form.taps, reverse=True) if tap[0] != problem.column}
    form = form._replace(taps=(*own, *first.values()), bent=(), has_cycles=False)

    def start(constant: float) -> Fit:
        weights = -np.poly(np.exp(-(5.0 ** np.arange(order)) / constant))[1:]
        return _fit(problem, form, {("tap", t): x for t, x in zip(own, weights, strict=True)}, 1)

    fit = min(map(start, _TIME_CONSTANTS), key=lambda each: each.deviance)
    fit = fit.criterion.minimise(fit.theta, steps)
    if not len(problem.cycles):
        return fit
    # A faint cycle would only hide the response to a periodic input, and a strong one may confound.
    other = _fit(problem, form._replace(has_cycles=True), fit.known, steps)
    is_strong = other.deviance < fit.deviance - _STRONG_CYCLE * len(problem.rows)
    # An equation that forgets nothing can make any slow error out of a cycle.
    before, after = (each.criterion.own_polynomial(each.theta).sum() for each in (fit, other))
    return other if is_strong and after > before / 3 else fit


def noise_of(fit: Fit, residuals: np.ndarray, steps: int) -> Fit:
    """The ARMA model of `residuals`, from that of `fit`."""
    ar, ma = fit.criterion.noise_polynomials(fit.theta)
    ma = (
        ma[: MOST_MA + 1] * 0.98 ** np.arange(len(ma[: MOST_MA + 1]))
        if fit.form.runs_freely
        else ma
    )
    problem = fit.criterion.problem._replace(target=residuals, cycles=np.zeros((0, len(residuals))))
    first = _fit(
        problem,
        Form((), ar=len(ar) - 1, ma=len(ma) - 1),
        _of_noise(ar, ma) if is_stable(ma) else {},
        steps,
    )
    return (
        first
        if problem.series.is_learned
        else _descend(first, lambda each: _noise_moves(each, MOST_AR), steps)
    )
