import numpy as np
import pytest

from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.data.groups import (
    check_trainable,
    expand,
    expand_targets,
    find_groups,
    group_targets,
    refine_groups,
    target_warnings,
)

PARENTS = (("a", "b", "c"), ("d", "e"))


def recording(names, steps, repeats=1):
    """One letter a target; each step lists the letters that it intervenes on."""
    targets = [[name in step for name in names] for step in steps * repeats]
    return Sequences(np.zeros(len(targets) + 1), targets, list(names))


def test_equal_columns_form_a_group():
    assert find_groups(recording("abcd", ["ac", "b", ""])) == (("a", "c"), ("b",), ("d",))


def test_flags_that_start_an_episode_split_no_group():
    data = Sequences(np.zeros(4), [[1, 0], [1, 1], [0, 1], [0, 0]], episodes=[0, 0, 1, 1])
    assert find_groups(data) == (("c0", "c1"),)


def test_group_targets():
    flags = group_targets(recording("BA", ["A", "B", ""]), PARENTS)
    assert flags.T.tolist() == [[False, True, True, False], [False] * 4]


@pytest.mark.parametrize("columns", ["abde", "edba", "abcde"])
def test_children_follow_the_parents_order(columns):
    children = refine_groups(PARENTS, recording(columns, ["b", "de"]))
    assert children == ((("a", "c"), ("b",)), (("d", "e"),))


@pytest.mark.parametrize("only", ["d+e", "E"])
def test_only_the_named_group_is_refined(only):
    children = refine_groups(PARENTS, recording("abcde", list("abcde")), [only])
    assert children == ((("a", "b", "c"),), (("d",), ("e",)))


@pytest.mark.parametrize(
    ("names", "only", "message"),
    [
        ("cd", (), "c, d are always.*coarse to fine"),
        ("z", (), "intervenes on z.*--groups"),
        ("a", ["z"], r"no group z.*a\+b\+c, d\+e"),
    ],
)
def test_levels_must_nest(names, only, message):
    with pytest.raises(InputError, match=message):
        refine_groups(PARENTS, recording(names, [names, ""]), only)


def test_expansion_is_recursive():
    assert expand([("A",), ("z",)], ["a=b,c", "c=d,e"]) == (("b", "d", "e"), ("z",))
    with pytest.raises(InputError, match="a -> c -> a"):
        expand([("a",)], {"a": ["b", "c"], "c": ["a"]})


def test_a_coarse_column_sets_all_its_members():
    data = expand_targets(recording("ab", ["a", "b"]), "a=b,c")
    assert data.target_names == ("b", "c")
    assert data.targets.tolist() == [[0, 0], [1, 1], [1, 0]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (Sequences(np.zeros(300)), "no intervention targets"),
        (recording("ab", [""], 200), "no interventions"),
        (recording("ab", ["a", "ab"], 100), "a is 1 on every step"),
        (recording("a", ["a"], 199), "199 transitions"),
    ],
)
def test_untrainable_data(data, message):
    with pytest.raises(InputError, match=message):
        check_trainable(data)


def test_good_data_passes_without_warnings():
    data = recording("ab", ["a", "b", "", ""], 50)
    check_trainable(data)
    assert target_warnings(data) == ()


def test_weak_targets_are_warned_of():
    opposite, rare, never = target_warnings(recording("abcd", ["a", "b"] * 40 + ["ac"]))
    assert "b is intervened on exactly when a is not" in opposite
    assert "c is intervened on in only 1 of 81 steps" in rare
    assert "d: never" in never
