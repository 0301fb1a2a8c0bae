"""One episode run forwards: freely, or as a counterfactual that keeps the record's residuals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from hcrl.mechanics.model import UNNAMED
from hcrl.mechanics.pretrained import laws, residuals
from hcrl.mechanics.pretrained.estimate import PROPERTIES, Estimate
from hcrl.mechanics.pretrained.factors import residuals as residuals_of

PRIMITIVES = "friction", "collision", "contact", "gravity", UNNAMED
FRICTION, COLLISION, CONTACT, GRAVITY, FORCE = range(len(PRIMITIVES))
# A blow within so many steps of a recorded one may be the same, if it differs by under this share.
_SOON, _ALIKE = 3, 0.3
# The least profile at which a force is listed, and the least blow, as a share of a typical speed.
_LISTED, _FAINT = 0.4, 0.02
# As such a share, what the residuals of a few steps add up to in a jolt.
_JOLT = 0.15


class Node(NamedTuple):
    """`size` is the change of the target's velocity, and is negative for an attraction."""

    step: int
    primitive: int
    source: int
    target: int
    size: float


class _Blow(NamedTuple):
    """A recorded contact. `other` counts on from the bodies through the walls."""

    step: int
    body: int
    other: int
    normal: complex
    approach: complex
    distance: float
    kicks: np.ndarray


class Changes(NamedTuple):
    """What differs from the record. Arrays are [step, entity], but for the last three.

    Attributes:
        alive: who takes part, and `released` who no longer follows the record.
        factors: on each one's "mass", "friction", "charge" and "radius".
        gone: who no longer takes part, unless a change has reached it.
        edit: `(step, places, velocities)` gives new ones.
        cut, disabled: [step, source, target] and [step, primitive], or None.
    """

    alive: np.ndarray
    released: np.ndarray
    factors: dict[str, np.ndarray]
    gone: np.ndarray | None = None
    edit: Callable[[int, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None
    cut: np.ndarray | None = None
    disabled: np.ndarray | None = None


class Outcome(NamedTuple):
    """Arrays [step, entity]. What is not `touched` is as recorded."""

    place: np.ndarray
    velocity: np.ndarray
    touched: np.ndarray
    nodes: list[Node]


class Episode:
    """One episode of an estimate, as arrays [step, entity] and [entity]."""

    def __init__(self, estimate: Estimate, index: int, length: int, size: int) -> None:
        tracks, values = estimate.tracks, estimate.values
        self.values, self.speed, self.size = values, estimate.schema.speed, size
        self.normals = np.exp(1j * values["angle"])
        is_own = tracks.episode == index
        rows = np.flatnonzero(is_own[tracks.body])
        cells, slot = (tracks.step[rows], tracks.slot[tracks.body[rows]]), tracks.slot[tracks.body]
        self.place, self.velocity = np.full((2, length, size), np.nan, complex)
        self.place[cells], self.velocity[cells] = values["place"][rows], values["velocity"][rows]
        self.known = np.isfinite(self.place)
        self.own = {name: np.zeros(size) for name in (*PROPERTIES, "size")}
        for name, own in self.own.items():
            own[tracks.slot[is_own]] = values[name][is_own]
        self.pull, is_pair = np.zeros((size, size)), is_own[estimate.pairs[:, 0]]
        self.pull[tuple(tracks.slot[estimate.pairs[is_pair]].T)] = values["pull"][is_pair]
        self.pull += self.pull.T
        self.noise = np.zeros((2, length, size), complex)
        self.blows: dict[int, list[_Blow]] = {}
        self.closest = np.full((size, size + len(self.normals)), np.inf)
        self.ties: dict[int, np.ndarray] = {}
        self._rows = rows, cells, slot

    def abduct(self, estimate: Estimate) -> "Episode":
        """Take in the record's residuals, its blows, and how close things came without one."""
        (rows, cells, slot), tracks, values = self._rows, estimate.tracks, estimate.values
        noise = np.zeros((len(tracks.body), 2), complex)
        noise[tracks.moves] = residuals_of(residuals.motion(estimate), values)
        self.noise[:, *cells] = residuals.unwhitened(noise[rows])
        # The fit lets friction be a little below 0, and a simulation does not.
        slowing = laws.slowing(self.velocity, self.own["friction"], self.own["drag"], self.speed)
        self.noise += np.multiply.outer(
            [0.5, 1], np.nan_to_num(self.velocity * -slowing.clip(max=0))
        )
        met = zip(*estimate.contacts[:3], *estimate.meetings(), values["kick"], strict=True)
        for first, second, wall, *rest in met:
            other = slot[second] if wall < 0 else self.size + wall
            blow = _Blow(int(tracks.step[first]), int(slot[first]), int(other), *rest)
            self.blows.setdefault(blow.step, []).append(blow)
        for place in self.place:
            self.closest = np.fmin(self.closest, self._distances(place))
        self._tie()
        return self

    def _tie(self) -> None:
        """A jolt beside other bodies comes from blows that could not be told apart, as in a break.

        So it is no residual, and around its step `ties` has who depends on whom [target, source].
        """
        jolts = np.abs(self.noise[1])
        is_jolted = uniform_filter1d(jolts, 2 * _SOON + 1, 0) * (2 * _SOON + 1) > _JOLT * self.speed
        is_struck, radii = is_jolted.copy(), self.radii
        for blow in (each for own in self.blows.values() for each in own if each.other < self.size):
            is_struck[max(blow.step - _SOON, 0) : blow.step + _SOON + 1, blow[1:3]] = True
        for step in np.flatnonzero(is_jolted.any(1)).tolist():
            place = self.place[max(step - _SOON, 0) : step + _SOON + 2]
            apart = np.fmin.reduce(np.abs(place[:, :, None] - place[:, None]))
            is_close = (apart < 1.2 * (radii[:, None] + radii)) & ~np.eye(self.size, dtype=bool)
            if (is_tied := is_jolted[step] & is_close.any(1)).any():
                self.ties[step] = is_close & is_struck[step, :, None]
                self.noise[:, step, is_tied] = 0

    @property
    def radii(self) -> np.ndarray:
        return np.exp(self.own["size"] + self.own["reach"])

    def _distances(self, place: np.ndarray) -> np.ndarray:
        """[body, other]: to each body's centre, and then to each wall."""
        walls = laws.along(place[:, None], self.normals) - self.values["offset"]
        return np.hstack([np.abs(place[:, None] - place), walls])

    def run(self, changes: Changes) -> Outcome:
        (length, size), changes = changes.alive.shape, changes._replace(alive=changes.alive.copy())
        place, velocity = np.full((2, length, size), np.nan, complex)
        touched, nodes = np.zeros((length, size), bool), []
        x, v, free = np.zeros(size, complex), np.zeros(size, complex), np.zeros(size, bool)
        for step in range(length):
            follows = ~free & self.known[step]
            x, v = np.where(follows, self.place[step], x), np.where(follows, self.velocity[step], v)
            if changes.edit:
                edited = changes.edit(step, x, v)
                free = free | ((edited[0] != x) | (edited[1] != v)) & changes.alive[step]
                x, v = edited
            place[step], velocity[step], touched[step] = x, v, free
            if step + 1 < length:
                if changes.gone is not None:
                    changes.alive[step + 1 :, changes.gone[step + 1] & ~free] = False
                x, v, free, found = _Step(self, changes, step).advance(x, v, free)
                nodes += found
        place[~changes.alive], velocity[~changes.alive] = np.nan, np.nan
        return Outcome(place, velocity, touched & changes.alive, nodes)


class _Step:
    def __init__(self, episode: Episode, changes: Changes, step: int) -> None:
        self.episode, self.step, size = episode, step, episode.size
        self.alive = changes.alive[step] & changes.alive[step + 1]
        self.factor = {
            name: changes.factors[name][step] if name in changes.factors else np.ones(size)
            for name in ("mass", "friction", "charge", "radius")
        }
        self.is_on = np.ones(len(PRIMITIVES), bool)
        self.is_on &= True if changes.disabled is None else ~changes.disabled[step]
        # [target, source]
        self.passes = self.alive[:, None] & self.alive & ~np.eye(size, dtype=bool)
        self.passes &= True if changes.cut is None else ~changes.cut[step].T
        self.mass = episode.own["mass"] + np.log(self.factor["mass"])
        is_altered = (self.factor["friction"] != 1) | (self.factor["radius"] != 1)
        is_altered |= not self.is_on[[FRICTION, GRAVITY]].all()
        self.released = changes.released[step] | is_altered

    def advance(
        self, x: np.ndarray, v: np.ndarray, free: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Node]]:
        """What a change reaches is set free, and the step is taken again, until none is left."""
        episode, step, size = self.episode, self.step, self.episode.size
        pulls, nodes, is_pulled = self._pulls(x, v, free)
        free = free | (self.released | is_pulled) & self.alive
        recorded = episode.blows.get(step, [])
        while True:
            reached = free | self._untied(free)
            for blow in (each for each in recorded if not self._stands(each, free)):
                ends = [i for i in (blow.body, blow.other) if i < size]
                reached[ends] |= self.alive[ends]
            if (reached == free).all():
                moves = (free | self.alive & ~episode.known[step + 1]).any()
                *later, struck = self._moved(x, v, pulls, free) if moves else (x, v, [])
                reached[[node.target for node in struck]] = True
                if (reached == free).all():
                    break
            free = reached
        for blow in (each for each in recorded if self._stands(each, free)):
            nodes += self._nodes(blow.body, blow.other, blow.kicks)
        return later[0], later[1], free, nodes + struck

    def _untied(self, free: np.ndarray) -> np.ndarray:
        """Those whose jolts came from a neighbour that is not as it was."""
        if (ties := self.episode.ties.get(self.step)) is None:
            return free
        is_other = free | (self.factor["mass"] != 1) | (not self.is_on[COLLISION])
        was_there = self.episode.known[self.step : self.step + 2].all(0)
        return (ties & was_there & (is_other | ~self.passes)).any(1) & self.alive

    def _stands(self, blow: _Blow, free: np.ndarray) -> bool:
        """Whether a recorded blow happens as it did."""
        i, j = blow.body, blow.other
        if j >= self.episode.size:
            return bool(self.is_on[CONTACT] and self.alive[i] and not free[i])
        is_same = self.factor["mass"][i] == self.factor["mass"][j] and not free[[i, j]].any()
        return bool(is_same and self.is_on[COLLISION] and self.passes[i, j] and self.passes[j, i])

    def _pulls(
        self, x: np.ndarray, v: np.ndarray, free: np.ndarray
    ) -> tuple[np.ndarray, list[Node], np.ndarray]:
        """Each body's acceleration by the others, its nodes, and whose is not as recorded."""
        episode, size = self.episode, self.episode.size
        if not episode.pull.any():
            return np.zeros(size), [], np.zeros(size, bool)

        def felt(x: np.ndarray, v: np.ndarray, pull: np.ndarray, mass: np.ndarray) -> tuple:
            apart = np.nan_to_num((x + v / 2)[:, None] - (x + v / 2), nan=1e9)
            profile = np.interp(np.abs(apart), laws.KNOTS, episode.values["profile"])
            sizes = (
                pull * profile * laws.falloff(np.abs(apart), episode.speed) / np.exp(mass)[:, None]
            )
            return (sizes * laws.direction(apart)).sum(1), sizes, profile

        charge = np.outer(self.factor["charge"], self.factor["charge"]) * self.is_on[FORCE]
        now, sizes, profile = felt(x, v, episode.pull * charge * self.passes, self.mass)
        lasts = episode.known[self.step] & episode.known[self.step + 1]
        record = episode.place[self.step], episode.velocity[self.step]
        was = felt(*record, episode.pull * np.outer(lasts, lasts), episode.own["mass"])[0]
        listed = np.argwhere((sizes != 0) & (profile > _LISTED)).tolist()
        nodes = [Node(self.step, FORCE, j, i, sizes[i, j]) for i, j in listed]
        return now, nodes, np.abs(now - was) > 1e-5 * episode.speed

    def _moved(
        self, x: np.ndarray, v: np.ndarray, pulls: np.ndarray, free: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[Node]]:
        """The states after the step. Blows are taken in the order of their times."""
        episode, own, size = self.episode, self.episode.own, self.episode.size
        slowing = laws.slowing(v, own["friction"], own["drag"], episode.speed)
        fall = self.is_on[GRAVITY] * episode.values["gravity"]
        gain = (
            pulls + fall - v * self.is_on[FRICTION] * (slowing * self.factor["friction"]).clip(0, 1)
        )
        # A jolt of unknown cause belongs to its place, and reaches only what is about there.
        kept = np.nan_to_num(np.exp(-(np.abs(x - episode.place[self.step]) ** 2)))
        shift, jolt = episode.noise[:, self.step] * kept
        path, start = v + gain / 2 + shift, x
        walls = np.outer(free & self.alive, np.full(len(episode.normals), self.is_on[CONTACT]))
        pairs = (
            np.triu(self.passes | self.passes.T) & (free[:, None] | free) & self.is_on[COLLISION]
        )
        may_meet, reach, now, nodes = np.hstack([pairs, walls]), self._reach(), 0.0, []
        for _ in range(3 * size):
            times = np.where(may_meet, self._times(start + now * path, path, reach), np.inf)
            i, j = (int(each) for each in np.unravel_index(times.argmin(), times.shape))
            if (now := now + times[i, j]) >= 1:
                break
            kicks = self._kicks(i, j, start + now * path, v + now * fall)
            may_meet[i, j] = False
            if j >= size:  # What gravity keeps on a wall must not sink in.
                normal = episode.normals[j - size]
                kicks[0] += normal * max(-laws.along(v[i] + gain[i] + kicks[0], normal), 0)
            change = np.zeros(size + len(episode.normals), complex)
            change[[i, j]] = kicks
            v, path, start = v + change[:size], path + change[:size], start - now * change[:size]
            nodes += self._nodes(i, j, kicks)
        later = start + path
        depth = (reach - episode._distances(later))[:, size:].clip(0) * walls
        later = later + depth @ episode.normals
        return np.where(self.alive, later, x), np.where(self.alive, v + gain + jolt, v), nodes

    def _recorded(self) -> list[_Blow]:
        """The blows about now, with the nearest last."""
        steps = sorted(range(-_SOON, _SOON + 1), key=abs, reverse=True)
        return [blow for k in steps for blow in self.episode.blows.get(self.step + k, [])]

    def _reach(self) -> np.ndarray:
        """[body, other]: the distance at which they touch, as far as the record allows it."""
        episode = self.episode
        radii = episode.radii
        usual, changed = (
            own[:, None] + np.pad(own, (0, len(episode.normals)))
            for own in (radii, radii * self.factor["radius"])
        )
        reach = np.clip(episode.closest - 1e-3, 0.7 * usual, usual)
        if (ties := episode.ties.get(self.step)) is not None:
            reach[np.nonzero(ties | ties.T)] = usual[np.nonzero(ties | ties.T)]
        for blow in self._recorded():
            reach[blow.body, blow.other] = blow.distance
        return reach + changed - usual

    def _times(self, x: np.ndarray, path: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """[body, other]: how long it is until they meet."""
        episode, size = self.episode, self.episode.size
        apart, moving = x[:, None] - x, path[:, None] - path
        closing, excess = -laws.along(moving, apart), np.abs(apart) ** 2 - reach[:, :size] ** 2
        square = closing**2 - np.abs(moving) ** 2 * excess
        meets = (closing > 1e-12) & (square > 0)
        times = excess / np.where(meets, closing + np.sqrt(square.clip(0)), 1)
        gap = (episode._distances(x) - reach)[:, size:]
        falling = -laws.along(path[:, None], episode.normals)
        times = np.hstack([times, gap / falling.clip(1e-12)]).clip(0)
        return np.where(np.hstack([meets, falling > 1e-12]), times, np.inf)

    def _kicks(self, i: int, j: int, x: np.ndarray, v: np.ndarray) -> np.ndarray:
        """As the law says, and with what the record had beyond it if this is the same blow."""
        episode, size = self.episode, self.episode.size
        if j < size:
            normal, approach = laws.direction(x[i] - x[j]), v[i] - v[j]
            bounce, grip = episode.own["bounce"][[i, j]].mean(), episode.values["grip"]
        else:
            normal, approach = episode.normals[j - size], v[i]
            bounce, grip = episode.values["wall_bounce"], episode.values["wall_grip"]

        def law(approach: complex, normal: complex, mass: np.ndarray) -> np.ndarray:
            own = laws.share(mass[i], mass[j]) if j < size else 1.0
            change = laws.rebound(approach, normal, np.clip(bounce, 0, 1), np.clip(grip, 0, 1))
            return np.array([own, own - 1]) * change

        kicks = law(approach, normal, self.mass) * (laws.along(approach, normal) < 0)
        for blow in [each for each in self._recorded() if each[1:3] == (i, j)][-1:]:
            unlike = abs(normal - blow.normal) + abs(approach - blow.approach) / (
                abs(approach) + 1e-9
            )
            beyond = blow.kicks - law(blow.approach, blow.normal, episode.own["mass"])
            kicks = kicks + np.exp(-((unlike / _ALIKE) ** 2)) * beyond
        return kicks * ([self.passes[i, j], self.passes[j, i]] if j < size else [1, 0])

    def _nodes(self, i: int, j: int, kicks: np.ndarray) -> list[Node]:
        if j >= self.episode.size:
            is_blow = abs(kicks[0]) > _FAINT * self.episode.speed + 3 * abs(
                self.episode.values["gravity"]
            )
            return [Node(self.step, CONTACT, i, i, abs(kicks[0]))] * bool(is_blow)
        both = (
            Node(self.step, COLLISION, j, i, abs(kicks[0])),
            Node(self.step, COLLISION, i, j, abs(kicks[1])),
        )
        return [node for node in both if node.size]
