"""A video under a run of dynamics: its scene, and its timelines as they were or would have been."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy import ndimage

from hcrl.core.errors import InputError
from hcrl.data.names import among, listed, without
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.footage import Footage
from hcrl.dcnet.entity_run import EntityRun
from hcrl.dcnet.intervals import run_from
from hcrl.dcnet.whatif import WhatIf, whatif
from hcrl.mechanics.pretrained import Adapted
from hcrl.perception.run import Perception
from hcrl.perception.scene import Scene
from hcrl.perception.sight import CIRCLE, Sight, discs, shown
from hcrl.perception.timeline import Timeline, in_view

# In radii: how far an object must get to have moved, by its pixels and by its depth.
_MOVED, MOVED_BY_DEPTH = 0.4, 0.1
# In sums of two radii: how close two objects must come to have met.
_TOUCHING = 1.1


@dataclass(frozen=True, eq=False)
class Replay:
    """Without a run that is `given`, the pretrained dynamics are adapted to the video."""

    sight: Sight
    given: EntityRun | None = None
    seed: int | None = None

    @property
    def run(self) -> EntityRun:
        return self.given or self.sight.adapted

    @cached_property
    def states(self) -> Trajectories:
        """The video as the run takes it."""
        run, sight = self.run, self.sight
        if isinstance(run, Perception) and sight.floor is None:
            raise InputError(
                f"The run learnt from videos with depth, and {sight.tracks.source} has none that "
                "can be used. Give depth, or leave the run out."
            )
        in_pixels = isinstance(run, Adapted) and bool(run.world.schema.frame)
        step = run.step if isinstance(run, Perception) else None
        data = shown(sight.states(step, in_pixels), [*run.examples.features, *CIRCLE])
        if missing := without(
            run.examples.features,
            [*data.features, "angle", "mark", "whole", "red", "green", "blue"],
        ):
            raise InputError(
                f"The run needs {listed(missing)}, which a video does not show. Give a run of "
                "videos from this camera, or leave the run out."
            )
        if among(["radius"], run.examples.features):
            _check_sizes(data, run.examples)
        return data

    @cached_property
    def seen(self) -> Timeline:
        return self.timeline()[0]

    @cached_property
    def scene(self) -> Scene:
        line, circles = self.seen, discs(self.sight.tracks)
        every, firsts = np.arange(circles.shape[1]), (~np.isnan(circles[..., 0])).argmax(0)
        start = circles[firsts, every, :2]
        usual = np.where(firsts[:, None] == 0, start, np.nanmean(circles[..., :2], 0))
        radii = discs(self.states)[..., 2]
        if isinstance(self.run, Adapted) and isinstance(self.states, Footage):
            radii = self.run.on_plane(self.states)[0, ..., -1]
        sizes = np.nanmedian(radii, 0)
        return Scene(
            names=line.names,
            chances=self.sight.chances,
            sizes=sizes,
            speeds=(line.speeds * line.moving).max(0) * sizes,
            places=np.stack([start, usual], 1) / self.sight.tracks.frame,
            is_moving=line.moving[(~np.isnan(line.path[..., 0])).argmax(0), every],
        )

    def timeline(self, do: str = "", ahead: float = 0) -> tuple[Timeline, WhatIf]:
        """Under an intervention, and going on for `ahead` seconds after the video."""
        run, seen, sight = self.run, self.states.states.shape[1], self.sight
        stride = round(sight.rate * run.step) if isinstance(run, Perception) else 1
        later, plan = int(np.ceil(ahead * sight.rate / stride)), [do] * bool(do)
        outcome = whatif(run, self.states, plan, seed=self.seed, samples=0)
        data = outcome.counterfactual
        if later:
            data = self._continued(data, later)
            data = whatif(run, data, seed=self.seed, samples=0).counterfactual
        names, own = tuple(data.entities[0].tolist()), discs(data)
        acts = np.asarray(data.graphs)[0]
        if isinstance(run, Adapted):
            events = run.events(self.states, plan, later)[0]
            hits = [(int(each.step), each.first, each.second) for each in events if each.second]
        else:
            hits = _hits(names, own, acts)
        is_pixels = isinstance(self.states, Footage)
        circles = own if is_pixels else sight.circles(data)
        radii = np.nanmedian(discs(self.states)[..., 2:], 0)
        line = Timeline(
            names=names,
            places=own[..., :2],
            path=own[..., :2] / radii,
            in_view=in_view(circles, sight.tracks.frame),
            meetings=_meetings(names, hits, acts),
            frames=stride * np.arange(len(own)),
            rate=sight.rate,
            seen=seen,
            least_move=_MOVED if is_pixels else MOVED_BY_DEPTH,
        )
        return line, outcome

    def _continued(self, data: Trajectories, steps: int) -> Trajectories:
        states = np.pad(data.states, [(0, 0), (0, steps), (0, 0), (0, 0)], constant_values=np.nan)
        unset: dict[str, Any] = {"actions": None, "steps": None, "graphs": None}
        longer, seen = replace(data, states=states, **unset), data.states.shape[1]
        found = run_from(self.run, longer, seen, self.run.usable(self.seed)).states
        return replace(longer, states=np.concatenate([data.states, found[:, seen:]], 1))


def _check_sizes(states: Trajectories, examples: Trajectories) -> None:
    given, learnt = (
        np.nanmedian(each.states[..., each.features.index("radius")]) for each in (states, examples)
    )
    if not 1 / 3 < given / learnt < 3:
        raise InputError(
            f"The objects in {states.source} have a radius of about {given:.2g}, and the run "
            f"learnt from ones of {learnt:.2g}. Give a video of the same world, in the same units."
        )


def _hits(names: tuple[str, ...], own: np.ndarray, acts: np.ndarray) -> list[tuple[int, str, str]]:
    """Steps in which one acts on another, and their straight paths into or out of it meet."""
    found = []
    for i, j in combinations(range(len(names)), 2):
        offset = (own[:, i] - own[:, j])[:, :2] @ [1, 1j]
        moves = np.pad(np.diff(offset), 1, constant_values=np.nan)
        shares = np.linspace(0, 1, 11)[:, None]
        paths = (
            offset[:-1] + shares * np.nan_to_num(moves[:-2]),
            offset[1:] - shares * np.nan_to_num(moves[2:]),
        )
        touches = np.abs(np.concatenate(paths)).min(0) < _TOUCHING * (
            own[:-1, i, 2] + own[:-1, j, 2]
        )
        steps = np.flatnonzero(touches & (acts[:, i, j] | acts[:, j, i]))
        found += [(step + 1, names[i], names[j]) for step in steps.tolist()]
    return found


def _meetings(
    names: tuple[str, ...], hits: list[tuple[int, str, str]], acts: np.ndarray
) -> list[tuple[int, str, str, str]]:
    """A blow that lasts some steps counts once, and a force from afar where it sets in."""
    found = []
    for i, j in combinations(range(len(names)), 2):
        struck = np.zeros(len(acts) + 2, bool)
        struck[
            [min(step, len(acts)) for step, *pair in hits if {*pair} == {names[i], names[j]}]
        ] = True
        near = ndimage.binary_dilation(struck, iterations=2)
        pulled = np.r_[False, acts[:, i, j] | acts[:, j, i], False]
        for kind, flags in (("hit", near), ("acts", pulled)):
            for (bout,) in ndimage.find_objects(ndimage.label(flags)[0]):
                if kind == "hit" or not near[bout].all():
                    step = bout.start + (struck[bout].argmax() if kind == "hit" else 0)
                    found.append((int(step), kind, names[i], names[j]))
    return found
