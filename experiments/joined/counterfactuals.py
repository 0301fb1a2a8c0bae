"""What-if answers on learned variables, against the generator's exact twins."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import hcrl
from experiments.joined.systems import fitted, long, world
from hcrl import metrics
from hcrl.data.worlds import Benchmark
from hcrl.metrics.correlation import probe

STEP, AHEAD, DONOR, FRAMES, CASES = 4, 5, 19, 20, 30
BRIDGE, ONCE, HELD, TWIN = "bridge", "swap once", "swap and hold", "the twin's own frame"
_FIRST_SAMPLE = 1000
SETTINGS = STEP, AHEAD, DONOR, FRAMES, CASES, _FIRST_SAMPLE


def cases(truth: Benchmark, name: str) -> tuple[hcrl.Sequences, np.ndarray, np.ndarray]:
    """Fresh episodes, and the observations and factors of their twins, `AHEAD` of the change."""
    column, system, pairs = truth.system.names.index(name), truth.system, []
    for case in range(CASES):
        seed = _FIRST_SAMPLE + CASES * column + case
        factual = system.sequence(len(truth.levels), seed, forced := system.unforced(FRAMES))
        forced[STEP, column] = np.asarray(factual.factors)[DONOR, column]
        pairs.append(
            (factual, system.sequence(len(truth.levels), seed, forced[: STEP + AHEAD + 1]))
        )
    recorded, twins = zip(*pairs, strict=True)
    episodes = hcrl.Sequences(
        np.concatenate([each.observations for each in recorded]),
        np.concatenate([each.targets for each in recorded]),
        system.names,
        np.repeat(np.arange(CASES), FRAMES),
    )
    last = (
        np.stack([getattr(twin, key)[-1] for twin in twins]) for key in ("observations", "factors")
    )
    return episodes, *last  # type: ignore[return-value]


def scores(system: str, cache: Path) -> pd.DataFrame:
    """Each answer is read as latents, and again from the frame that is decoded from them."""
    truth, run, rows = world(system), fitted(system, cache), []
    asked = {name: cases(truth, name) for name in truth.system.names}
    true = np.concatenate([factors for *_, factors in asked.values()])
    for seed in run.seeds:
        out = cache / f"{system} bridge {seed}"
        bridge = hcrl.fit_dynamics(truth.levels[-1], variables=run.pick(seed), out=out)
        answers = [_answers(bridge, name, *case[:2]) for name, case in asked.items()]
        latents = np.stack([np.concatenate([each[key] for each in answers]) for key in answers[0]])
        for (answer, read), found in zip(
            answers[0], _factors(bridge, truth.test, latents), strict=True
        ):
            labels = {"seed": seed, "answer": answer, "read": read}
            rows.append(labels | _errors(found, true, truth.test))
    return long(pd.DataFrame(rows), "answer", "read")


def _answers(
    bridge: hcrl.Bridge, name: str, episodes: hcrl.Sequences, twins: np.ndarray
) -> dict[tuple[str, str], np.ndarray]:
    run, at = bridge.variables, slice(STEP + AHEAD, None, FRAMES)
    replay = hcrl.whatif(bridge, episodes, f"{name}=frame({DONOR})@{STEP}")
    later, donors = episodes.observations[at], episodes.observations[DONOR::FRAMES]
    frames = {
        BRIDGE: replay.counterfactual.observations[at],
        ONCE: later,
        HELD: hcrl.swap(run, later, donors, name)[0],
        TWIN: twins,
    }
    found = {key: hcrl.encode(run, x).latents[0] for key, x in (frames | {"donor": donors}).items()}
    block = run.levels[-1].assignment[0] == bridge.names.index(name)
    direct = {HELD: np.where(block, found.pop("donor"), found[ONCE])}
    direct[BRIDGE] = np.asarray(replay.latents)[at]
    both = {"latents": found | direct, "frames": found}
    return {(answer, read): z for read, each in both.items() for answer, z in each.items()}


def _factors(bridge: hcrl.Bridge, test: hcrl.Sequences, latents: np.ndarray) -> np.ndarray:
    """What a probe, fitted on independent frames, reads off `latents` [answer, case, latent]."""
    known = hcrl.encode(bridge.variables, replace(test, targets=None, target_names=())).latents
    centre, unit = known[0].mean(0), known[0].std(0) * np.sqrt(known.shape[-1])
    inputs, queries = (known - centre) / unit, (latents.reshape(1, -1, len(unit)) - centre) / unit
    found = probe(inputs, np.asarray(test.factors), test.factor_kinds, queries)
    return found.reshape(*latents.shape[:2], -1)


def _errors(found: np.ndarray, true: np.ndarray, test: hcrl.Sequences) -> dict[str, float]:
    """The square is in units of a factor's variance; for an angle it is 1 - cos."""
    factors, kinds = np.asarray(test.factors), test.factor_kinds
    square = np.where(
        np.equal(kinds, "circular"), 1 - np.cos(found - true), (found - true) ** 2 / factors.var(0)
    )
    distance = metrics.factor_distance(found, true, kinds, np.ptp(factors, axis=0) / 2)
    return {"squared_error": square.mean(), "distance": distance.mean()}
