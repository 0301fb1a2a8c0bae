"""Reading and answering, on a course of events that is written out by hand.

B rolls into R at frame 20 and stops. R slides into G at frame 45 and stops, and G leaves at 80.
Y enters at frame 30, and P and S never move. The letters are those of the experiments' scene.
"""

from dataclasses import replace

import numpy as np
import pytest

import hcrl
from experiments.perception import sentences, wordings
from hcrl.perception import tags
from hcrl.perception.backbones import ENCODER, load_encoder
from hcrl.perception.composing import compose
from hcrl.perception.executing import execute
from hcrl.perception.grounding import read
from hcrl.perception.timeline import Timeline, in_view
from hcrl.perception.words import number, split

SCENE = wordings.scene()


@pytest.fixture(scope="module")
def line():
    frames, spans = np.arange(100), {"B": (0, 20), "R": (20, 45), "G": (45, 99), "Y": (0, 99)}
    x = np.stack([0.2 * frames.clip(*spans.get(name, (0, 0))) for name in SCENE.names], 1)
    view = np.ones(x.shape, bool)
    view[80:, SCENE.names.index("G")] = view[:30, SCENE.names.index("Y")] = False
    path = np.where(view[..., None], np.stack([x, 0 * x], -1), np.nan)
    hits = [(20, "hit", "R", "B"), (45, "hit", "R", "G")]
    return Timeline(SCENE.names, path, path, view, hits, frames, 25, 100, 0.4)


def answer(text, line, scene=SCENE):
    return execute(read(load_encoder(ENCODER), text, scene, line), scene, line).value


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Does the crimson block hit the shiny ball on the left?", True),
        ("Does the blue ball hit the cylinder?", False),
        ("Does the red cube get hit more than once?", True),
        ("Do the two cubes collide?", False),
        ("Is the purple ball left untouched?", True),
        ("Are all the balls moving at the end?", False),
        ("Is the cylinder made of metal?", False),
        ("Is the red cube moving when the yellow ball enters?", True),
        ("Was the red cube moving before the blue ball hit it?", False),
        ("Was the blue ball the first object to hit the red cube?", True),
        ("Does the object that hits the cylinder ever stop?", True),
        ("How many metal objects are there?", 3),
        ("How many objects are stationary when the video begins?", 4),
        ("How many objects are moving when the video ends?", 1),
        ("How many objects never get hit?", 3),
        ("How many collisions happen after the yellow sphere enters the scene?", 1),
        ("What color is the last object to collide with the red cube?", "green"),
        ("What shape is the object that exits the scene?", "cylinder"),
        ("What is the smallest object made of?", "metal"),
        ("What does the red cube hit after it hits the blue ball?", ("G",)),
        ("When does the red cube hit the cylinder?", (1.8,)),
        ("Did the blue ball cause the cylinder to leave?", True),
        ("Is the yellow ball responsible for the cylinder's exit?", False),
        ("Is the cylinder responsible for the collision between blue and red?", False),
    ],
)
def test_a_question_gets_its_answer(line, text, wanted):
    assert answer(text, line) == wanted


def test_causes_and_order_are_events(line):
    causes = answer("Why did the cylinder start to move?", line)
    assert [(each.frame, each.objects) for each in causes] == [(20, ("R", "B")), (45, ("R", "G"))]
    text = "Which happens first, the cylinder's exit or the yellow ball's entrance?"
    assert answer(text, line)[1:] == (30, "enter", ("Y",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Does the pink cube move?", "no such object as 'the pink cube'.*sees: red rubber cube"),
        ("Does the cube move?", "'the cube' fits 2 objects: red rubber cube, grey metal cube"),
        ("If the red cube were faster, would the blue ball move?", "cannot tell about 'faster'"),
        ("If the red cube were 0 times as heavy, would it move?", "factor of 0"),
        ("Would the blue ball have moved?", "not clear what the question supposes"),
        ("Why does the purple ball leave?", "takes for granted that the purple rubber ball leaves"),
        ("What is the capital of France?", "not a question that hcrl answers"),
        ("", "has 0 words"),
        ("Does it move? " * 20, "has 80 words"),
    ],
)
def test_a_refusal_names_its_cause(line, text, message):
    with pytest.raises(hcrl.InputError, match=message):
        answer(text, line)


def test_an_unsure_look_refuses_only_the_questions_that_hang_on_it(line):
    material = SCENE.chances["material"].copy()
    material[SCENE.names.index("P")] = 0.4, 0.6
    scene = replace(SCENE, chances=SCENE.chances | {"material": material})
    assert answer("How many metal cubes are there?", line, scene) == 1
    assert answer("How many metal objects enter?", line, scene) == 1
    with pytest.raises(hcrl.InputError, match="not sure: the material of the purple ball"):
        answer("How many metal objects are there?", line, scene)


def test_an_object_that_barely_creeps_is_called_neither_moving_nor_still(line):
    creeping = replace(line, path=line.path + 0.0105 * line.frames[:, None, None] * [0, 1])
    with pytest.raises(hcrl.InputError, match="barely creeps"):
        answer("Does the purple ball move?", creeping)


def test_an_object_that_is_hidden_has_not_left():
    circles = np.full((9, 2, 3), 5.0)
    circles[..., 1], circles[:, 0, 0], circles[:, 1, 0] = 50, 50, 99 - 2 * np.arange(9)[::-1]
    circles[3:6, 0] = circles[7:] = np.nan
    assert in_view(circles, (100, 100)).T.tolist() == [[True] * 9, [True] * 7 + [False] * 2]


@pytest.mark.parametrize("said", ["-2", "−2", "–2", "- 2", "minus 2", "-2.0", "-4/2"])
def test_no_spelling_of_a_minus_is_lost(said):
    assert number(split(f"Would it end right of x = {said}")[-1]) == -2


def test_the_rules_compose_most_of_what_the_grammar_tags_or_refuse_it():
    composed = 0
    for words, senses, roles, ask in sentences.sentences(600, seed=1):
        try:
            own = [tags.SENSES[i] for i in senses], [tags.ROLES[i] for i in roles]
            meaning = compose(words, *own, tags.ASKS[ask])
        except hcrl.InputError:
            continue
        composed += meaning.program.startswith(tags.ASKS[ask]) and meaning.english[0].isupper()
    assert composed > 300


@pytest.mark.slow
def test_the_frozen_questions_are_read_right_or_refused():
    def counts(name):
        outcomes = wordings.outcomes(wordings.FOLDER / name, load_encoder(ENCODER)).outcome
        return (outcomes == "right").sum(), (outcomes == "wrong").sum()

    right, wrong = counts("frozen.txt")
    assert right >= 90
    assert wrong <= 2
    assert counts("frozen_unanswerable.txt")[1] <= 1
    assert counts("clevrer.txt")[0] >= 43
