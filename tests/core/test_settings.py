import math

import pytest

from hcrl.core.errors import InputError
from hcrl.core.settings import Setting, configure, with_defaults

DECLARED = {
    "shift": Setting(0.0, "any number", least=-math.inf),
    "names": Setting((), "some texts"),
    "fit": {
        "steps": Setting(10, "a limit", lifts="epochs"),
        "epochs": Setting(2, "another", lifts="steps"),
        "rate": Setting(0.5, "a share", above=0, most=1),
        "width": Setting(8, "of four heads", multiple=4),
        "mode": Setting("soft", "a choice", choices=("soft", "hard")),
        "warm": Setting(True, "a switch"),
    },
}


def test_text_and_python_values_take_the_declared_types():
    given = {"shift": -3, "names": "a,b", "fit": {"warm": "no"}}, {"fit.width": "1.2e1"}
    config = configure(DECLARED, *given)
    found = config.shift, config.names, config.fit.warm, config.fit.width
    assert (found, list(map(type, found))) == (
        (-3, ("a", "b"), False, 12),
        [float, tuple, bool, int],
    )
    with pytest.raises(AttributeError):
        config.fit.depth = 3


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("fit.rate", 0, "above 0, at most 1"),
        ("fit.rate", 1.5, "above 0, at most 1"),
        ("shift", "nan", "a number"),
        ("fit.steps", 2.5, "a whole number"),
        ("fit.steps", -1, "at least 0"),
        ("fit.width", 6, "a multiple of 4"),
        ("fit.mode", "firm", "one of soft, hard"),
        ("fit.warm", "maybe", "true or false"),
        ("rate", 1, "Choose from: fit.rate"),
    ],
)
def test_a_refusal_says_what_is_allowed(key, value, message):
    with pytest.raises(InputError, match=message):
        configure(DECLARED, {key: value})


def test_one_limit_lifts_the_other():
    assert configure(DECLARED, {"fit.epochs": 5}).fit.steps == 0
    assert configure(DECLARED, {"fit.epochs": 5, "fit.steps": 7}).fit.steps == 7
    with pytest.raises(InputError, match="both 0"):
        configure(DECLARED, {"fit.epochs": 5}, {"fit.epochs": 0})


def test_other_defaults_keep_the_ranges():
    declared = with_defaults(DECLARED, {"fit.rate": 0.25})
    assert configure(declared).fit.rate == 0.25
    with pytest.raises(InputError, match="at most 1"):
        configure(declared, {"fit.rate": 2})
