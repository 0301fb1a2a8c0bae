"""Each of the 32 primitives learns a mechanism of its own, which is written out here in NumPy."""

from dataclasses import replace
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from hcrl import InputError
from hcrl.dcnet import SEED_LIBRARY, Law
from hcrl.dcnet.config import make_config
from hcrl.dcnet.model import Model, init_params
from hcrl.dcnet.primitives.library import Library
from hcrl.dcnet.routing.wiring import with_scores
from hcrl.dcnet.sampling import Rows
from hcrl.dcnet.scenes.encoding import Entity
from hcrl.dcnet.scenes.schema import Schema
from hcrl.dcnet.stepping import predict, settle
from hcrl.dcnet.training import fit_row

WALLS = tuple(f"wall_{axis}" for axis in (1, 2, 3))
SPACE = Schema(
    *(tuple("xyzuvwt"), tuple("xyz"), ("a", "b"), (0, 1, 2), (3, 4, 5), (6,), (), (), ()),
    traits=("space", "floor", "others", "actions", *WALLS),
)
GRID = Schema(
    *(tuple("pql"), tuple("pq"), ("a", "b"), (), (), (), (0, 1), (2,), (0,)),
    traits=("counts", "actions"),
)
UP, FLAT, FIRST, SECOND = np.eye(3)[2], np.array([1, 1, 0]), *np.eye(2)


def length(vectors):
    return np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9


def kick(rate, position=None, tilt=0.0):
    position = rate if position is None else position
    return np.hstack([position, rate, tilt + np.zeros((len(rate), 1))])


def bounce(p, axis):
    over = np.sign(p.v) * (p.x + p.v) + 1 - 6
    turns = (over > 0) * np.eye(3)[axis]
    return kick(-1.5 * p.v * turns, -1.5 * np.sign(p.v) * over * turns)


def collision(p):
    """Spheres of radius 1 with restitution 0.6, touching at the first of 200 moments that do."""
    moments = np.linspace(0, 1, 200)[:, None, None]
    offsets = p.offset + moments * p.relative
    touches = length(offsets)[..., 0] < 2
    first = touches.argmax(0)
    normal = (offsets / length(offsets))[first, np.arange(len(first))]
    closing = np.maximum(-(p.relative * normal).sum(1, keepdims=True), 0)
    change = touches.any(0)[:, None] * 1.6 * p.share * closing * normal
    return kick(change, (1 - moments[first, 0]) * change)


def friction(p):
    change = (p.x[:, 2:] < 0.3) * -p.v * FLAT * np.minimum(p.grip / length(p.v * FLAT), 1)
    return kick(change, change / 2)


IN_SPACE = {
    "gravity": lambda p: kick(-0.5 * (p.x[:, 2:] > 0.3) * UP, -0.25 * (p.x[:, 2:] > 0.3) * UP),
    "friction": friction,
    "drag": lambda p: kick(-0.2 * p.v * FLAT),
    "thrust": lambda p: kick(0.5 * p.action),
    **{f"bounce_{axis + 1}": lambda p, axis=axis: bounce(p, axis) for axis in range(3)},
    "topple": lambda p: kick(0 * p.v, tilt=0.4 * np.tanh(p.tilt)),
    "drift": lambda p: kick(0 * p.v + [0.3, -0.2, 0]),
    "collision": collision,
    "push": lambda p: kick((p.distance < 2.8) * 0.7 * p.share * p.normal),
    "support": lambda p: (
        kick(0.5 * UP + 0 * p.v, 0.25 * UP + 0 * p.v)
        * ((p.normal[:, 2:] > 0.5) & (p.x[:, 2:] > 0.3))
    ),
    "knock": lambda p: kick(0 * p.v, tilt=2 * p.share * p.closing.clip(0)),
    "attraction": lambda p: kick(-p.normal / p.distance / p.mass),
    "influence": lambda p: kick(0 * p.v, tilt=0.5 * np.tanh(p.their_tilt - p.tilt)),
}
ON_GRID = {
    "switch_on": lambda p: (p.theirs[:, 1:] == 0) * FIRST * (4 - p.ours),
    "switch_off": lambda p: (p.ours[:, 1:] == 0) * FIRST * -p.ours,
    "grow": lambda p: (p.ours[:, :1] <= 1) * FIRST,
    "spend": lambda p: (p.ours[:, :1] > 1) * -SECOND,
    "collect": lambda p: (p.ours == p.theirs)[:, :1] * SECOND,
    "deplete": lambda p: (p.ours == p.theirs)[:, :1] * -SECOND,
    "displace": lambda p: p.action,
    "repeat": lambda p: p.last * FIRST,
    "undo": lambda p: p.last * -SECOND,
    "follow": lambda p: p.their_last,
    "alert": lambda p: p.linked * (p.their_last[:, :1] < 0) * SECOND * (4 - p.ours),
    "pursue": lambda p: p.linked * np.sign(p.theirs - p.ours),
    "adopt": lambda p: p.linked * (p.theirs - p.ours) * FIRST,
    "share": lambda p: p.peers * np.sign(p.theirs - p.ours) * SECOND,
    "make_way": lambda p: p.peers * np.sign(p.ours - p.theirs) * FIRST,
    "concede": lambda p: p.peers * (p.ours == p.theirs)[:, :1] * SECOND * (4 - p.ours),
    "sanction": lambda p: ~p.peers * (p.ours[:, :1] > 1) * -FIRST,
}


def spatial_scenes(rng, count):
    """The source, then the target."""
    x, v = rng.uniform(-5, 5, (count, 3)), rng.normal(0, 1, (2, count, 3))
    x[:, 2] = np.abs(x[:, 2]) * (rng.random(count) < 0.7)
    normal, distance = rng.normal(size=(count, 3)), rng.uniform(2, 4, (count, 1))
    normal /= length(normal)
    tilt, log_mass = rng.normal(0, 1, (2, count, 1)), rng.normal(0, 0.4, (2, count, 1))
    grip, action = rng.uniform(0.05, 0.3, (2, count, 1)), rng.normal(size=(2, count, 3))
    state = np.concatenate([np.stack([x - distance * normal, x]), v, tilt, log_mass, grip], -1)
    pair = SimpleNamespace(x=x, v=v[1], normal=normal, distance=distance, grip=grip[1])
    pair.offset, pair.relative, pair.action = distance * normal, v[1] - v[0], action[1]
    pair.closing = -(pair.relative * normal).sum(1, keepdims=True)
    pair.mass, pair.share = np.exp(log_mass[1]), np.exp(log_mass[0]) / np.exp(log_mass).sum(0)
    pair.their_tilt, pair.tilt = tilt
    return state, np.zeros((2, count, 2, 0)), np.zeros((2, count), int), action, pair


def grid_scenes(rng, count):
    counts, changes = rng.integers(5, size=(2, count, 2)), rng.integers(-1, 2, (2, count, 2, 2))
    (label, kind), action = rng.integers(2, size=(2, 2, count)), rng.integers(-1, 2, (2, count, 2))
    pair = SimpleNamespace(theirs=counts[0], ours=counts[1], action=action[1])
    pair.their_last, pair.last = changes[:, :, 0]
    pair.linked, pair.peers = (label[0] == label[1])[:, None], (kind[0] == kind[1])[:, None]
    state = np.concatenate([counts, label[..., None], np.zeros((2, count, 2))], -1)
    return state, changes, kind, action, pair


def constants_of(schema):
    shown, groups = schema.static.stop, len(schema.groups)
    drive = np.eye(2) if schema.counts else kick(0.3 * np.eye(3))
    return {
        **{"offset": np.zeros(shown), "scale": np.ones(shown), "spread": np.ones(schema.width)},
        **{"low": np.zeros(shown), "high": np.full(shown, 4.0), "action_effect": drive},
        **{"noise": np.zeros(groups), "rattle": np.zeros(groups), "up": np.ones(())},
        **{"radius": np.ones(2), "rest": np.zeros(2), "walls": np.full((3, 2), 6.0)},
        **{"mass_weights": np.zeros(2), "usual_log_mass": np.zeros(())},
        "fall": kick(-0.5 * UP[None], -0.25 * UP[None])[0],
        "free": np.zeros((schema.count.start + len(schema.actions) + 1, 2, schema.changing)),
    }


def rows_of(schema, mechanisms, names, rng, count):
    """Rows, and the index of the one primitive that each is of."""
    state, changes, kind, action, pair = (grid_scenes if schema.counts else spatial_scenes)(
        rng, count
    )
    law = np.arange(count) % len(names)
    later = state[1].astype(float)
    later[:, : schema.changing] += np.stack([mechanisms[n](pair) for n in names])[
        law, np.arange(count)
    ]
    later[:, schema.count] = later[:, schema.count].clip(0, 4)
    leaves = (leaf.swapaxes(0, 1) for leaf in (state, changes, np.eye(2)[kind], action))
    scene = Entity(*(leaf.astype(np.float32) for leaf in leaves), np.ones((count, 2), bool))
    return Rows(scene, np.ones(count, int), later, None, np.ones(count)), law


@pytest.mark.parametrize(("schema", "mechanisms"), [(SPACE, IN_SPACE), (GRID, ON_GRID)])
@pytest.mark.slow
def test_each_primitive_learns_its_own_mechanism_unsupervised(schema, mechanisms):
    library, rng = Library.choose(schema, list(mechanisms)), np.random.default_rng(0)
    model = Model.build(make_config({"slots": 2}), schema, constants_of(schema), library)
    names, steps, batch = library.names, 450, 6 * len(mechanisms)
    tx = optax.chain(optax.zero_nans(), optax.adam(optax.cosine_decay_schedule(0.01, steps)))

    def only(law):
        return replace(model, bank=model.bank._replace(enabled=jnp.arange(len(names)) == law))

    def loss(params, rows, law, progress, key):
        def cost(row, law):
            return sum(fit_row(only(law), with_scores(model, params), row, progress, key).values())

        return jax.vmap(cost)(rows, law).mean()

    def step(state, inputs):
        updates, opt_state = tx.update(jax.grad(loss)(state[0], *inputs), state[1])
        return (optax.apply_updates(state[0], updates), opt_state), None

    def outcome(params, row, law):
        change = predict(only(law), with_scores(model, params), row.scene, row.target).change
        return settle(model, row.scene.state[1], change)

    data = rows_of(schema, mechanisms, names, rng, 50 * batch)
    data = jax.tree.map(lambda x: x.reshape(50, batch, *x.shape[1:])[np.arange(steps) % 50], data)
    inputs = *data, np.linspace(0, 1, steps), jax.random.split(jax.random.key(0), steps)
    first = init_params(model, 0)
    (params, _), _ = jax.lax.scan(step, (first, tx.init(first)), inputs)

    rows, law = rows_of(schema, mechanisms, names, rng, 200 * len(names))
    found = jax.jit(jax.vmap(outcome, (None, 0, 0)))(params, rows, law)
    missed, whole = (
        np.bincount(law, np.abs(each - rows.later).sum(1))
        for each in (np.asarray(found), rows.scene.state[:, 1])
    )
    assert (whole > 1).all()
    assert {n: e for n, e in zip(names, missed / whole, strict=True) if not e < 0.3} == {}


def test_those_mechanisms_cover_the_seed_library_and_its_four_layers():
    assert IN_SPACE.keys() | ON_GRID.keys() == SEED_LIBRARY.keys()
    assert len(SEED_LIBRARY) == 32
    assert len({law.layer for law in SEED_LIBRARY.values()}) == 4


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Library.choose(GRID, ["colision"]), "no primitive 'colision'"),
        (lambda: Library.choose(GRID, ["collision"]), "collision needs data with space"),
        (lambda: Library.choose(GRID, (), [SEED_LIBRARY["spend"].named("grow")]), "grow"),
        (lambda: Law("odd", "physical", {"sideways": 1}), "direction 'sideways'"),
        (lambda: Law("odd", "social", {"up": 1}), "layer 'social'"),
    ],
)
def test_a_primitive_that_cannot_be_used_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
