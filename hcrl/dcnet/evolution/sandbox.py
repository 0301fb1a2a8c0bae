"""Where variants of a model are trained and tried. A variant is data to the programs here, so each
compiles once, whatever becomes of the library.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hcrl.dcnet.evolution.surgery import Variant
from hcrl.dcnet.execution import Nodes
from hcrl.dcnet.layers import Params, Rng
from hcrl.dcnet.model import Model
from hcrl.dcnet.primitives.vocabulary import CUES, DIRECTIONS, FACTS
from hcrl.dcnet.proposals import embed, propose
from hcrl.dcnet.routing.symbolic import capacity
from hcrl.dcnet.routing.wiring import with_scores
from hcrl.dcnet.sampling import Rows
from hcrl.dcnet.scenes.encoding import Entity, Leaf, pick
from hcrl.dcnet.stepping import explain, predict, settle
from hcrl.dcnet.training import batch_loss
from hcrl.training.devices import exact_jit

CHUNK, _ROWS_AT_ONCE = 10, 256


class Predicted(NamedTuple):
    """`error` [row, changing value] is the recorded next state less the predicted one."""

    error: np.ndarray
    change: np.ndarray
    nodes: Nodes


class View(NamedTuple):
    """Leaves [row, source, ...]: the library's words, and the trunk's embedding, for each pair."""

    directions: Leaf
    facts: Leaf
    cues: Leaf
    embedding: Leaf


def _predict(model: Model, params: Params, row: Any) -> Any:
    step, state = predict(model, params, row.scene, row.target), row.scene.state[row.target]
    later, changing = settle(model, state, step.change), model.schema.changing
    return Predicted((row.later - later)[:changing], (later - state)[:changing], step.nodes)


def _explain(model: Model, params: Params, row: Any) -> Nodes:
    return explain(model, params, row.scene, row.target, row.later).nodes


def _view(model: Model, params: Params, row: Any) -> View:
    def of_source(source: Entity, alone: Array) -> tuple[Array, ...]:
        pair = model.pair(params, source, pick(row.scene, row.target), alone)
        facts = jnp.stack([jnp.asarray(FACTS[name](pair)) for name in model.library.facts])
        cues = jnp.stack([CUES[name](pair) for name in model.library.cues])
        return facts, cues, embed(params, pair)

    proposals = propose(model, params, row.scene, row.target)
    named = sum(each in DIRECTIONS for each in model.library.directions)
    facts, cues, embedding = jax.vmap(of_source)(row.scene, proposals.is_own)
    return View(proposals.directions[:, :named], facts, cues, embedding)


def _over_rows(function: Callable[..., Any], model: Model, params: Params, rows: Rows) -> Any:
    return jax.vmap(partial(function, model, with_scores(model, params)))(rows)


def _optimiser(model: Model) -> optax.GradientTransformation:
    clipped = optax.clip_by_global_norm(model.config.clip)
    return optax.flatten(optax.chain(clipped, optax.scale_by_adam(b2=0.99)))


def _descend(model: Model, params: Params, moments: Any, rates: Params, inputs: tuple) -> Any:
    def step(carry: tuple, each: tuple) -> tuple[tuple, None]:
        (params, moments), (rows, rate, progress, key) = carry, each
        grads, _ = jax.grad(partial(batch_loss, model), has_aux=True)(params, rows, progress, key)
        updates, moments = _optimiser(model).update(grads, moments)
        moved = jax.tree.map(lambda p, u, own: p - rate * own * u, params, updates, rates)
        return (moved, moments), None

    return jax.lax.scan(step, (params, moments), inputs)[0]


class Sandbox:
    """For the variants of a `model` that has spare rows."""

    def __init__(self, model: Model) -> None:
        self._model, self._programs = model, dict[Any, Any]()
        self._triples, self._entities = capacity(model.knowledge, model.library)

    def predict(self, variant: Variant, rows: Rows) -> Predicted:
        return self._each(_predict, variant, rows)

    def explain(self, variant: Variant, rows: Rows) -> Nodes:
        """The nodes that are inferred once each outcome is seen."""
        return self._each(_explain, variant, rows)

    def view(self, variant: Variant, rows: Rows) -> View:
        return self._each(_view, variant, rows)

    def tune(
        self, variant: Variant, rates: Params, batches: Rows, rng: Rng, progress: float = 1.0
    ) -> Variant:
        """Adam on `batches` [step, row], with each parameter's own peak rate.

        Training's `progress` goes from that value to 1. The steps are a multiple of `CHUNK`.
        """
        (structure, params), steps = self._inputs(variant), len(batches.target)
        time = (np.arange(steps) + 0.5) / steps
        rate = np.minimum(8 * time, 1) * (1 + np.cos(np.pi * time)) / 2
        keys = rng.integers(2**32, size=(steps, 2), dtype=np.uint32)
        inputs = batches, rate.astype("f4"), np.linspace(progress, 1, steps, dtype="f4"), keys
        moments, rates = jax.device_get(_optimiser(self._model).init(params)), self._padded(rates)
        for start in range(0, steps, CHUNK):
            chunk = pick(inputs, slice(start, start + CHUNK))
            moved = self._program(_descend)(structure, params, moments, rates, chunk)
            params, moments = jax.device_get(moved)
        known = len(variant.params["symbolic"]["entities"])
        params["symbolic"]["entities"] = params["symbolic"]["entities"][:known]
        return variant._replace(params=params)

    def _each(self, function: Callable[..., Any], variant: Variant, rows: Rows) -> Any:
        program, count = self._program(_over_rows, function), len(rows.target)
        inputs, rows = jax.device_put(self._inputs(variant)), rows._replace(causes=None)
        index = np.minimum(np.arange(-(-count // _ROWS_AT_ONCE) * _ROWS_AT_ONCE), count - 1)
        found = [program(*inputs, pick(rows, each)) for each in index.reshape(-1, _ROWS_AT_ONCE)]
        return jax.tree.map(lambda *each: np.concatenate(each)[:count], *found)

    def _program(self, function: Callable[..., Any], *first: Any) -> Callable[..., Any]:
        def run(structure: dict[str, Any], *arguments: Any) -> Any:
            return function(*first, replace(self._model, **structure), *arguments)

        return self._programs.setdefault((function, *first), exact_jit(run))

    def _inputs(self, variant: Variant) -> tuple[dict[str, Any], Params]:
        """The knowledge graph is padded with its first triple, which concerns no primitive."""
        model, triples = variant.model, variant.model.knowledge.triples
        padded = np.concatenate([triples, np.tile(triples[:1], (self._triples - len(triples), 1))])
        knowledge = model.knowledge._replace(triples=padded)
        structure = {"bank": model.bank, "knowledge": knowledge, "clusters": model.clusters}
        return structure, self._padded(variant.params)

    def _padded(self, params: Params) -> Params:
        entities = params["symbolic"]["entities"]
        entities = np.pad(entities, ((0, self._entities - len(entities)), (0, 0)))
        return params | {"symbolic": params["symbolic"] | {"entities": entities}}
