"""The frozen networks, from the Hugging Face hub or a folder, and the heads that hcrl carries."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from hcrl.core.errors import InputError
from hcrl.core.storage import digest
from hcrl.nets.bert import Bert, bert_variables
from hcrl.nets.resnet import ResNet18, resnet_variables
from hcrl.training.devices import exact_jit

RESNET, ENCODER = "timm/resnet18.a1_in1k", "sentence-transformers/all-MiniLM-L6-v2"
MINILM = Bert(width=384, layers=6)
_WEIGHTS, _TOKENIZER = "model.safetensors", "tokenizer.json"
_EXTRA = ("av", "cv2", "huggingface_hub", "safetensors", "tokenizers")
_BATCH, _TOKEN_BUCKET, _PIECES = 32, 4, 4


class Backbone(NamedTuple):
    """`fingerprint` tells one set of weights from another, wherever they came from."""

    source: str
    module: nn.Module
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
def load_encoder(source: str, module: Bert = MINILM) -> Backbone:
    backbone = _load(source, module, bert_variables, np.zeros((1, 1), int), np.ones((1, 1), bool))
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
    variables = jax.tree.map(lambda x: jax.device_put(np.float32(x)), variables)
    return Backbone(source, module, variables, fingerprint)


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
def _carried(name: str) -> tuple[str, dict[str, Any]]:
    with (files(__package__) / name).open("rb") as file, np.load(file) as archive:
        arrays = {key: np.float32(archive[key]) for key in archive if key != "fingerprint"}
        return str(archive["fingerprint"]), jax.device_put(unflatten_dict(arrays, sep="/"))


def head(name: str, backbone: Backbone) -> dict[str, Any]:
    """The variables of a head that the package carries, which was trained on `backbone`."""
    fingerprint, variables = _carried(name)
    if fingerprint != backbone.fingerprint:
        raise InputError(
            f"{backbone.source} has other weights than hcrl was trained on. Name a folder that "
            f"holds the files of {RESNET if isinstance(backbone.module, ResNet18) else ENCODER}."
        )
    return variables


@cache
def _summed(module: nn.Module) -> Callable[..., Any]:
    def states(variables: dict[str, Any], tokens: jax.Array) -> tuple[jax.Array, jax.Array]:
        layers: Any = module.apply(variables, tokens.clip(0), tokens >= 0)
        return jax.numpy.stack(layers[1:]).mean(0), layers[-1]

    return exact_jit(states)


def pieces_of(encoder: Backbone, word: str) -> list[int]:
    """The tokens of a word. One that the tokenizer drops, such as a control code, stands as "?"."""
    found = encoder.tokenizer.encode(word).ids
    return [each for each in found if each][1:-1] or pieces_of(encoder, "?")


def word_states(
    encoder: Backbone, sentences: Sequence[Sequence[str]], *, is_last: bool = False
) -> list[np.ndarray]:
    """[word, width] of each sentence: a word's mean piece, over all layers or in the last."""
    pieces = cache(partial(pieces_of, encoder))
    first, last = [each for each in encoder.tokenizer.encode("").ids if each]
    ids = [
        [first, *(i for word in words for i in pieces(word)[:_PIECES]), last] for words in sentences
    ]
    found: list[Any] = [None] * len(ids)
    order, rows = np.argsort(list(map(len, ids)), kind="stable"), min(_BATCH, len(ids))
    for start in range(0, len(ids), rows):
        chosen = order[start : start + rows]
        tokens = np.full((rows, -(-len(ids[chosen[-1]]) // _TOKEN_BUCKET) * _TOKEN_BUCKET), -1)
        for row, index in enumerate(chosen):
            tokens[row, : len(ids[index])] = ids[index]
        states = np.asarray(_summed(encoder.module)(encoder.variables, tokens)[is_last])
        for own, index in zip(states, chosen, strict=False):
            counts = np.array([len(pieces(word)[:_PIECES]) for word in sentences[index]])
            sums = np.add.reduceat(own[1 : 1 + counts.sum()], np.cumsum(counts) - counts)
            found[index] = np.float16(sums / counts[:, None])
    return found
