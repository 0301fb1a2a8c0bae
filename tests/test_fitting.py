from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hcrl
from hcrl import InputError, render_report
from hcrl.hercules.hierarchy import move
from hcrl.hercules.outcome import level_notes, usable


def fit(levels, tiny, settings=None, **options):
    return hcrl.fit(
        levels, settings=tiny | (settings or {}), progress=False, **{"seeds": 2} | options
    )


@pytest.fixture(scope="module")
def coarse_run(sensor_run):
    return replace(sensor_run, levels=sensor_run.levels[:1])


def test_the_variables_of_a_generated_system_are_found(sensor_scores):
    assert sensor_scores["names"] == ["c0", "c1", "c2", "c3"]
    assert min(sensor_scores["r2_diag"]) > 0.85
    assert max(sensor_scores["r2_sep"]) < 0.1


@pytest.mark.slow
def test_the_papers_recipe_finds_them_from_a_random_start():
    world = hcrl.generate("sensors", variables=2, levels="single", frames=3000, test_frames=600)
    settings = {
        "autoencoder": {
            "latents": 3,
            "steps": 400,
            "batch_size": 64,
            "learning_rate": 0.01,
            "units": 16,
        },
        "level": {
            "steps": 1200,
            "batch_size": 64,
            "draws": 2,
            "learning_rate": 0.01,
            "flow_layers": 2,
            "flow_units": 4,
            "classifier_units": 16,
        },
    }
    run = hcrl.fit(world.levels, seeds=2, preset="paper", settings=settings, progress=False)
    assert len(run.autoencoder.diverged) == 2
    assert min(hcrl.evaluate(run, world.test)["r2_diag"]) > 0.85


def test_fit_equals_fit_then_refine_and_ground_truth_plays_no_part(
    sensor_run, sensor_world, tiny, tmp_path
):
    coarse, fine = (
        replace(d, factors=None, factor_names=(), factor_kinds=()) for d in sensor_world.levels
    )
    fit(coarse, tiny, out=tmp_path)
    refined = hcrl.refine(hcrl.restore(tmp_path), fine, progress=False)
    for ours, theirs in zip(refined.levels, sensor_run.levels, strict=True):
        chex.assert_trees_all_equal(
            (ours.params, ours.assignment), (theirs.params, theirs.assignment)
        )


def test_a_later_level_mixes_latents_only_within_the_blocks_before(sensor_run):
    first, second = sensor_run.levels
    for seed, owner in enumerate(first.assignment):
        params, parent = jax.tree.map(lambda x, seed=seed: x[seed], (second.params, second.parent))
        jacobian = jax.jacfwd(move, 2)(second.kind.forward, params, jnp.ones(5), parent)
        same_group = (owner[:, None] == owner) & (owner >= 0)
        np.testing.assert_array_equal(jacobian != 0, same_group | np.eye(5, dtype=bool))
        held = second.assignment[seed] >= 0
        np.testing.assert_array_equal(
            np.array(second.blocks.parents)[second.assignment[seed]][held], owner[held]
        )


@pytest.mark.slow
def test_groups_can_be_split_one_at_a_time_from_coarse_columns(sensor_world, tiny):
    coarse, fine = sensor_world.levels
    named = replace(coarse, targets=coarse.targets[:, [0, 2]], target_names=("left", "right"))
    left = replace(fine, targets=fine.targets[:, :2], target_names=("c0", "c1"))
    with pytest.raises(InputError, match="--groups"):
        fit([named, left], tiny)
    left = replace(left, reading=hcrl.data.Reading.parse(groups="left=c0,c1"))
    run = fit([named, left], tiny)
    one, two = (hcrl.encode(run, sensor_world.test, level) for level in (1, 2))
    assert (one.names, two.names) == (("left", "right"), ("c0", "c1", "right"))
    kept = np.broadcast_to((one.assignment != 0)[:, None], one.latents.shape)
    np.testing.assert_array_equal(one.latents == two.latents, kept)


def test_data_that_splits_nothing_adds_the_identity_with_a_warning(
    coarse_run, sensor_world, tmp_path
):
    hcrl.refine(coarse_run, sensor_world.levels[0], out=tmp_path)
    run = hcrl.restore(tmp_path)
    assert "splits no group" in run.warnings[-1]
    chex.assert_trees_all_equal(
        *(hcrl.encode(run, sensor_world.test, level)[:2] for level in (1, 2))
    )


def test_a_diverged_seed_is_reported_and_the_other_is_as_if_alone(
    coarse_run, sensor_run, sensor_world
):
    wild = replace(
        coarse_run, varied={"learning_rate": [coarse_run.config.level.learning_rate, 1e9]}
    )
    run = hcrl.refine(wild, sensor_world.levels[1], progress=False)
    assert run.diverged == (1,)
    assert "seed 1 diverged" in run.warnings[-1]
    ours, healthy = (hcrl.encode(each, sensor_world.test).latents[0] for each in (run, sensor_run))
    np.testing.assert_allclose(ours, healthy, atol=1e-3)


def constant_kind(label=0, **changes):
    kind = hcrl.LevelKind(
        "scale",
        lambda key, batch, parent: {"scale": jnp.ones(())},
        lambda params, batch, key, parent: ((params["scale"] - batch.actions.mean()) ** 2, {}),
        lambda params, z, parent: z * params["scale"],
        lambda params, z, parent: z / params["scale"],
        lambda params, parent: jnp.full(len(parent.mask), label),
    )
    return kind._replace(**changes)


@pytest.fixture(scope="module")
def with_actions(sensor_world):
    data = sensor_world.levels[0]
    return replace(data, actions=np.full(len(data), 1.5))


def test_a_kind_without_targets_can_come_first_and_sees_the_actions(
    with_actions, sensor_world, tiny, tmp_path
):
    settings = {"level.learning_rate": 0.1, "level.steps": 200}
    fit(
        replace(with_actions, targets=None, target_names=()),
        tiny,
        settings,
        kind=constant_kind(),
        out=tmp_path,
    )
    with pytest.raises(InputError, match=r"kind 'scale'.*plugins="):
        hcrl.restore(tmp_path)
    run = hcrl.restore(tmp_path, kinds=[constant_kind()])
    np.testing.assert_allclose(run.levels[0].params["scale"], 1.5, atol=0.01)
    run = hcrl.refine(
        run, sensor_world.levels[0], settings={"level.learning_rate": 0.005, "level.steps": 20}
    )
    assert [level.names for level in run.levels] == [("z0",), ("c0+c1", "c2+c3")]


def test_a_group_left_short_of_latents_is_reported(with_actions, tiny):
    run = fit(with_actions, tiny, kind=constant_kind(uses_targets=True))
    assert "c2+c3 holds fewer latents than its 2" in run.warnings[-1]
    assert f"autoencoder.latents={len(with_actions.observation_names)}." in run.warnings[-1]


def test_a_fit_that_finds_no_variable_fails_every_time_and_so_does_its_use(
    with_actions, sensor_world, tiny, tmp_path
):
    kind, message = constant_kind(-1), "Level 1 found no variable.*'scale' took every latent"
    for _ in range(2):
        with pytest.raises(InputError, match=message):
            fit(with_actions, tiny, kind=kind, out=tmp_path)
    run, data = hcrl.restore(tmp_path, kinds=[kind]), sensor_world.levels[0]
    for use in (hcrl.encode, hcrl.evaluate, hcrl.graph, hcrl.diagnose, hcrl.advise, hcrl.refine):
        with pytest.raises(InputError, match=message):
            use(run, data)
    with pytest.raises(InputError, match=message):
        hcrl.fit_dynamics(data, variables=run)
    assert "Level 1 found no variable" in render_report(run)


def test_a_refinement_that_finds_nothing_new_fails(coarse_run, with_actions):
    with pytest.raises(InputError, match="Level 2 found no new variable"):
        hcrl.refine(coarse_run, with_actions, kind=constant_kind(-1), progress=False)


def test_a_seed_without_variables_is_named_and_left_out(coarse_run, sensor_world):
    [level] = coarse_run.levels
    blocks = level.blocks._replace(assignment=np.where([[True], [False]], -1, level.assignment))
    run = replace(coarse_run, levels=(replace(level, blocks=blocks),))
    assert list(level_notes(run, sensor_world.levels[0])) == [
        "seed(s) 0 found no variable; use the others."
    ]
    assert usable(run).seeds == (1,)
    with pytest.raises(InputError, match=r"no variable in .*, in seed\(s\) 0\."):
        hcrl.encode(run.pick(0), sensor_world.test)


def test_actions_that_a_kind_does_not_read_are_said_to_be_unused(coarse_run, with_actions):
    deaf = coarse_run.levels[0].kind._replace(name="deaf", uses_actions=False)
    assert "a0 are not used" in hcrl.refine(coarse_run, with_actions, kind=deaf).warnings[0]


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (constant_kind(init=lambda *_: (jnp.ones(()),)), "dict of arrays"),
        (constant_kind(99), "from -1 to 4"),
    ],
)
def test_a_kind_that_breaks_the_contract_is_told_how(kind, message, coarse_run, with_actions):
    with pytest.raises(InputError, match=message):
        hcrl.refine(coarse_run, with_actions, kind=kind)


def test_bad_requests_are_refused_before_anything_is_written(
    sensor_world, coarse_run, tiny, tmp_path
):
    coarse, fine = sensor_world.levels
    short = hcrl.Sequences(coarse.observations[:50], coarse.targets[:50])
    requests = {
        "do not nest": lambda out: fit([fine, coarse], tiny, out=out),
        "no interventions": lambda out: fit(
            replace(coarse, targets=0 * coarse.targets), tiny, out=out
        ),
        "no intervention targets": lambda out: fit(coarse.observations, tiny, out=out),
        "49 transitions": lambda out: fit(short, tiny, out=out),
        "no observation named": lambda out: fit([coarse, short], tiny, out=out),
        "no data": lambda out: fit([], tiny, out=out),
        "seeds is 0": lambda out: fit(coarse, tiny, seeds=0, out=out),
        "different": lambda out: fit(coarse, tiny, seeds=[1, 1], out=out),
        "frozen": lambda out: hcrl.refine(
            coarse_run, fine, settings={"autoencoder.units": 3}, out=out
        ),
        "no group c9": lambda out: hcrl.refine(coarse_run, fine, only="c9", out=out),
    }
    for message, request in requests.items():
        with pytest.raises(InputError, match=message):
            request(tmp_path / "run")
    assert not list(tmp_path.iterdir())
