"""Programs whose traces are kept on disk, so that a later command need not trace them again.

JAX finds a compiled program by its trace, and tracing a model takes longer than answering a short
question. An entry is the StableHLO of `jax.export`, with its results' structure as JSON. Its key
covers all that the trace depends on. Where that cannot be known, as with a user's code, nothing is
kept.
"""

import hashlib
import json
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from threading import Lock
from types import FunctionType, MethodType
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from hcrl.core import plugins
from hcrl.core.errors import InputError
from hcrl.core.source import TRACES, source_digest
from hcrl.core.storage import as_path, write_bytes
from hcrl.training.devices import exact_jit

PyTree = Any


class _Unknown(Exception):
    """A value that cannot be fingerprinted in full, or a structure that JSON cannot hold."""


class Program:
    """Like `exact_jit`, for positional arguments. What is static is bound with `partial`."""

    def __init__(self, function: Callable[..., PyTree], **options: Any) -> None:
        self._function, self._options = function, options
        self._plain = exact_jit(function, **options)
        self._by_shapes: dict[object, Callable[..., PyTree]] = {}
        self._lock = Lock()

    def __call__(self, *arguments: PyTree) -> PyTree:
        if not (folder := os.environ.get(TRACES)):
            return self._plain(*arguments)
        leaves, structure = jax.tree.flatten(arguments)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return self._plain(*arguments)
        shapes = structure, *map(jax.typeof, leaves)
        with self._lock:
            if shapes not in self._by_shapes:
                try:
                    self._by_shapes[shapes] = self._kept(Path(folder), arguments)
                except _Unknown:
                    self._by_shapes[shapes] = self._plain
        return self._by_shapes[shapes](*arguments)

    def _kept(self, folder: Path, arguments: PyTree) -> Callable[..., PyTree]:
        path = folder / f"trace-{_key(self._function, arguments)}-cache"
        try:
            entry = zlib.decompress(path.read_bytes())
        except (OSError, zlib.error):
            entry = _traced(exact_jit(self._function), arguments)
            with suppress(InputError):
                write_bytes(as_path(path), zlib.compress(entry, 1))
        return _loaded(entry, arguments, self._options)


def _key(function: Callable[..., PyTree], arguments: PyTree) -> str:
    if plugins.IMPORTED or not (source := source_digest()):
        raise _Unknown
    shapes = jax.tree.map(lambda leaf: repr(jax.typeof(leaf)), arguments)
    setting = source, jax.local_devices()[0].device_kind, repr(sorted(jax.config.values.items()))
    total = hashlib.sha256()
    try:
        for part in _parts((function, shapes, setting)):
            total.update(b"%d:%b" % (len(part), part))
    except RecursionError:
        raise _Unknown from None
    return total.hexdigest()


def _parts(value: Any) -> Iterator[bytes]:
    yield _name(type(value)).encode()
    if type(value) is np.ndarray or isinstance(value, np.generic | jax.Array):
        if not isinstance(value.dtype, np.dtype) or value.dtype.hasobject:
            raise _Unknown
        yield repr((value.dtype, value.shape, getattr(value, "weak_type", None))).encode()
        yield np.asarray(value).tobytes()
    elif type(value) in (str, bytes, bool, int, float, type(None)):
        yield repr(value).encode()
    else:
        yield b"%d" % len(contents := _contents(value))
        for each in contents:
            yield from _parts(each)


def _contents(value: Any) -> list[Any]:
    """hcrl's own code goes by its name, since `source_digest` has its text."""
    if type(value) in (dict, ConfigDict):
        return list(value.items())
    if type(value) in (tuple, list) or (_is_own(type(value)) and isinstance(value, tuple)):
        return list(value)
    if type(value) in (set, frozenset):
        return sorted(value, key=repr)
    if type(value) is partial:
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, FunctionType) and _is_package(value.__globals__.get("__name__", "")):
        code, cells = value.__code__, [cell.cell_contents for cell in value.__closure__ or ()]
        place = value.__globals__["__name__"], code.co_qualname, list(code.co_positions())[:3]
        return [repr(place), value.__defaults__, value.__kwdefaults__, cells]
    if isinstance(value, type) and (_is_own(value) or value.__module__ == "builtins"):
        return [_name(value)]
    if is_dataclass(value) and _is_own(type(value)):
        return [getattr(value, each.name) for each in fields(value)]
    raise _Unknown


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _is_package(module: str) -> bool:
    return module.partition(".")[0] == "hcrl"


def _is_own(kind: type) -> bool:
    """Whether a module of hcrl has the class under its name."""
    module = sys.modules.get(kind.__module__)
    return _is_package(kind.__module__) and getattr(module, kind.__qualname__, None) is kind


def _traced(function: Callable[..., PyTree], arguments: PyTree) -> bytes:
    """A line of JSON, and then the module."""
    leaves, structure = jax.tree.flatten(arguments)
    outline = []

    def flat(*leaves: jax.Array) -> list[jax.Array]:
        results, layout = jax.tree.flatten(function(*jax.tree.unflatten(structure, leaves)))
        outline.append(_outline(jax.tree.unflatten(layout, range(len(results)))))
        return results

    try:
        exported = jax.export.export(jax.jit(flat))(*leaves)
    except (NotImplementedError, ValueError):  # It has a call that JAX does not export.
        raise _Unknown from None
    if not all(isinstance(each.dtype, np.dtype) for each in exported.out_avals):
        raise _Unknown
    header = {
        "outline": outline[0],
        "results": [(each.shape, each.dtype.name) for each in exported.out_avals],
        "used": exported.module_kept_var_idx,
    }
    return json.dumps(header).encode() + b"\n" + exported.mlir_module_serialized


def _loaded(entry: bytes, arguments: PyTree, options: dict[str, Any]) -> Callable[..., PyTree]:
    """The stored module takes the place of that of a blank function with the same signature."""
    line, _, module = entry.partition(b"\n")
    header = json.loads(line)
    blank = jax.jit(lambda *_: [jax.lax.full(each[0], 0, each[1]) for each in header["results"]])
    exported = replace(
        jax.export.export(blank)(*jax.tree.leaves(arguments)),
        mlir_module_serialized=module,
        module_kept_var_idx=tuple(header["used"]),
    )

    def kept(*arguments: PyTree) -> PyTree:
        return _filled(header["outline"], exported.call(*jax.tree.leaves(arguments)))

    return jax.jit(kept, **options)


def _outline(tree: PyTree) -> Any:
    """A leaf is its number, and a container is its class and its items."""
    if tree is None or isinstance(tree, int):
        return tree
    if type(tree) is dict and all(type(key) is str for key in tree):
        return {key: _outline(each) for key, each in tree.items()}
    if type(tree) in (tuple, list) or (isinstance(tree, tuple) and _is_own(type(tree))):
        return [_name(type(tree)), *map(_outline, tree)]
    raise _Unknown


def _filled(outline: Any, leaves: list[jax.Array]) -> PyTree:
    if isinstance(outline, dict):
        return {key: _filled(each, leaves) for key, each in outline.items()}
    if not isinstance(outline, list):
        return None if outline is None else leaves[outline]
    kind, items = resolve_name(outline[0]), [_filled(each, leaves) for each in outline[1:]]
    return kind(items) if kind in (tuple, list) else kind._make(items)
