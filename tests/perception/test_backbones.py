"""references.npz holds the original PyTorch models' outputs; make_references.py wrote it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import hcrl
from hcrl.nets.distilbert import DistilBert
from hcrl.perception import backbones
from hcrl.training.devices import exact_jit


@pytest.fixture(scope="module")
def original():
    return dict(np.load(Path(__file__).with_name("references.npz")))


def test_resnet_gives_what_timm_gives(original):
    maps = backbones.feature_maps(backbones.load_resnet(backbones.RESNET), original["image"][0], 4)
    assert len(maps) == 4
    for stage, found in enumerate(maps):
        np.testing.assert_allclose(found[..., ::16], original[f"stage_{stage}"][0], atol=2e-4)


def test_distilbert_gives_what_transformers_gives(original):
    bert, tokens = backbones.load_distilbert(backbones.DISTILBERT), original["tokens"]
    is_real = original["is_real"]
    states = np.array(exact_jit(DistilBert().apply)(bert.variables, tokens, is_real))[..., ::48]
    np.testing.assert_allclose(states[:, is_real], original["states"][:, is_real], atol=1e-4)
    for text, own, real in zip(original["texts"].tolist(), tokens, is_real, strict=True):
        assert backbones.pieces_of(bert, text) == own[real][1:-1].tolist()
    # "topple" is two pieces, and a word takes its first.
    words = backbones.in_context(bert, [["topple", "a", "domino", "."]], 5)[0, :, ::48]
    np.testing.assert_allclose(words[:4], original["states"][:, 1, [1, 3, 4, 5]].mean(0), atol=2e-3)
    assert not words[4].any()


def test_weights_come_from_a_folder_too_and_others_are_refused(tmp_path):
    with pytest.raises(hcrl.InputError, match=r"Cannot read model\.safetensors"):
        backbones.load_resnet(str(tmp_path))
    named = backbones.load_resnet(backbones.RESNET)
    weights = hf_hub_download(backbones.RESNET, "model.safetensors", local_files_only=True)
    (tmp_path / "model.safetensors").symlink_to(weights)
    assert backbones.load_resnet(str(tmp_path)).fingerprint == named.fingerprint
    with pytest.raises(hcrl.InputError, match="is not a DistilBert"):
        backbones.load_distilbert(str(tmp_path))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(hcrl.InputError, match=r"hcrl\[perception]"):
        backbones.load_resnet("any")


@pytest.mark.slow
def test_the_package_imports_without_the_extra():
    barred = "'huggingface_hub', 'safetensors', 'tokenizers'"
    code = f"import sys; sys.modules.update(dict.fromkeys([{barred}])); import hcrl.perception"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
