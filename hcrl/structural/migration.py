"""Bridges that were stored as one message-passing network for each block, as equations."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hcrl.runs.format import Manifest, Tree
from hcrl.structural.config import make_config
from hcrl.structural.graph import Graph, Link
from hcrl.structural.mechanism import ALONE, Equation, pack
from hcrl.structural.model import Columns
from hcrl.structural.variables import Padding

if TYPE_CHECKING:
    from hcrl.hercules.hierarchy import Run

_LEAST_SCALE, _NEGLIGIBLE, _UNBOUNDED = 0.02, 1e-3, 1e6


def from_one_network(saved: Tree, manifest: Manifest, run: "Run") -> dict[str, Any]:
    """The fields of a `Bridge` that gives the same answers. It has no intervals."""
    padding, names = Padding(**saved["padding"]), run.levels[-1].names
    held, gains, least = padding.held[0], saved["gains"], manifest["config"]["least_gain"]
    nodes, (owner, place) = np.median(gains, 0) > least, np.nonzero(held)

    def equation(params: Tree, regime: int, column: int) -> Equation:
        target, width, fired = owner[column], held.shape[1], nodes[regime, :, owner[column]]
        sources = np.flatnonzero(fired[owner])
        messages, linear = (params[key][target] for key in ("nodes", "linear"))
        mean = regime * width + place[column]
        heads = [regime * 2 * width + place[column], (regime * 2 + 1) * width + place[column]]
        direct, bias = np.zeros((len(sources), 2)), params["out_bias"][target, 0, heads]
        direct[:, 0] = linear[owner[sources], place[sources], mean]
        first = params["regime"][target, regime] + messages[fired, width].sum(0)
        layers = {
            "weights_0": messages[owner[sources], place[sources]],
            "biases_0": first,
            "weights_1": params["hidden"][target],
            "biases_1": params["hidden_bias"][target, 0],
        }
        return Equation(
            column=column,
            regime=regime,
            taps=np.column_stack([sources, np.ones_like(sources)]),
            ranges=np.tile([-_UNBOUNDED, _UNBOUNDED], (len(sources), 1)),
            linear=direct[None],
            bias=(bias + np.array([linear[fired, width, mean].sum(), 0]))[None],
            layers={name: leaf[None] for name, leaf in layers.items()},
            out=params["out"][target][None][..., heads],
            least=_LEAST_SCALE,
            ar=np.zeros(0),
            ma=np.zeros(0),
            draws=np.zeros(1),
            validation=0.0,
        )

    seeds = [
        {key: leaf[i] for key, leaf in saved["params"].items()}
        for i in range(len(manifest["seeds"]))
    ]
    every = [[equation(own, *key) for key in np.ndindex(2, len(owner))] for own in seeds]
    bounds = np.outer([-_UNBOUNDED, _UNBOUNDED], np.ones(len(owner)))
    wiring, params = pack(every, bounds, _NEGLIGIBLE)
    strength, share = np.median(gains[:, ALONE], 0), (gains[:, ALONE] > least).mean(0)
    links = [
        Link(names[i], names[j], 1, 0, float(strength[i, j]), float(share[i, j]))
        for i, j in np.argwhere(nodes[ALONE])
    ]
    return {
        "graph": Graph(names, tuple(links), gains[:, ALONE], level=len(run.levels)),
        "columns": Columns(owner, np.zeros(len(owner)), np.ones(len(owner)), *bounds),
        "derived": (),
        "wiring": wiring,
        "calibration": None,
        "example": np.zeros((0, len(owner))),
        "action_names": (),
        "step_length": None,
        "config": make_config({"least_gain": least}),
        "warnings": tuple(manifest["warnings"]),
        "seeds": tuple(manifest["seeds"]),
        "params": params,
        "draws": np.zeros((len(seeds), len(every[0]), 1), np.float32),
        "padding": padding,
        **{name: saved[name] for name in ("diverged_at", "validation")},
    }
