"""Checkpoints of a training run in progress, kept with orbax."""

import logging
import tempfile
from typing import Any

import jax
import orbax.checkpoint as ocp
from etils import epath

from hcrl.core.storage import is_local
from hcrl.training.mirror import copy_tree
from hcrl.training.trainer import PyTree

_METADATA_BYTES = 2**18
# A bucket cannot rename a folder in one go. A step there is whole if it has this file of orbax.
_WHOLE = "_CHECKPOINT_METADATA"
_log = logging.getLogger("hcrl")


class Checkpoints:
    """The last two checkpoints in a folder. They hold host arrays, so any devices can resume.

    orbax works in `local`, which `on_disk(folder)` gives. A bucket holds a copy of that.
    """

    def __init__(self, folder: epath.Path, local: epath.Path) -> None:
        me = jax.process_index()
        # Each host trains its own seeds, so none waits for another to save.
        alone = ocp.options.MultiprocessingOptions(
            primary_host=me,
            active_processes={me} if jax.process_count() > 1 else None,
            barrier_sync_key_prefix=f"host{me}",
        )
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2,
            create=False,
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,
            multiprocessing_options=alone,
        )
        local.mkdir(parents=True, exist_ok=True)
        self._folder, self._local = folder, local
        if not is_local(folder):
            for mark in folder.glob(f"*/{_WHOLE}"):
                copy_tree(mark.parent, local / mark.parent.name)
        self._manager = ocp.CheckpointManager(local.resolve(), options=options)

    def save(self, step: int, tree: PyTree) -> None:
        """Write a checkpoint; it appears whole or not at all."""
        self._try_room(sum(leaf.nbytes for leaf in jax.tree.leaves(tree)))
        if step in self._manager.all_steps():
            self._manager.delete(step)
        try:
            self._manager.save(step, args=ocp.args.StandardSave(_full(tree)), force=True)
        except ValueError as error:  # That is how tensorstore reports a full disk.
            raise OSError(str(error).partition(" [")[0]) from error
        if not is_local(self._folder):
            self._upload(str(step))

    def _upload(self, step: str) -> None:
        """Copy a step to the bucket, and only then drop those that orbax has dropped."""
        _discard(self._folder / step)
        copy_tree(self._local / step, self._folder / step, last=_WHOLE)
        for path in self._folder.glob("*"):
            if not (self._local / path.name).exists():
                _discard(path)

    def _try_room(self, size: int) -> None:
        """Meet a full disk here if possible: orbax's writers would each print a traceback."""
        with tempfile.TemporaryFile(dir=self._local) as file:
            file.write(bytes(size + _METADATA_BYTES))

    def latest(self, template: PyTree) -> tuple[int, PyTree] | None:
        """The newest checkpoint that can be read, with the structure of `template`."""
        for step in sorted(self._manager.all_steps(), reverse=True):
            try:
                saved = self._manager.restore(step, args=ocp.args.StandardRestore(_full(template)))
            except (ConnectionError, MemoryError, PermissionError, TimeoutError):
                raise
            # orbax and tensorstore raise many types of error for a damaged file.
            except Exception:
                _log.warning("%s: the checkpoint of step %d is damaged.", self._folder, step)
            else:
                leaves, structure = jax.tree.flatten(template)
                return step, jax.tree.unflatten(
                    structure, [saved.get(str(i), x) for i, x in enumerate(leaves)]
                )
        return None


def _discard(step: epath.Path) -> None:
    (step / _WHOLE).unlink(missing_ok=True)
    step.rmtree(missing_ok=True)


def _full(tree: PyTree) -> dict[str, Any]:
    """The leaves by number, less the empty ones, which orbax refuses."""
    return {str(i): leaf for i, leaf in enumerate(jax.tree.leaves(tree)) if leaf.size}
