import pytest

from hcrl import InputError
from hcrl.hercules.config import make_config


def test_text_takes_the_type_of_the_setting():
    level = make_config(
        settings={"level.draws": "2", "level.noise": "1e-1", "level": {"warm_start": "False"}}
    ).level
    assert (level.draws, level.noise, level.warm_start) == (2, 0.1, False)


def test_setting_one_limit_on_training_lifts_the_other():
    assert make_config("paper", {"level.steps": 7}).level.epochs == 0
    assert make_config("quick", {"level.epochs": 7}).level.steps == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"level.step": 1}, "no setting 'level.step'.*level.steps"),
        ({"steps": 1}, "autoencoder.steps, level.steps"),
        ({"level.steps": "many"}, "whole number"),
        ({"level.steps": 1.5}, "whole number"),
        ({"level.noise": "nan"}, "a number"),
        ({"level.batch_size": 0}, "at least 1"),
        ({"level.steps": -1}, "at least 0"),
        ({"level.steps": 0, "level.epochs": 0}, "both 0"),
        ({"level.prior": "flat"}, "made, factored"),
        ({"autoencoder.latents": 10**6}, "at most 256"),
    ],
)
def test_a_bad_setting_is_named_with_its_remedy(settings, message):
    with pytest.raises(InputError, match=message):
        make_config(settings=settings)
