"""Long delays, which the search among short lags does not reach."""

from functools import partial

import numpy as np
from scipy import fft

from hcrl.structural.discovery.selection import inputs_of
from hcrl.structural.discovery.state import FEWEST_ROWS, Discovery
from hcrl.structural.discovery.terms import Input, line, longest_episodes

LONGEST_LAG = 256
_PEAK, _MOST_PEAKS = 3.8, 3


def add_delays(work: Discovery) -> None:
    """Try longer lags where a residual is correlated with another variable's earlier news."""
    longest = min(LONGEST_LAG, longest_episodes(work.series) // 4)
    size, first = (
        fft.next_fast_len(len(work.regressors.rows) + longest),
        work.regressors.lags + 1,
    )
    if longest <= first:
        return

    def spectra(x: np.ndarray) -> np.ndarray:
        x = x - x.mean(1, keepdims=True)
        return fft.rfft(x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-12), size)

    news = {}
    for source in (each for each in work.sources if not work.series.is_static[each]):
        now, before = (work.regressors.values(Input(source, lag)) for lag in (0, 1))
        slope = (now * before).sum(1) / (np.square(before).sum(1) + 1e-12)
        news[source] = spectra(np.vstack([now, now - slope[:, None] * before])).conj()
    for target, search in list(work.searches.items()):
        errors, peaks = spectra(search.regression.residuals(work.terms[target])), []
        for source, spectrum in news.items():
            crossed = fft.irfft(errors[:, None] * spectrum, size)[..., first : longest + 1]
            scores = np.abs(crossed).max(0) * np.sqrt(search.regression.count)
            for own in scores if (source, target) not in work.rules.forbidden else ():
                peaks.append((own.max(), Input(source, first + int(own.argmax()))))
        best = [i for score, i in sorted(peaks, reverse=True)[:_MOST_PEAKS] if score > _PEAK]
        for given in best:
            _try_delay(work, target, given)


def _try_delay(work: Discovery, target: int, given: Input) -> None:
    before, terms = work.searches[target], work.terms[target]
    has_past = work.series.places[work.regressors.rows] >= given.lag + work.regressors.lags
    if (used := before.regression.used & has_past).sum() < FEWEST_ROWS:
        return
    search = work.searches[target] = work.selection(target, used)
    allowed, start = partial(work.allows, target, ()), terms | {line(given)}
    if allowed(given) and search.cost(start) < search.cost(terms) + 5:
        found = search.search(start, allowed)
        new = [i for i in inputs_of(found - terms) if i.lag > work.regressors.lags]
        if new and all(search.is_robust(found, each) for each in new):
            work.terms[target] = found
            return
    work.searches[target] = before
