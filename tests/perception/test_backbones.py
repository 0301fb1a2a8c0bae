"""The references hold the original models' outputs; the two make_*.py wrote them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import hcrl
from hcrl.perception import backbones
from hcrl.training.devices import exact_jit

HERE = Path(__file__).parent


def test_resnet_gives_what_timm_gives():
    original, resnet = np.load(HERE / "references.npz"), backbones.load_resnet(backbones.RESNET)
    maps = exact_jit(resnet.module.apply)(resnet.variables, original["image"])
    assert len(maps) == 4
    for stage, found in enumerate(maps):
        np.testing.assert_allclose(found[..., ::16], original[f"stage_{stage}"], atol=2e-4)


def test_the_text_encoder_gives_what_its_onnx_export_gives():
    original, encoder = (
        np.load(HERE / "text_reference.npz"),
        backbones.load_encoder(backbones.ENCODER),
    )
    assert backbones.pieces_of(encoder, "topple a domino.") == original["tokens"][1:-1].tolist()
    # The second sentence makes the first one padded, and "topple" is two pieces.
    sentences = [["topple", "a", "domino", "."], ["a"] * 9]
    words, states = backbones.word_states(encoder, sentences, is_last=True)[0], original["states"]
    np.testing.assert_allclose(words[:, ::8], [states[1:3].mean(0), *states[3:6]], atol=2e-3)


def test_weights_come_from_a_folder_too_and_others_are_refused(tmp_path):
    with pytest.raises(hcrl.InputError, match=r"Cannot read model\.safetensors"):
        backbones.load_resnet(str(tmp_path))
    named = backbones.load_resnet(backbones.RESNET)
    weights = hf_hub_download(backbones.RESNET, "model.safetensors", local_files_only=True)
    (tmp_path / "model.safetensors").symlink_to(weights)
    assert backbones.load_resnet(str(tmp_path)).fingerprint == named.fingerprint
    with pytest.raises(hcrl.InputError, match="is not a Bert"):
        backbones.load_encoder(str(tmp_path))
    with pytest.raises(hcrl.InputError, match="other weights than hcrl was trained on"):
        backbones.head("looks.npz", named._replace(fingerprint="other"))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(hcrl.InputError, match=r"hcrl\[perception]"):
        backbones.load_resnet("any")


@pytest.mark.slow
def test_the_package_imports_without_the_extra():
    barred = "'huggingface_hub', 'safetensors', 'tokenizers', 'av', 'cv2'"
    code = f"import sys; sys.modules.update(dict.fromkeys([{barred}])); import hcrl.perception"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
