"""`RunKind`: all that the API and the commands do with a trained run, whichever kind it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data import Reading
from hcrl.runs.format import R, Storage
from hcrl.runs.scores import Scores

Summary = dict[str, int | Sequence[str]]


@dataclass(frozen=True)
class RunKind(Generic[R]):
    """The functions that serve one class of run. `hcrl.run_kinds.kind_of` finds a run's.

    `evaluate`, `sections` and `whatif` take as keywords only the options that apply to the kind.

    Attributes:
        command: the command that makes such a run.
        other_data: the forms of data that are for other kinds.
        read: `(run, path, reading, graphs)` gives data of the form that the run learnt from,
            read with its remembered options.
        summary: a few facts about the run, for the command line.
        has_failed: whether it is of no use, though its training ended.
        evaluate: `(run, test, **options)` gives its scores.
        score_levels: `(run, test)` gives the scores of each of its levels.
        per_seed: those of the scores that are one number a seed.
        sections: `(run, results, **options)` gives the HTML of its report, by section.
        writer: `(data, its path, reading, suffix)` gives a function that makes the content of a
            file from an outcome of that data.
        whatif: `(run, data, do, **options)` answers a question, if the run has a mechanism.
        predict: `(run, data, after, **options)` continues episodes, if it can.
        graph: `(run, data, **options)` gives the graph of data, if the run is to find one.
        intervals: `(run, data, its path, reading, suffix)` gives a function that makes the content
            of a file from an outcome and its answer's intervals.
        verdict: how it does beside simple baselines, as text.
    """

    run_type: type[R]
    command: str
    storage: Storage[R]
    other_data: tuple[type, ...]
    read: Callable[[R, Location, Reading, Location | None], Any]
    summary: Callable[[R], Summary]
    has_failed: Callable[[R], bool]
    evaluate: Callable[..., Scores]
    score_levels: Callable[[R, Any], list[Scores]]
    per_seed: Callable[[Scores], dict[str, list[float]]]
    sections: Callable[..., dict[str, str]]
    writer: Callable[[Any, Location, Reading, str], Callable[[Any], bytes]]
    whatif: Callable[..., Any] | None = None
    predict: Callable[..., Any] | None = None
    graph: Callable[..., Any] | None = None
    intervals: Callable[..., Callable[[Any, Any], bytes]] | None = None
    verdict: Callable[[R], str] = lambda run: ""

    def check_data(self, data: object) -> None:
        """Refuse data of a form that such a run has not learnt from."""
        if isinstance(data, self.other_data):
            raise InputError(
                f"A run of `hcrl {self.command}` takes no {type(data).__name__}. Give data of the "
                "kind that it learnt from."
            )

    def check_whatif(self) -> Callable[..., Any]:
        """`whatif`, or a refusal if there is none."""
        if self.whatif is None:
            raise InputError(
                f"A run of `hcrl {self.command}` has no mechanism to answer with. Give one of "
                "`hcrl dynamics`, which learns one for this run's variables with --variables."
            )
        return self.whatif

    def check_predict(self) -> Callable[..., Any]:
        """`predict`, or a refusal if there is none."""
        if self.predict is None:
            raise InputError(
                f"A run of `hcrl {self.command}` on such data cannot predict. Give one of `hcrl "
                "dynamics`, which learns a mechanism for this run's variables with --variables."
            )
        return self.predict
