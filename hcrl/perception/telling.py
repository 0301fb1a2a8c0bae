"""Answers and events in English."""

from typing import Any

from hcrl.perception.meaning import Meaning
from hcrl.perception.scene import Scene
from hcrl.perception.tags import FEATURES
from hcrl.perception.timeline import Event

_EVENTS = {
    "hit": "the {} and the {} collide",
    "acts": "the {} and the {} act on each other from afar",
    "enter": "the {} enters",
    "exit": "the {} leaves the view",
    "start": "the {} starts to move",
    "stop": "the {} stops",
}
_NONE = {
    "which": "None.",
    "when": "Never.",
    "why": "The video shows no event that led to it.",
    "events": "Nothing.",
    **dict.fromkeys(FEATURES, "No object fits."),
}


def event(own: Event, scene: Scene) -> str:
    text = _EVENTS[own.kind].format(*map(scene.label, own.objects))
    return f"{own.time:.2f} s (frame {own.frame}): {text}"


def answer(meaning: Meaning, value: Any, factual: Any, scene: Scene, has_choices: bool) -> str:
    if has_choices:
        return "\n".join(f"- {each}" for each in value) or "None of them."
    text = _said(meaning.ask, value, scene)
    if meaning.changes and meaning.ask == "whether" and factual is not None:
        return f"{text[:-1]}, {'as' if value == factual else 'unlike'} in the video."
    return text


def _said(ask: str, value: Any, scene: Scene) -> str:
    if ask in _NONE and not value:
        return _NONE[ask]
    if ask in ("why", "events", "order"):
        return "\n".join(event(each, scene) for each in ([value] if ask == "order" else value))
    if ask == "whether":
        value = "yes" if value else "no"
    elif ask == "which":
        value = ", ".join(f"the {scene.label(name)}" for name in value)
    elif ask == "when":
        value = "at " + ", ".join(f"{time:.2f} s" for time in value)
    elif ask == "shape":
        value = value.replace("object", "not a ball, cube or cylinder")
    return f"{str(value)[0].upper()}{str(value)[1:]}."
