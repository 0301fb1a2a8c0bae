"""The training loop: a `scan` over each chunk of steps, for every seed."""

import math
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import islice
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hcrl.training.devices import cpu_options
from hcrl.training.feed import Feed, Pair, step_keys
from hcrl.training.monitor import Monitor
from hcrl.training.placement import place
from hcrl.training.stopping import ROUND, TEST_BATCHES, TEST_EVERY, Decay, Stopping
from hcrl.training.trainer import Metrics, PyTree, State, Trainer, minimise

__all__ = ["Loop", "Metrics", "PyTree", "Result", "State", "Trainer", "minimise", "train"]

HEALTHY = -1
# Seeds wait for each other, and the host for the devices, about so often.
_SECONDS_APART = 0.3
_COMPILERS = ThreadPoolExecutor(2)


class Result(NamedTuple):
    """Host arrays with a leading seed axis.

    Attributes:
        history: each metric at each step, NaN from where a seed diverged. Once a seed has stopped,
            each stays at its mean over the last twentieth of its steps.
        diverged: the step at which each seed diverged, or -1. Its state is the last finite one.
    """

    state: PyTree
    history: dict[str, np.ndarray]
    diverged: np.ndarray


class Compiling(NamedTuple):
    """A program that is compiled in the background, and the shapes of its results."""

    program: Future[jax.stages.Compiled]
    results: PyTree


# By function and shapes. They hold no data, so loops with one trainer and settings can share them.
Programs = dict[Hashable, Compiling]


class Loop:
    """One training run. `train` documents the arguments."""

    def __init__(
        self,
        build: Callable[..., Trainer],
        data: PyTree,
        seeds: Sequence[int],
        *,
        steps: int | Stopping,
        batch_size: int,
        seed_data: PyTree = None,
        given: PyTree = None,
        init_rows: int | None = None,
        stream: int = 0,
        split_batch: bool = False,
        compiler_options: dict[str, PyTree] | None = None,
        programs: Programs | None = None,
    ) -> None:
        self._build, self.stopping = build, steps if isinstance(steps, Stopping) else None
        self.steps = steps.longest.end if isinstance(steps, Stopping) else steps
        self.placement = place(len(seeds), batch_size, split_batch=split_batch)
        self.feed = Feed(data, seed_data, batch_size, self.placement, holds_out=bool(self.stopping))
        longest = min(20 if jax.default_backend() == "cpu" else 100, self.feed.longest_chunk)
        whole = TEST_EVERY if self.stopping else self.steps
        self.chunk = max(n for n in range(1, int(longest) + 1) if whole % n == 0)
        roots = _roots()(np.asarray(seeds, np.uint32), np.int32(stream))
        init_keys, self._keys = np.asarray(roots).swapaxes(0, 1)
        self._given = self.placement.per_seed(given)
        self._first = self.placement.per_seed(init_keys), self.feed.first(init_rows or batch_size)
        # The held-out loss [seed, test]. It decides where each seed stops.
        tests = self.steps // TEST_EVERY * bool(self.stopping)
        self._tests = np.zeros((len(seeds), tests), "f4")
        self._ends, self._options = np.full(len(seeds), self.steps), compiler_options
        self._programs = {} if programs is None else programs

    def _trainer(self, given: PyTree, decay: Decay | None) -> Trainer:
        return self._build(given, decay) if self.stopping else self._build(given)

    def _start(self, _: None, own: PyTree, __: None) -> tuple[PyTree, jax.Array]:
        given, (key, batch) = own
        state = self._trainer(given, self.stopping and self.stopping.longest).init(key, batch)
        # Strip weak types, which a step would change and so compile twice.
        return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), state), jnp.int32(HEALTHY)

    def _advance(self, carry: PyTree, own: PyTree, shared: PyTree) -> tuple[PyTree, Metrics]:
        before, diverged = carry
        given, key, own_rows, decay = own
        numbers, shared_rows, extent = shared
        trainer = self._trainer(given, decay)

        def draw(number: jax.Array) -> tuple[jax.Array, jax.Array]:
            spares = decay and (number >= 0) & (number < decay.start)
            return self.feed.draw(extent, key, number, spares), step_keys(key, number)[1]

        def step(state: PyTree, drawn: PyTree) -> tuple[PyTree, Metrics]:
            offset, number, (index, step_key) = drawn
            batch = self.feed.batch((own_rows, shared_rows), index, offset)
            after, metrics = trainer.step(state, batch, step_key)
            if decay:  # A test is a step that is thrown away, and so needs no program of its own.
                counts = (number >= 0) & (number < decay.end)
                after = _either(counts, after, state)
            return after, metrics

        # Drawing costs far less for all steps at once.
        steps = jnp.arange(len(numbers)), numbers, jax.vmap(draw)(numbers)
        after, metrics = jax.lax.scan(step, before, steps)
        learnt = jax.tree.map(lambda values: values[:-1], metrics) if decay else metrics
        finite = jnp.array([jnp.isfinite(x).all() for x in jax.tree.leaves((after, learnt))]).all()
        finite |= numbers[0] >= decay.end if decay else False
        diverged = jnp.where((diverged == HEALTHY) & ~finite, numbers[0], diverged)
        metrics = jax.tree.map(lambda x: jnp.where(diverged == HEALTHY, x, jnp.nan), metrics)
        return (_either(diverged == HEALTHY, after, before), diverged), metrics

    def _compiling(
        self, function: Callable[..., PyTree], arguments: PyTree, options: PyTree, in_turn: bool
    ) -> Compiling:
        leaves, structure = jax.tree.flatten(self.placement.as_traced(arguments))
        key = function.__name__, structure, *((leaf.shape, leaf.dtype) for leaf in leaves)
        if key not in self._programs:
            traced = self.placement.trace(function, *arguments, in_turn=in_turn)
            program = _COMPILERS.submit(traced.lower().compile, options)
            self._programs[key] = Compiling(program, traced.out_info)
        return self._programs[key]

    def start(self) -> Compiling:
        """The program behind `init`."""
        # Seeds start one at a time: on a CPU, batched LAPACK calls wait on the thread pool that
        # runs them, so several at once can deadlock. It also bounds the memory of a large start.
        arguments = None, (self._given, self._first), None
        return self._compiling(self._start, arguments, cpu_options("once"), True)

    def advance(self) -> Compiling:
        """The program of a chunk of steps."""
        arguments = self.start().results, *next(self.inputs())
        return self._compiling(self._advance, arguments, self._options, False)

    def traced(self) -> jax.stages.Traced:
        """That program, to inspect."""
        return self.placement.trace(self._advance, self.start().results, *next(self.inputs()))

    def blank_state(self) -> PyTree:
        """Zeros in the shapes of the result's state."""
        seeds, skipped = len(self._keys), int(self.placement.is_batched)
        state, _ = self.start().results
        return jax.tree.map(lambda x: np.zeros((seeds, *x.shape[skipped:]), x.dtype), state)

    def init(self) -> PyTree:
        """The carry before the first step: each seed's state, and where it diverged."""
        with self.placement.running(self.start().program.result(), in_turn=True) as start:
            state, [diverged] = start(None, [((self._given, self._first), None)], False)
        return state, diverged

    def _decay(self, done: int) -> Decay | None:
        """With leaves [seed], as far as the tests of `done` steps tell."""
        if not self.stopping:
            return None
        each = [self.stopping.decay(own[: done // TEST_EVERY]) for own in self._tests]
        return Decay(*np.array(each, "i4").T)

    def inputs(self, start: int = 0) -> Iterator[Pair]:
        """The arguments of a chunk after the carry, for each from step `start` on."""
        keys, decay = self.placement.per_seed(self._keys), None
        extent = self.placement.shared(self.feed.extent)
        numbers = np.arange(start, self.steps, dtype="i4").reshape(-1, self.chunk)
        if self.stopping:
            numbers = np.hstack([numbers, -1 - numbers[:, :1] // TEST_EVERY % TEST_BATCHES])
        for chunk, (own, shared) in zip(
            numbers, self.feed.chunks(self._keys, numbers), strict=True
        ):
            if (chunk[0] == start or chunk[0] % ROUND == 0) and (now := self._decay(chunk[0])):
                self._ends, decay = now.end, self.placement.per_seed(now)
            if chunk[0] >= self._ends.max():
                return
            yield (self._given, keys, own, decay), (chunk, shared, extent)

    def run(self, monitor: Monitor, upgrade: Callable[[PyTree], PyTree] | None = None) -> Result:
        """Train to the last step, from the monitor's checkpoint if it has one.

        `upgrade` migrates the state that a checkpoint holds.
        """
        compiling = self.advance()
        names = compiling.results[1]
        fetch, carry = self.placement.fetch, self.init()
        history = {name: np.full((len(self._keys), self.steps), np.nan, "f4") for name in names}

        def snapshot() -> PyTree:
            return fetch(carry), history, self._tests

        with monitor.watch(self.steps, snapshot) as (done, resumed, report):
            if resumed is not None:
                (state, diverged), history, self._tests = jax.tree.map(np.array, resumed)
                carry = self.placement.per_seed((upgrade(state) if upgrade else state, diverged))
            if done % self.chunk:  # A checkpoint from other hardware may lie between two chunks.
                self.chunk = math.gcd(self.chunk, done)
                compiling = self.advance()
            inputs, most = self.inputs(done), 1
            with self.placement.running(compiling.program.result()) as advance:
                # A round's tests decide what comes after it.
                while chunks := list(
                    islice(inputs, min(most, -(-(ROUND - done % ROUND) // self.chunk)))
                ):
                    began = time.monotonic()
                    carry, results = advance(carry, chunks, done >= self._ends)
                    for number, metrics in enumerate(fetch(results), 1):
                        if self.stopping:
                            self._tests[:, done // TEST_EVERY] = metrics["loss"][:, -1]
                            metrics = {name: values[:, :-1] for name, values in metrics.items()}
                        for name, values in metrics.items():
                            history[name][:, done : done + self.chunk] = values
                        done += self.chunk
                        is_last = number == len(chunks)
                        report(done, metrics, snapshot if is_last else None, int(self._ends.max()))
                    seconds = min(_SECONDS_APART, monitor.seconds) * (not self.feed.streamed)
                    most = max(int(seconds * len(chunks) / (time.monotonic() - began + 1e-6)), 1)
        state, diverged = fetch(carry)
        if decay := self._decay(done):
            self._ends = decay.end
        history = {name: _held(values[:, :done], self._ends) for name, values in history.items()}
        return Result(state, history, _with_runaways(diverged, history["loss"]))


def _either(is_first: jax.Array, first: PyTree, second: PyTree) -> PyTree:
    """A branch compiles and runs faster than a `where` on each leaf."""
    alike = jax.tree.map(lambda a, b: jnp.asarray(a, jnp.result_type(b)), first, second)
    return jax.lax.cond(is_first, lambda: alike, lambda: second)


def _held(values: np.ndarray, ends: np.ndarray) -> np.ndarray:
    for own, end in zip(values, ends, strict=True):
        own[end:] = own[end - max(end // 20, 1) : end].mean()
    return values


@cache
def _roots() -> Callable[..., jax.Array]:
    """Each seed's two keys, for its start and for its steps."""

    def of_seed(seed: jax.Array, stream: jax.Array) -> jax.Array:
        return step_keys(jax.random.PRNGKey(seed), stream)

    return jax.jit(jax.vmap(of_seed, (0, None)), compiler_options=cpu_options("once"))


def _with_runaways(diverged: np.ndarray, loss: np.ndarray) -> np.ndarray:
    """Count as diverged, too, a seed whose loss stayed finite but ended far above its start."""
    above = loss > loss[:, :1] + 10 * (1 + np.abs(loss[:, :1]))
    runaway = above[:, -20:].all(1) & (diverged == HEALTHY)
    return np.where(runaway, above.argmax(1), diverged)


def train(
    build: Callable[..., Trainer],
    data: PyTree,
    seeds: Sequence[int],
    *,
    monitor: Monitor | None = None,
    **options: PyTree,
) -> Result:
    """Train once per seed. A seed's result does not depend on the others, up to rounding.

    Args:
        build: makes a seed's trainer from its slice of `given`, which is traced.
        data: leaves [rows, ...] that all seeds share.
        steps, batch_size: rows are drawn with replacement. If `steps` is a `Stopping`, each seed
            stops by its held-out loss, and `build` also gets a `Decay` to give to `adamw`.
        seed_data: leaves [seeds, rows, ...]. With it, a batch is (shared rows, own rows).
        given: leaves [seeds, ...], such as frozen weights or hyperparameters.
        init_rows: the size of the batch that `init` gets, if not `batch_size`.
        stream: makes the random numbers differ between two uses of one seed.
        split_batch: spread a lone seed's batch over the devices; it pays for large models.
        compiler_options: XLA's, for the steps.
        programs: where it finds and leaves those that it compiles.
    """
    return Loop(build, data, seeds, **options).run(monitor or Monitor())
