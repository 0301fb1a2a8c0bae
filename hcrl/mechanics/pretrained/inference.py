"""Fit the states, properties and contacts of episodes together; and, to adapt, their world too."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from threadpoolctl import threadpool_limits

from hcrl.mechanics import smoothing
from hcrl.mechanics.force_survey import free_fall
from hcrl.mechanics.pretrained import camera, laws, proposals, residuals
from hcrl.mechanics.pretrained.estimate import PROPERTIES, Contacts, Estimate, Prior, World
from hcrl.mechanics.pretrained.factors import Free, Linearised, Values
from hcrl.mechanics.pretrained.tracks import Schema, Tracks

# How much a velocity may change in a step, as a share of the typical one, in the first iterations.
_SLACKS = 0.1, 0.05, 0.025, 0.012
# In how many residuals' worth the prior believes in a scale, and the least that one can be.
_BELIEF, _LEAST_SCALE = 4.0, {"position": 1e-3, "crowded": 1e-3, "rate": 1e-3, "motion": 2e-4}
# A partly hidden body drifts smoothly from its place, and so looks better measured than it is.
_LEAST_IN_VIDEO = {"position": 0.006, "crowded": 0.015}
# How far a new force may be from the usual strength, and the least gravity, in typical speeds.
_ANY_PULL, _LEAST_FALL = 0.3, 0.005
_STRIDES = {"mass": 0.7, "friction": 0.02, "drag": 0.02, "reach": 0.2, "bounce": 0.3}


def infer(tracks: Tracks, world: World, seed: int) -> Estimate:
    """Explain episodes of a known world."""
    return _Fit(_first_guess(tracks, world), None, seed).run(rounds=2)


def learn(tracks: Tracks, schema: Schema, prior: Prior, seed: int) -> World:
    """The likeliest world, given the episodes and the prior."""
    values = {name: np.array(mean, float) for name, (mean, _) in prior.values.items()}
    values |= {f"{name}_traits": np.zeros(tracks.traits.shape[1]) for name in PROPERTIES}
    values |= {"angle": np.zeros(0), "offset": np.zeros(0), "profile": np.ones(len(laws.KNOTS))}
    values |= {"gravity": np.array(0j), "size_mean": np.array(0.0), "tick": np.array(0.0)}
    values["charges"] = np.zeros(len(schema.traits))
    if not schema.frame:
        values |= {name: np.array(0.0) for name in camera.NAMES}
    noise = smoothing.noise_of(tracks.place[:, None, None].view(float))
    scales = prior.scales | {"position": noise, "crowded": 2 * noise}
    if schema.frame:
        scales |= {name: max(scales[name], own) for name, own in _LEAST_IN_VIDEO.items()}
    prior = prior._replace(scales=scales)
    world = World(schema, values, dict(scales))
    if schema.frame:
        world = _with_camera(tracks, world, prior)
    estimate = _first_guess(tracks, world)
    estimate.values["gravity"] = _free_fall(estimate)
    _Fit(estimate, prior, seed).run(rounds=4)
    values = {name: estimate.values[name] for name in values}
    # The force ends where its profile fades.
    fades = np.minimum.accumulate(values["profile"] > 0.1)
    values["profile"] = values["profile"] * fades * bool(len(estimate.pairs))
    return World(schema, values, estimate.scales)


def _free_fall(estimate: Estimate) -> np.ndarray:
    """Only steps that speed a body up count, so that friction does not pass for gravity."""
    velocity, speed = estimate.values["velocity"], estimate.schema.speed
    change = np.diff(velocity, append=0)
    counts = (laws.along(velocity, change) > 0) & (np.abs(velocity) > speed / 4)
    found = free_fall(change[None, :, None].view(float) / speed, counts[None]) @ [1, 1j]
    return np.array(found * speed * (abs(found) > _LEAST_FALL))


def _with_camera(tracks: Tracks, world: World, prior: Prior) -> World:
    """A first view, from apparent sizes alone."""
    estimate = _first_guess(tracks, world)
    free = {"size": Free(0, 1.0), "size_mean": Free(1, 1.0), "slope_y": Free(1, 0.5)}
    for scale in (0.1, 0.1, 0.05, 0.03, 0.03):
        estimate.scales["width"] = scale
        factors = [*residuals.widths(estimate), *residuals.world_priors(estimate, prior)]
        estimate.values = Linearised(factors, estimate.values, free).stepped()
    return world._replace(values={name: estimate.values[name] for name in world.values})


def _first_guess(tracks: Tracks, world: World) -> Estimate:
    rows, is_seen = np.arange(len(tracks.body)), np.isfinite(tracks.place)
    pixel = np.interp(rows, rows[is_seen], tracks.place[is_seen])
    sizes = tracks.log_width - world.camera.log_width(pixel, 0.0)
    is_sized = np.isfinite(sizes)
    size = np.bincount(tracks.body, np.nan_to_num(sizes)) / np.bincount(tracks.body, is_sized).clip(
        1
    )
    place = world.camera.places(pixel, size[tracks.body])
    velocity = np.concatenate(
        [
            gaussian_filter1d(np.gradient(own), 1.0) if len(own) > 1 else 0 * own
            for own in np.split(place, tracks.ends[0][1:])
        ]
    )
    velocity = np.where(np.isfinite(tracks.rate), tracks.rate, velocity)
    values = world.values | {"place": place, "velocity": velocity, "size": size, "bias": 0j * size}
    for name in PROPERTIES:
        values[name] = values[f"{name}_mean"] + tracks.traits @ values[f"{name}_traits"]
        values[f"{name}_scene"] = np.zeros(tracks.episodes)
    values["mass"] += tracks.log_mass + values["density"] * size
    values |= {"when": np.zeros(0), "kick": np.zeros((0, 2), complex), "pull": np.zeros(0)}
    none = Contacts(*np.zeros((3, 0), int), np.zeros(0, bool))  # type: ignore[call-arg]
    return Estimate(world.schema, tracks, values, dict(world.scales), none, np.zeros((0, 2), int))


class _Fit:
    """With a `prior`, the world and the scales of the residuals are fitted too."""

    def __init__(self, estimate: Estimate, prior: Prior | None, seed: int) -> None:
        self.estimate, self.prior, self.seed = estimate, prior, seed
        self.is_settled = False

    def run(self, rounds: int) -> Estimate:
        estimate, learns = self.estimate, self.prior is not None
        if estimate.world.has_forces:
            proposals.propose_forces(estimate)
        with threadpool_limits(1):  # The matrices are small, and threads only wait for each other.
            self.iterate(_SLACKS[0], is_new=True)
            for slack in _SLACKS[:3]:
                self.iterate(slack)
            for turn in range(rounds):
                slack = _SLACKS[-1] / 3**turn
                if learns and turn:
                    proposals.find_walls(estimate)
                self.iterate(slack, proposals.propose_contacts(estimate))
                self.iterate(slack)
                proposals.judge_contacts(estimate, self.errors(self.iterate(slack)))
                if learns:
                    proposals.judge_walls(estimate)
                self.is_settled = True
                self.iterate(slack / 2)
                errors = self.errors(self.iterate(slack / 2), rescale=True)
                spread = _ANY_PULL if learns else estimate.scales["pull"]
                # Until a world has shown many forces, an error of tracking is the likelier cause.
                doubt = 1.5 if turn > 1 and len(estimate.pairs) < 4 else 1
                proposals.judge_forces(estimate, errors, min((turn + 1) / 2, doubt), spread)
                if learns and turn == 1:
                    proposals.find_charges(estimate)
                estimate.are_forces_on_trial = turn < 1
            for _ in range(3 + 2 * learns):
                last = self.iterate()
                if learns:
                    self.errors(last, rescale=True)
        return estimate

    def iterate(self, slack: float = 0.0, is_new: np.ndarray | bool = False) -> Linearised:
        estimate = self.estimate
        factors = [residuals.motion(estimate, slack, is_new), *residuals.measurements(estimate)]
        factors += [*residuals.blows(estimate), *residuals.properties(estimate)]
        factors += residuals.world_priors(estimate, self.prior) if self.prior else []
        problem = Linearised(factors, estimate.values, self.free())
        estimate.values = problem.stepped()
        proposals.retime(estimate)
        return problem

    def free(self) -> dict[str, Free]:
        """States between contacts go first, and what many share last, so little fills in."""
        estimate, tracks = self.estimate, self.estimate.tracks
        count, (first, second, *_) = len(tracks.body), estimate.contacts
        rank, end = np.arange(count) / count - 1, tracks.time.max() + 1
        rank[first], rank[second] = tracks.time[first], tracks.time[first]
        speed = estimate.schema.speed
        free = {"place": Free(rank, 30.0), "velocity": Free(rank, 5 * speed)}
        free |= {"when": Free(rank[first], 0.7), "kick": Free(rank[first, None], 3 * speed)}
        own = (tracks.episode + 1) * (tracks.step.max() + 1) - 0.5
        free |= {"pull": Free(own[estimate.pairs[:, 0]], 1.0)}
        free |= {"size": Free(own, 0.3), "bias": Free(own, 0.3)} if estimate.schema.frame else {}
        end += tracks.step.max() + 1
        for name, stride in _STRIDES.items():
            free |= {name: Free(own, stride), f"{name}_scene": Free(end, stride)}
        if self.prior is None:
            return free
        strides = {name: deviation for name, (_, deviation) in self.prior.values.items()}
        strides |= {f"{name}_traits": stride for name, stride in _STRIDES.items()}
        strides |= {"angle": 0.1, "offset": 1.0, "size_mean": 1.0, "tick": 0.1}
        if self.is_settled:
            strides["profile"] = 0.3
        if self.is_settled and estimate.values["gravity"]:
            strides["gravity"] = speed
        for name in () if self.is_settled and estimate.schema.frame else camera.NAMES:
            del strides[name]
        return free | {name: Free(end + 1, stride) for name, stride in strides.items()}

    def errors(self, problem: Linearised, rescale: bool = False) -> Values:
        """Draws of each variable's error. On the way, scales move to those of greatest evidence."""
        draws, evidence = problem.uncertainty(self.seed)
        if not (rescale and self.prior):
            return draws
        scales, used = self.estimate.scales, {f.name: f.scale for f in problem.factors}
        least = _LEAST_SCALE | (_LEAST_IN_VIDEO if self.estimate.schema.frame else {})
        for name, (squares, freedom) in evidence.items():
            if name and freedom > 1e-6:
                now = used[name] / self.estimate.schema.speed if name == "motion" else scales[name]
                found = now * np.sqrt(np.clip(squares / freedom, 0.05, 20))
                trust = freedom / (freedom + _BELIEF)
                found = found**trust * self.prior.scales[name] ** (1 - trust)
                scales[name] = max(float(found), least.get(name, 0))
        return draws
