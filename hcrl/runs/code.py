"""Fingerprints of a user's code: the same in every process, whatever its comments and layout."""

import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from numbers import Number
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from hcrl.core.storage import digest

_SYMBOL = re.compile(r'(?:(?<=private )|(?<=[ .]call )|(?<=module ))@(?:"[^"]*"|[\w.$]+)')
_HCRL = f"{PurePath(__file__).parents[1]}{os.sep}"
_INSTALLED = re.compile(r"[\\/](site-packages|dist-packages|lib[\\/]python[\d.]+)[\\/]")


def program_digest(code: Any, function: Callable[..., Any], *arguments: Any) -> str:
    """Of the program that JAX makes of `function`, which calls `code`, for these shapes.

    The program holds every helper that it calls and every value that it captures. Only a callback
    to Python is hidden from it, so then the Python code counts too.
    """
    # JAX keeps the traces of a function that it has seen, whose globals may have changed since.
    traced = jax.jit(lambda *given: function(*given)).trace(*arguments)
    text, numbers = traced.lower(lowering_platforms=("cpu",)).as_text(), dict[str, int]()
    text = _SYMBOL.sub(lambda name: f"@{numbers.setdefault(name[0], len(numbers))}", text)
    return digest([text.encode(), python_digest(code) if "callback" in text else None])


def python_digest(code: Any) -> str:
    """For code that cannot be traced: its bytecode, and the helpers and the data that it names.

    Installed code counts by its name, and an object that is not plain data by its class.
    """
    return digest(_parts(code, {}))


def _parts(value: Any, seen: dict[object, Any], names: Sequence[str] = ()) -> Iterator[Any]:
    """`names` are the attributes that the function which refers to `value` may look up."""
    if isinstance(value, str | bytes | Number | PurePath | range | None):
        yield repr(value)
    elif isinstance(value, set | frozenset):
        yield from sorted(digest(_parts(each, dict(seen))) for each in value)
    elif isinstance(value, np.ndarray | jax.Array) and value.dtype != object:
        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        yield np.asarray(jax.random.key_data(value) if is_key else value)
    elif (key := _key(value, names)) not in seen or isinstance(value, tuple):
        seen[key] = value
        yield type(value).__name__
        for each in _contents(value, names):
            yield from _parts(each, seen, _names(value.__code__) if _is_own(value) else names)


def _key(value: Any, names: Sequence[str]) -> object:
    """Each function may take other things from a module."""
    return (id(value), *names) if isinstance(value, ModuleType) else id(value)


def _contents(value: Any, names: Sequence[str]) -> list[Any]:
    if isinstance(value, Mapping | ConfigDict):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if _is_own(value):
        named = [value.__globals__.get(name) for name in _names(value.__code__)]
        cells = inspect.getclosurevars(value).nonlocals
        return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, named]
    if isinstance(value, ModuleType):
        is_installed = _is_installed(getattr(value, "__file__", None) or _HCRL)
        return [value.__name__] if is_installed else [vars(value).get(name) for name in names]
    if isinstance(value, type):
        methods = (each for each in vars(value).values() if isinstance(each, FunctionType))
        return [value.__name__, *filter(_is_own, map(inspect.unwrap, methods))]
    if isinstance(value, FunctionType) or hasattr(value, "__wrapped__"):
        return [value.__name__, getattr(value, "__wrapped__", None)]
    shown = [field.name for field in fields(value) if field.repr] if is_dataclass(value) else []
    return [type(value), *(getattr(value, name) for name in shown)]


def _is_own(value: Any) -> bool:
    return isinstance(value, FunctionType) and not _is_installed(value.__code__.co_filename)


def _is_installed(file: str) -> bool:
    return file.startswith(_HCRL) or bool(_INSTALLED.search(file))


def _names(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]
