"""The training loop: `scan` over steps, `vmap` over seeds, shards over devices."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap

from hcrl.training.devices import Placement, cpu_options
from hcrl.training.feed import Feed, Pair, step_keys
from hcrl.training.monitor import Monitor
from hcrl.training.stopping import TEST_BATCHES, TEST_EVERY, Decay, Stopping
from hcrl.training.trainer import Metrics, PyTree, State, Trainer, minimise

__all__ = ["Loop", "Metrics", "PyTree", "Result", "State", "Trainer", "minimise", "train"]

HEALTHY = -1


class Result(NamedTuple):
    """Host arrays with a leading seed axis.

    Attributes:
        history: each metric at each step, NaN from where a seed diverged. Once a seed has stopped,
            they are those of its last weights.
        diverged: the step at which each seed diverged, or -1. Its state is the last finite one.
    """

    state: PyTree
    history: dict[str, np.ndarray]
    diverged: np.ndarray


class Loop:
    """The compiled parts of one training run. `train` documents the arguments."""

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
    ) -> None:
        self._build, self.stopping = build, steps if isinstance(steps, Stopping) else None
        self.steps = steps.longest.end if isinstance(steps, Stopping) else steps
        self.placement = Placement(len(seeds), batch_size, split_batch=split_batch)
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
        # Seeds start one at a time: on a CPU, batched LAPACK calls wait on the thread pool that
        # runs them, so several at once can deadlock. It also bounds the memory of a large start.
        self._init = self.placement.over_seeds(
            sequential_vmap(self._start), compiler_options=cpu_options(runs_once=True)
        )
        self.advance = self.placement.over_seeds(self._advance, compiler_options=compiler_options)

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
        numbers, shared_rows = shared
        trainer = self._trainer(given, decay)

        def step(state: PyTree, offset: jax.Array) -> tuple[PyTree, Metrics]:
            number = numbers[offset]
            spares = decay and (number >= 0) & (number < decay.start)
            batch = self.feed.batch((own_rows, shared_rows), key, number, offset, spares)
            after, metrics = trainer.step(state, batch, step_keys(key, number)[1])
            if decay:  # A test is a step that is thrown away, and so needs no program of its own.
                counts = (number >= 0) & (number < decay.end)
                after = jax.tree.map(partial(jnp.where, counts), after, state)
            return after, metrics

        after, metrics = jax.lax.scan(step, before, jnp.arange(len(numbers)))
        learnt = jax.tree.map(lambda values: values[:-1], metrics) if decay else metrics
        finite = jnp.array([jnp.isfinite(x).all() for x in jax.tree.leaves((after, learnt))]).all()
        finite |= numbers[0] >= decay.end if decay else False
        diverged = jnp.where((diverged == HEALTHY) & ~finite, numbers[0], diverged)
        keep = partial(jnp.where, diverged == HEALTHY)
        metrics = jax.tree.map(lambda values: keep(values, jnp.nan), metrics)
        return (jax.tree.map(keep, after, before), diverged), metrics

    def init(self) -> PyTree:
        """The carry before the first step: each seed's state, and where it diverged."""
        return self._init(None, (self._given, self._first), None)

    def shapes(self) -> PyTree:
        """Those of `init`, which this does not compile."""
        return self._init.trace(None, (self._given, self._first), None).out_info

    def _decay(self, done: int) -> Decay | None:
        """With leaves [seed], as far as the tests of `done` steps tell."""
        if not self.stopping:
            return None
        each = [self.stopping.decay(own[: done // TEST_EVERY]) for own in self._tests]
        return Decay(*np.array(each, "i4").T)

    def inputs(self, start: int = 0) -> Iterator[Pair]:
        """The arguments of `advance` after the carry, for each chunk from step `start` on."""
        # A checkpoint from other hardware may lie between two of this one's chunks.
        length, keys = math.gcd(self.chunk, start), self.placement.per_seed(self._keys)
        numbers = np.arange(start, self.steps, dtype="i4").reshape(-1, length)
        if self.stopping:
            numbers = np.hstack([numbers, -1 - numbers[:, :1] // TEST_EVERY % TEST_BATCHES])
        for chunk, (own, shared) in zip(
            numbers, self.feed.chunks(self._keys, numbers), strict=True
        ):
            if (decay := self._decay(chunk[0])) and chunk[0] >= decay.end.max():
                return
            yield (self._given, keys, own, self.placement.per_seed(decay)), (chunk, shared)

    def run(self, monitor: Monitor) -> Result:
        """Train to the last step, from the monitor's checkpoint if it has one."""
        fetch, carry = self.placement.fetch, self.init()
        names = self.advance.trace(carry, *next(self.inputs())).out_info[1]
        history = {
            name: np.full((self.placement.seeds, self.steps), np.nan, "f4") for name in names
        }

        def snapshot() -> PyTree:
            return fetch(carry), history, self._tests

        with monitor.watch(self.steps, snapshot) as (done, resumed, report):
            if resumed is not None:
                carry = self.placement.per_seed(resumed[0])
                history, self._tests = jax.tree.map(np.array, resumed[1:])
            for arguments in self.inputs(done):
                carry, metrics = self.advance(carry, *arguments)
                metrics = fetch(metrics)
                if self.stopping:
                    self._tests[:, done // TEST_EVERY] = metrics["loss"][:, -1]
                    metrics = {name: values[:, :-1] for name, values in metrics.items()}
                for name, values in metrics.items():
                    history[name][:, done : done + values.shape[1]] = values
                done += metrics["loss"].shape[1]
                decay = self._decay(done)
                report(done, metrics, snapshot, int(decay.end.max()) if decay else self.steps)
        state, diverged = fetch(carry)
        history = {name: values[:, :done] for name, values in history.items()}
        return Result(state, history, _with_runaways(diverged, history["loss"]))


@cache
def _roots() -> Callable[..., jax.Array]:
    """Each seed's two keys, for its start and for its steps."""

    def of_seed(seed: jax.Array, stream: jax.Array) -> jax.Array:
        return step_keys(jax.random.PRNGKey(seed), stream)

    return jax.jit(jax.vmap(of_seed, (0, None)), compiler_options=cpu_options(runs_once=True))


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
        build: makes a seed's trainer from its slice of `given`, under `vmap`.
        data: leaves [rows, ...] that all seeds share.
        steps, batch_size: rows are drawn with replacement. If `steps` is a `Stopping`, each seed
            stops by its held-out loss, and `build` also gets a `Decay` to give to `adamw`.
        seed_data: leaves [seeds, rows, ...]. With it, a batch is (shared rows, own rows).
        given: leaves [seeds, ...], such as frozen weights or hyperparameters.
        init_rows: the size of the batch that `init` gets, if not `batch_size`.
        stream: makes the random numbers differ between two uses of one seed.
        split_batch: spread a lone seed's batch over the devices; it pays for large models.
        compiler_options: XLA's, for the steps.
    """
    return Loop(build, data, seeds, **options).run(monitor or Monitor())
