"""The commands for trajectories, and their results as plain text."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

import hcrl
from hcrl.cli import bridge, text
from hcrl.cli.common import exit_status, reading, use_every_core, warn
from hcrl.core.errors import InputError
from hcrl.core.storage import to_json
from hcrl.data.names import listed
from hcrl.data.table_writing import table_bytes
from hcrl.data.trajectories import Trajectories, read_trajectories
from hcrl.data.trajectories.files import to_table
from hcrl.data.trajectories.interventions import parse_all
from hcrl.runs.outputs import Output

if TYPE_CHECKING:
    from hcrl import Bridge, Dynamics

_OF_SEQUENCES = "factors", "groups", "level", "variables_seed"


def read(args: Namespace, path: str, run: "Dynamics | None" = None) -> Trajectories:
    remembered = run.examples.reading if run else None
    return read_trajectories(path, getattr(args, "graphs", None), reading(args), remembered)


def dynamics(args: Namespace) -> int:
    """Learn how entities act on each other."""
    if args.variables:
        return bridge.dynamics(args)
    _refuse_for_entities(args)
    data, options = read(args, args.data), {"seeds": args.seeds, "settings": dict(args.set)}
    use_every_core()
    run = hcrl.fit_dynamics(data, out=args.out, supervised=args.graphs is not None, **options)
    print(f"{run_summary(run)}\nSaved in {args.out}")
    return exit_status(run) or int(run.learnt_nothing)


def _refuse_for_entities(args: Namespace) -> None:
    if given := [name for name in _OF_SEQUENCES if getattr(args, name, None) not in (None, [])]:
        raise InputError(f"--{given[0].replace('_', '-')} is for learned variables. Leave it out.")


def evolve(args: Namespace) -> None:
    """Let a dynamics run improve its own library and router."""
    if isinstance(run := _restore(args.run), hcrl.Bridge):
        raise InputError(f"{args.run} is of learned variables, and has no library to evolve.")
    options = {"out": args.out, "seed": args.seed, "settings": dict(args.set)}
    data = read(args, args.data, run)
    evolved = hcrl.evolve(run, data, supervised=args.graphs is not None, **options)
    print(f"{evolution_summary(evolved)}\nSaved in {args.out}")


def _restore(path: str) -> "Dynamics | Bridge":
    run = hcrl.restore(path)
    if isinstance(run, hcrl.Run):
        raise InputError(f"{path} is a run of `hcrl fit`. Give one of `hcrl dynamics`.")
    return run


def whatif(args: Namespace) -> None:
    """Say what would have happened in recorded episodes under an intervention."""
    output = Output.checked(args.out, "counterfactual", [args.data]) if args.out else None
    if isinstance(run := _restore(args.run), hcrl.Bridge):
        bridge.whatif(args, run, output)
        return
    _refuse_for_entities(args)
    do = interventions(args.do)
    options = {"episode": args.episode, "seed": args.seed, "samples": args.samples}
    answer = hcrl.whatif(run, read(args, args.data, run), do, **options)
    warn(answer.warnings)
    if output:
        outcome = answer.counterfactual
        output.write(table_bytes(to_table(outcome), output.path.suffix, outcome.table))
    print(to_json(answer.summary()) if args.json else answer_text(answer.summary()))


def interventions(options: Sequence[Sequence[str]]) -> list[str]:
    """The words after each `--do` are several interventions, or one that was not quoted."""
    found = []
    for words in options:
        try:
            found += parse_all(words)
        except InputError:
            found += parse_all(" ".join(words))
    return [item.text for item in found]


def data_summary(data: Trajectories) -> dict[str, Any]:
    from hcrl.dcnet.scenes.roles import find_schema

    schema = find_schema(data)
    return {
        "rows": sum(int(part.present.sum()) for part in data.parts),
        "episodes": len(data),
        "steps": max(part.states.shape[1] for part in data.parts),
        "entities": max(part.states.shape[2] for part in data.parts),
        "kinds": [kind for kind in schema.kinds if kind],
        **schema.roles,
        "warnings": data.warnings,
    }


def listing(summary: dict[str, Any]) -> str:
    return "\n".join(
        f"{key:<12}{value if isinstance(value, int) else listed(value, 100) or 'none'}"
        for key, value in summary.items()
    )


def run_summary(run: "Dynamics") -> str:
    """What the features were taken for, and which primitives the best seed uses."""
    usage = zip(run.primitives, run.usage[run.seeds.index(run.best_seed)], strict=True)
    used = [f"{name} ({count})" for name, count in sorted(usage, key=lambda x: -x[1]) if count]
    facts = run.model.schema.roles | {"best seed": run.best_seed, "primitives": used}
    return "\n".join([listing(facts), *text.divergence(run)])


def evolution_summary(run: "Dynamics") -> str:
    if (record := run.evolution) is None:
        return run_summary(run)
    outcomes = Counter(entry.outcome for entry in record.log)
    facts = {
        "seed": run.best_seed,
        "trials": [f"{count} {outcome}" for outcome, count in sorted(outcomes.items())],
        "loss": [f"{record.log[-1].loss:.1%} of what it was"],
        "added": [f"{name} (for {gap})" if gap else name for name, gap in record.gaps.items()],
        "removed": record.removed,
    }
    return listing(facts)


def score_table(scores: dict[str, Any]) -> str:
    """A row for each score; a column for each seed, their mean, and each trivial answer."""
    from hcrl.dcnet.scoring import per_seed

    table = pd.DataFrame(per_seed(scores), index=[f"seed {seed}" for seed in scores["seeds"]]).T
    table["mean"] = table.mean(axis=1, skipna=False)
    table = table.join(pd.DataFrame(scores["trivial"]))
    return f"On {scores['test']}\n{table.to_string(float_format='%.3f', na_rep='')}"


def answer_text(summary: dict[str, Any]) -> str:
    return text.answer(summary, _endings)


def _endings(episode: dict[str, Any]) -> list[str]:
    if not episode["answered"]:
        return ["  No answer: the outcome runs away."]
    return [line for item in episode["entities"].items() for line in _ending(*item)]


def _ending(name: str, end: dict[str, Any]) -> Iterator[str]:
    spread = {key: f" ± {value:.2g}" for key, value in end.get("deviation", {}).items()}
    changed = [
        f"{key} = {value:.4g}{spread.get(key, '')} (was {end['factual'][key]:.4g})"
        for key, value in end["counterfactual"].items()
        if abs(value - end["factual"][key]) > 0
    ]
    if end["removed"]:
        yield f"  {name} is removed."
    elif changed:
        yield f"  {name} at step {end['step']:.15g}: {', '.join(changed)}"
