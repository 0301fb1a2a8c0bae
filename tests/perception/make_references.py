"""Writes references.npz: what the original PyTorch models give for the inputs stored with it.

Run it in an environment of its own, with torch, timm and transformers. The archive's `versions`
names those that made it.
"""

from importlib.metadata import version
from pathlib import Path

import numpy as np
import timm
import torch
import transformers

TEXTS = ["If the red cube had been heavier, would the blue ball have moved?", "Topple a domino."]
BERT = "distilbert/distilbert-base-uncased"

torch.set_grad_enabled(False)
image = np.random.default_rng(0).integers(256, size=(1, 64, 48, 3), dtype=np.uint8)
resnet = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
mean, deviation = (torch.tensor(resnet.pretrained_cfg[key]) for key in ("mean", "std"))
pixels = ((torch.tensor(image) / 255 - mean) / deviation).permute(0, 3, 1, 2)
maps = resnet.forward_intermediates(pixels, indices=[1, 2, 3, 4], intermediates_only=True)

inputs = transformers.AutoTokenizer.from_pretrained(BERT)(TEXTS, padding=True, return_tensors="pt")
bert = transformers.AutoModel.from_pretrained(BERT).eval()
states = bert(inputs.input_ids, inputs.attention_mask, output_hidden_states=True).hidden_states

np.savez_compressed(
    Path(__file__).with_name("references.npz"),
    versions=[f"{name} {version(name)}" for name in ("torch", "timm", "transformers")],
    image=image,
    **{f"stage_{i}": each.permute(0, 2, 3, 1)[..., ::16].numpy() for i, each in enumerate(maps)},
    texts=TEXTS,
    tokens=inputs.input_ids.numpy(),
    is_real=inputs.attention_mask.numpy() > 0,
    states=torch.stack(states)[..., ::48].numpy(),
)
