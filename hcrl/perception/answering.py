"""`ask`: from a video and a question in words to an answer, and the reasons for it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings, configure
from hcrl.core.storage import Location
from hcrl.data.worlds.entities.video import Video
from hcrl.dcnet.entity_run import EntityRun
from hcrl.dcnet.whatif import WhatIf
from hcrl.perception import telling
from hcrl.perception.backbones import load_encoder
from hcrl.perception.composing import EXAMPLE
from hcrl.perception.config import ASKING
from hcrl.perception.executing import Result, execute
from hcrl.perception.grounding import read
from hcrl.perception.meaning import Meaning
from hcrl.perception.replay import Replay
from hcrl.perception.run import restore
from hcrl.perception.scene import LOOKS, Scene
from hcrl.perception.sight import Sight, see
from hcrl.perception.timeline import Event, Timeline

Source = Sight | Video | Location
_LETTER = re.compile(r"(?:^|(?<=\s))\(?[a-fA-F]\)\s*")


class Choice(NamedTuple):
    """Whether a choice is a right answer, and what it was taken to mean."""

    is_right: bool
    meaning: Meaning


@dataclass(frozen=True, eq=False)
class Answer:
    """What `ask` returns.

    Attributes:
        answer: by `meaning.ask`, a bool, a count, a look, or a tuple of names, seconds or events.
            With choices, a tuple of the right ones.
        factual: the answer without the question's changes, or None if there is none.
        text: the answer in English.
        meaning, choices: what the question and each choice were taken to mean.
        events: those that the answer rests on.
        scene: the objects' names, and the probabilities of their looks.
        whatif: the perceived episode, its counterfactual, and the chain of primitives.
    """

    answer: Any
    factual: Any
    text: str
    meaning: Meaning
    choices: dict[str, Choice]
    events: tuple[Event, ...]
    scene: Scene
    whatif: WhatIf

    def summary(self) -> dict[str, Any]:
        """As JSON can hold it."""
        scene = self.scene
        return {
            "answer": _plain(self.answer),
            "factual": _plain(self.factual),
            "text": self.text,
            "meaning": self.meaning.summary(),
            "choices": {
                text: {"right": each.is_right, "english": each.meaning.clause.english()}
                for text, each in self.choices.items()
            },
            "events": _plain(self.events),
            "evidence": [telling.event(each, scene) for each in self.events],
            "objects": {
                name: {"label": scene.label(name)} | {k: scene.look(name, k) or None for k in LOOKS}
                for name in scene.names
            },
            "whatif": self.whatif.summary(),
        }


def _plain(value: Any) -> Any:
    if isinstance(value, Event):
        return value._asdict()
    return list(map(_plain, value)) if isinstance(value, tuple) else value


def ground(
    run: EntityRun | Source | None,
    video: Source,
    text: str | None = None,
    *,
    seed: int | None = None,
    settings: Settings | None = None,
) -> Meaning:
    """Read a question or a goal in terms of a video's objects, without answering it.

    Args:
        text: a question, or a goal.
        run, video, seed, settings: as in `ask`; the run may be left out.

    Returns:
        What is asked, of which objects, and under which intervention.

    Example:
        >>> perception.ground("pucks.mp4", "Make the red puck hit the black one").program
        'goal hit(object_1,object_3)'
    """
    replay, text = _opened(run, video, text, seed, settings)
    return read(load_encoder(configure(ASKING, settings).encoder), text, replay.scene, replay.seen)


def ask(
    run: EntityRun | Source | None,
    video: Source,
    question: str | None = None,
    *,
    choices: Sequence[str] = (),
    seed: int | None = None,
    settings: Settings | None = None,
) -> Answer:
    """Answer a question about a video: `ask(video, question)` or `ask(run, video, question)`.

    A question that is not understood, or whose answer is not sure, is an `InputError`.

    Args:
        run: dynamics of videos from this camera, or their folder. Without it, the pretrained
            dynamics are adapted to this video.
        video: a video file from a fixed camera, a `Video` or its .npz file, or what `see` returned.
        question: what happened, what caused it, what happens next, or what would have happened.
        choices: events or causes to choose from. They may also follow the question as "(a) ...".
        seed: of the run; by default its best.
        settings: such as `{"ahead": 1.0}`.

    Returns:
        The answer, how the question was read, and the events behind it.

    Example:
        >>> perception.ask("pucks.mp4", "Without the red puck, would the blue one move?").answer
        False
    """
    config = configure(ASKING, settings)
    encoder = load_encoder(config.encoder)
    replay, question = _opened(run, video, question, seed, settings)
    question, *lettered = _LETTER.split(question)
    scene, choices = replay.scene, [choices] if isinstance(choices, str) else choices
    meaning = read(encoder, question, scene, replay.seen)
    if meaning.ask == "goal":
        raise InputError(f"That is a goal, and not a question. Ask like this: {EXAMPLE}")
    ahead = config.ahead * meaning.is_future
    line, outcome = replay.timeline(meaning.do, ahead)
    texts = [*(re.sub(r"[,;]?( or)?\s*$", "", each) for each in lettered), *choices]
    options = {text: read(encoder, text, scene, replay.seen) for text in texts}
    unchanged = replay.timeline("", ahead)[0] if meaning.changes else line
    result = _result(meaning, options, scene, line, unchanged)
    factual = None
    with suppress(InputError):
        factual = _result(meaning, options, scene, unchanged, unchanged).value
    return Answer(
        answer=result.value,
        factual=factual,
        text=telling.answer(meaning, result.value, factual, scene, bool(options)),
        meaning=meaning,
        choices={text: Choice(text in result.value, each) for text, each in options.items()},
        events=() if result.events == result.value else result.events,
        scene=scene,
        whatif=outcome,
    )


def _opened(
    run: Any, video: Any, text: str | None, seed: int | None, settings: Settings | None
) -> tuple[Replay, str]:
    if text is None:
        run, video, text = None, run, video
    if not isinstance(text, str):
        raise InputError("Give a video and a question, or a run, a video and a question.")
    if run is not None and not isinstance(run, EntityRun):
        run = restore(run)
    return Replay(video if isinstance(video, Sight) else see(video, settings), run, seed), text


def _result(
    meaning: Meaning, options: dict[str, Meaning], scene: Scene, line: Timeline, unchanged: Timeline
) -> Result:
    is_inverted = meaning.clause.is_negated
    if options:
        right = [_is_so(meaning, each, scene, line) != is_inverted for each in options.values()]
        chosen = tuple(text for text, is_right in zip(options, right, strict=True) if is_right)
        plain = replace(meaning, clause=replace(meaning.clause, is_negated=False))
        return Result(chosen, execute(plain, scene, line).value)
    result = execute(meaning, scene, line)
    if meaning.ask != "events" or not is_inverted:
        return result
    if not meaning.changes:
        raise InputError("Events that do not happen are countless. Give choices, or a change.")
    kept = {(each.kind, each.objects) for each in result.value}
    recorded = execute(meaning, scene, unchanged).value
    return Result(tuple(each for each in recorded if (each.kind, each.objects) not in kept))


def _is_so(question: Meaning, choice: Meaning, scene: Scene, line: Timeline) -> bool:
    """Whether a choice is a cause, or an event, such as the question asks for."""
    if question.ask not in ("why", "events"):
        raise InputError("Choices go with a question about causes, or about what happens.")
    if choice.ask != "whether" or choice.changes or choice.other:
        raise InputError(f"A choice must be one event or object, and not: {choice.english}")
    if question.ask == "why":
        effect = replace(question.clause, is_negated=False)
        return execute(Meaning("whether", effect, "because", choice.clause), scene, line).value
    return execute(replace(question, ask="whether", clause=choice.clause), scene, line).value
