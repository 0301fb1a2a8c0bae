"""format_1 is one seed of a run on collisions, which every release must open.

The wordings are model-labelled, and no template of the grammar gives most of them. The grammar was
widened with wordings.csv in view, and not with wordings_held_out.csv.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hcrl
from hcrl import perception
from hcrl.cli import main
from hcrl.data.trajectories import Trajectories
from hcrl.perception import corpus
from hcrl.perception.answering import holds
from hcrl.perception.grounding import EXAMPLE, meaning_of, reading_of
from hcrl.perception.sight import FEATURES, see
from hcrl.perception.words import split, stray_turns

HERE = Path(__file__).parent
RUN = HERE / "format_1"


@pytest.fixture(scope="module")
def run():
    return perception.restore(RUN)


@pytest.fixture(scope="module")
def mean(run, scene):
    sight = see(scene[0], run.engine.backbone("resnet"))
    return lambda text: meaning_of(run.engine, reading_of(run.engine, sight, text))


@pytest.mark.parametrize(("file", "least"), [("wordings.csv", 0.8), ("wordings_held_out.csv", 0.6)])
def test_new_wordings_are_understood_or_refused_and_never_misread(mean, file, least):
    understood, named = [], []
    for row in pd.read_csv(HERE / file, dtype=str).fillna("").itertuples():
        try:
            meaning = mean(row.text)
        except hcrl.InputError as error:
            (named if row.refusal else understood).append(row.refusal and row.refusal in str(error))
            continue
        if meaning.do or not row.refusal:
            assert meaning[:4] == (row.do, row.outcome, row.entity, row.about), row.text
            np.testing.assert_equal(meaning.threshold, float(row.threshold or "nan"))
            understood.append(True)
    assert np.mean(list(map(bool, understood))) >= least
    assert np.mean(named) >= 0.75


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EXAMPLE.replace("red", "pink"), "no such object as 'the pink cube'.*sees: red cube, blue"),
        (EXAMPLE.replace("blue ball", "ball"), "'the ball' fits 2 .*: blue ball, green ball"),
        (EXAMPLE.replace("heavier", "shinier"), "'shinier'"),
        (EXAMPLE.replace("heavier", "0 times as heavy"), "cannot be 0 times"),
        ("Did the blue ball move?", "not a what-if question"),
        ("Make the red cube hit the green ball.", "a goal, and not a what-if question"),
        ("?", "has 0 words"),
        (EXAMPLE * 4, "has 52 words"),
    ],
)
def test_a_refusal_names_its_cause(run, scene, text, message):
    with pytest.raises(hcrl.InputError, match=message):
        perception.ask(run, scene[0], text)


def test_a_goal_is_grounded_by_looks_and_not_by_names_or_the_masks_order(run, scene):
    masks = np.array([0, 5, 4, 3, 2, 1])[scene[0].masks]
    video = replace(scene[0], masks=masks, names=None)
    goal = perception.ground(run, video, "Make the red cube hit the green ball.")
    assert goal[:4] == ("", "hits", "object_5", "object_3")


@pytest.mark.slow
def test_questions_are_answered_from_video(run, scene, tmp_path, capsys, monkeypatch):
    """By the closed form of a collision, the blue ball stops short of the green one unless the
    cube is heavier, and a lighter cube sends it off at under half the cube's speed."""
    asked = {
        EXAMPLE: (True, True),
        "Would the blue ball have moved without the red cube?": (False, True),
        "If the red cube had been heavier, would the green ball have moved?": (True, False),
        "Had the cube been heavier, would the blue ball have hit the green ball?": (True, False),
        "If the cube were lighter, would the blue ball end right of x = 1?": (False, True),
    }
    for text, wanted in asked.items():
        answer = perception.ask(run, scene[0], text)
        assert (answer.answer, answer.factual) == wanted, text
    (file := tmp_path / "scene.npz").write_bytes(scene[0].to_bytes())
    monkeypatch.setattr(perception, "restore", lambda *_: run)  # Its programs are compiled.
    assert main(["ask", str(RUN), str(file), "Without the cube, would the blue ball move?"]) == 0
    assert capsys.readouterr().out.startswith("No, unlike in the video.\n  the cube is red\n")
    assert main(["ask", str(RUN), str(file), EXAMPLE, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["meaning"]["do"] == "red.mass*=3"
    assert main(["ask", str(RUN), str(file), "Hello"]) == 2
    assert "not a what-if question" in capsys.readouterr().err


def test_a_video_of_another_rate_or_size_is_refused(run, scene):
    with pytest.raises(hcrl.InputError, match="25 frames a second"):
        perception.ask(run, replace(scene[0], rate=25), EXAMPLE)
    pose = scene[0].pose * [1, 1, 1, 100]
    with pytest.raises(hcrl.InputError, match="same units"):
        perception.ask(run, replace(scene[0], depth=100 * scene[0].depth, pose=pose), EXAMPLE)


def test_a_force_at_a_distance_is_no_hit():
    states = np.zeros((1, 2, 3, 6))
    states[..., 0], states[..., 4] = [0, 1.02, 3], 0.5
    data = Trajectories(states, FEATURES, ["a", "b", "c"], graphs=np.ones((1, 1, 3, 3)))
    found = [
        holds(perception.Meaning("", outcome, "a", other, np.nan, {}), data, 0, 0.1)
        for outcome in ("hits", "acts")
        for other in "bc"
    ]
    assert found == [True, False, True, True]


def test_numbers_are_read_by_rule():
    words, numbers = split("Twice as heavy, or half, or 1.5x; x = minus 2 isn’t x>-.5")
    assert list(numbers.values()) == [2, 0.5, 1.5, -2, -0.5]
    assert " ".join(words) == "7 times as heavy or 7 times or 7 times x = 7 is not x > 7"


def test_the_rules_let_through_all_that_the_grammar_can_answer(run):
    lexicon, checked = run.engine.lexicon, 0
    for words, roles, (mood, change, outcome), *_ in corpus.sentences(500, run.engine.values):
        names = corpus.MOODS[mood], corpus.CHANGES[change], corpus.OUTCOMES[outcome]
        if set(names) <= set(lexicon):
            allowed, checked = {word for name in names for word in lexicon[name]}, checked + 1
            assert {word for word, role in zip(words, roles, strict=True) if not role} <= allowed
            assert not stray_turns(words)
    assert checked > 250


def test_a_run_that_cannot_answer_is_refused(tmp_path):
    with pytest.raises(hcrl.InputError, match="learnt from no video"):
        perception.restore(HERE.parent / "runs/format_1_dynamics")
    with pytest.raises(hcrl.InputError, match="width is fixed"):
        perception.restore(RUN, {"width": 8})
    copy = shutil.copytree(RUN, tmp_path / "run")
    (copy / "perception.npz").write_bytes(b"PK")
    with pytest.raises(hcrl.InputError, match="damaged"):
        perception.restore(copy)


@pytest.mark.parametrize("number", ["-2", "−2", "–2", "- 2", "minus two", "-2.0"])
def test_no_spelling_of_a_minus_is_lost(number):
    assert list(split(f"Would it end right of x = {number}?")[1].values()) == [-2]
