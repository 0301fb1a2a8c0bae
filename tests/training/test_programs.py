import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hcrl
from hcrl.core import plugins, source
from hcrl.dcnet.execution import Edges
from hcrl.dcnet.routing.wiring import excess
from hcrl.dcnet.scenes.encoding import pick
from hcrl.training import programs
from hcrl.training.programs import Program

RUN = Path(__file__).parents[1] / "runs/format_1_dynamics"
SQUARE, ONES = np.arange(9, dtype="f4").reshape(3, 3), np.ones(3, "f4")


@pytest.fixture
def traces(tmp_path, monkeypatch):
    """A list that grows with each trace that is made to be kept."""
    made, trace = [], programs._traced
    monkeypatch.setenv(source.TRACES, str(tmp_path))
    monkeypatch.setattr(plugins, "IMPORTED", set())
    monkeypatch.setattr(programs, "source_digest", lambda: "today")
    monkeypatch.setattr(programs, "_traced", lambda *given: made.append(1) or trace(*given))
    return made


def test_a_kept_program_gives_the_same_structure_without_a_trace(traces):
    tree = {"a": Edges(SQUARE, np.arange(3), None), "b": [(SQUARE > 3,), {}]}
    for _ in range(2):
        found = Program(partial(pick, index=1))(tree)
        assert jax.tree.structure(found) == jax.tree.structure(tree)
        jax.tree.map(np.testing.assert_array_equal, found, pick(tree, 1))
    assert len(traces) == 1


def test_whatever_a_trace_depends_on_is_in_its_key(traces, monkeypatch):
    def check(weights, capacity, external):
        before = len(traces)
        found = Program(partial(excess, weights))(capacity, external)
        np.testing.assert_allclose(found, excess(weights, capacity, external), rtol=1e-6)
        return len(traces) > before

    assert check(SQUARE, SQUARE, ONES) and not check(SQUARE.copy(), SQUARE.T, -ONES)
    assert check(SQUARE.T, SQUARE, ONES), "what is bound"
    assert check(SQUARE, SQUARE, ONES[:1]), "shapes"
    assert check(SQUARE, SQUARE, ONES.astype("i4")), "types"
    with jax.numpy_dtype_promotion("strict"):
        assert check(SQUARE, SQUARE, ONES), "JAX's settings"
    monkeypatch.setattr(programs, "source_digest", lambda: "tomorrow")
    assert check(SQUARE, SQUARE, ONES), "code"


def test_nothing_is_kept_of_a_users_code(traces, tmp_path):
    class Own(np.ndarray):
        pass

    for factor in (2, 3):
        assert Program(lambda x, factor=factor: factor * x)(ONES)[0] == factor
    assert Program(partial(pick, index=(slice(1), 2)))(SQUARE) == 2
    assert Program(partial(excess, SQUARE.view(Own)))(SQUARE, ONES).shape == (3,)
    (tmp_path / "mine.py").touch()
    plugins.load_plugins(tmp_path / "mine.py")
    assert Program(partial(pick, index=1))(ONES) == 1 and not traces


def test_a_damaged_entry_is_replaced_and_a_missing_folder_is_harmless(
    traces, tmp_path, monkeypatch
):
    def call():
        assert Program(partial(pick, index=2))(jnp.arange(3)) == 2
        return len(traces)

    call()
    [entry] = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert call() == 2 and call() == 2
    monkeypatch.setenv(source.TRACES, str(entry / "under_a_file"))
    assert call() == 3


def test_the_digest_follows_the_source_and_distrusts_an_edit_since_the_start(tmp_path):
    (core := tmp_path / "hcrl/core").mkdir(parents=True)
    shutil.copy(source.__file__, core)

    def digest(before=""):
        program = f"import source, time; time.sleep(0.02); {before}print(source.source_digest())"
        line, env = [sys.executable, "-c", program], os.environ | {"PYTHONPATH": ""}
        return subprocess.check_output(line, cwd=core, env=env, text=True).strip()

    first = digest()
    assert digest() == first != "None"
    assert digest("open('../laws.py', 'w').close(); ") == "None"
    assert digest() not in (first, "None")


@pytest.mark.slow
def test_a_second_question_traces_nothing_whatever_the_episodes_size(traces, monkeypatch):
    episodes = hcrl.restore(RUN).examples
    first = hcrl.whatif(hcrl.restore(RUN), episodes.take([0]), "ball_0.vx=1@2")
    count = len(traces)
    other = hcrl.Trajectories(
        episodes.states[:1, :23, :3], episodes.features, episodes.entities[:1, :3]
    )
    second = hcrl.whatif(hcrl.restore(RUN), other, "ball_0.vx=1@2")
    assert len(traces) == count > 0
    monkeypatch.delenv(source.TRACES)
    for answer in (first, second):
        plan = [hcrl.data.interventions.parse_all("ball_0.vx=1@2")]
        plain = hcrl.restore(RUN).counterfactuals(answer.factual, plan).trajectories
        np.testing.assert_allclose(answer.counterfactual.states, plain.states, atol=1e-3)
