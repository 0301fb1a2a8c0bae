"""The retired encoder, which the committed tables of the scenes can still train."""

import jax
import numpy as np
import pytest
from etils import epath

import hcrl
from configs.tables.ident import GLIMPSE_RECIPE
from experiments.hercules.contrastive import shares
from experiments.hercules.glimpse import own_encoder
from experiments.hercules.lookalikes import BUNDLE, bundles, by_appearance
from experiments.outside import sprites
from hcrl.hercules.config import make_config
from hcrl.hercules.fitting import plan_levels
from hcrl.sweeps.stages import pretrained


@pytest.mark.parametrize(
    ("latents", "expected"), [(27, [9, 6, 12]), (3, [1, 1, 1]), (9, [3, 2, 4])]
)
def test_every_group_has_a_share_of_the_latents(latents, expected):
    parts = [np.arange(latents)[share] for share in shares([3, 2, 4], latents)]
    assert list(map(len, parts)) == expected
    assert np.concatenate(parts).tolist() == list(range(latents))


def test_a_bundle_is_different_rows_that_look_alike():
    rng = np.random.default_rng(0)
    kind = rng.permutation(801) % 4
    order = by_appearance(10 * np.eye(4)[kind] + rng.normal(size=(801, 4)), np.arange(1, 801))
    assert sorted(order) == list(range(1, 801))
    drawn = bundles(order, np.array([0, 205, 790]), jax.random.key(0)).reshape(3, BUNDLE)
    assert [len(set(rows.tolist())) for rows in drawn] == [BUNDLE] * 3
    assert [len(set(kind[rows])) for rows in drawn[:2]] == [1, 1]


@pytest.mark.slow
def test_the_tables_recipe_trains_and_is_kept(tmp_path):
    grey = sprites.world(400, 2, side=16)[0]
    data = hcrl.Sequences(grey.observations.repeat(3, -1), grey.targets[:, :2])
    sizes = {"components": 16, "units": 16, "blocks": 1, "steps": 300, "batch_size": 32}
    config = make_config(settings=GLIMPSE_RECIPE | {f"autoencoder.{k}": sizes[k] for k in sizes})
    arguments = config, (0,), plan_levels(data)[0], epath.Path(tmp_path), own_encoder(config)
    first, again = (pretrained(*arguments).autoencoder for _ in range(2))
    assert first.history["nats"][0, -20:].mean() > first.history["nats"][0, 0] + 0.5
    np.testing.assert_array_equal(*(each.encode(data.observations) for each in (first, again)))
