"""A run of the pretrained model, adapted to a little data."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from hcrl.core.errors import InputError
from hcrl.core.storage import Location, digest
from hcrl.data.interventions import Intervention, parse_all
from hcrl.data.names import among, without
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.edits import Edits, plan_edits
from hcrl.data.trajectories.footage import Footage
from hcrl.dcnet.entity_run import EntityRun, Outcomes, Plans, Relation
from hcrl.dcnet.forecasts import MODEL, STEADY
from hcrl.mechanics.interventions import outcomes_of
from hcrl.mechanics.pretrained import answers, inference, simulation
from hcrl.mechanics.pretrained.estimate import Estimate, World
from hcrl.mechanics.pretrained.simulation import PRIMITIVES, Changes, Episode, Node, Outcome
from hcrl.mechanics.pretrained.tracks import tracks_of
from hcrl.training.loop import HEALTHY

_REMEMBERED, _STATES_AT_ONCE = 256, 20_000
# How many walls an arena usually has, and the share of a trivial error that shows a poor fit.
_WALLS, _POOR = 4, 1.1


class Event(NamedTuple):
    """A "collision" of two entities, or one's "contact" with a wall, and then `second` is ""."""

    step: float
    kind: str
    first: str
    second: str


@dataclass(frozen=True, eq=False)
class Adapted(EntityRun):
    """What `fit_dynamics` returns for videos, and for a few episodes of bodies on a plane.

    Attributes:
        world: the camera, walls and forces, and how the bodies' properties are distributed.
        examples: stretches of the episodes, on which intervals are calibrated.
        errors: its error in free runs through those, and that of its baselines.

    Example:
        >>> hcrl.fit_dynamics("billiards.mp4").primitives
        ('friction', 'collision', 'contact')
    """

    seeds: tuple[int, ...]
    world: World
    examples: Trajectories
    warnings: tuple[str, ...] = ()
    errors: dict[str, float] = field(default_factory=dict)
    estimates: dict[str, Estimate] = field(default_factory=dict, repr=False)

    held_out = None
    diverged_at = np.array([HEALTHY])
    validation = np.zeros(1)
    history: ClassVar[dict[str, np.ndarray]] = {}

    @property
    def primitives(self) -> tuple[str, ...]:
        """The names of those that it has."""
        values = self.world.values
        has = True, True, len(values["angle"]), values["gravity"], self.world.has_forces
        return tuple(name for name, own in zip(PRIMITIVES, has, strict=True) if own)

    in_use = primitives

    @property
    def roles(self) -> dict[str, tuple[str, ...]]:
        schema = self.world.schema
        roles = {name: getattr(schema, name) for name in ("positions", "rates", "statics")}
        return roles | {"others": tuple(among(schema.others, [schema.radius])), "counts": ()}

    @property
    def properties(self) -> list[str]:
        """The features, and what is inferred of each body."""
        features = list(self.world.schema.features)
        return features + without(answers.HIDDEN[bool(self.world.schema.mass) :], features)

    @property
    def config(self) -> dict[str, str]:
        """Nothing is trained, so there are no further settings."""
        return {"model": "pretrained"}

    @property
    def shortfalls(self) -> list[str]:
        """What the run did not learn, and so is missing from every answer."""
        count, errors = len(self.world.values["angle"]), self.errors
        walls = (
            f"Only {count} wall(s) were struck, and bodies pass through any other. To learn the "
            "rest, adapt the run to more episodes of this scene."
        )
        unlike = (
            "The bodies do not move like discs that slide and collide: the run predicts them no "
            "better than constant velocity. Train general primitives on a table of many episodes."
        )
        is_poor = errors.get(MODEL, 0) > _POOR * errors.get(STEADY, np.inf)
        return [walls] * (0 < count < _WALLS and not self.world.values["gravity"]) + [
            unlike
        ] * is_poor

    def read(self, data: Trajectories | Location, given: int | None = None) -> Trajectories:
        """As for any run, if the videos are like those that it knows the camera of."""
        data, frame = super().read(data, given), self.world.schema.frame
        if isinstance(data, Footage) and data.frame != frame:
            own = "videos of {}×{} pixels".format(*frame) if frame else "a table"
            raise InputError(
                f"The run learnt from {own}, and does not know the camera of {data.source}. Adapt "
                "one to that with `hcrl dynamics`."
            )
        return data

    def _episode(self, data: Trajectories, ahead: int = 0) -> Episode:
        """Each is fitted alone, so that its answers do not depend on what is asked with it."""
        key = digest([data.states, data.kinds, np.array(data.features)])
        if key not in self.estimates:
            if len(self.estimates) >= _REMEMBERED:
                del self.estimates[next(iter(self.estimates))]
            tracks = tracks_of(data, self.world.schema)
            self.estimates[key] = inference.infer(tracks, self.world, self.seeds[0])
        _, length, size, _ = data.states.shape
        return Episode(self.estimates[key], 0, length + ahead, size).abduct(self.estimates[key])

    def _replayed(
        self, data: Trajectories, plan: Sequence[Intervention] = (), ahead: int = 0
    ) -> tuple[Episode, Outcome, np.ndarray]:
        """One episode under a plan, and the factors on its properties."""
        edits = plan_edits(data, [plan], self.properties, self.primitives)
        disabled = np.zeros((*edits.disabled.shape[:2], len(PRIMITIVES)), bool)
        disabled[..., [PRIMITIVES.index(name) for name in self.primitives]] = edits.disabled
        edits = Edits(*(each[0] for each in edits._replace(disabled=disabled)))
        episode = self._episode(data, ahead)
        changes, factors = answers.changes_of(self.world, episode, data, edits, self.properties)
        with np.errstate(over="ignore", invalid="ignore"):  # A world that overflows is lost.
            return episode, episode.run(changes), factors

    def free_run(
        self, known: Trajectories, is_given: np.ndarray, alive: np.ndarray, seed: int
    ) -> np.ndarray:
        _, length, size, _ = known.states.shape
        states, at_once = known.states.copy(), max(_STATES_AT_ONCE // (length * size), 1)
        for start in range(0, len(known), at_once):
            some = known.take(slice(start, start + at_once))
            if not len((tracks := tracks_of(some, self.world.schema)).body):
                continue
            estimate = inference.infer(tracks, self.world, seed)
            for index in range(start, start + len(some)):
                episode = Episode(estimate, index - start, length, size)
                follows = np.roll(is_given[index] & episode.known, -1, 0)
                is_there = alive[index] & np.maximum.accumulate(episode.known)
                changes = Changes(is_there, ~follows, {})
                states[index] = answers.free_states(
                    self.world, episode, known.take([index]), is_given[index], changes
                )
        return states

    def counterfactuals(
        self,
        data: Trajectories,
        plans: Plans,
        seed: int | None = None,
        samples: int = 0,
        acted: Trajectories | None = None,
    ) -> Outcomes:
        self.usable(seed)
        found = {}
        for part, places in zip(data.parts, data.places, strict=True):
            for index, place in enumerate(places.tolist()):
                own = part.take([index])
                episode, outcome, factors = self._replayed(own, plans[place])
                states = answers.counterfactual_states(self.world, episode, own, outcome, factors)
                is_lost = not (np.abs(outcome.place[outcome.touched]) < 1e12).all()
                states[:, is_lost | np.isnan(outcome.place).all(0) & episode.known.any(0)] = np.nan
                nodes = self._replayed(own)[1].nodes, outcome.nodes
                found[place] = (states, *map(self._numbered, nodes), is_lost)
        return outcomes_of(data, found)

    def _numbered(self, nodes: list[Node]) -> np.ndarray:
        """Rows of a step, one of this run's primitives, a source and a target."""
        number = {PRIMITIVES.index(name): i for i, name in enumerate(self.primitives)}
        rows = [(each.step, number[each.primitive], each.source, each.target) for each in nodes]
        return np.array(rows, int).reshape(-1, 4)

    def relations(self, part: Trajectories, seed: int) -> list[list[Relation]]:
        found = []
        for index, names in enumerate(part.entities.tolist()):
            sizes = defaultdict(list)
            for node in self._replayed(part.take([index]))[1].nodes:
                if node.source != node.target:
                    key = names[node.source], names[node.target], PRIMITIVES[node.primitive]
                    sizes[key].append(float(node.size) / self.world.schema.speed)
            found.append(
                [
                    Relation(*key, int(np.sign(own[0])), max(map(abs, own)), None, len(own))
                    for key, own in sorted(sizes.items())
                ]
            )
        return found

    def events(
        self, data: Trajectories | Location, do: str | Sequence[str] = (), ahead: int = 0
    ) -> list[list[Event]]:
        """List each episode's blows, as they were or as they would have been.

        Args:
            data: the episodes.
            do: an intervention, as for `hcrl.whatif`.
            ahead: for how many steps to go on after the record.

        Returns:
            For each episode, its events in order of time.

        Example:
            >>> run.events(tracks, "remove object_2", ahead=25)
            [[Event(step=61.0, kind='collision', first='object_1', second='object_3')]]
        """
        data, found = self.read(data), []
        for own in (data.take([index]) for index in range(len(data))):
            names, steps = own.entities[0].tolist(), own.steps[0]
            labels = np.r_[steps, steps[-1] + own.step_lengths.mean() * np.arange(1, ahead + 1)]
            events = {
                Event(
                    float(labels[step + 1]),
                    PRIMITIVES[kind],
                    names[min(i, j)],
                    names[max(i, j)] * (i != j),
                )
                for step, kind, i, j, _ in self._replayed(own, parse_all(do), ahead)[1].nodes
                if kind != simulation.FORCE
            }
            found.append(sorted(events))
        return found

    def on_plane(self, data: Trajectories | Location) -> np.ndarray:
        """[episode, step, entity, (x, y, vx, vy, radius)], smoothed and without perspective.

        Lengths are in typical radii, and time is in steps.
        """
        data = self.read(data)
        found = np.full((*data.present.shape, 5), np.nan)
        for index in range(len(data)):
            own = self._episode(data.take([index]))
            x, v, (length, size) = own.place, own.velocity, own.known.shape
            values = np.stack(
                [x.real, x.imag, v.real, v.imag, np.exp(own.own["size"]) + 0 * x.real], -1
            )
            found[index, :length, :size] = np.where(own.known[..., None], values, np.nan)
        return found
