"""Signs that the data breaks what HERCULES assumes, read from one seed's forecasts."""

import numpy as np

from hcrl.analysis.evidence import Forecast, explained, response
from hcrl.data.groups import FEWEST_INTERVENTIONS

_SHIFTS = (0, -1, 1, -2, 2)
_LEAST_PREDICTED, _LEAST_RESPONSE, _BETTER_FIT, _LEAST_FOLLOWING = 0.03, 0.2, 2.0, 0.15
_FEWEST_FOR_FOLLOWING = 100


def depends_on_time(forecast: Forecast) -> bool:
    """Whether the step before predicts any latent that is left alone."""
    rows = forecast.held[:, None, None] & ~forecast.flags[..., None]
    count = np.maximum(rows.sum(0), 1)
    centred = forecast.after - (forecast.after * rows).sum(0) / count
    gain = ((centred**2 - forecast.errors**2) * rows).sum(0) / count
    return bool(gain[forecast.places].max() > _LEAST_PREDICTED)


def best_shift(forecast: Forecast) -> int | None:
    """How many rows later the targets would best match the surprises; None if they never do.

    All latents are looked at together, so the answer does not rest on the run having sorted them.
    """
    errors = forecast.errors[:, forecast.places]
    flags = forecast.flags[:, forecast.flags.sum(0) >= FEWEST_INTERVENTIONS]
    if not flags.size:
        return 0

    def fit(shift: int) -> float:
        each = [response(errors[on], errors[~on])[0] for on in np.roll(flags, shift, 0).T]
        return float(np.log1p(each).mean())

    fits = np.array([fit(shift) for shift in _SHIFTS])
    if fits.max() < _LEAST_RESPONSE:
        return None
    return _SHIFTS[fits.argmax()] if fits.max() > _BETTER_FIT * fits[0] else 0


def acts_at_once(forecast: Forecast, cause: int, effect: int) -> bool:
    """Whether the effect, when intervened on, follows the cause within the step.

    A level absorbs such an effect by subtracting it from the effect's block. An intervention then
    removes the effect and leaves the subtraction, which the cause's present value explains better
    than the whole past does. A block that the level has among the effect's descendants follows it.
    """
    rows = forecast.flags[:, effect] & ~forecast.flags[:, cause]
    if rows.sum() < _FEWEST_FOR_FOLLOWING or effect in forecast.ancestors(cause):
        return False
    value, present = (forecast.of_block(forecast.after, i)[rows] for i in (effect, cause))
    predicted = value - forecast.of_block(forecast.informed, effect)[rows]
    now, before = (explained(each, value).max(initial=0) for each in (present, predicted))
    return bool(now > max(before, _LEAST_FOLLOWING))


def keeps_its_past(forecast: Forecast, block: int) -> bool:
    """Whether the past predicts a block that is intervened on, in a level with effects in a step.

    Only being cut off tells such a block from a mixture of itself and its parents.
    """
    rows = forecast.flags[:, block] & forecast.held
    if forecast.instantaneous is None or rows.sum() < FEWEST_INTERVENTIONS:
        return False
    value = forecast.of_block(forecast.after, block)[rows]
    predicted = value - forecast.of_block(forecast.informed, block)[rows]
    return bool(explained(predicted, value).max(initial=0) > _LEAST_FOLLOWING)
