import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import hcrl
from hcrl.core.storage import digest
from hcrl.dcnet.storage import describe_laws, weights_digest
from hcrl.runs.format import read_manifest
from hcrl.runs.scores import keep, kept

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", ["format_1_dynamics", "format_1_evolved"])
def test_renamed_keys_keep_their_values_and_the_digest_of_the_weights(name):
    run, stored = hcrl.restore(HERE / name), dict(np.load(HERE / name / "dynamics.npz"))
    np.testing.assert_array_equal(run.model.bank.logit, stored["bank/odds"])
    np.testing.assert_array_equal(run.model.bank.exclusive, stored["bank/rivals"])
    stored.setdefault("bank/blend", np.array(0.5, np.float32))
    assert weights_digest(run) == digest(stored[key] for key in sorted(stored))


def test_a_stored_request_names_the_library_as_a_new_one_does(tmp_path):
    folder = shutil.copytree(HERE / "format_1_dynamics", tmp_path / "run")
    manifest = json.loads((folder / "run.json").read_text())
    manifest["request"] = {"library": manifest["laws"]}
    (folder / "run.json").write_text(json.dumps(manifest))
    described = describe_laws(hcrl.restore(folder).model.library)
    assert read_manifest(folder)["request"]["library"] == json.loads(json.dumps(described))


def test_kept_scores_open_under_their_new_name(tmp_path):
    keep(tmp_path, "dynamics", {"foreseen_edge_f1": [0.5]})
    assert kept(tmp_path, "dynamics") == [{"predicted_edge_f1": [0.5]}]
