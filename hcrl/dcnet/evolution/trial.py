"""What a meta-action is given and what it returns, and the parameters that it may train."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import jax
import numpy as np

from hcrl.dcnet.evolution.lab import Lab, Measure
from hcrl.dcnet.evolution.performance import PerformanceGraph
from hcrl.dcnet.evolution.surgery import Variant, columns_of_row
from hcrl.dcnet.layers import Params, Rng
from hcrl.dcnet.sampling import Rows

_DISCOURAGED, _OWN_RATE = 0.2, 5.0


class Scene(NamedTuple):
    """The model as it stands. `failures` counts the trials that were rolled back, by subject."""

    lab: Lab
    variant: Variant
    measure: Measure
    pool: Rows
    graph: PerformanceGraph
    failures: Mapping[str, int]
    rng: Rng

    def appeal(self, subject: str) -> float:
        return _DISCOURAGED ** self.failures.get(subject, 0)


class Trial(NamedTuple):
    """A changed model, yet to be judged.

    Attributes:
        steps: of training that it took, those of any control included.
        rejection: why its own validation failed, if it did.
        sought: rows that were newly gathered.
    """

    variant: Variant
    subject: str
    steps: int = 0
    rejection: str = ""
    sought: Rows | None = None


def rates(variant: Variant, peak: float, parts: Collection[str], row: int | None = None) -> Params:
    """A learning rate for each parameter: `peak` in `parts`, more in a primitive's own `row`."""
    found = {
        part: jax.tree.map(lambda leaf, part=part: np.full_like(leaf, peak * (part in parts)), own)
        for part, own in variant.params.items()
    }
    if row is not None:
        law = variant.model.library.laws[row]
        rows = found["banks"][law.layer]["rows"]
        rows["bias"][columns_of_row(variant.model, row)] = _OWN_RATE * peak
        for leaf in (*found["conditions"].values(), found["slopes"]):
            leaf[..., row] = _OWN_RATE * peak
        for leaf in jax.tree.leaves(found.get("own", {}).get(law.name)):
            leaf[...] = peak
    return found
