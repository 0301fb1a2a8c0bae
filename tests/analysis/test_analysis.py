from dataclasses import replace

import numpy as np
import pytest

import hcrl
from hcrl import InputError


def unexplained(found, true):
    return ((found - true) ** 2).mean(1) / true.var(0)


@pytest.mark.parametrize("level", [1, 2])
def test_decoding_undoes_encoding(sensor_run, sensor_world, level):
    x = sensor_world.test.observations
    decoded = hcrl.decode(sensor_run, hcrl.encode(sensor_run, x, level).latents, level)
    direct = sensor_run.autoencoder.decode(sensor_run.autoencoder.encode(x))
    assert unexplained(decoded, direct[0]).max() < 1e-6
    assert unexplained(decoded, x).mean() < 0.05


def test_images_come_back_as_bytes(image_run, image_world):
    images = image_world.test.observations
    decoded = hcrl.decode(image_run, hcrl.encode(image_run, images).latents)
    assert (decoded.dtype, decoded.shape) == (np.uint8, (1, *images.shape))
    assert (
        np.abs(decoded[0].astype(int) - images).mean()
        < 0.4 * np.abs(images - images.mean(0)).mean()
    )


def test_a_swap_gives_the_simulators_mixed_observation(sensor_run, sensor_world):
    triplets = sensor_world.triplets
    first, second, third = triplets.observations.swapaxes(0, 1)
    names, swapped = np.array(["c0", "c1", "c2", "C3"]), np.empty((2, *third.shape))
    for taken in np.unique(triplets.from_second, axis=0):
        rows = (triplets.from_second == taken).all(1)
        swapped[:, rows] = hcrl.swap(sensor_run, first[rows], second[rows], names[taken].tolist())
    assert unexplained(swapped, third).mean(1).max() < 0.25 * unexplained(first[None], third).mean()


def test_columns_are_matched_by_name_and_a_row_does_not_depend_on_the_others(
    sensor_run, sensor_world
):
    test = sensor_world.test
    turned = hcrl.Sequences(
        test.observations[:3, ::-1], observation_names=test.observation_names[::-1]
    )
    np.testing.assert_allclose(
        hcrl.encode(sensor_run, turned).latents,
        hcrl.encode(sensor_run, test).latents[:, :3],
        atol=1e-5,
    )


def test_a_coarse_level_is_scored_against_its_groups(sensor_run, sensor_world):
    scores = hcrl.evaluate(sensor_run, sensor_world.test, level=1)
    r2 = np.array(scores["r2"])
    np.testing.assert_allclose(scores["r2_diag"], np.hstack([r2[:, 0, :2], r2[:, 1, 2:]]).mean(1))
    np.testing.assert_allclose(scores["r2_sep"], (r2[:, 0, 2:].max(1) + r2[:, 1, :2].max(1)) / 2)
    assert min(scores["r2_diag"]) > 0.85


@pytest.mark.slow
def test_factors_are_matched_by_name_so_a_mislabelled_one_scores_badly(sensor_run, sensor_world):
    crossed = replace(sensor_world.test, factor_names=("c1", "c0", "c2", "c3"))
    assert max(hcrl.evaluate(sensor_run, crossed)["r2_diag"]) < 0.6


def test_factors_with_other_names_are_matched_by_score_with_a_warning(
    sensor_run, sensor_world, sensor_scores
):
    scores = hcrl.evaluate(sensor_run, replace(sensor_world.test, factor_names=tuple("wxyz")))
    assert scores["r2_diag"] == sensor_scores["r2_diag"]
    assert "--groups" in scores["warnings"][0]


def test_a_constant_factor_is_left_out_with_a_warning(sensor_run, sensor_world, sensor_scores):
    test, triplets = sensor_world.test, sensor_world.triplets

    def widened(factors):
        return np.insert(factors, 0, 1.0, axis=1)

    names = ("speed", *test.factor_names)
    more = replace(test, factors=widened(test.factors), factor_names=names, factor_kinds=())
    scores = hcrl.evaluate(
        sensor_run, more, triplets=triplets, judge=lambda x: widened(triplets.factors[:, 2])
    )
    for name in ("factors", "r2", "r2_diag", "r2_sep_mean", "mcc", "dci_informativeness"):
        assert scores[name] == sensor_scores[name]
    assert scores["triplet_floor"] == 0
    assert scores["warnings"][0].endswith("left out of the scores: speed.")
    with pytest.raises(InputError, match="Every factor is constant"):
        hcrl.evaluate(sensor_run, replace(test, factors=0 * test.factors))


@pytest.mark.slow
def test_triplet_distance_is_far_below_that_of_swapping_nothing(sensor_run, sensor_world):
    triplets = sensor_world.triplets
    scores = hcrl.evaluate(sensor_run, sensor_world.test, triplets=triplets)
    idle = hcrl.metrics.triplet_distance(
        triplets.factors[:, 0], triplets.factors[:, 2], triplets.factor_kinds
    )
    assert scores["triplet_floor"] < min(scores["triplet_distance"])
    assert max(scores["triplet_distance"]) < 0.5 * idle.mean()


def test_bad_questions_are_refused(sensor_run, sensor_world, image_world):
    x = sensor_world.test.observations
    questions = {
        "no level 3": lambda: hcrl.encode(sensor_run, x, 3),
        "no level 0": lambda: hcrl.encode(sensor_run, x, 0),
        "has 3 columns": lambda: hcrl.encode(sensor_run, x[:, :3]),
        "images of shape": lambda: hcrl.encode(sensor_run, image_world.test),
        r"\(2, rows, 5\)": lambda: hcrl.decode(sensor_run, np.zeros((4, 5))),
        "no c7": lambda: hcrl.swap(sensor_run, x, x, "c7"),
        "as many rows": lambda: hcrl.swap(sensor_run, x, x[:2], "c0"),
        "no ground truth": lambda: hcrl.evaluate(sensor_run, x),
        "same system": lambda: hcrl.evaluate(
            sensor_run, sensor_world.test, triplets=image_world.triplets
        ),
    }
    for message, question in questions.items():
        with pytest.raises(InputError, match=message):
            question()
