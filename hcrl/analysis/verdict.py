"""What `diagnose` returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from hcrl.data.names import listed
from hcrl.hercules.hierarchy import Run

_TABLES = "variables", "findings"


class Finding(NamedTuple):
    """Something wrong with a `variable` of the best seed, or with the whole run if that is None.

    One that is not `serious` is worth knowing, and does not count against the verdict.
    """

    code: str
    variable: str | None
    message: str
    serious: bool = True


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """What `diagnose` returns.

    Attributes:
        scores: for each seed, a stand-in for R² diag minus sep; NaN if the seed is left out.
        variables: the best seed's blocks, as records with a `name`, `ok` and their figures.
    """

    level: int
    seeds: tuple[int, ...]
    scores: tuple[float, ...]
    best_seed: int
    variables: tuple[Any, ...]
    findings: tuple[Finding, ...]
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether nothing serious was found."""
        return not any(finding.serious for finding in self.findings)

    @property
    def verdict(self) -> str:
        if self.ok:
            return (
                f"Trust seed {self.best_seed}: each variable responds to its own "
                "interventions and to no other's."
            )
        if any(each.serious and each.variable is None for each in self.findings):
            return "Do not trust this run: the data breaks what the method assumes."
        passed, failed = ([v.name for v in self.variables if v.ok == ok] for ok in (True, False))
        if not passed and all(f.code == "no_target" for f in self.findings if f.serious):
            return "This run cannot be checked: the data has no targets, and its level infers none."
        if not passed:
            return "Do not trust this run: none of its variables passes."
        return f"Trust seed {self.best_seed} on {listed(passed)}, but not on {listed(failed)}."

    def summary(self) -> dict[str, Any]:
        """The diagnosis as JSON can hold it."""
        tables = {name: [row._asdict() for row in getattr(self, name)] for name in _TABLES}
        return {"ok": self.ok, "verdict": self.verdict} | vars(self) | tables


def left_out(run: Run, usable: Run) -> Iterator[Finding]:
    """The seeds of `run` that are not among the `usable` ones."""
    if run.diverged:
        text = f"Seed(s) {listed(run.diverged)} diverged in training, and are left out."
        yield Finding("diverged", None, text, serious=False)
    if empty := [seed for seed in run.seeds if seed not in (*usable.seeds, *run.diverged)]:
        text = f"Seed(s) {listed(empty)} found no variable, and are left out."
        yield Finding("no_variables", None, text, serious=False)
