"""The baselines for bodies: how they are trained, and how they predict and answer what-ifs."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from experiments.outside import bodies
from experiments.outside.bodies import KICK, KICK_STEP, Split, World
from experiments.outside.body_motion import (
    Change,
    Motion,
    Scales,
    about_vertical,
    advanced,
    distance,
    motion_of,
    perturbed,
    scales_of,
    with_motion,
)
from experiments.outside.body_networks import Encoder, Settings, Simulator
from hcrl import Trajectories
from hcrl.training.devices import exact_jit
from hcrl.training.loop import Metrics, PyTree, State, Trainer, minimise

GRAPH_NETWORK, NRI, COASTING, STILL = "graph network", "NRI", "constant velocity", "nothing changes"
_CHUNK, _TEMPERATURE, _KL_WEIGHT = 20, 0.5, 1e-3


class Baseline(NamedTuple):
    """A fitted method. Arrays have a leading axis of episodes.

    Attributes:
        history: how many steps `roll` starts from.
        edges: from the steps that may be read, the weights [episode, i, j, type] of messages.
        roll: from those steps, the entities' labels, the edges and a count, the next steps.
        relations: from whole episodes, each pair's type, if the method infers one.
    """

    history: int
    edges: Callable[[Trajectories, int], np.ndarray]
    roll: Callable[[Trajectories, Motion, np.ndarray, int], Motion]
    relations: Callable[[Trajectories], np.ndarray] | None = None


def _all_pairs(data: Trajectories, _: int = 0) -> np.ndarray:
    count, size = data.entities.shape
    return np.ones((count, size, size, 1), "f4")


def _unrolled(change: Callable[[Motion], Change], past: Motion, steps: int, s: Scales) -> Motion:
    def step(past: Motion, _: None) -> tuple[Motion, Motion]:
        after = advanced(past.at(-1), change(past), s)
        return jax.tree.map(lambda x, y: jnp.concatenate([x[1:], y[None]]), past, after), after

    return jax.lax.scan(step, past, length=steps)[1]


def constant_velocity(world: World) -> Baseline:
    def roll(_: Trajectories, past: Motion, __: np.ndarray, steps: int) -> Motion:
        return jax.vmap(lambda own: _unrolled(lambda _: Change(0, 0, 0, 0), own, steps, s))(past)

    s = scales_of(world.train)
    return Baseline(1, _all_pairs, roll)


def nothing_changes() -> Baseline:
    def roll(_: Trajectories, past: Motion, __: np.ndarray, steps: int) -> Motion:
        return jax.tree.map(lambda x: x.repeat(steps, 1), past)

    return Baseline(1, _all_pairs, roll)


@dataclass(frozen=True, eq=False)
class Learner:
    """The graph network, or NRI, on one world. Its seeds share what has been compiled.

    NRI's encoder reads a window of steps. Over more steps, the log probabilities of several
    windows are averaged. In a quarter of its training it gets no more than a prediction is given.
    """

    world: World
    settings: Settings
    is_nri: bool

    @cached_property
    def scales(self) -> Scales:
        return scales_of(self.world.train)

    def labels(self, data: Trajectories) -> np.ndarray:
        """One-hot, [episode, entity, label]."""
        field = "entities" if self.settings.named else "kinds"
        known = np.unique(getattr(self.world.train, field))
        return (getattr(data, field)[..., None] == known).astype("f4")

    def _roll(
        self, params: PyTree, past: Motion, labels: jax.Array, edges: jax.Array, steps: int
    ) -> Motion:
        simulator = partial(Simulator(self.settings, self.scales).apply, params["simulator"])
        change: Callable[..., PyTree] = partial(simulator, labels=labels, edges=edges)
        return _unrolled(change, past, steps, self.scales)

    def _logits(self, params: PyTree, window: Motion, labels: jax.Array) -> jax.Array:
        logits: PyTree = Encoder(self.settings, self.scales).apply(
            params["encoder"], window, labels
        )
        return jax.nn.log_softmax(logits)

    def _init(self, key: jax.Array, batch: tuple[Motion, jax.Array]) -> PyTree:
        (window, labels), own = jax.tree.map(lambda x: x[0], batch), self.settings
        edges = jnp.ones((len(labels), len(labels), 1 + (self.is_nri and not own.null_type)))
        first, second = jax.random.split(key)
        past = window.at(slice(own.history))
        params = {"simulator": Simulator(own, self.scales).init(first, past, labels, edges)}
        if self.is_nri:
            seen = window.at(slice(own.window))
            params["encoder"] = Encoder(own, self.scales).init(second, seen, labels)
        return params

    def _loss(self, params: PyTree, window: Motion, labels: jax.Array, key: jax.Array) -> jax.Array:
        own, (noise_key, edge_key, start_key, key) = self.settings, jax.random.split(key, 4)
        turn, chance = jax.random.uniform(key, (2,))
        if own.isotropic:
            window = about_vertical(window, 2 * np.pi * turn)
        edges, divergence = jnp.ones((len(labels), len(labels), 1)), jnp.zeros(())
        if self.is_nri:
            is_hidden = (chance < 0.25) & (np.arange(own.window) < own.window - self.world.given)
            hide = partial(jnp.where, is_hidden[:, None, None], jnp.nan)
            logits = self._logits(params, jax.tree.map(hide, window.at(slice(own.window))), labels)
            gumbel = jax.random.gumbel(edge_key, logits.shape)
            edges = jax.nn.softmax((logits + gumbel) / _TEMPERATURE)[..., int(own.null_type) :]
            divergence = (jnp.exp(logits) * (logits + np.log(2))).sum(-1).mean()
            length = own.history + own.unroll
            start = jax.random.randint(start_key, (), 0, len(window.position) - length + 1)
            window = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, start, length), window)
        past = perturbed(window.at(slice(own.history)), noise_key, own.noise, self.scales)
        found = self._roll(params, past, labels, edges, own.unroll)
        error = distance(found, window.at(slice(own.history, None)), self.scales)
        return error + _KL_WEIGHT * divergence

    def _trainer(self, progress: jax.Array | float) -> Trainer:
        def loss(params: PyTree, batch: PyTree, key: jax.Array) -> tuple[jax.Array, Metrics]:
            keys = jax.random.split(key, self.settings.batch_size)
            windows, labels = batch
            return jax.vmap(partial(self._loss, params))(windows, labels, keys).mean(), {}

        def rate(count: jax.Array) -> jax.Array:
            shape = jnp.minimum(1, (count + 1) / 50) * (1 + jnp.cos(jnp.pi * progress)) / 2
            return self.settings.learning_rate * shape

        adamw = optax.adamw(rate, b2=0.99, weight_decay=self.settings.weight_decay)
        tx = optax.flatten(optax.chain(optax.clip_by_global_norm(1.0), adamw))
        return minimise(self._init, loss, tx)

    @cached_property
    def _sampler(self) -> Callable[[jax.Array], tuple[Motion, jax.Array]]:
        """Draws windows without gaps, and their entities' labels."""
        own, motion = self.settings, motion_of(self.world.train)
        length = max(own.history + own.unroll, own.window * self.is_nri)
        is_whole = np.isfinite(np.concatenate(motion, -1)).all((2, 3))
        starts = np.argwhere(np.lib.stride_tricks.sliding_window_view(is_whole, length, 1).all(-1))
        labels = self.labels(self.world.train)

        def draw(key: jax.Array) -> tuple[Motion, jax.Array]:
            episode, step = jax.random.choice(key, starts, (own.batch_size,)).T
            index = episode[:, None], step[:, None] + np.arange(length)
            return jax.tree.map(jnp.asarray, motion).at(*index), jnp.asarray(labels)[episode]

        return draw

    @cached_property
    def _start(self) -> Callable[[jax.Array], State]:
        return exact_jit(
            lambda key: self._trainer(0.0).init(key, self._sampler(key)),
            compiler_options={"xla_backend_optimization_level": 0},
        )

    @cached_property
    def _advance(self) -> Callable[[State, jax.Array, int, float], State]:
        def advance(state: State, key: jax.Array, done: jax.Array, progress: jax.Array) -> State:
            def step(state: State, keys: jax.Array) -> tuple[State, Metrics]:
                return self._trainer(progress).step(state, self._sampler(keys[0]), keys[1])

            keys = jax.random.split(jax.random.fold_in(key, done), (_CHUNK, 2))
            return jax.lax.scan(step, state, keys)[0]

        return exact_jit(advance)

    def _fit(self, seed: int, seconds: float) -> tuple[PyTree, dict[str, float]]:
        """The learning rate decays with the CPU time spent, which leaves out compilation."""
        first, key = jax.random.split(jax.random.key(seed, impl="rbg"))
        state = jax.block_until_ready(self._advance(self._start(first), key, 0, 0.0))
        start, steps = time.process_time(), _CHUNK
        while (spent := time.process_time() - start) < seconds:
            state = jax.block_until_ready(self._advance(state, key, steps, spent / seconds))
            steps += _CHUNK
        return state.params, {"seconds": spent, "steps": steps}

    @cached_property
    def _rolls(self) -> Callable[..., Motion]:
        return exact_jit(jax.vmap(self._roll, (None, 0, 0, 0, None)), static_argnums=4)

    @cached_property
    def _encode(self) -> Callable[..., jax.Array]:
        return exact_jit(jax.vmap(self._logits, (None, 0, 0)))

    def fit(self, seed: int, seconds: float) -> tuple[Baseline, dict[str, float]]:
        """The method after this much CPU time, and the seconds and steps that it took."""
        (params, cost), own = self._fit(seed, seconds), self.settings

        def roll(data: Trajectories, past: Motion, edges: np.ndarray, steps: int) -> Motion:
            # Every rollout has the same length, and so is one program.
            found = self._rolls(params, past, self.labels(data), edges, data.steps.shape[1])
            return jax.device_get(found).at(slice(None), slice(steps))

        def types(data: Trajectories, seen: int | None = None) -> np.ndarray:
            motion, labels = motion_of(data), self.labels(data)
            seen, early = seen or data.steps.shape[1], ((0, 0), (own.window, 0), (0, 0), (0, 0))
            motion = jax.tree.map(lambda x: np.pad(x, early, constant_values=np.nan), motion)
            ends = range(min(own.window, seen), seen + 1)
            windows = (motion.at(slice(None), slice(end, end + own.window)) for end in ends)
            return np.mean([self._encode(params, each, labels) for each in windows], 0).argmax(-1)

        def edges(data: Trajectories, seen: int) -> np.ndarray:
            return np.eye(2, dtype="f4")[types(data, seen)][..., int(own.null_type) :]

        if self.is_nri:
            return Baseline(own.history, edges, roll, types), cost
        return Baseline(own.history, _all_pairs, roll), cost


def _before(data: Trajectories, step: int, history: int) -> Motion:
    return motion_of(data).at(slice(None), slice(step - history, step))


def predict(baseline: Baseline, world: World, data: Trajectories) -> Trajectories:
    past, edges = _before(data, world.given, baseline.history), baseline.edges(data, world.given)
    return with_motion(data, world.given, baseline.roll(data, past, edges, world.horizon))


def whatif(
    baseline: Baseline, world: World, data: Trajectories, intervention: str
) -> tuple[Trajectories, Trajectories]:
    """Two answers: the plain rollout, and the record plus the difference of two rollouts.

    Relations come from the whole record. A removal takes effect once there is enough history.
    """
    length, is_subject = data.states.shape[1], data.entities == world.subject
    start = KICK_STEP + 1 if intervention == KICK else baseline.history
    past, edges = _before(data, start, baseline.history), baseline.edges(data, length)
    without = with_motion(data, start, baseline.roll(data, past, edges, length - start))
    if intervention == KICK:
        # All of the history shifts, or the simulator would read the kick as a lasting force.
        past.velocity[..., 0] -= past.velocity[:, -1:, :, 0] * is_subject[:, None]
    else:
        edges = edges * ~(is_subject[:, :, None] | is_subject[:, None])[..., None]
    plain = with_motion(data, start, baseline.roll(data, past, edges, length - start))
    return plain, replace(data, states=data.states + plain.states - without.states)


def relation_scores(found: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """The share of pairs that are right, and of episodes in which all are."""
    is_exact = ((found == true) | np.eye(true.shape[1], dtype=bool)).all((1, 2))
    return {"relations": bodies.relation_accuracy(found, true), "exact": float(is_exact.mean())}


def _effect_errors(baseline: Baseline, world: World, split: Split, name: str) -> list[float]:
    answers = whatif(baseline, world, split.data, name)
    return [bodies.effect_error(each, split.data, split.twins[name]) for each in answers]


def score(baseline: Baseline, world: World, split: Split) -> dict[str, float]:
    """Validation picks the form of each what-if. Types of edge get their best labels."""
    scores = bodies.rollout_errors(world, predict(baseline, world, split.data), split.data)
    for name in split.twins:
        form = np.argmin(_effect_errors(baseline, world, world.validation, name))
        scores[name] = _effect_errors(baseline, world, split, name)[form]
    if baseline.relations and split.relations is not None:
        types, values = baseline.relations(split.data), np.array([split.relations.min(), 1])
        options = (relation_scores(each[types], split.relations) for each in (values, values[::-1]))
        scores |= max(options, key=lambda each: each["relations"])
    return scores
