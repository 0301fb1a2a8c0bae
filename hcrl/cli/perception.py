"""The commands for video: film a world, learn from its videos, and ask about one."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from hcrl.cli.common import exit_status, use_every_core, warn
from hcrl.cli.dynamics import answer_text, run_summary
from hcrl.cli.options import add_json, add_settings, add_training
from hcrl.core.storage import to_json
from hcrl.data.names import listed

if TYPE_CHECKING:
    from hcrl.perception import Answer


def film(args: Namespace) -> None:
    """Render a world's episodes as videos, and word its questions."""
    from hcrl.data.worlds import entities as entity_worlds
    from hcrl.data.worlds.entities.filming import write_videos

    write_videos(
        entity_worlds.generate_episodes(args.world, dict(args.set)), Path(args.out).expanduser()
    )
    print(f"Saved in {args.out}")


def watch(args: Namespace) -> int:
    """Learn from labelled videos to answer questions about others."""
    from hcrl.perception import fit_perception

    use_every_core()
    options = {"seeds": args.seeds, "settings": dict(args.set), "cache": args.cache}
    run = fit_perception(args.videos, out=args.out, **options)
    colours, shapes, _ = run.engine.values
    print(f"{'colours':<12}{listed(colours, 100)}\n{'shapes':<12}{listed(shapes, 100)}")
    print(f"{run_summary(run)}\nSaved in {args.out}")
    return exit_status(run)


def ask(args: Namespace) -> None:
    """Answer a what-if question about a video."""
    from hcrl import perception

    run = perception.restore(args.run, dict(args.set))
    answer = perception.ask(run, args.video, " ".join(args.question), seed=args.seed)
    warn(answer.whatif.warnings)
    print(to_json(answer.summary()) if args.json else _text(answer))


def _text(answer: "Answer") -> str:
    verdict = "Yes" if answer.answer else "No"
    contrast = "as in the video" if answer.answer == answer.factual else "unlike in the video"
    named = (f"  {phrase} is {name}" for phrase, name in answer.meaning.objects.items())
    return "\n".join([f"{verdict}, {contrast}.", *named, answer_text(answer.whatif.summary())])


def add_commands(add: Callable[[Callable[..., object]], ArgumentParser]) -> None:
    """`add` registers a subcommand that is named after its function."""
    add_settings(parser := add(film))
    parser.add_argument("world", metavar="WORLD", help="a world of entities, such as collisions")
    parser.add_argument("--out", required=True, metavar="DIR")

    add_training(parser := add(watch))
    parser.add_argument("videos", metavar="VIDEOS", help="a folder of labelled .npz videos")
    kept = "where frozen features and finished stages are kept (~/.cache/hcrl)"
    parser.add_argument("--cache", default="~/.cache/hcrl", metavar="DIR", help=kept)

    add_json(parser := add(ask))
    add_settings(parser)
    parser.add_argument("run", metavar="RUN", help="the --out of `hcrl watch`")
    parser.add_argument("video", metavar="VIDEO", help="an .npz file")
    example = "such as 'If the red cube had been heavier, would the blue ball have moved?'"
    parser.add_argument("question", metavar="QUESTION", nargs="+", help=example)
    parser.add_argument("--seed", type=int, metavar="S", help="read and answer with this one alone")
