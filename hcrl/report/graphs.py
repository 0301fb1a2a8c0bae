"""A lagged graph laid out on a circle, for the template to draw as SVG."""

from typing import Any, NamedTuple

import numpy as np

from hcrl.structural.graph import SURE

_RADIUS, _GAP, _BOW = 150, 15, 0.12
_SIGNS = {1: "+", -1: "−", 0: ""}


class Place(NamedTuple):
    name: str
    x: float
    y: float
    anchor: str
    label_x: float
    label_y: float


class Arrow(NamedTuple):
    path: str
    width: float
    is_sure: bool
    about: str
    label: str
    label_x: float
    label_y: float


def drawing(graph: dict[str, Any]) -> dict[str, Any]:
    """`graph` is a `Graph.summary()`. Points are complex numbers, with 0 at the centre."""
    names = graph["names"]
    outward = -1j * np.exp(2j * np.pi * np.arange(len(names)) / len(names))
    places = [
        Place(name, *_xy(_RADIUS * way), _anchor(way), *_xy((_RADIUS + 3.4 * _GAP) * way))
        for name, way in zip(names, outward, strict=True)
    ]
    arrows = []
    for cause, effect in graph["edges"]:
        i, j = names.index(cause), names.index(effect)
        share, gain = graph["confidence"][i][j], graph["strength"][i][j]
        own = [k for k in graph.get("links", ()) if (k["cause"], k["effect"]) == (cause, effect)]
        label = ", ".join(f"{link['lag']}{_SIGNS[link['sign']]}" for link in own if i != j)
        about = f"{cause} → {effect}: {gain:.2f} nats, confidence {share:.0%}"
        is_sure = share >= SURE and all(link["settled"] for link in own)
        middle = _RADIUS * ((outward[i] + outward[j]) / 2 + _BOW * 0.5j * (outward[j] - outward[i]))
        path = _loop(outward[i]) if i == j else _bow(_RADIUS * outward[i], _RADIUS * outward[j])
        arrows.append(
            Arrow(path, round(1 + 2 * min(gain, 1), 1), is_sure, about, label, *_xy(middle))
        )
    return graph | {"places": places, "arrows": arrows}


def _xy(point: complex) -> tuple[float, float]:
    return round(float(point.real), 1), round(float(point.imag), 1)


def _anchor(way: complex) -> str:
    return "middle" if abs(way.real) < 0.2 else "start" if way.real > 0 else "end"


def _path(command: str, *points: complex) -> str:
    first, *rest = ("{},{}".format(*_xy(point)) for point in points)
    return f"M{first} {command}{' '.join(rest)}"


def _bow(start: complex, end: complex) -> str:
    """Bent a little, so that two opposite edges do not cover each other."""
    middle = (start + end) / 2 + _BOW * 1j * (end - start)
    first, last = (each + _GAP * (middle - each) / abs(middle - each) for each in (start, end))
    return _path("Q", first, middle, last)


def _loop(way: complex) -> str:
    offsets = (0.8 - 0.5j, 3 - 1.6j, 3 + 1.6j, 0.8 + 0.5j)
    return _path("C", *((_RADIUS + _GAP * offset) * way for offset in offsets))
