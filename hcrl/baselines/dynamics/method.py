"""What a baseline is: pure functions of one target at one step."""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from hcrl.dcnet.layers import Params, Rng
from hcrl.dcnet.scenes.encoding import Leaf
from hcrl.training.trainer import Metrics


class View(NamedTuple):
    """What is known of one target before a step. The target is among its own sources.

    Attributes:
        pairs: [source, reading]; what HCP-DCNet's networks see of each pair.
        basis: [source, term, value]; an effect is a learnt weighting of these.
        is_own, is_other: [source]; an absent entity is neither.
        is_driven: whether an action acts on the target.
        past: [lag, trace]; its last states, oldest first, each followed by its change.
        evidence: [source, clue, token]; each source's most eventful other steps in the record.
    """

    pairs: Leaf
    basis: Leaf
    is_own: Leaf
    is_other: Leaf
    is_driven: Leaf
    past: Leaf
    evidence: Leaf


class Row(NamedTuple):
    """A view and what came of it.

    Attributes:
        seen: [source, sign]; the outcome of the step for both of each pair.
        change: [value]; the target's, beyond free motion.
        is_count: [value].
        stopped: [value]; 1 or -1 for a count that ends at its upper or lower limit, else 0.
        causes: [source]; the true edges.
        weight: partly undoes the drawing of rows around contacts.
    """

    view: View
    seen: Leaf
    change: Leaf
    is_count: Leaf
    stopped: Leaf
    causes: Leaf
    weight: Leaf


class Code(NamedTuple):
    """A view, encoded: `pairs` [source, unit], the logit of each edge, and any `memory`."""

    pairs: Array
    logits: Array
    memory: Leaf = None


class Method(NamedTuple):
    """A baseline. `params["weight"]` is its own tuned number, which is not trained.

    Attributes:
        init: takes a row for its shapes.
        change: the target's likeliest change, given the edges [source] that lead to it.
        loss: the terms of a row's loss.
        weights: the values that tuning tries for `params["weight"]`.
        recalls: which of the view's `past` and `evidence` it reads.
        constraint: is driven to 0 by an augmented Lagrangian.
    """

    init: Callable[[Rng, Row, int], Params]
    encode: Callable[[Params, View], Code]
    change: Callable[[Params, Code, View, Array], Array]
    loss: Callable[[Params, Row, Array], Metrics]
    weights: tuple[float, float]
    recalls: tuple[str, ...] = ()
    constraint: Callable[[Params], Array] | None = None
