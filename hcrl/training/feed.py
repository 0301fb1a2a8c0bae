"""Batches for the loop. A seed's rows depend on its key and the step number alone.

Data that fits is put on the devices once. Larger data, such as a memory-mapped file, stays on the
host, where a thread gathers the next chunk's rows while the devices work on this one's.

A step's number is negative if it only tests: -1 for the first held-out batch, and so on.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hcrl.training.devices import room_for_data
from hcrl.training.placement import Placement
from hcrl.training.stopping import TEST_BATCHES
from hcrl.training.trainer import PyTree

Pair = tuple[PyTree, PyTree]
_STREAMED_CHUNK_BYTES = 2**27
# Small data is padded to a power of two of rows, so that files of other lengths share programs.
_LEAST_ROWS, _MOST_PADDED_BYTES = 2**14, 2**25
# Rows are held out in so many stretches, since neighbours are alike, and make up at most a tenth.
_STRETCHES, _ROWS_A_HELD_ONE = 10, 10


class Extent(NamedTuple):
    """The rows, of which the first `held` in each `stride` are held out."""

    rows: Any
    stride: Any
    held: Any


def _bytes(tree: PyTree) -> int:
    return sum(leaf.nbytes for leaf in jax.tree.leaves(tree))


def step_keys(key: jax.Array, number: jax.Array) -> jax.Array:
    """The two keys of a step: one picks its rows, and one is the trainer's."""
    return jax.random.split(jax.random.fold_in(key, number))


class Feed:
    """Serves rows of `data` [rows, ...] and of `seed_data` [seeds, rows, ...]."""

    def __init__(
        self,
        data: PyTree,
        seed_data: PyTree,
        batch_size: int,
        placement: Placement,
        *,
        holds_out: bool = False,
    ) -> None:
        self.data, self.seed_data = data, seed_data
        self.batch_size, self.placement = batch_size, placement
        shared, own = jax.tree.leaves(data), jax.tree.leaves(seed_data)
        self.rows = shared[0].shape[0] if shared else own[0].shape[1]
        self.streamed = _bytes((data, seed_data)) > room_for_data()
        held = min(self.rows // _ROWS_A_HELD_ONE, TEST_BATCHES * batch_size)
        extent = self.rows, self.rows // _STRETCHES, max(held // _STRETCHES, 1)
        self.extent, self._holds_out = Extent(*np.array(extent, "i4")), holds_out

    @property
    def longest_chunk(self) -> float:
        """The most steps whose rows may be sent at once."""
        row = _bytes(self.data) * self.placement.padded + _bytes(self.seed_data)
        steps = _STREAMED_CHUNK_BYTES * self.rows // (row * self.batch_size)
        return max(1, steps) if self.streamed else np.inf

    @cached_property
    def _resident(self) -> Pair:
        own, shared = self.seed_data, self.data
        rows = max(1 << (self.rows - 1).bit_length(), _LEAST_ROWS)
        if _bytes((own, shared)) * rows <= _MOST_PADDED_BYTES * self.rows:
            index = np.arange(rows).clip(max=self.rows - 1)
            own = jax.tree.map(lambda leaf: np.asarray(leaf)[:, index], own)
            shared = jax.tree.map(lambda leaf: np.asarray(leaf)[index], shared)
        return self.placement.per_seed(own), self.placement.shared(shared)

    def _join(self, shared: PyTree, own: PyTree) -> PyTree:
        return shared if self.seed_data is None else (shared, own)

    def _index(self, extent: Extent, key: jax.Array, number: jax.Array) -> jax.Array:
        drawn = jax.random.randint(step_keys(key, number)[0], (self.batch_size,), 0, extent.rows)
        if not self._holds_out:
            return drawn
        place = (-1 - number) * self.batch_size + jnp.arange(self.batch_size)
        held = place % _STRETCHES * extent.stride + place // _STRETCHES % extent.held
        return jnp.where(number < 0, held, drawn)

    def _spared(self, extent: Extent, index: jax.Array) -> jax.Array:
        """Places in a batch. That of a held-out row is taken by the nearest other one before it."""
        is_free = (index % extent.stride >= extent.held) | (index >= _STRETCHES * extent.stride)
        return jax.lax.cummax(jnp.where(is_free, jnp.arange(len(index)), is_free.argmax()))

    def _gather(self, index: np.ndarray) -> PyTree:
        seed = np.arange(len(index)).reshape(-1, *[1] * (index.ndim - 1))
        return self._join(
            jax.tree.map(lambda leaf: np.asarray(leaf[index]), self.data),
            jax.tree.map(lambda leaf: np.asarray(leaf[seed, index]), self.seed_data),
        )

    def first(self, rows: int) -> PyTree:
        """Up to `rows` evenly spaced rows for each seed, to initialise from."""
        index = np.linspace(0, self.rows - 1, min(rows, self.rows)).round().astype(int)
        return self.placement.per_seed(self._gather(np.tile(index, (self.placement.seeds, 1))))

    def chunks(self, keys: np.ndarray, numbers: np.ndarray) -> Iterator[Pair]:
        """For each chunk of steps, what `batch` draws from: the seeds' own part, and the shared."""
        if not self.streamed:
            yield from (self._resident for _ in numbers)
            return
        indices = jax.jit(
            jax.vmap(jax.vmap(partial(self._index, self.extent), (None, 0)), (0, None))
        )

        def fetch(chunk: np.ndarray) -> Pair:
            return self.placement.per_seed(self._gather(np.asarray(indices(keys, chunk)))), None

        with ThreadPoolExecutor(1) as pool:
            pending = [pool.submit(fetch, chunk) for chunk in numbers[:1]]
            for chunk in numbers[1:]:
                ready = pending.pop().result()
                pending.append(pool.submit(fetch, chunk))
                yield ready
            yield from (last.result() for last in pending)

    def draw(self, extent: Extent, key: jax.Array, number: jax.Array, spares: PyTree) -> jax.Array:
        """Under `jit`, where one seed's batch for the step `number` lies in its source.

        If it `spares` them, it has no held-out rows.
        """
        index, places = self._index(extent, key, number), jnp.arange(self.batch_size)
        if self._holds_out:
            places = jnp.where(spares, self._spared(extent, index), places)
        return places if self.streamed else index[places]

    def batch(self, source: Pair, drawn: jax.Array, offset: jax.Array) -> PyTree:
        """Under `jit`, the rows that were `drawn` for the step at `offset` in its chunk."""
        own, shared = source
        if self.streamed:
            return self.placement.batch(jax.tree.map(lambda leaf: leaf[offset][drawn], own))
        return self.placement.batch(jax.tree.map(lambda x: x[drawn], self._join(shared, own)))
