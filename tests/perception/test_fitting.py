from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hcrl
from hcrl import perception
from hcrl.cli import main
from hcrl.perception.composing import EXAMPLE


def test_film_writes_videos_that_read_back_and_questions_in_words(tmp_path):
    sizes = {"episodes": 1, "test_episodes": 6, "steps": 20, "interventions": 8}
    settings = [f"{key}={value}" for key, value in sizes.items()]
    assert main(["film", "collisions", "--out", str(tmp_path), "--set", *settings]) == 0
    world = hcrl.generate("collisions", **sizes)
    made, read = next(world.videos("train")), perception.load_video(tmp_path / "train/0.npz")
    for name in ("rgb", "depth", "masks", "pose", "intrinsics", "rate", "names", "labels"):
        np.testing.assert_array_equal(getattr(read, name), getattr(made, name))
    assert perception.load_video(tmp_path / "test/5.npz").labels is None
    assert list(pd.read_csv(tmp_path / "questions.csv").text) == list(world.worded().text) != []


def test_what_cannot_be_learnt_from_is_refused_before_training(scene, tmp_path):
    video, tiny = scene[0], {k: getattr(scene[0], k)[:3] for k in ("rgb", "masks")}
    plain = perception.Video(**tiny)
    (tmp_path / "notes.txt").touch()
    cases = [
        ({"videos": []}, "no video"),
        ({"videos": tmp_path}, "holds no video"),
        ({"videos": tmp_path / "none"}, "cannot be read"),
        ({"videos": [plain, replace(plain, rate=50)]}, "differ in size or frame rate"),
        ({"videos": [plain], "settings": {"dynamics.steps": 9}}, "has no settings"),
        (
            {"videos": [replace(video, rate=25, depth=video.depth[:3], **tiny)]},
            "25 frames a second",
        ),
        ({"videos": [], "settings": {"dynamics.slots": 1}}, "slots is 1.* at least 2"),
        ({"videos": [], "settings": {"step": 0}}, "must be a number, above 0"),
    ]
    for arguments, message in cases:
        with pytest.raises(hcrl.InputError, match=message):
            perception.fit_perception(**arguments, progress=False)


@pytest.mark.slow
def test_the_commands_go_from_a_world_to_an_answer(scene, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scene.npz").write_bytes(scene[0].to_bytes())
    sizes = ["episodes=40", "test_episodes=1", "steps=20"]
    assert main(["film", "collisions", "--out", "films", "--set", *sizes]) == 0
    small = ["dynamics.steps=100"]
    watch = ["watch", "films/train", "--out", "run", "--seeds", "1", "--cache", "cache"]
    assert main([*watch, "--set", *small]) == 0
    kept = {file: file.stat().st_mtime_ns for file in Path("cache").iterdir()}
    assert main([*watch, "--set", *small]) == 0
    assert kept == {file: file.stat().st_mtime_ns for file in Path("cache").iterdir()}
    capsys.readouterr()
    assert main(["ask", "run", "scene.npz", EXAMPLE]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("Yes, as in the video.\nRead as: ")
    assert "'the red cube' is red, the red rubber cube" in printed
    assert hcrl.restore("run").step == 0.1
