"""What a kind of level is: five pure functions, what they are given, and what else it may say."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import optax
from flax import struct
from flax.core import FrozenDict
from jaxtyping import Array, Bool, Float, Int

from hcrl.core.settings import Setting
from hcrl.data import Sequences
from hcrl.training.monitor import Monitor
from hcrl.training.optimisers import adamw

Params = dict[str, Any]
LEVEL_LIMITS = {"steps": 2000, "epochs": 60}


class Transitions(NamedTuple):
    """A batch of steps, in the latents of the level before.

    Attributes:
        before, after: each row has one or more draws of the autoencoder's noise.
        targets: a flag for each group; no columns for a kind that uses no targets.
        actions: those that produced `after`; no columns if the data has none.
        earlier: for a kind with `lags` above 1, the `lags - 1` steps before `before`, oldest first.
        earlier_actions: likewise the actions before `actions`. The last produced `before`.
    """

    before: Float[Array, "row draw latent"]
    after: Float[Array, "row draw latent"]
    targets: Float[Array, "row group"]
    actions: Float[Array, "row action"]
    earlier: Float[Array, "row draw lag latent"] | None = None
    earlier_actions: Float[Array, "row lag action"] | None = None

    @classmethod
    def of(
        cls,
        latents: Float[Array, "step row draw latent"],
        targets: Float[Array, "row group"],
        actions: Float[Array, "row lag action"],
    ) -> "Transitions":
        """From windows, oldest step first, with the actions that lead from each to the next."""
        last = cls(latents[-2], latents[-1], targets, actions[:, -1])
        if len(latents) == 2:
            return last
        earlier = latents[:-2].transpose(1, 2, 0, 3)
        return last._replace(earlier=earlier, earlier_actions=actions[:, :-1])


class LevelSettings(struct.PyTreeNode):
    """The values of a level's settings, and `precision`, as attributes.

    A real number that a sweep varies between seeds is a JAX scalar, so do not branch on one.
    """

    fixed_values: Mapping[str, Any] = struct.field(pytree_node=False, default=FrozenDict())
    varied_values: Mapping[str, Any] = struct.field(default_factory=dict)

    def __getattr__(self, key: str) -> Any:
        for values in map(vars(self).get, ("varied_values", "fixed_values")):
            if values and key in values:
                return values[key]
        raise AttributeError(f"There is no setting level.{key}. Declare it in the kind's settings.")


class Parent(NamedTuple):
    """The blocks of the level before, and how this level may split them.

    Attributes:
        mask: whether two latents may mix, being in one block that this level splits.
        active: the latents of those blocks. The others pass through, whatever the kind returns.
        slots: the groups that each latent may join; the last column is noise.
        sizes: how many variables each group is known to hold.
        settings: this level's, so that `level.sparsity` is `parent.settings.sparsity`.
    """

    mask: Bool[Array, "latent latent"]
    active: Bool[Array, " latent"]
    slots: Bool[Array, "latent slot"]
    sizes: Int[Array, " group"]
    settings: LevelSettings = LevelSettings()


class Estimate(NamedTuple):
    """A fitted `Estimator`. The fields are those of `Level`, and `notes` are for the user."""

    params: Params
    names: tuple[str, ...]
    assignment: np.ndarray
    history: dict[str, np.ndarray]
    diverged: np.ndarray
    notes: tuple[str, ...]


class Estimator(NamedTuple):
    """How a first level makes latents of its own from whole episodes, on the host.

    Attributes:
        fit: (data, the encoder's latents [copy, row, latent], settings, seeds, monitor).
        encode: (one seed's params, data, the encoder's latents) -> [row, latent].
        decode: (one seed's params, latents) -> the encoder's latents.
    """

    fit: Callable[[Sequences, np.ndarray, LevelSettings, Sequence[int], Monitor], Estimate]
    encode: Callable[[Params, Sequences, np.ndarray], np.ndarray]
    decode: Callable[[Params, np.ndarray], np.ndarray]


class LevelKind(NamedTuple):
    """A way to learn a level. Write it for one seed. Its parameters are a dict of arrays.

    Attributes:
        name: identifies the kind on the command line and in a saved run.
        init: (key, transitions, parent) -> params. The batch is large, for data-dependent starts.
        loss: (params, transitions, key, parent) -> (loss, further scalar metrics by name).
        forward: (params, latents [..., latent], parent) -> this level's latents.
        inverse: the inverse of `forward`, with the same arguments.
        blocks: (params, parent) -> each latent's block, or -1 for noise. With `uses_targets` the
            block is a group's index; without, any label below the number of latents.
        uses_targets: whether the blocks are the groups of the data's targets.
        uses_actions: whether it reads the actions. If not, `fit` warns of data that has some.
        lags: how many steps before `after` it needs.
        settings: its own keys of the section `level`. Their values are in `parent.settings`.
        optimiser: (settings, steps) -> an optax optimiser. By default clipped Adam.
        version: raise it when stored parameters no longer fit the code. Old runs are then refused.
        check: (data) raises `InputError` for what it cannot learn from.
        infer_targets: (params, transitions, parent) -> [row, latent], whether each latent was
            intervened on. `graph`, `diagnose` and `fit_dynamics` take these for targets.
        instantaneous_graph: (params, parent) -> [group, group], whether the first acts on the
            second within a step, for a kind that uses targets and learns such effects.
        init_from: `init` with trained parameters as a fourth argument, if it can be fine-tuned.
        splits_batches: whether the loss is a mean over rows, which a CPU may take in pieces.
        failure_hint: what to tell the user when it finds no variable.
        estimator: for `STATE`, which reads whole episodes and runs its own training.

    Example:
        >>> sparse = hcrl.LevelKind(
        ...     "sparse", init, loss, forward, inverse, blocks,
        ...     settings={"sparsity": hcrl.Setting(1.0, "weight of the L1 penalty")},
        ... )
        >>> run = hcrl.fit("log.csv", kind=sparse, settings={"level.sparsity": 0.5})
    """

    name: str
    init: Callable[[Array, Transitions, Parent], Params]
    loss: Callable[[Params, Transitions, Array, Parent], tuple[Array, dict[str, Array]]]
    forward: Callable[[Params, Array, Parent], Array]
    inverse: Callable[[Params, Array, Parent], Array]
    blocks: Callable[[Params, Parent], Array]
    uses_targets: bool = False
    uses_actions: bool = False
    lags: int = 1
    settings: Mapping[str, Setting] = FrozenDict()
    optimiser: Callable[[LevelSettings, Any], optax.GradientTransformation] = adamw
    version: int = 1
    check: Callable[[Sequences], None] | None = None
    infer_targets: Callable[[Params, Transitions, Parent], Array] | None = None
    init_from: Callable[[Array, Transitions, Parent, Params], Params] | None = None
    splits_batches: bool = False
    failure_hint: str = ""
    instantaneous_graph: Callable[[Params, Parent], Array] | None = None
    estimator: Estimator | None = None
