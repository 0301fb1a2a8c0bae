"""format_1 is one seed of a run on collisions, which every release must open."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hcrl
from experiments.tracker import scenes
from hcrl import perception
from hcrl.cli import main
from hcrl.perception.composing import EXAMPLE

HERE = Path(__file__).parent
RUN = HERE / "format_1"


@pytest.fixture(scope="module")
def run():
    return perception.restore(RUN)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """A red ball rolls in and strikes a blue cube, which slides into a green cylinder.

    A yellow metal ball stands by, and a purple one creeps towards it, to meet it after the end.
    """
    cast = {
        scenes.Body("ball", "red", 0.24): (-3.9, -0.6, 0.09, 0),
        scenes.Body("cube", "blue", 0.24, metal=True): (-1.2, -0.6, 0, 0),
        scenes.Body("cylinder", "green", 0.24): (0.5, -0.6, 0, 0),
        scenes.Body("ball", "yellow", 0.24, metal=True): (1.0, 1.4, 0, 0),
        scenes.Body("ball", "purple", 0.24): (-1.9, 1.4, 0.035, 0),
    }
    poses, hits = scenes.simulate(
        [*cast], np.array([*cast.values()]), 110, np.random.default_rng(0)
    )
    assert [(frame < 65, *pair) for frame, *pair in hits] == [(1, 0, 1), (1, 1, 2), (0, 3, 4)]
    poses[:, 1, 2] = 0.3
    frames = scenes.render(scenes.Scene([*cast], poses[:65], tilt=38))
    return scenes.write(frames, tmp_path_factory.mktemp("clip") / "clip.mp4")


@pytest.mark.slow
def test_each_kind_of_question_is_answered_from_a_plain_video(clip):
    sight = perception.see(clip)
    asked = {
        "How many collisions are there?": 2,
        "How many shiny things can you see?": 2,
        "What shape is the first thing that the crimson ball hits?": "cube",
        "What is the ball that rolls in made of?": "rubber",
        "Does the gold sphere ever move?": False,
        "Is the red ball responsible for the cylinder's moving?": True,
        "Did the purple ball cause the cube to hit the cylinder?": False,
        "Will the purple ball hit the yellow one?": True,
        "Is the cylinder going to hit the yellow ball?": False,
        "Without the red ball, would the cylinder have moved?": False,
        "If the cube weren't there, would the red ball hit the cylinder?": True,
        "If the cube were 100 times heavier, would it have hit the cylinder?": False,
    }
    assert {text: perception.ask(sight, text).answer for text in asked} == asked
    choices = "The red sphere collides with the cylinder", "The cube and the cylinder collide"
    question = "Without the metal cube, which event will not happen?"
    assert perception.ask(sight, question, choices=choices).answer == choices[1:]
    question = "What is responsible for the cube's colliding with the cylinder? "
    question += "(a) the presence of the yellow sphere, or (b) the red sphere's entering the scene"
    assert perception.ask(sight, question).answer == ("the red sphere's entering the scene",)


@pytest.mark.slow
def test_the_command_takes_a_video_with_or_without_a_run(clip, tmp_path, capsys):
    assert main(["ask", str(clip), "Why", "did the cylinder move?"]) == 0
    printed = capsys.readouterr().out
    assert "the red rubber ball and the blue metal cube collide" in printed.replace(
        "the blue metal cube and the red rubber ball", "the red rubber ball and the blue metal cube"
    )
    assert "Read as: Give the causes of this: the green rubber cylinder starts to move." in printed
    for command in ("dynamics", "watch"):
        cache = ["--cache", str(tmp_path / "cache")] * (command == "watch")
        assert main([command, str(clip), "--out", str(tmp_path / command), *cache]) == 0
        capsys.readouterr()
        question = "Without the red ball, how many collisions would there be?"
        assert main(["ask", str(tmp_path / command), str(clip), question, "--json"]) == 0
        found = json.loads(capsys.readouterr().out)
        assert (found["answer"], found["factual"]) == (0, 2)
        assert found["objects"][found["meaning"]["do"].split()[1]]["colour"] == "red"
    assert "metal" in hcrl.restore(tmp_path / "watch").world.schema.traits


@pytest.mark.slow
def test_a_run_of_format_1_answers_from_a_video_with_depth(run, scene, sight, tmp_path, capsys):
    """By the closed form of a collision, the blue ball stops short of the green one unless the
    cube is heavier, and a lighter cube sends it off at under half the cube's speed."""
    asked = {
        EXAMPLE: (True, True),
        "Would the blue ball have moved without the red cube?": (False, True),
        "If the red cube had been heavier, would the green ball have moved?": (True, False),
        "Had the cube been heavier, would the blue ball have hit the green ball?": (True, False),
        "If the cube were lighter, would the blue ball end right of x = 1?": (False, True),
        "If the yellow one were uncharged, would the green cylinder move?": (False, True),
        "Will the blue ball hit the green ball?": (True, True),
    }
    for text, wanted in asked.items():
        answer = perception.ask(run, sight, text)
        assert (answer.answer, answer.factual) == wanted, text
    (file := tmp_path / "scene.npz").write_bytes(scene[0].to_bytes())
    assert main(["ask", str(RUN), str(file), EXAMPLE, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["meaning"]["do"] == "red.mass*=3"
    assert main(["ask", str(RUN), str(file), "Hello"]) == 2
    assert "not a question that hcrl answers" in capsys.readouterr().err


def test_a_goal_is_grounded_and_not_answered(sight):
    goal = "Make the red cube hit the green ball."
    found = perception.ground(sight, goal)
    assert (found.do, found.outcome, found.entity, found.about) == ("", "hits", "red", "green_ball")
    with pytest.raises(hcrl.InputError, match="a goal, and not a question"):
        perception.ask(sight, goal)


def test_a_video_that_does_not_fit_the_run_is_refused(run, sight):
    cases = {
        "25 frames a second": replace(sight, rate=25),
        "same units": replace(sight, floor=100 * sight.floor),
        "learnt from videos with depth": replace(sight, floor=None),
    }
    for message, own in cases.items():
        with pytest.raises(hcrl.InputError, match=message):
            perception.ask(run, own, EXAMPLE)


def test_a_run_that_cannot_answer_is_refused(sight, tmp_path):
    with pytest.raises(hcrl.InputError, match="no run of entities"):
        perception.restore(HERE.parent / "runs/format_1")
    copy = shutil.copytree(RUN, tmp_path / "run")
    (copy / "perception.json").write_text('{"format_version": 1}')
    with pytest.raises(hcrl.InputError, match="damaged"):
        perception.ask(copy, sight, EXAMPLE)
