"""The commands for questions in words: film a world, learn from videos, and ask about one."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hcrl.cli import options as o, text
from hcrl.cli.common import finish, use_every_core, warn


def film(
    world: Annotated[str, Parameter(help="a world of entities, such as collisions")],
    /,
    *,
    out: Annotated[str, Parameter(help="a new folder")],
    settings: o.Changes = None,
) -> None:
    """Render a world's episodes as videos, and word its questions."""
    from hcrl.data.worlds.entities import generate_episodes
    from hcrl.data.worlds.entities.episodes import write_videos

    write_videos(generate_episodes(world, o.changes(settings)), Path(out).expanduser())
    print(f"Saved in {out}")


def watch(
    videos: Annotated[str, Parameter(help="a folder of labelled .npz videos")],
    /,
    *,
    out: o.Out,
    seeds: o.Seeds = "3",
    cache: Annotated[str, Parameter(help="for features and finished stages")] = "~/.cache/hcrl",
    settings: o.Changes = None,
) -> int:
    """Learn from labelled videos to answer questions about others."""
    from hcrl.perception import fit_perception

    use_every_core()
    chosen, changes = o.seed_list(seeds), o.changes(settings)
    return finish(fit_perception(videos, out=out, seeds=chosen, settings=changes, cache=cache), out)


def ask(
    run: Annotated[str, Parameter(help="the --out of `hcrl watch`")],
    video: Annotated[str, Parameter(help="an .npz file")],
    question: Annotated[list[str], Parameter(help="such as 'If the cube were gone, would ...'")],
    /,
    *,
    seed: Annotated[o.Whole, Parameter(help="read and answer with this one alone")] = None,
    settings: o.Changes = None,
    json: o.Json = False,
) -> None:
    """Answer a what-if question about a video."""
    from hcrl import perception
    from hcrl.core.storage import to_json

    own = perception.restore(run, o.changes(settings))
    answer = perception.ask(own, video, " ".join(question), seed=seed)
    warn(answer.whatif.warnings)
    print(to_json(answer.summary()) if json else text.verdict(answer.summary()))


COMMANDS = film, watch, ask
