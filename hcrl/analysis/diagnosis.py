"""`diagnose`: whether a run can be trusted, and which seed most, with no ground truth."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hcrl.analysis import assumptions
from hcrl.analysis.evidence import CLEAR_RESPONSE, Evidence, Forecast, agreement, forecasts, weigh
from hcrl.analysis.matching import matched_variables
from hcrl.analysis.reconstruction import missed_shares
from hcrl.analysis.state import diagnose_state
from hcrl.analysis.verdict import Diagnosis, Finding, left_out
from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.data.groups import FEWEST_INTERVENTIONS
from hcrl.data.names import listed
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.inputs import Data, for_run
from hcrl.hercules.outcome import more_latents, usable
from hcrl.structural.variables import Variables, of_level

_MOST_LEAK, _LEAST_AGREEMENT, _LEAST_SIGNAL = 0.2, 0.7, 0.5
# A soft decoder misses some of a variable that its latents hold. One that they lack also leaks.
_NOTABLY_MISSED, _MOST_MISSED_AND_LEAKED = 0.1, 0.3
_LACKS_LATENTS = "lost", "empty", "dead", "starved"
_FAULTS = {
    "lost": (
        "is lost by the encoder: reconstructions lack {missed:.0%} of what its interventions do to "
        "the observations. `hcrl report` shows what they miss."
    ),
    "empty": "has no latent.",
    "dead": "has only latents that vary less than the autoencoder's noise.",
    "starved": "has {alive} live latent(s) for {size} variables.",
    "no_target": (
        "cannot be checked, since no target goes with it. Give sequences that intervene on each "
        "variable alone, with a column do_NAME for each."
    ),
    "few_interventions": (
        f"is intervened on in only {{count}} steps. Record at least {FEWEST_INTERVENTIONS}."
    ),
    "weak": (
        "hardly responds to its own interventions: they raise the variance of its prediction error "
        "by {response:.0%}, and a clear response doubles it. Intervene on it more often or more "
        "strongly, or add a sensor that shows it."
    ),
    "mixed": (
        "also responds to interventions on {other}. Either the run mixes the two, or that one acts "
        "on it within a step. Fit again with more level.steps or --kind icitris, or record faster."
    ),
    "instantaneous": (
        "follows {causes} within a step, even when it is intervened on. Fit again with --kind "
        "icitris, which models effects within a step, or record faster."
    ),
    "not_cut_off": (
        "still follows the past when it is intervened on, so it cannot be told from its causes "
        "within a step. Fit again with more level.steps or, if it is not reset, --kind hercules."
    ),
    "seeds_disagree": "is found by no other seed: the closest explains {agreed:.0%} of it.",
}


class Measures(NamedTuple):
    """One variable in the best seed. The manual explains each figure."""

    name: str
    ok: bool
    latents: int
    interventions: int
    response: float
    leak: float
    agreement: float
    missed: float


class Examination(NamedTuple):
    """A run's usable seeds on some data. `best` is an index into them.

    Attributes:
        is_matched: whether the blocks had no targets, and were paired with the data's.
    """

    run: Run
    variables: Variables
    forecasts: list[Forecast]
    evidence: list[Evidence]
    warnings: tuple[str, ...]
    data: Sequences
    latent_remedy: str = ""
    is_matched: bool = False

    @property
    def best(self) -> int:
        return int(np.argmax([each.quality.mean() for each in self.evidence]))

    @property
    def interventions(self) -> np.ndarray:
        return np.asarray(self.forecasts[self.best].flags.sum(0)[: len(self.variables.sizes)])


def examine(run: Run, data: Data, level: int | None) -> Examination:
    """Gather the evidence on a level, for `diagnose` and `advise`."""
    run, sequences = usable(run, level), for_run(run, data)
    chosen = run.up_to(level)[-1]
    is_matched = not (chosen.blocks.named_by_targets or chosen.kind.infer_targets)
    if is_matched:
        variables, pairs = matched_variables(run, sequences, level)
    else:
        variables, pairs = of_level(run, sequences, level, with_noise=True), []
    flags = variables.flags[:, variables.transitions, :-1]
    if flags.all() or not (flags.any() or is_matched):
        raise InputError(
            f"{sequences.source} must have steps with and without interventions on "
            f"{listed(variables.names[:-1])}. Give sequences such as those that the level learnt "
            f"from, or mark the steps in columns such as do_{variables.names[0].split('+')[0]}."
        )
    found = forecasts(variables)
    if chosen.kind.instantaneous_graph:
        graphs = zip(found, chosen.instantaneous_graph, strict=True)
        found = [each._replace(instantaneous=graph) for each, graph in graphs]
    evidence = [weigh(each, variables.sizes) for each in found]
    remedy = more_latents(run, level)
    seen = Examination(
        run, variables, found, evidence, variables.warnings, sequences, remedy, is_matched
    )
    if not any(pairs):
        return seen
    told = ", ".join(f"{block} against {target}" for block, target in pairs[seen.best].items())
    note = f"Each block is checked against the target that it responds to most: {told}."
    return seen._replace(warnings=(*seen.warnings, note))


def diagnose(run: Run, data: Data, *, level: int | None = None) -> Diagnosis:
    """Check whether a level can be trusted, and which seed most. No ground truth is read.

    Args:
        run: what `fit`, `refine` or `restore` returned.
        data: sequences with targets, or with the actions that the level infers them from. The
            blocks of a level that learnt from neither are paired with the data's targets.
            A level of the kind `STATE` needs episodes with their actions.
        level: counted from 1; the last by default.

    Returns:
        A verdict, the findings behind it, and a score for each seed.

    Example:
        >>> diagnosis = hcrl.diagnose(run, "fine.csv")
        >>> best = run.pick(diagnosis.best_seed)
    """
    if run.up_to(level)[-1].kind.estimator:
        return diagnose_state(run, for_run(run, data))
    return judge(run, examine(run, data, level), level)


def judge(run: Run, seen: Examination, level: int | None) -> Diagnosis:
    """The diagnosis that the evidence leads to."""
    forecast, evidence = seen.forecasts[seen.best], seen.evidence[seen.best]
    sizes, rest = seen.variables.sizes, [each for each in seen.forecasts if each is not forecast]
    others = [agreement(each, forecast, sizes, by_name=not seen.is_matched) for each in rest]
    agreed = np.max(others, 0) if others else np.full(len(sizes), np.nan)
    autoencoder = seen.run.autoencoder.pick(np.array([seen.best]))
    missed = missed_shares(autoencoder, seen.data, seen.variables.flags[seen.best, :, :-1])
    findings, variables = list(_on_the_data(forecast)), []
    is_sound = not findings
    for block, name in enumerate(seen.variables.names[:-1]):
        findings += _on_a_block(seen, block, agreed[block], missed[block]) if is_sound else []
        ok = is_sound and not any(each.serious and each.variable == name for each in findings)
        measures = Measures(
            name=name,
            ok=ok,
            latents=int(forecast.places[block].sum()),
            interventions=int(seen.interventions[block]),
            response=float(evidence.own[block]),
            leak=float(evidence.leaks[:, block].max()),
            agreement=float(agreed[block]),
            missed=float(missed[block]),
        )
        variables.append(measures)
    findings += left_out(run, seen.run)
    scores = {
        s: float(e.quality.mean()) for s, e in zip(seen.run.seeds, seen.evidence, strict=True)
    }
    return Diagnosis(
        level=len(run.up_to(level)),
        seeds=run.seeds,
        scores=tuple(scores.get(seed, np.nan) for seed in run.seeds),
        best_seed=seen.run.seeds[seen.best],
        variables=tuple(variables),
        findings=tuple(findings),
        warnings=seen.warnings,
    )


def _on_the_data(forecast: Forecast) -> Iterator[Finding]:
    if not assumptions.depends_on_time(forecast):
        yield Finding(
            "no_time_dependence",
            None,
            "No row depends on the row before. Either the rows are not in time order, or the "
            "system settles between two of them. Sort them, lower any --stride, or record faster.",
        )
    elif (shift := assumptions.best_shift(forecast)) is None:
        yield Finding(
            "unrelated_targets",
            None,
            "Nothing unusual happens on the rows that the targets mark, nor near them. Check that "
            "they, or the actions that stand for them, belong to these rows, in this order.",
        )
    elif shift:
        yield Finding(
            "shifted_targets",
            None,
            f"The targets are shifted: the changes come {abs(shift)} row(s) "
            f"{'after' if shift > 0 else 'before'} their flags. Move the flags {abs(shift)} row(s) "
            f"{'down' if shift > 0 else 'up'}, so that row t's flags produced row t. Fit again.",
        )


def _on_a_block(seen: Examination, block: int, agreed: float, missed: float) -> Iterator[Finding]:
    """The first thing that is wrong with it, since the later ones would follow from that."""
    forecast, evidence = seen.forecasts[seen.best], seen.evidence[seen.best]
    names, leaks = seen.variables.names[:-1], evidence.leaks[:, block]
    causes = [n for i, n in enumerate(names) if assumptions.acts_at_once(forecast, i, block)]
    facts = {
        "alive": (forecast.of_block(forecast.after, block).var(0) > _LEAST_SIGNAL).sum(),
        "size": seen.variables.sizes[block],
        "count": seen.interventions[block],
        "response": evidence.own[block],
        "agreed": agreed,
        "missed": missed,
    }
    faults = {
        "lost": missed > max(_NOTABLY_MISSED, _MOST_MISSED_AND_LEAKED - leaks.max()),
        "empty": not forecast.places[block].any(),
        "dead": not facts["alive"],
        "starved": facts["alive"] < facts["size"],
        "no_target": seen.is_matched and not facts["count"],
        "few_interventions": facts["count"] < FEWEST_INTERVENTIONS,
        "weak": facts["response"] < CLEAR_RESPONSE,
        "mixed": leaks.max() > _MOST_LEAK,
        "not_cut_off": assumptions.keeps_its_past(forecast, block),
        "instantaneous": bool(causes),
        "seeds_disagree": agreed < _LEAST_AGREEMENT,
    }
    for code in [code for code, applies in faults.items() if applies][:1]:
        text = _FAULTS[code].format(other=names[leaks.argmax()], causes=listed(causes), **facts)
        if code in _LACKS_LATENTS:
            text += f" {seen.latent_remedy}"
        yield Finding(code, names[block], f"{names[block]} {text}", code != "seeds_disagree")
