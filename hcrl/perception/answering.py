"""`ask`: from a video and a question in words to a yes or a no, and the reasons for it."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from hcrl.core.errors import InputError
from hcrl.core.storage import Location
from hcrl.data.trajectories import Trajectories
from hcrl.data.worlds.entities.video import Video, load_video
from hcrl.dcnet.whatif import WhatIf, whatif
from hcrl.perception.grounding import EXAMPLE, Meaning, meaning_of, reading_of
from hcrl.perception.run import Perception, restore
from hcrl.perception.sight import FEATURES, Sight, see

# In radii: how far an object must get to have moved, and how close two must come to have met.
MOVED, _TOUCHING = 0.1, 1.1
_PLACE, _VELOCITY, _RADIUS = slice(0, 2), slice(2, 4), FEATURES.index("radius")


@dataclass(frozen=True, eq=False)
class Answer:
    """What `ask` returns.

    Attributes:
        answer, factual: whether the outcome comes about with the intervention, and without it.
        meaning: what the question was taken to mean.
        whatif: the perceived episode, its counterfactual, and the chain of primitives.
    """

    answer: bool
    factual: bool
    meaning: Meaning
    whatif: WhatIf

    def summary(self) -> dict[str, Any]:
        """As JSON can hold it."""
        own = {"answer": self.answer, "factual": self.factual}
        return own | {"meaning": self.meaning._asdict(), "whatif": self.whatif.summary()}


def ground(
    run: Perception | Location, video: Video | Location, text: str, *, seed: int | None = None
) -> Meaning:
    """Read a question or a goal in terms of a video's objects, without answering it.

    Args:
        text: a what-if question, or a goal.
        run, video, seed: as in `ask`.

    Returns:
        The intervention, the outcome, and the object that each phrase stands for.

    Example:
        >>> perception.ground(run, "clip.npz", "Make the cube hit the blue ball").outcome
        'hits'
    """
    run, sight = _opened(run, video)
    return meaning_of(run.engine, reading_of(run.engine, sight, text), seed)


def ask(
    run: Perception | Location, video: Video | Location, question: str, *, seed: int | None = None
) -> Answer:
    """Answer a what-if question about a video. One that cannot be grounded is an `InputError`.

    Args:
        run: what `fit_perception` returned, or its folder.
        video: a `Video`, or its .npz file.
        question: one change to one object, and an outcome to say yes or no to.
        seed: by default all seeds read the question, and the dynamics' best one answers it.

    Returns:
        The answer with and without the change, and the counterfactual behind it.

    Example:
        >>> perception.ask(run, "clip.npz", "Without the cube, would the blue ball move?").answer
        False
    """
    run, sight = _opened(run, video)
    meaning = meaning_of(run.engine, reading_of(run.engine, sight, question), seed)
    if not meaning.do:
        raise InputError(f"That is a goal, and not a what-if question. Ask like this: {EXAMPLE}")
    states = run.engine.states([sight])
    _check_sizes(states, run.examples)
    worlds = [whatif(run, states, do, seed=seed, samples=0) for do in (meaning.do, ())]
    answer, factual = (
        holds(meaning, each.counterfactual, 0, run.engine.config.step) for each in worlds
    )
    return Answer(answer, factual, meaning, worlds[0])


def _opened(run: Perception | Location, video: Video | Location) -> tuple[Perception, Sight]:
    run = restore(run) if isinstance(run, str | os.PathLike) else run
    video = video if isinstance(video, Video) else load_video(video)
    return run, see(video, run.engine.backbone("resnet"))


def _check_sizes(states: Trajectories, examples: Trajectories) -> None:
    given, learnt = (np.nanmedian(each.states[..., _RADIUS]) for each in (states, examples))
    if not 1 / 3 < given / learnt < 3:
        raise InputError(
            f"The objects in {states.source} have a radius of about {given:.2g}, and the run "
            f"learnt from ones of {learnt:.2g}. Give a video of the same world, in the same units."
        )


def holds(meaning: Meaning, outcomes: Trajectories, episode: int, step: float) -> bool:
    """Whether an outcome comes about in an episode, whose steps last `step` seconds."""
    index, states = outcomes.entities[episode].tolist().index, outcomes.states[episode]
    own = states[:, index(meaning.entity)]
    if meaning.about:
        acts = np.asarray(outcomes.graphs)[episode, :, index(meaning.entity), index(meaning.about)]
        if meaning.outcome == "hits":
            acts = acts & _touches(own, states[:, index(meaning.about)], step)
        return bool(acts.any())
    own = own[~np.isnan(own[:, 0])]
    if meaning.outcome in ("moves", "rests"):
        distance = np.linalg.norm(own[:, _PLACE] - own[0, _PLACE], axis=1)
        return bool((distance > MOVED * own[:, _RADIUS]).any()) == (meaning.outcome == "moves")
    axis, side = meaning.outcome.split("_")
    last = own[-1, FEATURES.index(axis)]
    return bool(last > meaning.threshold if side == "above" else last < meaning.threshold)


def _touches(first: np.ndarray, second: np.ndarray, step: float) -> np.ndarray:
    """[step - 1]: whether two objects' straight paths into or out of a step bring them together."""
    offset, times = first - second, np.linspace(0, step, 11)[:, None, None]
    ahead = offset[:-1, _PLACE] + times * offset[:-1, _VELOCITY]
    back = offset[1:, _PLACE] - times * offset[1:, _VELOCITY]
    nearest = np.linalg.norm(np.concatenate([ahead, back]), axis=-1).min(0)
    return np.asarray(nearest < _TOUCHING * (first + second)[:-1, _RADIUS])
