"""What went wrong in a trained run, why, and what to do about it."""

from collections.abc import Iterator

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.data.names import listed
from hcrl.hercules.autoencoder import count_values
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.layout import NOISE
from hcrl.hercules.outliers import divergence_remedy
from hcrl.training.loop import HEALTHY


def is_empty(run: Run, level: int | None = None) -> np.ndarray:
    """For each seed, whether a level, the last by default, takes every latent for noise."""
    return np.asarray((run.up_to(level)[-1].assignment == NOISE).all(1))


def has_failed(run: Run) -> np.ndarray:
    """For each seed, whether it diverged, or found nothing at some level."""
    levels = [_found_nothing(run, number + 1) for number in range(len(run.levels))]
    return np.asarray(np.any([run.has_diverged, *levels], 0))


def empty_notes(run: Run, level: int | None = None) -> Iterator[str]:
    """The seeds that have no variable at a level and, if that is all of them, why."""
    if (empty := is_empty(run, level)).all():
        yield _failure(
            run, next(n + 1 for n in range(len(run.levels)) if is_empty(run, n + 1).all())
        )
    elif empty.any():
        yield f"Seed(s) {listed(_seeds(run, empty))} found no variable; do not use them."


def check_variables(run: Run, level: int | None = None) -> None:
    """Refuse a level that has no variable in any seed."""
    if is_empty(run, level).all():
        raise InputError(*empty_notes(run, level))


def check_progress(run: Run, first: int = 1) -> None:
    """Refuse a run in which a level from `first` on found nothing, though it did not diverge."""
    for number in range(first, len(run.levels) + 1):
        if (_found_nothing(run, number) | run.has_diverged).all() and not run.has_diverged.all():
            raise InputError(_failure(run, number))


def usable(run: Run, level: int | None = None) -> Run:
    """The seeds that did not diverge, and have variables at a level."""
    run = run.healthy()
    check_variables(run, level)
    empty = is_empty(run, level)
    return run.pick(_seeds(run, ~empty)) if empty.any() else run


def more_latents(run: Run, level: int | None = None) -> str:
    """The remedy for a variable without enough latents."""
    first, levels = run.autoencoder, run.up_to(level)
    if not levels[-1].blocks.named_by_targets:
        return "Fit again with more level.steps, or on a longer recording."
    if any("warm_start" in each.kind.settings and not each.config.warm_start for each in levels):
        return "Fit again with level.warm_start=true, which reserves latents for each variable."
    own, values = first.encoder.settings, count_values(first.shape, first.observation_names)
    inputs = min(values, first.config.components) if "components" in own else values
    if first.latents >= values:
        return (
            f"The {values} observed values allow no more latents. Add a sensor that shows it, or "
            "leave its target out with --ignore."
        )
    if "latents" not in own:
        return f"Fit again with more latents than the encoder {first.encoder.name!r} gives."
    if first.latents < inputs:
        return f"Fit again with autoencoder.latents={min(2 * first.latents, inputs)}."
    return f"Fit again with autoencoder.components and autoencoder.latents at {2 * first.latents}."


def level_notes(run: Run, data: Sequences) -> Iterator[str]:
    """What to tell of the last level, which learnt from `data`."""
    level, number = run.levels[-1], len(run.levels)
    if number > 1 and is_empty(run, number - 1).all():
        return
    if not level.params:
        yield (
            f"{level.source} splits no group, so the level equals the one before. To split a "
            "group, intervene on its members at different steps."
        )
    for seed, step in zip(run.seeds, level.diverged, strict=True):
        if step != HEALTHY:
            remedy = divergence_remedy(data, "level.learning_rate")
            yield f"seed {seed} diverged near step {step}; do not use it. {remedy}"
    failed = _found_nothing(run, number)
    if failed.any() and not failed.all():
        yield f"seed(s) {listed(_seeds(run, failed))} found no variable; use the others."
    for index, (name, sizes) in enumerate(zip(level.names, level.blocks.sizes.T, strict=True)):
        needs = len(level.blocks.groups[index]) if level.blocks.named_by_targets else 1
        short = listed(_seeds(run, (sizes < needs) & ~failed))
        if short and level.blocks.named_by_targets:
            yield (
                f"{name} holds fewer latents than its {needs} variable(s) in seed(s) {short}, "
                f"which no later level can repair. {more_latents(run)}"
            )
        elif short:
            yield f"seed(s) {short} lack {name}, which others have. `hcrl diagnose` picks a seed."


def _found_nothing(run: Run, number: int) -> np.ndarray:
    """For each seed, whether a level put none of the latents that it could sort in a new block."""
    level, before = run.levels[number - 1], run.levels[number - 2].names if number > 1 else ()
    new = [i for i, name in enumerate(level.names) if level.kind.uses_targets or name not in before]
    active = np.asarray(level.parent.active)
    has_found = (np.isin(level.assignment, new) & active).any(1)
    return np.asarray(is_empty(run, number) | (active.any(1) & ~has_found))


def _failure(run: Run, number: int) -> str:
    level = run.levels[number - 1]
    what = "variable" if is_empty(run, number).all() else "new variable"
    cause = level.kind.failure_hint or (
        f"The kind {level.kind.name!r} took every latent for noise. Check its `blocks`."
    )
    return (
        f"Level {number} found no {what} in {level.source}, in seed(s) {listed(run.seeds)}. {cause}"
    )


def _seeds(run: Run, chosen: np.ndarray) -> list[int]:
    return list(np.array(run.seeds)[chosen].tolist())
