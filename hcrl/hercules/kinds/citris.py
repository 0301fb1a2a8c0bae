"""The paper's kind of level: a flow, an assignment, a transition prior and a target classifier."""

import jax
import jax.numpy as jnp
import optax
from jax.typing import DTypeLike
from jaxtyping import Array
from ml_collections import ConfigDict

from hcrl.hercules.kind import LevelKind, Params, Parent, Transitions
from hcrl.hercules.kinds import assignment, classifier
from hcrl.hercules.kinds.allocation import allocate
from hcrl.hercules.kinds.prior import PRIORS
from hcrl.nets.flow import BlockFlow
from hcrl.training.optimisers import Path, adamw

NAME = "hercules"
# The logit by which a latent starts out preferring the slot that the linear guess gave it.
_HEAD_START = 3.0
_CLASSIFIER_RATE, _CLASSIFIER_DECAY = 4.0, 1e-4


def optimiser(config: ConfigDict, steps: int) -> optax.GradientTransformation:
    """AdamW, with rates of their own for ψ and the classifier.

    Weight decay acts on the networks of the flow and the prior, and so favours a linear flow.
    """

    def rate(path: Path) -> float:
        return {"assignment": config.assignment_rate, "classifier": _CLASSIFIER_RATE}.get(
            path[0], 1.0
        )

    def decay(path: Path) -> float:
        if path[0] == "classifier":
            return _CLASSIFIER_DECAY * (path[1] == "net")
        return config.weight_decay * (path[-1] in ("in", "hidden", "out"))

    return adamw(config, steps, rate, decay)


def hercules_level(
    config: ConfigDict, dtype: DTypeLike = jnp.float32, start: Params | None = None
) -> LevelKind:
    """Build the kind from a config's `level` section. Training multiplies in `dtype`.

    `start` holds a trained `flow` to begin from, with its `prior` and assignment `logits`. A warm
    start turns the flow's output, and so has no use for the latter two.
    """
    perfect = config.interventions == "perfect"
    prior = PRIORS[config.prior](config.prior_units, perfect, config.temperature, dtype)

    def judge(batch: Transitions) -> classifier.Classifier:
        return classifier.Classifier(config.classifier_units, batch.targets.shape[1], dtype)

    def init(key: Array, batch: Transitions, parent: Parent) -> Params:
        flow_key, guess_key, prior_key, judge_key = jax.random.split(key, 4)
        before, after = batch.before[:, 0], batch.after[:, 0]
        sizes = {"layers": config.flow_layers, "units": config.flow_units, "gain": config.flow_gain}
        flow = start["flow"] if start else BlockFlow.init(flow_key, after, parent.mask, **sizes)
        slots, logits = parent.slots, jnp.zeros(parent.slots.shape)
        transition = prior.init(prior_key, *slots.shape)
        if config.warm_start:
            pair = forward({"flow": flow}, jnp.stack([before, after]), parent)
            guess = allocate(guess_key, pair[0], pair[1], batch.targets, parent)
            flow = BlockFlow.turn(flow, guess.unmixing)
            chosen = jax.nn.one_hot(guess.slot, slots.shape[1], dtype=bool)
            slots, logits = jnp.where(guess.reserved[:, None], chosen, slots), _HEAD_START * chosen
        elif start:
            logits, transition = start["logits"], transition | start["prior"]
        params = {"flow": flow, "assignment": assignment.init(slots, logits), "prior": transition}
        if config.classifier_units:
            params["classifier"] = {
                "net": judge(batch).init(judge_key, before[0], after[0], after[0]),
                "rates": classifier.target_rates(batch.targets),
            }
        return params

    def loss(
        params: Params, batch: Transitions, key: Array, parent: Parent
    ) -> tuple[Array, dict[str, Array]]:
        prior_key, judge_key = jax.random.split(key)
        pair = jnp.stack([batch.before, batch.after])
        moved, log_det = BlockFlow(params["flow"], parent.mask, dtype).forward_and_log_det(pair)
        batch = batch._replace(before=moved[0], after=moved[1])
        psi = params["assignment"]
        nll = prior.nll(params["prior"], psi, batch, prior_key).sum() - log_det[1].mean()
        in_use = 1 - assignment.probabilities(psi)[:, -1].mean()
        total, metrics = nll + config.noise_slot_weight * in_use, {"nll": nll}
        if config.classifier_units:
            before, after = moved.reshape(2, -1, moved.shape[-1])
            targets = jnp.repeat(batch.targets, moved.shape[2], axis=0)
            members = assignment.sample(psi, judge_key, after.shape[:1], config.temperature)
            taught, judged = classifier.losses(
                judge(batch), params["classifier"], before, after, targets, members
            )
            total += taught + config.classifier_weight * judged
            metrics["classifier"] = taught
        return total, metrics

    def forward(params: Params, latents: Array, parent: Parent) -> Array:
        return BlockFlow(params["flow"], parent.mask).forward(latents)

    def inverse(params: Params, latents: Array, parent: Parent) -> Array:
        return BlockFlow(params["flow"], parent.mask).inverse(latents)

    def blocks(params: Params, parent: Parent) -> Array:
        return assignment.blocks(params["assignment"])

    return LevelKind(NAME, init, loss, forward, inverse, blocks, uses_targets=True)
