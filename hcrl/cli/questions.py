"""The commands for questions in words: film a world, learn from videos, and ask about one."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from hcrl.cli import options as o, text
from hcrl.cli.common import finish, warn

_CHOICE = "an event or a cause to choose from; repeat it for each"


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
    videos: Annotated[str, Parameter(help="a folder of videos, or of .npz files, from one camera")],
    /,
    *,
    out: o.Out,
    seeds: o.Seeds = "3",
    cache: Annotated[str, Parameter(help="for what is seen in each video")] = "~/.cache/hcrl",
    settings: o.Changes = None,
) -> int:
    """Learn from videos how their objects move, and how that depends on their looks."""
    from hcrl.perception import fit_perception

    chosen, changes = o.seed_list(seeds), o.changes(settings)
    return finish(fit_perception(videos, out=out, seeds=chosen, settings=changes, cache=cache), out)


def ask(
    video: Annotated[str, Parameter(help="a video from a fixed camera; a run may come before it")],
    question: Annotated[list[str], Parameter(help="such as 'Why did the blue ball move?'")],
    /,
    *,
    choice: Annotated[list[str] | None, Parameter(help=_CHOICE, negative=())] = None,
    seed: Annotated[o.Whole, Parameter(help="of the run; by default its best")] = None,
    settings: o.Changes = None,
    json: o.Json = False,
) -> None:
    """Answer a question about a video: what happened, why, what comes next, or what if."""
    from hcrl import perception
    from hcrl.core.storage import as_path, to_json
    from hcrl.data.io.frames import VIDEOS

    run, is_video = None, Path(question[0]).suffix.lower() in (*VIDEOS, ".npz")
    if is_video or (len(question) > 1 and as_path(video).is_dir()):
        run, (video, *question) = video, question
    options: dict[str, Any] = {"seed": seed, "settings": o.changes(settings)}
    answer = perception.ask(run, video, " ".join(question), choices=choice or (), **options)
    warn(answer.whatif.warnings)
    print(to_json(answer.summary()) if json else text.verdict(answer.summary()))


COMMANDS = film, watch, ask
