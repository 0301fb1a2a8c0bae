"""Training for as long as the held-out loss improves.

The learning rate stays at its peak until that loss levels off, and then decays over as many
steps again, in which the held-out rows are learnt from too. Each seed goes by its own losses
alone, so a resumed run decides as an unbroken one does.
"""

import math
from typing import Any, NamedTuple

import numpy as np

# One of so many held-out batches is tested after each stretch of steps. A round has them all.
TEST_EVERY, TEST_BATCHES = 20, 5
ROUND = TEST_EVERY * TEST_BATCHES
_LONGEST_HOLD, _LEAST_PATIENCE = 1.5, 2


class Decay(NamedTuple):
    """The steps at which the learning rate leaves its peak, and at which training ends."""

    start: Any
    end: Any


class Stopping(NamedTuple):
    """A loss has improved if it has fallen by `absolute` plus `relative` of its size.

    Attributes:
        usual: the steps that a fixed schedule would take. Training takes at most thrice that.
    """

    usual: int
    absolute: float = 0.0
    relative: float = 0.0

    @property
    def longest(self) -> Decay:
        return _decay(math.ceil(_LONGEST_HOLD * self.usual / ROUND))

    def decay(self, tests: np.ndarray) -> Decay:
        """From one seed's held-out losses so far. It is `longest` until they level off.

        They have if the last quarter of the rounds, and a tenth of the usual, brought no gain.
        """
        rounds = tests[: len(tests) // TEST_BATCHES * TEST_BATCHES].reshape(-1, TEST_BATCHES)
        best = np.minimum.accumulate(rounds.mean(1))[: self.longest.start // ROUND]
        patience = max(self.usual // (10 * ROUND), _LEAST_PATIENCE)
        done = np.arange(patience + 1, len(best) + 1)
        earlier = best[done - 1 - np.maximum(done // 4, patience)]
        has_improved = best[done - 1] < earlier - self.absolute - self.relative * np.abs(earlier)
        return self.longest if has_improved.all() else _decay(int(done[has_improved.argmin()]))


def _decay(rounds: int) -> Decay:
    return Decay(ROUND * rounds, 2 * ROUND * rounds)
