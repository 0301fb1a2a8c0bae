"""`hcrl dynamics` and `hcrl whatif` on one rendered video, against a render of the true outcome."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hcrl
from experiments.tracker import scenes, scoring
from experiments.tracker.scenes import Body, Scene
from hcrl.cli import main
from hcrl.tracker import video

BODIES = [Body("ball", "red"), Body("ball", "blue"), Body("ball", "green")]
START = np.array([[-1.3, -0.5, 0.07, 0.025], [0, 0.1, 0, 0], [-0.9, 0.9, 0, 0]])


def staged(kept):
    bodies = [BODIES[i] for i in kept]
    poses, _ = scenes.simulate(bodies, START[kept], 36, np.random.default_rng(0))
    return Scene(bodies, poses, "stone", 50, size=(192, 128), zoom=1.8)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """The red ball strikes the blue one."""
    folder = tmp_path_factory.mktemp("clip")
    path = scenes.write(scenes.render(staged([0, 1, 2])), folder / "clip.mp4")
    assert main(["dynamics", str(path), "--out", str(folder / "run")]) == 0
    return str(folder / "run"), str(path)


def test_the_answer_looks_like_what_would_have_happened(clip, tmp_path, capsys):
    assert main(["whatif", *clip, "--do", "remove object_3", "--out", str(tmp_path / "a.mp4")]) == 0
    assert "collision of object_3 -> object_1 is prevented" in capsys.readouterr().out
    ours, record = (
        np.array([*video.frames(each)], float) for each in (tmp_path / "a.mp4", Path(clip[1]))
    )
    truth = np.array([*scenes.render(staged([0, 2]))])
    wrong, changed = ((np.abs(each - truth).max(-1) > 40).sum() for each in (ours, record))
    assert wrong < 0.2 * changed


@pytest.mark.slow
def test_python_takes_a_folder_and_tables_are_in_pixels(clip, tmp_path):
    folder, run = clip[1].removesuffix("clip.mp4"), hcrl.restore(clip[0])
    assert main(["predict", *clip, "--after", "12", "--out", str(tmp_path / "a.csv")]) == 0
    scene = staged([0, 1, 2])
    score = scoring.score(pd.read_csv(tmp_path / "a.csv"), scene.truth(), scene.size)
    assert np.quantile(score.errors, 0.9) < 4
    answer = hcrl.whatif(run, folder)
    assert np.array_equal(answer.counterfactual.states, answer.factual.states, equal_nan=True)
    assert {each.cause for each in hcrl.graph(run, [clip[1]]).episodes[0]} == {
        "object_1",
        "object_3",
    }
    assert main(["report", clip[0]]) == 0
    with pytest.raises(hcrl.InputError, match="does not know the camera"):
        hcrl.whatif(run, replace(answer.factual, frame=(640, 480)))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("whatif RUN CLIP notes.csv --do remove_a", "several videos"),
        ("whatif RUN CLIP --do a.x=1 --out CLIP", "is an input"),
        ("dynamics CLIP --out new --stride 2", "options for tables"),
    ],
)
def test_bad_input_is_refused(clip, words, message, capsys):
    assert main([{"RUN": clip[0], "CLIP": clip[1]}.get(word, word) for word in words.split()]) == 2
    assert message in capsys.readouterr().err
