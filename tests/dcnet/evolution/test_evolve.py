"""One module, since its tests share programs that are slow to compile."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest

import hcrl
from hcrl.cli import main
from hcrl.core.errors import Stopped
from hcrl.core.storage import as_path
from hcrl.dcnet import storage
from hcrl.dcnet.evolution import actions, controller, evolving, surgery
from hcrl.dcnet.evolution.config import make_config
from hcrl.dcnet.evolution.lab import Context, Lab, Trial
from hcrl.dcnet.evolution.sandbox import Sandbox
from hcrl.dcnet.routing.wiring import with_scores
from hcrl.dcnet.sampling import rows_of
from hcrl.dcnet.scenes.encoding import pick
from hcrl.dcnet.stepping import predict

SETTINGS = {"episodes": 8, "steps": 10, "discovery_steps": 30, "batch_size": 48, "room": 2}
SETTINGS |= {"validation_rows": 1000, "formulas": False}


def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def data():
    return replace(hcrl.generate("collisions", seed=4, episodes=400).train, graphs=None)


@pytest.fixture(scope="module")
def whole(run):
    return evolving.starting_point(run, run.best_seed, SETTINGS["room"])


@pytest.fixture(scope="module")
def lab(run, whole, data):
    """The stored run, less its bounce off the walls across x."""
    start = surgery.with_law(whole, run.primitives.index("bounce_1"), None, rng())
    return Lab.of(run, start, data, make_config(SETTINGS), Sandbox(start.model))


def context_of(lab, variant=None):
    variant = variant or lab.start
    graph = controller.begin(lab, rng()).record.graph
    return Context(lab, variant, lab.measure(variant), lab.pool, graph, {}, rng())


def script(monkeypatch, *steps):
    """Whatever the policy chooses, these are tried in turn."""
    queue = list(steps)
    for name in actions.ACTIONS:
        monkeypatch.setitem(actions.ACTIONS, name, lambda context: queue.pop(0)(context))


@pytest.fixture(scope="module")
def grown(lab):
    """A trial this brief is often rolled back, so `add` is tried until one stays."""

    def add_one(context):
        return actions.add(context) if context.variant is lab.start else None

    with pytest.MonkeyPatch.context() as patch:
        script(patch, *[add_one] * SETTINGS["episodes"])
        return evolving.evolved(lab, 0)


def test_room_and_its_removal_change_no_predicted_step(run, whole, lab):
    rows, (model, params) = pick(lab.validation, slice(256)), surgery.without_room(whole, rng())
    assert model.library.names == run.primitives
    for name in ("trunk", "banks", "conditions", "embeddings"):
        jax.tree.map(
            np.testing.assert_array_equal, params[name], run.weights_of(run.best_seed)[name]
        )
    scored = run.params_of()
    np.testing.assert_allclose(
        jax.jit(lambda p: with_scores(model, p))(params)["scores"], scored["scores"], atol=1e-5
    )
    plain = jax.jit(jax.vmap(lambda row: predict(run.model, scored, row.scene, row.target).change))
    np.testing.assert_allclose(lab.sandbox.predict(whole, rows).change, plain(rows), atol=1e-4)


def test_a_withheld_bounce_is_found_with_the_simulators_restitution(lab, grown):
    variant, record = grown
    [law] = [law for law in variant.laws.values() if law.name in record.added]
    assert next(iter(law.directions)) == "reflect_1" and {"alone", "by_wall_1"} <= set(law.needs)
    assert record.gaps == {law.name: "x, y, vx, vy by a wall"}
    before, after = (lab.sandbox.predict(each, lab.validation) for each in (lab.start, variant))
    assert np.mean(after.error**2) < 0.5 * np.mean(before.error**2)
    row = variant.model.library.names.index(law.name)
    fires = (after.nodes.active & (after.nodes.primitive == row)).any(1)
    speed = lab.validation.scene.state[np.arange(len(fires)), lab.validation.target, 2]
    assert np.median(-after.change[fires, 2] / speed[fires]) == pytest.approx(1.9, abs=0.1)


def test_growing_and_shrinking_the_library_compiles_nothing(lab, grown, caplog):
    lab.sandbox.explain(lab.start, lab.validation)
    with jax.log_compiles():
        smaller = actions.remove(context_of(lab, grown[0])).variant
        lab.measure(actions.router(context_of(lab, smaller)).variant)
    assert len(smaller.laws) == len(lab.start.laws)
    assert not [record for record in caplog.records if "Compiling" in record.message]


def test_with_nothing_withheld_no_primitive_is_added(lab, whole):
    trial = actions.add(context_of(lab, whole))
    assert trial is None or trial.rejection


def test_an_action_that_breaks_a_constraint_is_rolled_back_and_logged(lab, monkeypatch):
    row = lab.start.model.library.names.index("collision")
    wild = jax.tree.map(np.array, lab.start.params)
    wild["banks"]["physical"]["rows"]["bias"][surgery.columns_of_row(lab.start.model, row)] += 50
    script(
        monkeypatch,
        lambda context: Trial(surgery.with_law(context.variant, row, None, rng()), "collision"),
        lambda context: Trial(context.variant._replace(params=wild), "wild"),
        lambda context: Trial(context.variant, "the same", rejection="rejected"),
    )
    variant, record = evolving.evolved(replace(lab, config=make_config({"episodes": 3})), 0)
    assert variant is lab.start
    assert [entry.outcome for entry in record.log] == ["unsafe", "unsafe", "useless"]
    assert "near another falls below its floor" in record.log[0].reason
    assert "far larger" in record.log[1].reason


def test_an_axiom_that_was_dropped_is_learnt_again(lab):
    row = lab.start.model.library.names.index("bounce_2")
    eager = replace(lab.start.laws[row], needs=("alone",), cue="none", logit=8)
    trial = actions.knowledge(context_of(lab, surgery.with_law(lab.start, row, eager, rng())))
    assert trial.subject == "bounce_2 needs by_wall_2"
    assert len(trial.variant.model.knowledge.triples) == len(lab.start.model.knowledge.triples) - 1


def test_sought_data_is_asked_for_by_task_and_a_stopped_evolution_resumes_exactly(
    run, lab, data, tmp_path, monkeypatch
):
    asked = []

    def seek(task):
        asked.append(task)
        return rows_of(run.model, data.take(slice(20)), 256)

    def stop(_):
        raise Stopped

    steps = actions.seek, actions.fusion, actions.remove, actions.refine, actions.router
    lab = replace(lab, seek=seek, config=make_config(SETTINGS | {"episodes": len(steps)}))
    script(monkeypatch, *steps, *steps[:3], stop, *steps[3:])
    unbroken, path = evolving.evolved(lab, 0), as_path(tmp_path / "checkpoint.npz")
    with pytest.raises(Stopped):
        evolving.evolved(lab, 0, path)
    resumed = evolving.evolved(lab, 0, path)
    assert asked == ["x, y, vx, vy by a wall"] * 2
    assert resumed[1] == unbroken[1]
    jax.tree.map(np.testing.assert_array_equal, resumed[0].params, unbroken[0].params)


def test_an_evolved_run_is_saved_and_reported(run, data, grown, tmp_path):
    from hcrl.report.dynamics import evolution_section

    evolved = evolving.finished(run, run.best_seed, data.take(slice(20)), *grown)
    hcrl.save(evolved, tmp_path / "run")
    opened = hcrl.restore(tmp_path / "run")
    assert storage.weights_digest(opened) == storage.weights_digest(evolved)
    [name] = grown[1].added
    assert opened.evolution == grown[1] and name in opened.primitives
    page = evolution_section(opened, grown[1])
    assert f'font-weight="bold">{name}</text>' in page and "reflect_1" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"policy": "greedy"}}, "one of cpo, random"),
        ({"settings": {"episodes": 0}}, "must be a whole number, at least 1"),
        ({"settings": {"room": 500}}, "at most 32"),
        ({"seed": 7}, "no seed 7"),
        ({"supervised": True}, "no true graphs"),
    ],
)
def test_bad_requests_are_refused(run, data, options, message):
    with pytest.raises(hcrl.InputError, match=message):
        hcrl.evolve(run, data, **options)


@pytest.mark.slow
def test_the_command_evolves_resumes_and_reports(run, tmp_path, capsys):
    hcrl.generate("collisions", tmp_path / "data", episodes=60, test_episodes=2)
    hcrl.save(run, tmp_path / "old")
    old, new, table = (str(tmp_path / name) for name in ("old", "new", "data/train.csv"))
    command = [
        "evolve",
        old,
        table,
        "--out",
        new,
        "--set",
        *(f"{k}={v}" for k, v in SETTINGS.items()),
    ]
    assert main(command) == main(command) == 0
    assert main([*command, "episodes=9"]) == 2
    assert "differs in its episodes" in capsys.readouterr().err
    assert len(json.loads((tmp_path / "new/run.json").read_text())["evolution"]["log"]) == 8
    assert main(["report", new]) == 0
    assert 'id="evolution"' in (tmp_path / "new/report.html").read_text()
    assert storage.weights_digest(hcrl.restore(old)) == storage.weights_digest(run)
