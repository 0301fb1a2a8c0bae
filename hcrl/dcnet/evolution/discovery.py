"""Primitive discovery (Definition 13): mine a pattern, abstract a law, and validate it.

To mine patterns, a VAE embeds the unexplained transitions, and a mixture groups them.
"""

import warnings
from collections.abc import Iterator
from itertools import count

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hcrl.dcnet.evolution.abstraction import FEWEST, Evidence, Hypothesis, abstract, describe
from hcrl.dcnet.evolution.lab import Context, Focus, Measure, Trial, rates, sample
from hcrl.dcnet.evolution.surgery import Variant, columns_of_row, switched_off, with_law
from hcrl.dcnet.execution import Nodes
from hcrl.dcnet.layers import Params, Rng, init_mlp, mlp
from hcrl.dcnet.model import Model
from hcrl.dcnet.primitives.primitive import Direction, Primitive
from hcrl.dcnet.proposals import FIRST_SLOPE, LOGIT_SCALE
from hcrl.dcnet.sampling import Rows
from hcrl.dcnet.scenes.encoding import pick
from hcrl.training.devices import exact_jit
from hcrl.training.trainer import Metrics, minimise

_PREFIX, _ROWS, _EAGER, _EXPLORING, _STANDS_IN = "discovered_", 8192, 12.0, 0.4, 0.3
# Shares of the loss that a law must promise to save and then save, and by how many standard errors.
_WORTH_TRYING, _LEAST_GAIN, _SIGNIFICANT = 0.005, 0.02, 3.0
_EMBEDDED_ROWS, _UNITS, _LATENTS, _STEPS, _MOST_PATTERNS = 256, 32, 4, 300, 5


def add(context: Context) -> Trial | None:
    """Add the law that promises to explain most of what the library cannot."""
    lab, variant, rng = context.lab, context.variant, context.rng
    if len(variant.laws) == len(variant.model.library.laws):
        return None
    rows = sample(context.pool, _ROWS, rng)
    hypotheses = _hypotheses(context, rows)
    found = [each for each in hypotheses if variant.spare_row(each.layer) is not None]
    promises = [each.merit * context.priority(each.summary) for each in found]
    if max(promises, default=0) < _WORTH_TRYING:
        return None
    best = found[np.argmax(promises)]
    grown, row = _installed(context, best)
    focus = Focus(pick(rows, best.rows), len(best.rows) / _ROWS)
    steps = lab.config.discovery_steps * (1 if best.is_fitted else 2)
    batches = lab.batches(context.pool, steps, rng, focus)

    def trained(variant: Variant, row: int | None) -> Variant:
        own = rates(variant, lab.config.learning_rate, variant.params, row)
        return lab.sandbox.tune(variant, own, batches, rng, _EXPLORING)

    trial = Trial(trained(grown, row), best.summary, len(batches.target))
    measure = lab.measure(trial.variant)
    if not _is_better(measure, lab.measure(switched_off(trial.variant, row))):
        return trial._replace(rejection="switching it off loses nothing")
    trial = trial._replace(steps=2 * trial.steps)
    if not _is_better(measure, lab.measure(trained(variant, None))):
        return trial._replace(rejection="the same training does as well without it")
    return trial


def _is_better(ours: Measure, theirs: Measure) -> bool:
    """Whether the validation loss is lower both significantly, row by row, and by enough."""
    saved = theirs.losses - ours.losses
    least = max(_SIGNIFICANT * np.linalg.norm(saved), _LEAST_GAIN * theirs.losses.sum())
    return bool(saved.sum() > least)


def _hypotheses(context: Context, rows: Rows) -> list[Hypothesis]:
    model, sandbox, alive = context.variant.model, context.lab.sandbox, rows.scene.alive
    is_own = np.arange(alive.shape[1]) == rows.target[:, None]
    sources = np.stack([alive & ~is_own, is_own])
    error, _, nodes = sandbox.predict(context.variant, rows)
    view = sandbox.view(context.variant, rows)
    causes = sources if rows.causes is None else sources & (rows.causes | is_own)
    evidence = Evidence(error, np.zeros_like(error), view, sources, causes, rows.weight)
    unexplained = np.flatnonzero(evidence.is_unexplained)
    patterns = find_patterns(describe(model, evidence, unexplained), context.rng)
    found = (
        abstract(model, evidence._replace(relieved=relieved), own, alone, context.rng)
        for own in (unexplained[pattern] for pattern in patterns)
        for relieved in (evidence.relieved, *_stand_ins(model, nodes, own))
        for alone in (True, False)
    )
    return [each for each in found if each]


def _stand_ins(model: Model, nodes: Nodes, pattern: np.ndarray) -> Iterator[np.ndarray]:
    """The effects of each primitive that fires much in a pattern, as a stand-in does."""
    for row in np.flatnonzero(~model.bank.certain):
        fires = nodes.are_of(int(row))
        if fires[pattern].any(1).mean() > max(_STANDS_IN, 2 * fires.any(1).mean()):
            yield (np.asarray(nodes.effect) * fires[..., None]).sum(1)


def _installed(context: Context, found: Hypothesis) -> tuple[Variant, int]:
    """The law in a spare row, whose parameters are set to the first fit.

    If that is poor, it starts with no effect and sure to fire: with a wrong one it would learn
    never to fire, and then learn nothing more.
    """
    taken = {*context.variant.model.library.names, *context.graph.levers}
    name = next(name for number in count(1) if (name := f"{_PREFIX}{number}") not in taken)
    is_physical, row = found.layer == "physical", context.variant.spare_row(found.layer)
    assert row is not None
    directions: dict[Direction, float] = dict.fromkeys(found.gains, 0 if is_physical else 1)
    logit = 0 if found.is_fitted else _EAGER
    law = Primitive(name, found.layer, directions, found.needs, cue=found.cue, logit=logit)
    grown = with_law(context.variant, row, law, context.rng)
    if not found.is_fitted:
        return grown, row
    params, gains = grown.params, np.array(list(found.gains.values()))
    params["slopes"][row] = np.log(max(float(found.weights[0]), 0.5) / FIRST_SLOPE)
    params["conditions"]["kernel"][:, row] = found.weights[1:] / LOGIT_SCALE
    params["conditions"]["bias"][row] = found.bias / LOGIT_SCALE
    # A row begins with its uncertainties. On counts, what follows are the gains' logits.
    bias = params["banks"][found.layer]["rows"]["bias"][columns_of_row(grown.model, row)]
    bias[gains.shape[1] :][: gains.size] = (gains if is_physical else 2 * gains - 1).ravel()
    return grown, row


def _posterior(params: Params, features: Array) -> list[Array]:
    return jnp.split(mlp(params["encoder"], features), 2, axis=-1)


def _negative_elbo(params: Params, features: Array, key: Array) -> tuple[Array, Metrics]:
    mean, log_variance = _posterior(params, features)
    drawn = mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape)
    divergence = (mean**2 + jnp.exp(log_variance) - log_variance - 1).sum()
    error = ((mlp(params["decoder"], drawn) - features) ** 2).sum()
    return (error + divergence) / len(mean) / 2, {}


@exact_jit
def _embedded(params: Params, features: Array, key: Array) -> Array:
    init, step = minimise(lambda *_: params, _negative_elbo, optax.flatten(optax.adam(1e-2)))
    start, keys = init(key, features), jax.random.split(key, _STEPS)
    trained, _ = jax.lax.scan(lambda state, key: step(state, features, key), start, keys)
    return _posterior(trained.params, features)[0]


def find_patterns(features: np.ndarray, rng: Rng) -> list[np.ndarray]:
    """Recurring groups among 256 rows of `features` at most, each as the indices of its rows."""
    from sklearn.mixture import GaussianMixture  # slow to import

    if len(features) < FEWEST:
        return []
    chosen, width = rng.permutation(len(features))[:_EMBEDDED_ROWS], features.shape[1]
    scaled = (features - features.mean(0)) / np.maximum(features.std(0), 0.3)
    params = {
        "encoder": init_mlp(rng, (width, _UNITS, 2 * _LATENTS), 0.1),
        "decoder": init_mlp(rng, (_LATENTS, _UNITS, width), 0.3),
    }
    key = rng.integers(2**32, size=2, dtype=np.uint32)
    latents = _embedded(params, scaled[np.resize(chosen, _EMBEDDED_ROWS)].astype(np.float32), key)
    latents = np.asarray(latents, float)[: len(chosen)]
    counts = range(1, min(_MOST_PATTERNS, len(chosen) // FEWEST) + 1)
    with warnings.catch_warnings(action="ignore"):  # Equal rows may leave a component unused.
        fits = [GaussianMixture(n, reg_covar=0.05, random_state=0).fit(latents) for n in counts]
    labels = min(fits, key=lambda fit: fit.bic(latents)).predict(latents)
    return [own for label in np.unique(labels) if len(own := chosen[labels == label]) >= FEWEST]
