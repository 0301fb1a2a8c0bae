"""Where the seeds of a training run live: on the threads of a CPU, or across devices.

Both ways map `function(state, own, shared)` over the seeds of its first two arguments. It returns a
pair, and may overwrite `state`. A program holds `in_program` of the `padded` seeds, and so many
threads or devices work `at_once`.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jax.custom_batching import sequential_vmap
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

from hcrl.training.devices import cores, exact_jit, is_one_cpu
from hcrl.training.trainer import PyTree

_AXIS = "devices"
# Takes a state, `own` and `shared` for each of several calls, and which seeds have finished. Gives
# the last state, and the second result of each call.
Call = Callable[[PyTree, Sequence[PyTree], Any], tuple[PyTree, list[PyTree]]]


def place(seeds: int, batch_size: int, *, split_batch: bool) -> "Threads | Shards":
    return Threads(seeds) if is_one_cpu() else Shards(seeds, batch_size, split_batch=split_batch)


@dataclass(frozen=True)
class _Each:
    """A tree for each seed. To JAX it is one leaf."""

    trees: list[PyTree]


def _of_seed(tree: PyTree, index: int) -> PyTree:
    return jax.tree.map(lambda each: each.trees[index] if isinstance(each, _Each) else each, tree)


def _chained(
    program: Callable[..., PyTree], state: PyTree, calls: Sequence[PyTree]
) -> tuple[PyTree, list[PyTree]]:
    results = []
    for own, shared in calls:
        state, result = program(state, own, shared)
        results.append(result)
    return jax.block_until_ready((state, results))


class Threads:
    """One seed's program, which threads run side by side.

    A CPU compiles and runs that faster than a batch of seeds, and a finished seed costs nothing.
    """

    is_batched, in_program = False, 1

    def __init__(self, seeds: int) -> None:
        self.seeds = self.padded = seeds
        # More threads than cores, so that any number of seeds share them evenly.
        self.at_once = min(seeds, 4 * cores())

    def per_seed(self, tree: PyTree) -> PyTree:
        """Hand out leaves [seeds, ...]."""
        host = jax.device_get(tree)
        return _Each(jax.device_put([jax.tree.map(itemgetter(i), host) for i in range(self.seeds)]))

    def shared(self, tree: PyTree) -> PyTree:
        return jax.device_put(tree)

    def fetch(self, tree: PyTree) -> PyTree:
        """The inverse of `per_seed`."""
        each = [_of_seed(tree, index) for index in range(self.seeds)]
        return jax.tree.map(lambda *leaves: np.stack(list(map(np.asarray, leaves))), *each)

    def batch(self, batch: PyTree) -> PyTree:
        return batch

    def as_traced(self, arguments: PyTree) -> PyTree:
        """What the program itself takes."""
        return _of_seed(arguments, 0)

    def trace(
        self, function: Callable[..., PyTree], *arguments: PyTree, in_turn: bool = False
    ) -> jax.stages.Traced:
        return exact_jit(function, donate_argnums=0).trace(*self.as_traced(arguments))

    @contextmanager
    def running(self, program: jax.stages.Compiled, *, in_turn: bool = False) -> Iterator[Call]:
        """A finished seed keeps its state, and its last results are given again."""
        last: dict[int, PyTree] = {}

        def awaited(*arguments: PyTree) -> PyTree:
            """Calls that a CPU queues behind unfinished ones leave its cores idle."""
            return jax.block_until_ready(program(*arguments))

        def call(state: PyTree, calls: Sequence[PyTree], is_finished: Any) -> PyTree:
            def one(index: int) -> None:
                last[index] = _chained(awaited, *_of_seed((state, calls), index))

            seeds = range(self.seeds)
            due = [i for i in seeds if i not in last or not is_finished[i]]
            list((map if in_turn or len(due) == 1 else pool.map)(one, due))
            states, results = zip(*map(last.__getitem__, seeds), strict=True)
            each = [[own[min(i, len(own) - 1)] for own in results] for i in range(len(calls))]
            return _Each(list(states)), list(map(_Each, each))

        with ThreadPoolExecutor(self.at_once) as pool:
            yield call


class Shards:
    """A batch of seeds, split between this host's devices. A lone seed may split its own batch.

    Seeds are padded, with copies of the last, to a multiple of the devices in use.
    """

    is_batched = True

    def __init__(self, seeds: int, batch_size: int, *, split_batch: bool) -> None:
        devices = jax.local_devices()
        self.seeds = seeds
        self._by_batch = split_batch and seeds == 1 and batch_size % len(devices) == 0
        each = -(-seeds // len(devices))
        used = len(devices) if self._by_batch else -(-seeds // each)
        self.padded = self.in_program = 1 if self._by_batch else each * used
        self.at_once, self.mesh = used, Mesh(np.array(devices[:used]), (_AXIS,))
        self._sharding = NamedSharding(self.mesh, P() if self._by_batch else P(_AXIS))

    def per_seed(self, tree: PyTree) -> PyTree:
        """Put leaves [seeds, ...] on the devices."""
        index = np.minimum(np.arange(self.padded), self.seeds - 1)
        padded = tree if self.padded == self.seeds else jax.tree.map(lambda x: x[index], tree)
        return jax.device_put(padded, self._sharding)

    def shared(self, tree: PyTree) -> PyTree:
        """Put a copy on each device."""
        return jax.device_put(tree, NamedSharding(self.mesh, P()))

    def fetch(self, tree: PyTree) -> PyTree:
        """Copy leaves [padded seeds, ...] to the host, without the padding."""
        return jax.tree.map(lambda x: np.array(x[: self.seeds]), jax.device_get(tree))

    def batch(self, batch: PyTree) -> PyTree:
        """Under `jit`, split a lone seed's batch between the devices."""
        if not self._by_batch:
            return batch
        return jax.lax.with_sharding_constraint(batch, NamedSharding(self.mesh, P(_AXIS)))

    def as_traced(self, arguments: PyTree) -> PyTree:
        return arguments

    def trace(
        self, function: Callable[..., PyTree], *arguments: PyTree, in_turn: bool = False
    ) -> jax.stages.Traced:
        """With `in_turn`, a device takes its seeds one after another."""
        mapped = jax.vmap(sequential_vmap(function) if in_turn else function, in_axes=(0, 0, None))
        if self.mesh.size > 1 and not self._by_batch:
            specs: Any = P(_AXIS), P(_AXIS), P()
            mapped = jax.shard_map(
                mapped, mesh=self.mesh, in_specs=specs, out_specs=P(_AXIS), check_vma=False
            )
        return exact_jit(mapped, donate_argnums=0, out_shardings=self._sharding).trace(*arguments)

    @contextmanager
    def running(self, program: jax.stages.Compiled, *, in_turn: bool = False) -> Iterator[Call]:
        yield lambda state, calls, _: _chained(program, state, calls)


Placement = Threads | Shards
