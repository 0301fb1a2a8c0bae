"""Fitting the baselines. Each returns a run that `evaluate`, `swap` and `save` take."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import flax.linen as nn
import numpy as np
from ml_collections import ConfigDict

from hcrl.baselines.kind import KINDS
from hcrl.baselines.settings import VAES, vae_settings
from hcrl.baselines.variational import vae_trainer
from hcrl.core.errors import InputError
from hcrl.core.settings import Settings, flatten
from hcrl.core.storage import Location
from hcrl.data.groups import group_targets
from hcrl.data.names import listed, name_key
from hcrl.data.records import is_packed
from hcrl.data.windows import take_windows
from hcrl.encoders.dense import DENSE
from hcrl.encoders.encoder import Fitted
from hcrl.encoders.projection import spread
from hcrl.hercules import layout
from hcrl.hercules.autoencoder import assemble, check_autoencoder
from hcrl.hercules.config import make_config, next_config
from hcrl.hercules.fitting import Job, plan_levels
from hcrl.hercules.growing import Plan
from hcrl.hercules.hierarchy import Level, Run
from hcrl.hercules.inputs import Data, for_run
from hcrl.hercules.kind import Params
from hcrl.hercules.outliers import divergence_remedy
from hcrl.hercules.parts import encoder_named
from hcrl.hercules.storage import STORAGE, run_digest
from hcrl.nets.dense import DenseAutoencoder
from hcrl.runs.requests import Request, data_request
from hcrl.runs.resuming import Work, resumable
from hcrl.runs.seeds import check_seeds
from hcrl.training.devices import compute_dtype
from hcrl.training.loop import train
from hcrl.training.monitor import Monitor
from hcrl.training.optimisers import count_steps

_UNITS_ON_LATENTS = 96
_log = logging.getLogger("hcrl")


def fine_tune(run: Run, data: Data, *, out: Location | None = None, progress: bool = True) -> Run:
    """CITRIS-FT: go on training the first level of a run on finer data, with nothing frozen.

    Args:
        run: a run whose first level is of the paper's kind.
        data, out, progress: as in `hcrl.fit`, with the data of one level.

    Returns:
        A run of one level.

    Example:
        >>> tuned = hcrl.baselines.fine_tune(hcrl.restore("runs/coarse"), "fine.csv")
    """
    first = run.levels[0]
    if not first.kind.init_from:
        raise InputError(f"Only the paper's kind can be fine-tuned, and not {first.kind.name}.")
    config, _ = next_config(run, {"level": first.config}, first.kind)
    plans = [fine_tuning(first, plan_levels(for_run(run, data), first.kind)[0])]
    return Job(config, run.seeds, plans, replace(run, levels=())).run(out, progress)


def fit_vae(
    method: str,
    data: Data,
    *,
    on: Run | None = None,
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    preset: str = "quick",
    settings: Settings | None = None,
    progress: bool = True,
) -> Run:
    """Train "ivae", "slowvae", "dmsvae" or "leap". Each latent that it uses is a block.

    Args:
        method: the baseline's name.
        on: a run whose frozen autoencoder's latents stand in for the observations.
        settings: `vae.*` for the objective and its optimiser, `autoencoder.*` for the networks.
        data, out, seeds, preset, progress: as in `hcrl.fit`, with the data of one level.

    Returns:
        A run of one level, which `evaluate`, `swap` and `save` take.

    Example:
        >>> ivae = hcrl.baselines.fit_vae("ivae", "fine.csv", on=run)
    """
    if on is not None:
        Run.check(on, "on")
    changes, chosen = dict(flatten(settings or {})), check_seeds(seeds)
    own = {key: changes.pop(key) for key in list(changes) if key.startswith("vae.")}
    section = vae_settings(method, preset, own)
    config = next_config(on, changes)[0] if on else make_config(preset, changes)
    encoder = encoder_named(config.autoencoder.kind, [on.autoencoder.encoder] if on else [])
    is_presets = on is None and "autoencoder.kind" not in changes
    if encoder.choose or (is_presets and not encoder.architecture):
        config = make_config(preset, changes | {"autoencoder.kind": DENSE.name})
    [plan] = plan_levels([for_run(on, data) if on else data])
    if on is None:
        encoder = encoder_named(config.autoencoder.kind)
        if not encoder.architecture or (is_packed(plan.data.observations) > encoder.joins_sensors):
            raise InputError("A variational baseline needs networks. Set autoencoder.kind=dense.")
        if not (config.autoencoder.latents or plan.data.target_names):
            raise InputError(
                f"{plan.data.source} has no targets to count its variables by. "
                "Set autoencoder.latents."
            )
        check_autoencoder(encoder, config.autoencoder, plan.data, len(plan.groups))
    elif on.autoencoder.copies > 1:
        raise InputError("`on` must have one autoencoder for all seeds. Give `run.pick(seed)`.")

    rows = plan.data
    columns = {"columns": [rows.observation_names, rows.target_names]}

    def request() -> Request:
        return {
            "method": method,
            "starting point": on and run_digest(replace(on, levels=())),
            **data_request(rows.origin, rows.observations, rows.targets, rows.episodes),
            **columns,
            "seeds": chosen,
            "vae": section.to_dict(),
            **{key: config.to_dict()[key] for key in ("precision", "autoencoder", "level")},
        }

    work = Work(
        storage=STORAGE,
        train=partial(_train, method, section, config, chosen, plan, on),
        request=request,
        assumed=lambda: make_config().to_dict() | columns,
        plugins=[KINDS[method], *([on.autoencoder.encoder] if on else [])],
        checkpoint_seconds=config.checkpoint_seconds,
    )
    return resumable(work, out, method if progress else None)


def _train(
    method: str,
    section: ConfigDict,
    config: ConfigDict,
    seeds: tuple[int, ...],
    plan: Plan,
    on: Run | None,
    monitor: Monitor,
) -> Run:
    data, at = plan.data, plan.data.transitions
    dtype = compute_dtype(config.precision)
    if on:
        weights, x = Params(), on.autoencoder.encode(data.observations)[0]
        width = x.shape[1]
        network: nn.Module = DenseAutoencoder(width, 2 * width, _UNITS_ON_LATENTS, dtype)
    else:
        encoder = encoder_named(config.autoencoder.kind)
        assert encoder.architecture
        architecture = encoder.architecture(data.shape)
        weights, x = architecture.fit_inputs(data.observations, config.autoencoder)
        width = min(config.autoencoder.latents or 2 * len(data.target_names), x[0].size)
        network = architecture.network(config.autoencoder, x.shape[1:], 2 * width, dtype)
    steps, noise = count_steps(section, len(at)), config.level.noise if on else 0.0
    # As arguments, real numbers can change without a new compilation.
    reals = {k: np.full(len(seeds), v, "f4") for k, v in section.items() if isinstance(v, float)}
    state, history, diverged = train(
        lambda own: vae_trainer(
            VAES[method], network, ConfigDict({**section, **own}), steps, noise
        ),
        (take_windows(x, at), group_targets(data, plan.groups)[at].astype("f4")),
        seeds,
        steps=steps,
        batch_size=section.batch_size,
        given=reals,
        init_rows=2048 if x.ndim == 2 else section.batch_size,
        split_batch=x.ndim > 2,
        monitor=monitor.stage(method),
    )
    # The strongest latent counts in any case, so that a collapsed seed can be scored.
    live = (state.signal > 0) | (np.arange(width) == state.signal.argmax(1, keepdims=True))
    found = np.where(live, np.arange(width), layout.NOISE)
    params = state.params["own"] | {"blocks": found}
    trained = {"network": {"params": state.params["network"], **state.statistics}}
    if on:
        autoencoder, params = on.autoencoder, params | trained
    else:
        weights |= trained | {"used": np.arange(2 * width) < width}
        autoencoder = assemble(
            encoder, config.autoencoder, data, Fitted(weights, history, diverged)
        )
    whole = layout.Blocks.whole(len(seeds), width)
    parent, blocks = layout.split_freely(whole, [0]), layout.name_freely(whole, [0], found)
    level = Level(
        KINDS[method], params, parent, blocks, config.level, data.source, history, diverged
    )
    examples = np.array(spread(data.observations, 8))
    run = Run(seeds, config, data.reading, autoencoder, examples, (level,), tuple(data.warnings))
    if not run.diverged:
        return run
    remedy = divergence_remedy(data, "vae.learning_rate")
    note = f"Seed(s) {listed(run.diverged)} diverged; do not use them. {remedy}"
    _log.warning(note)
    return replace(run, warnings=(*run.warnings, note))


def fine_tuning(coarse: Level, fine: Plan) -> Plan:
    """The first level `fine`, begun from the first level `coarse` and with nothing frozen.

    A latent's logit for a coarse group is shared out between that group's parts. As both are of
    the paper's kind, CITRIS-FT has every improvement of HERCULES but the hierarchy.
    """
    owner = {name_key(name): i for i, group in enumerate(coarse.blocks.groups) for name in group}
    if any(name_key(group[0]) not in owner for group in fine.groups):
        raise InputError(
            f"{fine.data.source} has targets that {coarse.source} has not. Fit the run on data "
            "with a column for each of them."
        )
    parents = np.array([*(owner[name_key(group[0])] for group in fine.groups), -1])
    parts = (parents[:, None] == parents).sum(1, dtype=np.float32)
    start = {
        "flow": coarse.params["flow"],
        "logits": coarse.params["assignment"]["logits"][..., parents] - np.log(parts),
        # The embedding of a slot's target is the one part whose size depends on the groups.
        "prior": {key: value for key, value in coarse.params["prior"].items() if key != "target"},
    }
    return fine._replace(start=start)
