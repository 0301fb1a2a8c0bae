"""The frozen networks, from the Hugging Face hub or a folder, and a cache of what they give."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict

from hcrl.core.errors import InputError
from hcrl.core.storage import Location, as_path, digest, read_arrays, write_arrays
from hcrl.nets.distilbert import WORDS, DistilBert, distilbert_variables
from hcrl.nets.resnet import ResNet18, resnet_variables
from hcrl.training.devices import exact_jit

RESNET, DISTILBERT = "timm/resnet18.a1_in1k", "distilbert/distilbert-base-uncased"
_WEIGHTS, _TOKENIZER = "model.safetensors", "tokenizer.json"
_EXTRA = ("huggingface_hub", "safetensors", "tokenizers")
_BATCH, _TOKEN_BUCKET = 32, 8
Arrays = dict[str, np.ndarray]


class Backbone(NamedTuple):
    """`fingerprint` tells one set of weights from another, wherever they came from."""

    variables: dict[str, Any]
    fingerprint: str
    tokenizer: Any = None


def check_extra() -> None:
    if not all(map(find_spec, _EXTRA)):
        raise InputError("Perception needs more packages: pip install 'hcrl[perception]'.")


@cache
def load_resnet(source: str) -> Backbone:
    return _load(source, ResNet18(), resnet_variables, np.zeros((1, 32, 32, 3), np.uint8))


@cache
def load_distilbert(source: str) -> Backbone:
    inputs = np.zeros((1, 1), int), np.ones((1, 1), bool)
    backbone = _load(source, DistilBert(), distilbert_variables, *inputs)
    from tokenizers import Tokenizer

    found = _read(source, _TOKENIZER, Tokenizer.from_file)
    # From version 1 on, only a compiled tokenizer encodes.
    return backbone._replace(tokenizer=found.compile() if hasattr(found, "compile") else found)


def _load(source: str, module: nn.Module, convert: Callable[..., Any], *inputs: Any) -> Backbone:
    check_extra()
    from safetensors.numpy import load_file

    variables = convert(_read(source, _WEIGHTS, load_file))
    found = flatten_dict(variables)
    shapes = jax.eval_shape(module.init, jax.random.key(0), *inputs)
    for key, wanted in flatten_dict(shapes).items():
        if key not in found or found[key].shape != wanted.shape:
            raise InputError(
                f"{source} is not a {type(module).__name__}: it has no {key[1]} of shape "
                f"{wanted.shape}. Name a model with that architecture."
            )
    fingerprint = digest(found[key].ravel()[::97] for key in sorted(found))
    return Backbone(jax.tree.map(lambda x: jax.device_put(np.float32(x)), variables), fingerprint)


def _read(source: str, name: str, read: Callable[[str], Any]) -> Any:
    folder = Path(source).expanduser()
    try:
        return read(str(folder / name) if folder.is_dir() else _download(source, name))
    except Exception as error:  # These libraries share no narrower class.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot read {name} of {source} ({reason}). Name a model on the Hugging Face hub, "
            f"with a connection to it, or a folder that holds {name}."
        ) from error


def _download(source: str, name: str) -> str:
    """A file that was fetched before needs no connection."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    kept = try_to_load_from_cache(source, name)
    return kept if isinstance(kept, str) else str(hf_hub_download(source, name))


@cache
def _resnet(stages: int) -> Callable[..., Any]:
    return exact_jit(ResNet18(stages).apply)


def feature_maps(resnet: Backbone, image: np.ndarray, stages: int) -> list[np.ndarray]:
    return [np.asarray(each)[0] for each in _resnet(stages)(resnet.variables, image[None])]


@exact_jit
def _mean_state(variables: dict[str, Any], tokens: jax.Array, is_real: jax.Array) -> jax.Array:
    states: Any = DistilBert().apply(variables, tokens, is_real)
    return jax.numpy.stack(states).mean(0)


def pieces_of(bert: Backbone, word: str) -> list[int]:
    """The tokens of a word. One that the tokenizer drops, such as a control code, stands as "?"."""
    return list(bert.tokenizer.encode(word).ids)[1:-1] or pieces_of(bert, "?")


def alone(bert: Backbone, words: Sequence[str]) -> np.ndarray:
    """[word, width]: the mean embedding of each word's pieces, which knows no context."""
    table = np.asarray(bert.variables["params"][WORDS]["embedding"])
    return np.array([table[pieces_of(bert, word)].mean(0) for word in words])


def in_context(bert: Backbone, sentences: Sequence[Sequence[str]], length: int) -> np.ndarray:
    """[sentence, word, width], padded to `length`: each word's first piece, over all layers."""
    pieces = {word: pieces_of(bert, word)[:3] for word in set().union(*sentences)}
    first, last = bert.tokenizer.encode("").ids
    ids = [[first, *(i for word in words for i in pieces[word]), last] for words in sentences]
    found = np.zeros((len(ids), length, DistilBert.width), np.float16)
    order, rows = np.argsort(list(map(len, ids)), kind="stable"), min(_BATCH, len(ids))
    for start in range(0, len(ids), rows):
        chosen = order[start : start + rows]
        tokens = np.full((rows, -(-len(ids[chosen[-1]]) // _TOKEN_BUCKET) * _TOKEN_BUCKET), -1)
        for row, index in enumerate(chosen):
            tokens[row, : len(ids[index])] = ids[index]
        states = np.asarray(_mean_state(bert.variables, tokens.clip(0), tokens >= 0))
        for row, index in enumerate(chosen):
            starts = np.cumsum([1, *(len(pieces[word]) for word in sentences[index])])[:-1]
            found[index, : len(starts)] = states[row, starts]
    return found


def cached(folder: Location | None, name: Callable[[], str], make: Callable[[], Arrays]) -> Arrays:
    """What `make` gives, kept in `folder` under a `name` that fingerprints all it depends on.

    A file that is missing or damaged is made anew. Without a folder, nothing is kept.
    """
    if folder is None:
        return make()
    path = as_path(folder) / f"{name()}.npz"
    with suppress(OSError, EOFError, ValueError, BadZipFile):
        return read_arrays(path)
    write_arrays(path, arrays := make())
    return arrays
