"""The kind of level that finds a controlled system's state.

Its latents are the driven part of the state, the undriven part, and as noise whatever the state
leaves of the encoder's latents, so that they can be decoded exactly.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import jax
import numpy as np
from scipy import linalg

from hcrl.core.blocks import in_padded_blocks
from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.data.names import listed
from hcrl.data.windows import take_windows
from hcrl.hercules import layout
from hcrl.hercules.kind import Estimate, Estimator, LevelKind, LevelSettings, Params, Transitions
from hcrl.hercules.layout import NOISE, Blocks
from hcrl.hercules.state import driven, positions, velocities
from hcrl.hercules.state.recording import Recording, action_knots, recording
from hcrl.hercules.state.regression import affine, basis, centres_of, regress, standardising
from hcrl.training.devices import exact_jit
from hcrl.training.loop import HEALTHY, Metrics, PyTree, Result, Trainer, minimise, train
from hcrl.training.monitor import Monitor
from hcrl.training.optimisers import count_steps

NAMES = "driven", "undriven"
_MOST_ROWS, _STRETCH, _ROWS_AT_ONCE = 40_000, 500, 1024
_network = exact_jit(positions.encode)


def _fit(
    data: Sequences,
    codes: np.ndarray,
    settings: LevelSettings,
    seeds: Sequence[int],
    monitor: Monitor,
) -> Estimate:
    stretch = np.arange(len(data)) // _STRETCH
    is_used = stretch % -(-len(data) // _MOST_ROWS) == 0
    data, codes = data.take(is_used), codes[:, is_used].repeat(len(seeds) // len(codes), 0)
    episodes, actions = np.asarray(data.episodes), np.asarray(data.actions)
    knots, values = action_knots(actions, episodes), positions.readings(data.observations)
    records = [recording(actions, knots, episodes, seed) for seed in seeds]
    scales = positions.reading_scales(values, len(data.observation_names))
    history, diverged = dict[str, np.ndarray](), np.full(len(seeds), HEALTHY)
    if data.images is None and values.shape[1] <= positions.MOST_POSITIONS:
        sensors = np.vstack([np.diag(scales), np.zeros((codes.shape[2], len(scales)))])
        fronts = [{"inputs": np.vstack([-values.mean(0) * scales, sensors])} for _ in seeds]
    else:
        inputs = [positions.network_inputs(values, scales, z, records[0]) for z in codes]
        x = np.stack(
            [affine(np.hstack([values, z]), w) for z, w in zip(codes, inputs, strict=True)]
        )
        state, history, diverged = _train(x.astype("f4"), records[0], settings, seeds, monitor)
        fronts = [
            {"inputs": own, "network": jax.tree.map(lambda leaf, i=i: leaf[i], state.params)}
            for i, own in enumerate(inputs)
        ]
    found = [
        _solve(front | {"knots": knots}, values, z, record, np.random.default_rng(seed))
        for front, z, record, seed in zip(fronts, codes, records, seeds, strict=True)
    ]
    width = max(len(each["blocks"]) for each in found) + codes.shape[2]
    labels = np.array(
        [np.pad(e["blocks"], (0, width - len(e["blocks"])), constant_values=NOISE) for e in found]
    )
    present = np.unique(labels[labels != NOISE])
    assignment = np.where(labels == NOISE, NOISE, np.searchsorted(present, labels))
    params = _stacked([each | {"width": np.array(width)} for each in found])
    notes = tuple(_notes(found, data.action_names))
    return Estimate(params, tuple(NAMES[i] for i in present), assignment, history, diverged, notes)


def _train(
    x: np.ndarray,
    record: Recording,
    settings: LevelSettings,
    seeds: Sequence[int],
    monitor: Monitor,
) -> Result:
    at = record.ends(2)
    steps = count_steps(settings, len(at))

    def batch(rows: PyTree) -> Transitions:
        actions, own = rows
        return Transitions.of(own.swapaxes(0, 1)[:, :, None], actions[:, 0, :0], actions)

    def build(parent: PyTree) -> Trainer:
        def loss(params: Params, rows: PyTree, key: jax.Array) -> tuple[jax.Array, Metrics]:
            return positions.loss(params, batch(rows), key, parent)

        def init(key: jax.Array, rows: PyTree) -> Params:
            return positions.init(key, batch(rows), parent)

        return minimise(init, loss, positions.optimiser(parent.settings, steps))

    parent = layout.split_freely(Blocks.whole(len(seeds), 1), [0])._replace(settings=settings)
    return train(
        build,
        take_windows(record.actions, at).astype("f4"),
        seeds,
        seed_data=np.stack([take_windows(each, at, 2) for each in x]),
        given=parent,
        steps=steps,
        batch_size=settings.batch_size,
        init_rows=4096,
        stream=1,
        monitor=monitor,
    )


def _coordinates(params: Params, values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    x = affine(np.hstack([values, codes]), params["inputs"])
    if "network" not in params:
        return x
    network = partial(_network, jax.device_put(params["network"]))
    return in_padded_blocks(network, x.astype("f4"), _ROWS_AT_ONCE).astype(float)


def _solve(
    params: Params,
    values: np.ndarray,
    codes: np.ndarray,
    record: Recording,
    rng: np.random.Generator,
) -> Params:
    """One seed's steps in closed form."""
    x = _coordinates(params, values, codes)
    weights = positions.predictable(x * positions.live(x), record)
    weights[1:] *= positions.live(x)[:, None]
    params, where = params | {"positions": weights}, affine(x, weights)
    params["velocities"] = velocities.fit(where, record, rng)
    parts = [where, velocities.estimate(params["velocities"], where, record)]
    still, state = driven.undriven(parts, record, rng), np.hstack(parts)
    turn = linalg.block_diag(*map(driven.split, parts, still))
    blocks = np.concatenate([np.arange(len(u)) >= len(u) - u.shape[1] for u in still]).astype(int)
    order = np.argsort(blocks, kind="stable")
    centres = centres_of(where, rng)
    alone = [
        record._replace(actions=record.actions[:, record.owner == index])
        for index in range(len(params["knots"]))
    ]
    return params | {
        "turn": standardising(state, turn[:, order]),
        "blocks": blocks[order],
        "is_velocity": order >= where.shape[1],
        "decoder": {"centres": centres, "weights": regress(basis(where, centres), codes)},
        "action_shares": np.array([driven.action_share(state, each, rng) for each in alone]),
        "action_share": np.array(driven.action_share(state, record, rng)),
    }


def _notes(found: Sequence[Params], actions: Sequence[str]) -> Iterator[str]:
    def by_seed(counts: Sequence[int]) -> str:
        return "/".join(map(str, counts if len(set(counts)) > 1 else counts[:1]))

    parts = []
    for index, name in enumerate(NAMES):
        kinds = [each["is_velocity"][each["blocks"] == index] for each in found]
        if any(map(len, kinds)):
            still, moving = (by_seed([(k == flag).sum() for k in kinds]) for flag in (False, True))
            motion = f" and then {moving} of motion" * (moving != "0")
            parts.append(f"{name} holds {still} latent(s) that one frame shows{motion}")
    if not parts:
        return
    frames = by_seed([int(each["velocities"]["frames"]) for each in found])
    acts = np.median([each["action_shares"] for each in found], 0) > driven.BY_ACTIONS
    acting, idle = (np.array(actions)[chosen].tolist() for chosen in (acts, ~acts))
    yield (
        f"the state is read from {frames} frame(s); {'; '.join(parts)}. "
        + (f"The action(s) {listed(acting)} drive it. " if acting else "")
        + (f"No effect of {listed(idle)} alone was found. " if idle else "")
        + "Actions that act at every step do not tell a block's variables apart, so each latent "
        "may mix them. To split a block, record interventions with do_NAME columns and refine."
    )


def _stacked(trees: Sequence[Params]) -> Params:
    """The seeds' arrays differ in shape, so they are padded, and their shapes are kept."""

    def padded(*leaves: np.ndarray) -> np.ndarray:
        stack = np.zeros(
            (len(leaves), *np.max([x.shape for x in leaves], 0).astype(int)), leaves[0].dtype
        )
        for index, leaf in enumerate(leaves):
            stack[index, ...][tuple(map(slice, leaf.shape))] = leaf
        return stack

    shapes = jax.tree.map(lambda *leaves: np.array([x.shape for x in leaves], int), *trees)
    return {"padded": jax.tree.map(padded, *trees), "shapes": shapes}


def unpadded(params: Params) -> Params:
    """One seed's part of a level's `params`, with each array in its own shape."""
    found = jax.tree.map(
        lambda leaf, shape: np.asarray(leaf)[tuple(map(slice, shape))],
        params["padded"],
        params["shapes"],
    )
    return dict(found)


def _encode(params: Params, data: Sequences, codes: np.ndarray) -> np.ndarray:
    own, episodes = unpadded(params), np.asarray(data.episodes)
    where = affine(
        _coordinates(own, positions.readings(data.observations), codes), own["positions"]
    )
    record = recording(np.asarray(data.actions), own["knots"], episodes)
    state = np.hstack([where, velocities.estimate(own["velocities"], where, record)])
    spare = np.zeros((len(codes), own["width"] - state.shape[1] - codes.shape[1]))
    return np.hstack([affine(state, own["turn"]), spare, codes - _explained(own, where)])


def _decode(params: Params, latents: np.ndarray) -> np.ndarray:
    own = unpadded(params)
    turn, count = own["turn"], own["decoder"]["weights"].shape[1]
    state = (latents[:, : turn.shape[1]] - turn[0]) @ np.linalg.inv(turn[1:])
    return np.asarray(latents[:, -count:] + _explained(own, state[:, : own["positions"].shape[1]]))


def _explained(own: Params, where: np.ndarray) -> np.ndarray:
    return affine(basis(where, own["decoder"]["centres"]), own["decoder"]["weights"])


def _check(data: Sequences) -> None:
    if data.actions is None:
        raise InputError(
            f"{data.source} has no actions, which the kind 'state' learns from. Name them with "
            "--actions (in an .npz or in Python, an array `actions`)."
        )


STATE = LevelKind(
    name="state",
    init=positions.init,
    loss=positions.loss,
    forward=lambda params, latents, parent: latents,
    inverse=lambda params, latents, parent: latents,
    blocks=lambda params, parent: params["padded"]["blocks"],
    uses_actions=True,
    lags=2,
    optimiser=positions.optimiser,
    check=_check,
    failure_hint=(
        "Nothing in an observation follows from those before it. Check that the rows are in time "
        "order, lower any --stride, or record faster."
    ),
    estimator=Estimator(_fit, _encode, _decode),
)
"""The kind of level that finds a controlled system's state, from actions alone.

Example:
    >>> run = hcrl.fit("pendulum.npz", kind=hcrl.STATE)
"""
