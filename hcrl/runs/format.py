"""The format of a run folder: `run.json` describes it, and .npz files hold its trees of arrays."""

import json
import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Generic, TypeVar
from zipfile import BadZipFile

import jax
from etils import epath
from flax.traverse_util import flatten_dict, unflatten_dict

from hcrl.core.errors import InputError
from hcrl.core.plugins import Plugin
from hcrl.core.renamed import earlier_path, upgraded
from hcrl.core.storage import digest, read_arrays, write_arrays, write_json

FORMAT_VERSION = 1
MANIFEST = "run.json"
_PACKAGES = ("hcrl", "jax", "jaxlib", "flax", "optax", "distrax", "orbax-checkpoint", "numpy")

Manifest = dict[str, Any]
Tree = dict[str, Any]
R = TypeVar("R")


@dataclass(frozen=True)
class Storage(Generic[R]):
    """How one kind of run is kept in a folder.

    Attributes:
        kind: its name in the manifest.
        arrays: the run's trees of arrays, by the name of each one's file.
        describe: the rest of the run, as entries of the manifest.
        read: the run in a folder, given its manifest and the plug-ins that the user named.
        write_more: writes any further files.
        marker: a file by which its folders differ from others of the same `kind`.
    """

    kind: str
    arrays: Callable[[R], dict[str, Tree]]
    describe: Callable[[R], Manifest]
    read: Callable[[epath.Path, Manifest, Sequence[Plugin]], R]
    write_more: Callable[[epath.Path, R], None] = lambda folder, run: None
    marker: str = MANIFEST

    def write(self, folder: epath.Path, run: R, **fields: Any) -> None:
        """The manifest comes last, and makes the other files count."""
        for name, tree in self.arrays(run).items():
            write_tree(folder / name, tree)
        self.write_more(folder, run)
        write_manifest(folder, self.kind, **self.describe(run), **fields)

    def holds(self, folder: epath.Path, manifest: Manifest) -> bool:
        """Whether a folder has a run of this kind."""
        return manifest["kind"] == self.kind and (folder / self.marker).exists()

    def digest(self, run: R) -> str:
        """A fingerprint of all of a run's arrays."""
        return digest(_leaves(self.arrays(run).values()))


def _leaves(trees: Iterable[Tree]) -> Iterator[Any]:
    for tree in trees:
        leaves = flatten_dict(tree, sep="/")
        yield from (leaves[path] for path in sorted(leaves, key=earlier_path))


@contextmanager
def damage_check(path: epath.Path) -> Iterator[None]:
    """Turn a failure to read or understand `path` into a message."""
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, BadZipFile, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is missing or damaged ({type(error).__name__}: {error}). "
            "Copy the whole run folder again, or fit into a new one."
        ) from error


def write_tree(path: epath.Path, tree: Tree) -> None:
    """Write nested dictionaries of arrays as one .npz file. Empty ones are left out."""
    write_arrays(path, flatten_dict(tree, sep="/"))


def read_tree(path: epath.Path) -> Tree:
    """What `write_tree` wrote."""
    with damage_check(path):
        return unflatten_dict(read_arrays(path), sep="/")


def write_manifest(folder: epath.Path, kind: str, **fields: Any) -> None:
    """Write `fields`, after the versions and the device that made them."""
    versions = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    header = {"format_version": FORMAT_VERSION, "kind": kind, "versions": versions}
    write_json(folder / MANIFEST, header | {"device": jax.devices()[0].device_kind} | fields)


def read_manifest(folder: epath.Path, name: str = MANIFEST) -> Manifest:
    """A folder's manifest, unless its format is too new."""
    if not folder.is_dir() or not (folder / name).exists():
        raise InputError(f"{folder} is not a run: it has no {name}. Give the --out of a fit.")
    with damage_check(folder / name):
        manifest = json.loads((folder / name).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {manifest['format_version']}, and this hcrl reads "
                f"up to {FORMAT_VERSION}. Upgrade hcrl."
            )
        if "library" in (request := manifest.get("request") or {}):
            request["library"] = [upgraded(entry) for entry in request["library"]]
        return {"kind": None, "finished": False, "request": None} | upgraded(manifest)


def finished_manifest(folder: epath.Path) -> Manifest:
    """The manifest of a run whose training has ended."""
    manifest = read_manifest(folder)
    if not manifest["finished"]:
        raise InputError(f"{folder} is not finished. Repeat the command that began it to resume.")
    return manifest
