"""The paper's kind of level: a flow, an assignment, a transition prior and a target classifier."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from hcrl.core.settings import Setting
from hcrl.hercules.kind import LevelKind, LevelSettings, Params, Parent, Transitions
from hcrl.hercules.kinds import action_effect, assignment, classifier
from hcrl.hercules.kinds.allocation import allocate
from hcrl.hercules.kinds.prior import PRIORS, Prior
from hcrl.nets.flow import BlockFlow
from hcrl.training.devices import compute_dtype
from hcrl.training.optimisers import Path, adamw, optimiser_settings
from hcrl.training.stopping import Decay

SETTINGS = {
    "interventions": Setting(
        "soft",
        "whether an intervened variable may still depend on the past; `soft` covers both",
        choices=("soft", "perfect"),
    ),
    "warm_start": Setting(True, "start from a linear guess, and reserve latents for every group"),
    "flow_layers": Setting(4, "layers of the normalising flow", least=1),
    "flow_units": Setting(8, "the flow's hidden units for each latent", least=1),
    "flow_gain": Setting(0.0, "initial scale of each flow layer's output; 0 starts it linear"),
    "prior": Setting(
        "factored",
        "one small network for each latent, or one MADE that runs once for each slot",
        choices=tuple(PRIORS),
    ),
    "prior_units": Setting(16, "the prior's hidden units for each latent", least=1),
    "classifier_units": Setting(0, "width of the target classifier; 0 leaves it out"),
    "classifier_weight": Setting(2.0, "weight of the classifier's loss on the latents"),
    "noise_slot_weight": Setting(0.01, "pull of each latent towards the noise slot"),
    "temperature": Setting(1.0, "temperature of the assignment's Gumbel-softmax", above=0),
    "assignment_rate": Setting(5.0, "multiplies the learning rate of the assignment"),
    **optimiser_settings(weight_decay=0.3),
}
# The logit by which a latent starts out preferring the slot that the linear guess gave it.
_HEAD_START = 3.0
_CLASSIFIER_RATE, _CLASSIFIER_DECAY = 4.0, 1e-4


def _optimiser(settings: LevelSettings, steps: int | Decay) -> optax.GradientTransformation:
    """AdamW, with rates of their own for ψ and the classifier.

    Weight decay acts on the networks of the flow and the prior, and so favours a linear flow.
    """
    rates = {"assignment": settings.assignment_rate, "classifier": _CLASSIFIER_RATE}

    def decay(path: Path) -> float:
        if path[0] == "classifier":
            return _CLASSIFIER_DECAY * (path[1] == "net")
        return settings.weight_decay * (path[-1] in ("in", "hidden", "out"))

    return adamw(settings, steps, lambda path: rates.get(path[0], 1.0), decay)


def _prior(settings: LevelSettings) -> Prior:
    perfect, dtype = settings.interventions == "perfect", compute_dtype(settings.precision)
    return PRIORS[settings.prior](settings.prior_units, perfect, settings.temperature, dtype)


def _classifier(settings: LevelSettings, batch: Transitions) -> classifier.Classifier:
    dtype = compute_dtype(settings.precision)
    return classifier.Classifier(settings.classifier_units, batch.targets.shape[1], dtype)


def _init(key: Array, batch: Transitions, parent: Parent, start: Params | None = None) -> Params:
    """`start` holds a trained `flow` to begin from, with its `prior` and assignment `logits`.

    A warm start turns the flow's output, and so has no use for the latter two.
    """
    settings = parent.settings
    flow_key, guess_key, prior_key, classifier_key = jax.random.split(key, 4)
    before, after = batch.before[:, 0], batch.after[:, 0]
    sizes = {"layers": settings.flow_layers, "units": settings.flow_units}
    if start:
        flow = start["flow"]
    else:
        flow = BlockFlow.init(flow_key, after, parent.mask, gain=settings.flow_gain, **sizes)
    slots, logits = parent.slots, jnp.zeros(parent.slots.shape)
    prior = _prior(settings).init(prior_key, *slots.shape)
    if settings.warm_start:
        pair = BlockFlow(flow, parent.mask).forward(jnp.stack([before, after]))
        causes = jnp.hstack([pair[0], action_effect.standardised(batch.actions)])
        guess = allocate(guess_key, causes, pair[1], batch.targets, parent)
        flow = BlockFlow.turn(flow, guess.unmixing)
        chosen = jax.nn.one_hot(guess.slot, slots.shape[1], dtype=bool)
        slots, logits = jnp.where(guess.reserved[:, None], chosen, slots), _HEAD_START * chosen
    elif start:
        logits, prior = start["logits"], prior | start["prior"]
    params = {"flow": flow, "assignment": assignment.init(slots, logits), "prior": prior}
    params |= action_effect.init(prior_key, batch)
    if settings.classifier_units:
        params["classifier"] = {
            "net": _classifier(settings, batch).init(classifier_key, before[0], after[0], after[0]),
            "rates": classifier.target_rates(batch.targets),
        }
    return params


def _loss(
    params: Params, batch: Transitions, key: Array, parent: Parent
) -> tuple[Array, dict[str, Array]]:
    settings, psi = parent.settings, params["assignment"]
    prior_key, classifier_key = jax.random.split(key)
    flow = BlockFlow(params["flow"], parent.mask, compute_dtype(settings.precision))
    moved, log_det = flow.forward_and_log_det(jnp.stack([batch.before, batch.after]))
    chance = assignment.with_noise_slot(batch.targets) @ assignment.probabilities(psi).T
    shift = action_effect.shift(params, moved[0], batch.actions, jax.lax.stop_gradient(chance))
    batch = batch._replace(before=moved[0], after=moved[1] - shift)
    nll = _prior(settings).nll(params["prior"], psi, batch, prior_key).sum() - log_det[1].mean()
    in_use = 1 - assignment.probabilities(psi)[:, -1].mean()
    total, metrics = nll + settings.noise_slot_weight * in_use, {"nll": nll}
    if settings.classifier_units:
        before, after = moved.reshape(2, -1, moved.shape[-1])
        targets = jnp.repeat(batch.targets, moved.shape[2], axis=0)
        members = assignment.sample(psi, classifier_key, after.shape[:1], settings.temperature)
        of_classifier, of_latents = classifier.losses(
            _classifier(settings, batch), params["classifier"], before, after, targets, members
        )
        total += of_classifier + settings.classifier_weight * of_latents
        metrics["classifier"] = of_classifier
    return total, metrics


CITRIS = LevelKind(
    name="hercules",
    init=_init,
    loss=_loss,
    forward=lambda params, z, parent: BlockFlow(params["flow"], parent.mask).forward(z),
    inverse=lambda params, z, parent: BlockFlow(params["flow"], parent.mask).inverse(z),
    blocks=lambda params, parent: assignment.blocks(params["assignment"]),
    uses_targets=True,
    uses_actions=True,
    settings=SETTINGS,
    optimiser=_optimiser,
    init_from=_init,
    splits_batches=True,
    failure_hint=(
        "No latent responds to the targets. Check that each flag is on the row that its "
        "intervention produced, and fit again with level.warm_start=true."
    ),
)
