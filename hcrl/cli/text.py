"""Results as plain text."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from hcrl.data.names import listed

if TYPE_CHECKING:
    from hcrl import Bridge, Dynamics, Run

_MOST_LINKS = 12


def data_summary(summary: dict[str, Any]) -> str:
    shape = tuple(summary["observations"])
    images = [f"images of shape {shape}"] * isinstance(shape[0], int)
    counts = zip(summary["groups"], summary["interventions"], strict=True)
    lines = {
        "rows": summary["rows"],
        "episodes": summary["episodes"],
        "observations": listed([*images, *summary["sensors"]], 100),
        **{name: summary[name] for name in ("stride", "stack") if summary[name] > 1},
        "groups": ", ".join(
            f"{'+'.join(group)} ({count} interventions)" for group, count in counts
        ),
        "actions": listed(summary["actions"], 100),
        "factors": ", ".join(f"{name} ({kind})" for name, kind in summary["factors"].items()),
        "ignored": listed(summary["ignored"], 100),
    }
    pairs = [*lines.items(), *(("warning", warning) for warning in summary["warnings"])]
    return "\n".join(f"{label:<14}{value or 'none'}" for label, value in pairs)


def hierarchy(run: "Run") -> str:
    """Each level's blocks, with the latents that they hold in each seed."""
    lines = [f"{run.autoencoder.latents} latents; by block, for seeds {listed(run.seeds)}:"]
    for number, level in enumerate(run.levels, 1):
        sizes = ("/".join(map(str, each)) for each in level.blocks.sizes.T)
        blocks = (f"{name} ({size})" for name, size in zip(level.names, sizes, strict=True))
        lines.append(f"  level {number}: {', '.join(blocks)}")
    return "\n".join([*lines, *divergence(run)])


def divergence(run: "Run | Dynamics | Bridge") -> Iterator[str]:
    if run.diverged:
        yield f"Seed(s) {listed(run.diverged)} diverged in training; do not use them."


def score_table(scores: dict[str, Any]) -> str:
    """A row for each score, and a column for each seed and for their mean."""
    from hcrl.hercules.evaluation import per_seed

    table = pd.DataFrame(per_seed(scores), index=[f"seed {seed}" for seed in scores["seeds"]]).T
    table["mean"] = table.mean(axis=1, skipna=False)
    return f"Level {scores['level']} on {scores['test']}\n{table.to_string(float_format='%.3f')}"


def sweep_table(results: pd.DataFrame) -> str:
    """The main scores of each setting, as means over seeds."""
    main = results[results.metric.isin(("r2_diag", "r2_sep", "loss", "diverged", "failed"))]
    values = main.groupby(["setting", "metric"], sort=False).value
    return (
        values.agg(lambda each: each.mean(skipna=False))
        .unstack(sort=False)
        .to_string(float_format="%.3f")
    )


def bench_summary(figures: dict[str, Any]) -> str:
    parts = []
    for name, value in figures.items():
        if value and isinstance(value, list):
            parts.append(f"\n{name}\n{pd.DataFrame(value).to_string(index=False, na_rep='')}\n")
        elif value:
            parts.append(f"{name}: {value}")
    return "\n".join(parts)


def answer(summary: dict[str, Any], changes: Callable[[dict[str, Any]], list[str]]) -> str:
    """A what-if answer, with the `changes` of each episode and the chain behind them."""
    lines = [f"What if: {'; '.join(summary['do']) or 'nothing'} (seed {summary['seed']})"]
    for episode in summary["episodes"]:
        lines += [f"\nEpisode {episode['episode']}"]
        lines += [*(changes(episode) or ["  Nothing ends otherwise."]), *_chain(episode["chain"])]
    return "\n".join(lines)


def _chain(links: list[dict[str, Any]]) -> Iterator[str]:
    yield from ["  Because:"] * bool(links)
    for link in links[:_MOST_LINKS]:
        steps = "-".join(dict.fromkeys(f"{link[end]:g}" for end in ("first", "last")))
        ends = " -> ".join(dict.fromkeys((link["source"], link["target"])))
        yield f"    step {steps}: {link['primitive']} of {ends} is {link['change']}"
    if len(links) > _MOST_LINKS:
        yield f"    and {len(links) - _MOST_LINKS} more, which --json lists"
