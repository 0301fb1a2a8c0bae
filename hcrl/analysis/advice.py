"""`advise`: where the next interventions should go, and about how many they need to be."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hcrl.analysis.diagnosis import Examination, examine, judge
from hcrl.analysis.evidence import CLEAR_RESPONSE
from hcrl.analysis.verdict import Finding
from hcrl.core.errors import InputError
from hcrl.data.groups import FEWEST_INTERVENTIONS, FEWEST_TRANSITIONS
from hcrl.data.names import listed
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.inputs import Data

# Interventions on each member, for each other direction of its block, if they are sharp.
_FOR_A_DIRECTION = 25
_FAINTEST = 0.25
_MENDED_BY_DATA = ("no_target", "few_interventions", "weak", "mixed")


class Step(NamedTuple):
    """One piece of advice.

    Attributes:
        action: "split" the group by intervening on one member at a time, or "intervene" on it
            whole.
        targets: what to intervene on. Members with no name yet are numbered.
        steps: about how many steps that needs, shared equally by the targets.
    """

    action: str
    group: str
    targets: tuple[str, ...]
    steps: int
    reason: str


@dataclass(frozen=True, eq=False)
class Advice:
    """What `advise` returns.

    Attributes:
        plan: the most variables gained for each step first.
        idle: how many steps without any intervention to mix in.
        obstacles: what no further interventions would mend.
    """

    plan: tuple[Step, ...]
    idle: int
    obstacles: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def steps(self) -> int:
        """The length of one recording that follows the whole plan."""
        return self.idle + sum(step.steps for step in self.plan)

    @property
    def shares(self) -> dict[str, float]:
        """For each target, the share of those steps that should intervene on it."""
        return {
            name: step.steps / len(step.targets) / self.steps
            for step in self.plan
            for name in step.targets
        }

    def summary(self) -> dict[str, Any]:
        """The advice as JSON can hold it."""
        plan = [step._asdict() for step in self.plan]
        return vars(self) | {"plan": plan, "steps": self.steps, "shares": self.shares}


def advise(run: Run, data: Data, *, level: int | None = None) -> Advice:
    """Plan the next recording: what to intervene on, and for how many steps.

    Args:
        run: what `fit`, `refine` or `restore` returned.
        data: sequences as for `diagnose`.
        level: counted from 1; the last by default.

    Returns:
        The groups worth more data, the cheapest first, and what no data would mend.

    Example:
        >>> hcrl.advise(run, "coarse.csv").plan[0].targets
        ('red', 'green')
    """
    if run.up_to(level)[-1].kind.estimator:
        raise InputError(
            "This level learnt from actions, and has no interventions to plan from. Record some on "
            "each variable, mark them in do_NAME columns, and give them to `hcrl refine`."
        )
    seen = examine(run, data, level)
    serious = [finding for finding in judge(run, seen, level).findings if finding.serious]
    obstacles = tuple(each.message for each in serious if each.code not in _MENDED_BY_DATA)
    faults, blocks = {each.variable: each for each in serious}, run.up_to(level)[-1].blocks
    groups = blocks.groups if blocks.named_by_targets else [(name,) for name in blocks.names]
    steps = [
        _step(seen, index, group, faults.get(blocks.names[index]))
        for index, group in enumerate(groups)
        if None not in faults
    ]
    plan = sorted(filter(None, steps), key=lambda step: step.steps / len(step.targets))
    total, targets = sum(step.steps for step in plan), sum(len(step.targets) for step in plan)
    idle = max(_rounded(total / targets), FEWEST_TRANSITIONS - total) if plan else 0
    return Advice(tuple(plan), idle, obstacles, seen.warnings)


def _step(
    seen: Examination, block: int, group: tuple[str, ...], fault: Finding | None
) -> Step | None:
    name, responses = seen.variables.names[block], seen.evidence[seen.best].responses[block]
    if fault:
        if fault.code not in _MENDED_BY_DATA:
            return None
        count, response = int(seen.interventions[block]), seen.evidence[seen.best].own[block]
        wanted = max(count, _needed(response, len(responses) + 1), 4 * FEWEST_INTERVENTIONS)
        return Step("intervene", name, (name,), _rounded(wanted), fault.message)
    found = int((responses >= CLEAR_RESPONSE).sum())
    if len(group) > 1:
        reason = f"{name} holds {len(group)} variables that no intervention has told apart."
    elif found > 1:
        group = tuple(f"{name}[{number + 1}]" for number in range(found))
        reason = (
            f"Interventions on {name} move it in {found} directions, so it may hold up to {found} "
            f"variables, here called {listed(group)}. One angle also takes two. Refine with "
            f"--groups '{name}={','.join(group)}'."
        )
    else:
        return None
    each = _needed(float(np.median(responses[: len(group)])), len(responses))
    return Step("split", name, group, len(group) * _rounded(each), reason)


def _needed(response: float, directions: int) -> float:
    """Interventions that pin one direction among some.

    The squared error of the leading eigenvector of n samples with a spike r in d dimensions is
    about (d - 1)(1 + r) / (n r²). A floor covers what the flow must learn besides.
    """
    spike = max(response, _FAINTEST)
    return max(
        FEWEST_INTERVENTIONS, _FOR_A_DIRECTION * (directions - 1) * (1 + (1 + spike) / spike**2)
    )


def _rounded(steps: float) -> int:
    return 10 * math.ceil(steps / 10)
