"""The meta-actions of Definition 11. Each returns a trial, or None if it has nothing to try."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import numpy as np

from hcrl.dcnet.evolution.discovery import add
from hcrl.dcnet.evolution.lab import Context, Focus, Trial, rates, sample
from hcrl.dcnet.evolution.surgery import with_bank, with_law
from hcrl.dcnet.evolution.tasks import NOTICED, losses, missed, situations
from hcrl.dcnet.scenes.encoding import pick

_ROWS, _MINED, _FEWEST_FIRINGS, _BLEND_STEP, GENTLY = 4096, 2048, 20, 0.2, 0.15
_NEARLY_ALL = 0.95  # of the help that a law gives; a firing may also help by chance.
_ROUTER = "conditions", "slopes", "attention", "embeddings", "symbolic", "messages"
_SHARED = "trunk", "banks", "noise", "constants"


def remove(context: Context) -> Trial | None:
    """Remove a primitive that never fires, unless the performance graph says that a task needs it.

    A user's code or composition could not be discovered again, and so stays.
    """
    spare = {
        row: law.name
        for row, law in context.variant.laws.items()
        if not (law.functions or law.parts or law.settings)
        and max(context.graph.effects(law.name).values(), default=0) <= 0
        and not context.measure.predicted.nodes.are_of(row).any()
        and law.name not in context.failures
    }
    if spare and len(context.variant.laws) > 1:
        rows = sample(context.pool, _ROWS, context.rng)
        nodes = context.lab.sandbox.explain(context.variant, rows)
        for row, name in spare.items():
            if not nodes.are_of(row).any():
                return Trial(with_law(context.variant, row, None, context.rng), name)
    return None


def refine(context: Context) -> Trial | None:
    """Train the primitive in whose firings most is lost."""
    nodes, laws = context.measure.predicted.nodes, context.variant.laws
    lost = {
        row: context.measure.losses[nodes.are_of(row).any(1)].sum() * context.priority(law.name)
        for row, law in laws.items()
    }
    row = max(lost, key=lost.__getitem__)
    return _trained(context, laws[row].name, _SHARED, row) if lost[row] else None


def router(context: Context) -> Trial:
    """Train the conditions, both channels and the messages."""
    return _trained(context, "", _ROUTER)


def fusion(context: Context) -> Trial | None:
    """Move weight from one channel to the other."""
    if not (context.variant.model.config.symbolic and context.variant.model.config.rounds):
        return None
    step = context.rng.uniform(-_BLEND_STEP, _BLEND_STEP)
    blend = np.array(np.clip(context.variant.model.bank.blend + step, 0, 1), np.float32)
    return Trial(with_bank(context.variant, blend=blend), f"neural share {blend:.2f}")


def knowledge(context: Context) -> Trial | None:
    """Add the axiom that rules out most harmful firings: a fact that the helpful ones share."""
    variant, sandbox = context.variant, context.lab.sandbox
    rows = sample(context.pool, _ROWS, context.rng)
    if not variant.model.config.symbolic:
        return None
    error, _, nodes = sandbox.predict(variant, rows)
    loss = partial(losses, variant.model.schema)
    saved = (loss(error[:, None] + nodes.effect) - loss(error[:, None])).sum(-1)
    facts = sandbox.view(variant, rows).facts[np.arange(len(error))[:, None], nodes.source]
    options = {}
    for row, law in variant.laws.items():
        helps, harms = (nodes.are_of(row) & (sign * saved > NOTICED) for sign in (1, -1))
        if helps.sum() >= _FEWEST_FIRINGS and not (law.certain or law.parts):
            is_needed = saved[helps] @ facts[helps] >= _NEARLY_ALL * saved[helps].sum()
            ruled_out = is_needed * (~facts[harms]).sum(0)
            for fact, count in zip(variant.model.library.facts, ruled_out, strict=True):
                options[row, fact] = count * context.priority(f"{law.name} needs {fact}")
    if not any(options.values()):
        return None
    row, fact = max(options, key=options.__getitem__)
    law = replace(variant.laws[row], needs=(*variant.laws[row].needs, fact))
    return Trial(with_law(variant, row, law, context.rng), f"{law.name} needs {fact}")


def seek(context: Context) -> Trial:
    """Gather rows for the weakest task, new ones if there is a source, and train on its misses."""
    lab, names = context.lab, context.lab.tasks.names
    weakest = (1 - context.measure.scores) * [context.priority(name) for name in names]
    task = names[int(weakest[: max(len(names) - 1, 1)].argmax())]
    sought = lab.seek(task) if lab.seek else None
    rows = sample(context.pool, _MINED, context.rng) if sought is None else sought
    is_missed = missed(lab.sandbox.predict(context.variant, rows).error)
    for situation, which in situations(context.variant.model, rows).items():
        is_missed &= which | (not task.endswith(situation))
    focus = Focus(pick(rows, is_missed), float(is_missed.mean()))
    return _trained(context, task, context.variant.params, focus=focus)._replace(sought=sought)


def _trained(
    context: Context,
    subject: str,
    parts: Collection[str],
    row: int | None = None,
    focus: Focus | None = None,
) -> Trial:
    lab, variant = context.lab, context.variant
    batches = lab.batches(context.pool, lab.config.steps, context.rng, focus)
    own = rates(variant, GENTLY * lab.config.learning_rate, parts, row)
    return Trial(lab.sandbox.tune(variant, own, batches, context.rng), subject, len(batches.target))


ACTIONS: dict[str, Callable[[Context], Trial | None]] = {
    action.__name__: action for action in (add, remove, refine, router, fusion, knowledge, seek)
}
