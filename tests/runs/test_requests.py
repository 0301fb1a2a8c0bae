"""A folder gives its result back to the request that made it, and to no other."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from etils import epath

import hcrl
from hcrl import InputError
from hcrl.data.origin import Origin
from hcrl.data.worlds.sensors import Sensors
from hcrl.dcnet import Law
from hcrl.hercules.fingerprints import kind_digests
from hcrl.hercules.fitting import Job, plan_levels
from hcrl.hercules.storage import run_digest
from hcrl.runs.code import python_digest
from hcrl.runs.folder import claim
from hcrl.sweeps.stages import cached

BRIEF = {"autoencoder.kind": "none", "level.steps": 2, "level.batch_size": 8}
SCRIPT = """
import jax, jax.numpy as jnp, numpy as np, hcrl
WEIGHT, TABLE = 1.0, np.zeros(5000, "f4")
TABLE[2500] = 1

@jax.jit
def helper(x):
    return jnp.abs(x) * jnp.asarray(TABLE)[x.argmax()]

def make(power):
    def loss(params, rows, key, parent):
        return WEIGHT * helper((rows.after * params["scale"]) ** power).mean(), {}
    return loss

kind = hcrl.LevelKind(
    "scale",
    lambda key, rows, parent: {"scale": jnp.ones(len(parent.active))},
    make(2),
    lambda params, z, parent: z * params["scale"],
    lambda params, z, parent: z / params["scale"],
    lambda params, parent: jnp.arange(len(parent.active)),
)
"""
CHANGES = {
    "global": ("WEIGHT, TABLE = 1.0", "WEIGHT, TABLE = 1.001"),
    "array": ("TABLE[2500]", "TABLE[2501]"),
    "helper": ("jnp.abs", "jnp.tanh"),
    "closure": ("make(2)", "make(4)"),
    "init": ("jnp.ones(", "2 * jnp.ones("),
    "gradient": (
        'rows.after * params["scale"]',
        'rows.after * jax.lax.stop_gradient(params["scale"])',
    ),
    "inverse": ("z / params", "z - params"),
    "blocks": ("jnp.arange(len(parent.active))", "jnp.arange(len(parent.active)) // 2"),
}


def kind_of(script):
    exec(script, names := {})
    return names["kind"]


def edited(change):
    assert CHANGES[change][0] in SCRIPT
    return SCRIPT.replace(*CHANGES[change])


def digest_of(script):
    [plan] = plan_levels(hcrl.Sequences(np.eye(300, 3)), kind_of(script))
    return "".join(kind_digests(plan, hcrl.experiment_config(), 3))


def interrupt(*_, **__):
    raise KeyboardInterrupt


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_to_what_a_kind_computes_is_noticed(change):
    assert digest_of(edited(change)) != digest_of(SCRIPT)
    assert python_digest(kind_of(edited(change))) != python_digest(kind_of(SCRIPT))


def test_so_is_one_in_a_callback():
    host = "jax.pure_callback(lambda: np.zeros(3, 'i4') + {}, jnp.zeros(3, int))"
    first, second = (SCRIPT.replace(CHANGES["blocks"][0], host.format(n)) for n in (0, 1))
    assert digest_of(first) == digest_of(first) != digest_of(second)


def test_comments_names_and_the_process_do_not_matter():
    moved = "# A remark.\n\n" + SCRIPT.replace("def make", "# Another.\ndef make")
    program = (
        f"import runpy; own = runpy.run_path({__file__!r})\n"
        f"print(own['digest_of']({moved.replace('helper', 'aide')!r}))\n"
        f"print(own['python_digest'](own['kind_of']({moved!r})))"
    )
    env = os.environ | {"PYTHONHASHSEED": "7"}
    found = subprocess.check_output([sys.executable, "-c", program], text=True, env=env)
    assert found.split() == [digest_of(SCRIPT), python_digest(kind_of(SCRIPT))]


def test_a_changed_kind_gets_neither_old_weights_nor_old_checkpoints(
    sensor_world, tmp_path, monkeypatch
):
    data = sensor_world.levels[0]

    def fit(script):
        options = {"seeds": 1, "settings": BRIEF, "progress": False}
        return hcrl.fit(data, out=tmp_path / "fit", kind=kind_of(script), **options)

    first = fit(SCRIPT)
    monkeypatch.setattr("hcrl.hercules.fitting.add_level", interrupt)
    assert run_digest(fit(SCRIPT)) == run_digest(first)
    with pytest.raises(InputError, match="differs in its custom code"):
        fit(edited("global"))

    def refine(frozen, new):
        run = hcrl.restore(tmp_path / "fit", kinds=[kind_of(frozen)])
        hcrl.refine(run, data, out=tmp_path / "refined", kind=kind_of(new)._replace(name="new"))

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            refine(SCRIPT, SCRIPT)
    for scripts in ((SCRIPT, edited("closure")), (edited("inverse"), SCRIPT)):
        with pytest.raises(InputError, match="differs in its custom code"):
            refine(*scripts)


@pytest.fixture
def begin_dynamics(tmp_path, monkeypatch):
    """Claims the folder, and stops where training would start."""
    monkeypatch.setattr("hcrl.dcnet.fitting._train", interrupt)
    monkeypatch.setattr("hcrl.mechanics.pretrained.adaptation.adapt_if_small", interrupt)
    rng = np.random.default_rng(0)
    speeds = rng.normal(size=(9, 1, 2, 2)).repeat(8, 1)
    states = np.concatenate([speeds.cumsum(1) + 9 * speeds[::-1], speeds], -1)
    default = hcrl.Trajectories(states, ["x", "y", "vx", "vy"])

    def begin(data=default, **options):
        with pytest.raises(KeyboardInterrupt):
            hcrl.fit_dynamics(data, out=tmp_path / "run", **options)

    return begin


def test_a_changed_law_is_refused(begin_dynamics):
    def laws(turn):
        return [Law("swirl", "physical", {lambda pair: turn @ pair.velocity: 0.1}, ["alone"])]

    for _ in range(2):
        begin_dynamics(laws=laws(np.array([[0, 1], [-1, 0]])))
    with pytest.raises(InputError, match="differs in its custom code"):
        begin_dynamics(laws=laws(np.array([[0, -1], [1, 0]])))


def test_an_evolution_knows_its_source(tmp_path, monkeypatch):
    monkeypatch.setattr("hcrl.dcnet.evolution.evolving.Lab.of", interrupt)
    run = hcrl.restore(Path(__file__).with_name("format_1_dynamics"))
    data = hcrl.generate("collisions", episodes=6).train

    def evolve(seed):
        world = hcrl.generate("collisions", seed=seed)
        options = {"out": tmp_path, "settings": {"formulas": False}}
        hcrl.evolve(run, data, source=lambda task: world.train, **options)

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            evolve(1)
    with pytest.raises(InputError, match="differs in its source"):
        evolve(2)


def test_a_knowledge_file_counts_by_its_content(begin_dynamics, tmp_path):
    line = "/a/\t/r/Causes\t/c/en/{}\t/c/en/heat\t{{}}\n"
    for name in ("here.csv", "moved.csv"):
        (path := tmp_path / name).write_text(line.format("drag"))
        begin_dynamics(settings={"knowledge": str(path)})
    path.write_text(line.format("moving"))
    with pytest.raises(InputError, match="differs in its knowledge"):
        begin_dynamics(settings={"knowledge": str(path)})


def test_an_entry_that_the_folder_lacks_must_have_its_default(tmp_path):
    folder = epath.Path(tmp_path)
    with claim(folder, {"old": 1}, "any"):
        pass
    with claim(folder, {"old": 1, "new": 0}, "any", assumed={"new": 0}):
        pass
    for assumed in ({"new": 0}, None):
        with (
            pytest.raises(InputError, match="differs in its new"),
            claim(folder, {"old": 1, "new": 2}, "any", assumed=assumed),
        ):
            pass


def test_generated_data_is_known_by_its_settings_until_it_is_edited(tmp_path, monkeypatch):
    def generated(seed=0):
        sizes = {"variables": 4, "frames": 2000, "test_frames": 600, "triplets": 200}
        return hcrl.generate("sensors", seed=seed, **sizes).levels[0]

    def begin(data):
        with pytest.raises(KeyboardInterrupt):
            hcrl.fit(data, out=tmp_path / "run", seeds=1, settings=BRIEF)
        [plan] = plan_levels(data)
        cached(
            Job(hcrl.hercules.config.make_config(settings=BRIEF), (0,), [], plan),
            tmp_path / "stages",
        )

    monkeypatch.setattr("hcrl.hercules.fitting.add_chosen_level", interrupt)
    begin(first := generated())
    observe = Sensors.observe
    monkeypatch.setattr(Sensors, "observe", lambda *given: observe(*given) * (1 + 1e-6))
    begin(again := generated())
    assert not np.array_equal(first.observations, again.observations)
    assert len(list((tmp_path / "stages").iterdir())) == 1

    in_place = generated()
    in_place.observations[5, 0] += 1
    for other in (
        generated(seed=1),
        in_place,
        again.take(slice(1500)),
        replace(again, observations=2 * again.observations),
        replace(again, targets=np.roll(again.targets, 1, 0)),
    ):
        with pytest.raises(InputError, match="differs in its data"):
            begin(other)


def test_so_is_a_world_of_entities(begin_dynamics, tmp_path):
    first = hcrl.generate("collisions", episodes=6).train
    states = first.states * (1 + 1e-6)
    origin = Origin(first.origin.settings, Origin.of(None, [states, first.graphs]).arrays)
    begin_dynamics(first)
    begin_dynamics(replace(first, states=states, origin=origin))
    for other in (replace(first, states=states), hcrl.generate("collisions", episodes=7).train):
        with pytest.raises(InputError, match="differs in its data"):
            begin_dynamics(other)

    manifest = json.loads((path := tmp_path / "run/run.json").read_text())
    for newer in ("generated data", "custom code", "entities, episodes or steps"):
        del manifest["request"][newer]
    path.write_text(json.dumps(manifest))
    begin_dynamics(first)
