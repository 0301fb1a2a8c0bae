"""Results as plain text. Each takes what `--json` would print."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from hcrl.data.names import listed

if TYPE_CHECKING:
    import pandas as pd

Summary = Mapping[str, Any]
_MOST_LINKS = 12
_MAIN = "r2_diag", "r2_sep", "cf_accuracy", "shd", "observation_mse", "loss", "diverged", "failed"


def listing(facts: Summary) -> str:
    """A line for each fact, which is a number or a list."""
    width = max(map(len, facts)) + 2
    return "\n".join(
        f"{key:<{width}}{value if isinstance(value, int) else listed(value, 100) or 'none'}"
        for key, value in facts.items()
    )


def data_summary(found: Summary) -> str:
    shape = tuple(found["observations"])
    counts = zip(found["groups"], found["interventions"], strict=True)
    facts = {
        "rows": found["rows"],
        "episodes": found["episodes"],
        "observations": [f"images of shape {shape}"] * isinstance(shape[0], int) + found["sensors"],
        **{name: found[name] for name in ("stride", "stack") if found[name] > 1},
        "groups": [f"{'+'.join(group)} ({count} interventions)" for group, count in counts],
        "actions": found["actions"],
        "factors": [f"{name} ({kind})" for name, kind in found["factors"].items()],
        "ignored": found["ignored"],
    }
    return "\n".join([listing(facts), *(f"warning       {note}" for note in found["warnings"])])


def divergence(run: Any) -> Iterator[str]:
    if run.diverged:
        yield f"Seed(s) {listed(run.diverged)} diverged in training; do not use them."


def score_table(scores: Summary, per_seed: Summary) -> str:
    """A row for each score; a column for each seed, their mean, and each trivial answer."""
    import pandas as pd

    table = pd.DataFrame(per_seed, index=[f"seed {seed}" for seed in scores["seeds"]]).T
    table["mean"] = table.mean(axis=1, skipna=False)
    table = table.join(pd.DataFrame(scores.get("trivial", {})))
    title = f"Level {scores['level']} on" if "level" in scores else "On"
    return f"{title} {scores['test']}\n{table.to_string(float_format='%.3f', na_rep='')}"


def sweep_table(results: "pd.DataFrame") -> str:
    """The main scores of each setting, as means over seeds."""
    values = results[results.metric.isin(_MAIN)].groupby(["setting", "metric"], sort=False).value
    return values.mean(skipna=False).unstack(sort=False).to_string(float_format="%.3f")


def bench_summary(figures: Summary) -> str:
    import pandas as pd

    return "\n".join(
        f"\n{name}\n{pd.DataFrame(value).to_string(index=False, na_rep='')}\n"
        if isinstance(value, list)
        else f"{name}: {value}"
        for name, value in figures.items()
        if value
    )


def relations(found: Summary) -> str:
    """Those of most episodes, and then each episode's."""
    lines = []
    for own in (found, *found["episodes"][:_MOST_LINKS]):
        lines.append(f"Episode {own['episode']}" if "episode" in own else "In most episodes")
        for link in own["links"][: 4 * _MOST_LINKS]:
            sense = {1: ", repels", -1: ", attracts", 0: ""}[
                link["sign"] * (link["kind"] != "collision")
            ]
            sure = "" if link["confidence"] is None else f", {link['confidence']:.0%}"
            lines.append(f"  {link['cause']} -> {link['effect']}  ({link['kind']}{sense}{sure})")
        more = len(own["links"]) - 4 * _MOST_LINKS
        lines += ["  No relations."] * (not own["links"]) + [f"  and {more} more"] * (more > 0)
    more = len(found["episodes"]) - _MOST_LINKS
    return "\n".join(lines + [f"and {more} more episodes, which --json lists"] * (more > 0))


def graph(found: Summary) -> str:
    if "episodes" in found:
        return relations(found)
    lines = [graph(found["coarser"]) + "\n"] if found["coarser"] else []
    lines += [f"Level {found['level']}"] * bool(found["level"])
    for link in found["links"]:
        ends = link["cause"], link["effect"]
        if link["settled"] or list(ends) in found["unsettled"]:
            sign = {1: "rising, ", -1: "falling, ", 0: ""}[link["sign"]]
            about = (
                f"lag {link['lag']}, {sign}{link['strength']:.2f} nats, {link['confidence']:.0%}"
            )
            arrow, note = (" -> ", "") if link["settled"] else (" -- ", "  direction unsettled")
            lines.append(f"  {arrow.join(ends)}  ({about}){note}")
    lines += ["  No edges."] * (not found["edges"])
    lines += [f"Cannot be told apart: {listed(group)}" for group in found["ambiguous"]]
    lines += [f"{a} and {b} share an unmeasured cause." for a, b in found["confounded"]]
    agrees = ["It agrees with the level before."] * bool(found["coarser"])
    return "\n".join([*lines, *(found["disagreements"] or agrees)])


def diagnosis(found: Summary) -> str:
    import pandas as pd

    table = pd.DataFrame(found["variables"]).replace({"ok": {True: "yes", False: "NO"}})
    scores = (f"{s}: {x:.2f}" for s, x in zip(found["seeds"], found["scores"], strict=True))
    lines = [found["verdict"], *(f"- {finding['message']}" for finding in found["findings"])]
    lines += [f"\nLevel {found['level']}, seed {found['best_seed']}"]
    lines += [table.to_string(index=False, float_format="%.2f", na_rep="")]
    return "\n".join([*lines, f"Score by seed, out of 1: {listed(scores, 50)}"])


def advice(found: Summary) -> str:
    lines = [f"Mend this first: {obstacle}" for obstacle in found["obstacles"]]
    for number, step in enumerate(found["plan"], 1):
        what = (
            f"Split {step['group']}: intervene on {listed(step['targets'], 50)} one at a time"
            if step["action"] == "split"
            else f"Intervene more on {step['group']}"
        )
        lines.append(f"{number}. {what}, about {step['steps']} steps.\n   {step['reason']}")
    if found["plan"]:
        lines.append(
            f"In random order, with {found['idle']} steps that intervene on nothing, that is "
            f"{found['steps']} steps. Give a split's recording to `hcrl refine`; add any other to "
            "this level's data, and fit again."
        )
    return (
        "\n".join(lines) or "Every variable is told apart and well tested. Nothing more is needed."
    )


def verdict(found: Summary) -> str:
    """The answer to a question in words, how that was read, and what the answer rests on."""
    lines = [found["text"], f"Read as: {found['meaning']['english']}"]
    for phrase, name in found["meaning"]["objects"].items():
        lines += [f"  {phrase!r} is {name}, the {found['objects'][name]['label']}"]
    for choice, own in found["choices"].items():
        lines += [f"  {choice!r} is: {own['english']}"]
    lines += ["Events:", *(f"  {each}" for each in found["evidence"])] if found["evidence"] else []
    return "\n".join(lines)


def answer(found: Summary) -> str:
    """What changes in each episode, and the chain behind it."""
    lines = [f"What if: {'; '.join(found['do']) or 'nothing'} (seed {found['seed']})"]
    for episode in found["episodes"]:
        lines += [f"\nEpisode {episode['episode']}"]
        lines += [*(list(_changes(episode)) or ["  Nothing ends otherwise."]), *_chain(episode)]
    return "\n".join(lines)


def _changes(episode: Summary) -> Iterator[str]:
    if not episode.get("answered", True):
        yield "  No answer: the outcome runs away."
    for name, own in episode.get("variables", {}).items():
        frames, size = f"{own['first']}-{own['last']}", own["largest"]
        if "change" not in own:
            yield f"  {name} differs in frames {frames}, by up to {size:.2f} of its deviation"
            continue
        band = f" ({own['low']:+.4g} to {own['high']:+.4g})" if own["lags"] and "low" in own else ""
        yield f"  {name} differs in rows {frames}, by up to {own['change']:+.4g}{band}"
        if own["lags"]:
            path, delay = " -> ".join(own["path"]), " + ".join(map(str, own["lags"]))
            yield f"    through {path}, with a lag of {delay}; half of it by row {own['half']}"
    for name, end in episode.get("entities", {}).items():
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


def _chain(episode: Summary) -> Iterator[str]:
    if any("change" in own for own in episode.get("variables", {}).values()):
        return  # A log's answer has its paths.
    yield from ["  Because:"] * bool(links := episode["chain"])
    for link in links[:_MOST_LINKS]:
        steps = "-".join(dict.fromkeys(f"{link[end]:g}" for end in ("first", "last")))
        ends = " -> ".join(dict.fromkeys((link["source"], link["target"])))
        node = f"{link['primitive']} of {ends}"
        if link["primitive"] == "unnamed force":
            source = f" from {link['source']}" * (link["source"] != link["target"])
            node = f"an unnamed force{source} on {link['target']}"
        yield f"    step {steps}: {node} is {link['change']}"
    if len(links) > _MOST_LINKS:
        yield f"    and {len(links) - _MOST_LINKS} more, which --json lists"
