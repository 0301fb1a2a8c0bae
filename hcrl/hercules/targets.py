"""Which of a level's blocks were intervened on at each row: as marked, or as its kind infers."""

import jax
import numpy as np

from hcrl.data import Sequences
from hcrl.data.groups import group_targets
from hcrl.data.windows import take_windows, window_ends
from hcrl.hercules.growing import action_windows
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.kind import Params, Parent, Transitions
from hcrl.training.devices import exact_jit


def block_targets(run: Run, data: Sequences, level: int | None = None) -> np.ndarray:
    """[seed, row, block]: whether an intervention on the block produced the row."""
    chosen = run.up_to(level)[-1]
    shape = len(run.seeds), len(data), len(chosen.names)
    if chosen.blocks.named_by_targets:
        return np.broadcast_to(group_targets(data, chosen.blocks.groups), shape)
    members = [tuple(name.split("+")) for name in chosen.names]
    flags = np.broadcast_to(group_targets(data, members), shape)
    if not (chosen.kind.infer_targets and chosen.params):
        return flags
    member = chosen.assignment[..., None] == np.arange(len(chosen.names))
    member &= np.asarray(chosen.parent.active)[..., None]
    votes = _inferred(run, data, level).astype(np.float32) @ member
    return flags | (2 * votes > member.sum(1)[:, None])


def _inferred(run: Run, data: Sequences, level: int | None) -> np.ndarray:
    """[seed, row, latent]. Rows without enough earlier ones count as left alone."""
    *earlier, chosen = run.up_to(level)
    infer, lags = chosen.kind.infer_targets, chosen.kind.lags
    assert infer is not None
    ends = window_ends(np.asarray(data.episodes), lags)
    actions = action_windows(chosen.actions_in(data), ends, lags)
    codes = run.codes(data)
    latents = (
        run.lift(codes, len(earlier)) if earlier else codes.repeat(len(run.seeds) // len(codes), 0)
    )

    def of_seed(
        params: Params, parent: Parent, windows: jax.Array, actions: jax.Array
    ) -> jax.Array:
        steps = windows.swapaxes(0, 1)[:, :, None]
        return infer(params, Transitions.of(steps, actions[:, 0, :0], actions), parent)

    windows = np.stack([take_windows(z, ends, lags) for z in latents])
    flags = np.zeros(latents.shape, bool)
    compiled = exact_jit(jax.vmap(of_seed, (0, 0, 0, None)))
    flags[:, ends] = compiled(chosen.params, chosen.parent, windows, actions)
    return flags
