"""The training loop: `scan` over steps, `vmap` over seeds, shards over devices."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap

from hcrl.training.devices import Placement
from hcrl.training.feed import Feed, Pair, step_keys
from hcrl.training.monitor import Monitor
from hcrl.training.trainer import Metrics, PyTree, State, Trainer, minimise

__all__ = ["Loop", "Metrics", "PyTree", "Result", "State", "Trainer", "minimise", "train"]

HEALTHY = -1


class Result(NamedTuple):
    """Host arrays with a leading seed axis.

    Attributes:
        history: each metric at each step, NaN from where a seed diverged.
        diverged: the step at which each seed diverged, or -1. Its state is the last finite one.
    """

    state: PyTree
    history: dict[str, np.ndarray]
    diverged: np.ndarray


class Loop:
    """The compiled parts of one training run. `train` documents the arguments."""

    def __init__(
        self,
        build: Callable[[PyTree], Trainer],
        data: PyTree,
        seeds: Sequence[int],
        *,
        steps: int,
        batch_size: int,
        seed_data: PyTree = None,
        given: PyTree = None,
        init_rows: int | None = None,
        stream: int = 0,
        split_batch: bool = False,
        compiler_options: dict[str, str] | None = None,
    ) -> None:
        self.steps, self._build = steps, build
        self.placement = Placement(len(seeds), batch_size, split_batch=split_batch)
        self.feed = Feed(data, seed_data, batch_size, self.placement)
        longest = min(20 if jax.default_backend() == "cpu" else 100, self.feed.longest_chunk)
        self.chunk = max(n for n in range(1, int(longest) + 1) if steps % n == 0)
        roots = jax.vmap(lambda seed: step_keys(jax.random.PRNGKey(seed), jnp.array(stream)))
        init_keys, self._keys = np.asarray(roots(np.asarray(seeds, np.uint32))).swapaxes(0, 1)
        self._given = self.placement.per_seed(given)
        self._first = self.placement.per_seed(init_keys), self.feed.first(init_rows or batch_size)
        # Seeds start one at a time: on a CPU, batched LAPACK calls wait on the thread pool that
        # runs them, so several at once can deadlock. It also bounds the memory of a large start.
        self._init = self.placement.over_seeds(sequential_vmap(self._start))
        self.advance = self.placement.over_seeds(self._advance, compiler_options=compiler_options)

    def _start(self, _: None, own: PyTree, __: None) -> tuple[PyTree, jax.Array]:
        given, (key, batch) = own
        state = self._build(given).init(key, batch)
        # Strip weak types, which a step would change and so compile twice.
        return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), state), jnp.int32(HEALTHY)

    def _advance(self, carry: PyTree, own: PyTree, shared: PyTree) -> tuple[PyTree, Metrics]:
        before, diverged = carry
        given, key, own_rows = own
        start, offsets, shared_rows = shared
        trainer = self._build(given)

        def step(state: PyTree, offset: jax.Array) -> tuple[PyTree, Metrics]:
            batch = self.feed.batch((own_rows, shared_rows), key, start, offset)
            return trainer.step(state, batch, step_keys(key, start + offset)[1])

        after, metrics = jax.lax.scan(step, before, offsets)
        finite = jnp.array([jnp.isfinite(x).all() for x in jax.tree.leaves((after, metrics))]).all()
        diverged = jnp.where((diverged == HEALTHY) & ~finite, start, diverged)
        keep = partial(jnp.where, diverged == HEALTHY)
        metrics = jax.tree.map(lambda values: keep(values, jnp.nan), metrics)
        return (jax.tree.map(keep, after, before), diverged), metrics

    def init(self) -> PyTree:
        """The carry before the first step: each seed's state, and where it diverged."""
        return self._init(None, (self._given, self._first), None)

    def inputs(self, start: int = 0) -> Iterator[Pair]:
        """The arguments of `advance` after the carry, for each chunk from step `start` on."""
        # A checkpoint from other hardware may lie between two of this one's chunks.
        length = math.gcd(self.chunk, start)
        keys, starts = self.placement.per_seed(self._keys), range(start, self.steps, length)
        chunks = self.feed.chunks(self._keys, starts, length)
        offsets = np.arange(length, dtype="i4")
        for first, (own, shared) in zip(starts, chunks, strict=True):
            yield (self._given, keys, own), (np.int32(first), offsets, shared)

    def run(self, monitor: Monitor) -> Result:
        """Train to the last step, from the monitor's checkpoint if it has one."""
        fetch, carry = self.placement.fetch, self.init()
        names = self.advance.trace(carry, *next(self.inputs())).out_info[1]
        history = {
            name: np.full((self.placement.seeds, self.steps), np.nan, "f4") for name in names
        }

        def snapshot() -> PyTree:
            return fetch(carry), history

        with monitor.watch(self.steps, snapshot) as (done, resumed, report):
            if resumed is not None:
                carry = self.placement.per_seed(resumed[0])
                history = jax.tree.map(np.array, resumed[1])
            for arguments in self.inputs(done):
                carry, metrics = self.advance(carry, *arguments)
                metrics = fetch(metrics)
                for name, values in metrics.items():
                    history[name][:, done : done + values.shape[1]] = values
                done += metrics["loss"].shape[1]
                report(done, metrics, snapshot)
        state, diverged = fetch(carry)
        return Result(state, history, _with_runaways(diverged, history["loss"]))


def _with_runaways(diverged: np.ndarray, loss: np.ndarray) -> np.ndarray:
    """Count as diverged, too, a seed whose loss stayed finite but ended far above its start."""
    above = loss > loss[:, :1] + 10 * (1 + np.abs(loss[:, :1]))
    runaway = above[:, -20:].all(1) & (diverged == HEALTHY)
    return np.where(runaway, above.argmax(1), diverged)


def train(
    build: Callable[[PyTree], Trainer],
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
        steps, batch_size: rows are drawn with replacement.
        seed_data: leaves [seeds, rows, ...]. With it, a batch is (shared rows, own rows).
        given: leaves [seeds, ...], such as frozen weights or hyperparameters.
        init_rows: the size of the batch that `init` gets, if not `batch_size`.
        stream: makes the random numbers differ between two uses of one seed.
        split_batch: spread a lone seed's batch over the devices; it pays for large models.
        compiler_options: XLA's, for the steps.
    """
    return Loop(build, data, seeds, **options).run(monitor or Monitor())
