"""`whatif` on a structural model: the rows or frames that would have followed, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.data.interventions import Intervention, parse_all
from hcrl.data.names import label, listed, name_key, positions
from hcrl.data.reading import EVERY_ROW
from hcrl.hercules.inputs import Data
from hcrl.structural import edits as editing, mechanism
from hcrl.structural.calibration import COVERAGE, NORMAL_QUANTILE
from hcrl.structural.edits import Edits
from hcrl.structural.explanation import Replay, chain, extrapolation_notes
from hcrl.structural.free_run import jackknife_variance
from hcrl.structural.model import Bridge, StructuralModel
from hcrl.structural.plans import Plan, follow_plan
from hcrl.structural.series import FOLDS, Series, with_skipped

# The misfit is a share of the changes of about this many rows, since an error lasts while a change
# passes through 0.
_MEMORY = 30


def whatif(
    run: StructuralModel,
    data: Data,
    do: str | Sequence[str],
    plan: Plan | None = None,
    episode: object = None,
    seed: int | None = None,
) -> Replay:
    """`hcrl.whatif` documents the arguments."""
    asked, seed = parse_all(do), run.usable(seed)
    run.weights_of(seed)
    if plan is None and all(item.verb == "cut" for item in asked):
        raise InputError(
            f"Nothing is changed. Set a variable, as in '{run.graph.names[-1]}=1@12:'."
        )
    data = _chosen(run.read(data, EVERY_ROW), episode)
    series, episodes, frames = run.series(data), _episodes(data), data.places()[1]
    edits, applies = (
        Edits.none(series),
        _applies(asked, [frames[rows] for _, rows in episodes], data.source),
    )
    notes = [] if plan is None else follow_plan(plan, data, series, edits, run.action_names)
    for (_, rows), is_asked in zip(episodes, applies, strict=True):
        for item in asked * is_asked:
            editing.apply(run, series, edits, item, rows, frames[rows])
    editing.through_copies(run, series, edits)
    _check_known(run, series, edits)
    whole, copied, real = with_skipped(series, data)
    change, width = (each[real] for each in differences(run, seed, whole, edits.on(copied)))
    editing.follow_parts(run, series, edits, change)
    is_set = edits.is_set[:, series.owner]
    outcome = _outcome(run, data, change, np.where(is_set, edits.values, np.nan), edits.is_set)
    bounds = run.bounds(data, change, width, width) if run.calibration else None
    if bounds:
        bounds = (
            np.minimum(bounds[0], outcome.observations),
            np.maximum(bounds[1], outcome.observations),
        )
    effects = np.sqrt(
        np.square(change / run.columns.scale) @ np.eye(len(series.names))[series.owner]
    )
    if skipped := [name for (name, _), each in zip(episodes, applies, strict=True) if not each]:
        notes.append(
            f"Episode(s) {listed(skipped)} lack a frame that is named, and stay as they were."
        )
    warnings = *series.warnings, *run.warnings, *_notes(run, edits)
    latents = None
    if isinstance(run, Bridge):
        from hcrl.hercules.latents import encode

        latents = encode(run.variables, data).latents[0] + run.in_latents(change)
    return Replay(
        do=(*["the plan"] * (plan is not None), *(item.text for item in asked)),
        seed=seed,
        names=series.names,
        episodes=episodes,
        factual=data,
        counterfactual=outcome,
        low=bounds and bounds[0],
        high=bounds and bounds[1],
        latents=latents,
        effects=effects,
        changes=None if series.is_learned else change,
        chains=[
            chain(run, series, effects, edits, rows, frames[rows].tolist()) for _, rows in episodes
        ],
        graph=run.graph,
        warnings=(
            *warnings,
            *extrapolation_notes(run, series.values + change, change != 0, frames),
            *notes,
        ),
    )


def differences(
    run: StructuralModel, seed: int, series: Series, edits: Edits
) -> tuple[np.ndarray, np.ndarray]:
    """What the edits add to the series [row, column], and half the width of its interval.

    Each step keeps its recorded noise, in units of the equation's deviation. A column that no
    change reaches stays exactly as it was.
    """
    values, wiring, is_set = (
        run.standardised(series.values),
        run.wiring,
        edits.is_set[:, series.owner],
    )
    imposed, targets = (edits.values - series.values) * is_set, np.zeros(len(wiring.lag), int)
    targets[wiring.equation[wiring.equation >= 0]] = series.owner[
        np.nonzero(wiring.equation >= 0)[1]
    ]
    cuts = [
        (
            np.bincount(rows, minlength=len(series)) > 0,
            (series.owner[wiring.source] == a) & (targets[:, None] == b),
        )
        for rows, a, b in edits.cuts
    ]

    def parts() -> Iterator[tuple[mechanism.Action, None, None]]:
        for at in mechanism.in_parts(len(series)):
            steps = mechanism.record(wiring, series, values, at)
            for rows, inputs in cuts:
                steps.cut[:] |= rows[series.earlier(at[:, None, None], wiring.lag.clip(0))] & inputs
            own = (imposed[at] / run.columns.scale).astype(np.float32)
            yield steps._replace(is_set=is_set[at], imposed=own), None, None

    found = [
        (part[0], jackknife_variance(part[1:]) if len(part) > 1 else part[0] * 0)
        for part in mechanism.roll(run.weights_of(seed), wiring, parts())
    ]
    change, variance = np.concatenate(found, 1)[:, : len(series)]
    variance *= special.stdtrit(FOLDS - 1, (1 + COVERAGE) / 2) ** 2
    if run.calibration:
        recent = (
            pd.DataFrame(change**2).groupby(series.recordings).ewm(span=_MEMORY).mean().to_numpy()
        )
        share = run.calibration.misfit * NORMAL_QUANTILE
        variance += share**2 * np.maximum(recent, change**2) * (change != 0)
    return np.where(is_set, imposed, change * run.columns.scale), np.sqrt(
        variance
    ) * run.columns.scale * ~is_set


def _outcome(
    run: StructuralModel,
    data: Sequences,
    change: np.ndarray,
    imposed: np.ndarray,
    is_set: np.ndarray,
) -> Sequences:
    """An imposed value stands exactly, and raises the flags that the data has for its variable."""
    observations, count = run.observed(data, change), len(run.names)
    if not isinstance(run, Bridge):
        observations = np.where(is_set[:, :count], imposed[:, :count], observations)
    targets, actions = (
        None if each is None else each.copy() for each in (data.targets, data.actions)
    )
    for name, rows in zip(run.names, is_set.T, strict=False):
        for column in set(positions([name, *name.split("+")], data.target_names)) - {None}:
            np.asarray(targets)[rows, column] = True
    levels = imposed[:, imposed.shape[1] - len(run.action_names) :].T
    for column, own in zip(positions(run.action_names, data.action_names), levels, strict=True):
        if column is not None:
            np.copyto(np.asarray(actions)[:, column], own, where=~np.isnan(own))
    unknown = {"factors": None, "factor_names": (), "factor_kinds": ()}
    return replace(data, observations=observations, targets=targets, actions=actions, **unknown)  # type: ignore[arg-type]


def _check_known(run: StructuralModel, series: Series, edits: Edits) -> None:
    """Refuse a question whose answer the training data says nothing about."""
    moved = series.owner[(edits.values != series.values).any(0)]
    for column in np.flatnonzero(
        np.isin(series.owner, moved) & (run.columns.low == run.columns.high)
    ):
        if not series.is_learned:
            raise InputError(
                f"{series.names[column]} was {run.columns.low[column]:g} throughout the training "
                "data, so its effects are unknown. Train on a log in which it varies."
            )
    for a, b in run.graph.unsettled:
        if np.isin([series.find(a), series.find(b)], moved).sum() == 1:
            raise InputError(
                f"{a} and {b} move together within a step, and the data cannot settle which acts "
                f"on which. Train with --require '{a}->{b}', or with the reverse."
            )


def _notes(run: StructuralModel, edits: Edits) -> Iterator[str]:
    nodes = run.nodes.any(0) & ~np.eye(len(run.graph.names), dtype=bool)
    names = np.array(run.graph.names)
    for group in run.graph.ambiguous:
        if edits.is_set[:, np.isin(names, group)].any():
            yield f"{listed(group)} move as one in the training data, and are changed together."
    is_alone = edits.is_set.any(0) & ~nodes.any(1) & ~np.isin(names, sum(run.graph.ambiguous, ()))
    if is_alone.any():
        yield f"No effect of {listed(names[is_alone])} on another variable was found in training."


def _episodes(data: Sequences) -> list[tuple[str, slice]]:
    """As the input has them: a dropped row does not begin another."""
    bounds = [0, *(np.flatnonzero(np.diff(data.recordings())) + 1).tolist(), len(data)]
    labels = data.places()[0]
    return [(label(labels[rows.start]), rows) for rows in map(slice, bounds, bounds[1:])]


def _chosen(data: Sequences, episode: object) -> Sequences:
    if episode is None:
        return data
    episodes, key = _episodes(data), name_key(label(episode))
    if not (own := [np.r_[rows] for name, rows in episodes if name_key(name) == key]):
        names = listed(name for name, _ in episodes)
        raise InputError(f"{data.source} has no episode {episode!r}. Choose from: {names}.")
    return data.thinned(np.concatenate(own))


def _applies(plan: Sequence[Intervention], frames: Sequence[np.ndarray], source: str) -> list[bool]:
    needed = editing.frames_named(plan)
    if not any(found := [bool(np.isin(needed, own).all()) for own in frames]):
        longest = max(frames, key=len)
        raise InputError(
            f"No episode asked about in {source} has the frames {listed(map(label, needed))}. They "
            "count from 0 in each, and may have been dropped or strided over. The longest has "
            f"{listed(longest[:3])} and so on, and the last is {longest[-1]}."
        )
    return found
