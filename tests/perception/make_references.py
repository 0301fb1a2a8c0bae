"""Writes references.npz: what the original PyTorch ResNet gives for the image stored with it.

Run it in an environment of its own, with torch and timm. The archive's `versions`
names those that made it.
"""

from importlib.metadata import version
from pathlib import Path

import numpy as np
import timm
import torch

torch.set_grad_enabled(False)
image = np.random.default_rng(0).integers(256, size=(1, 64, 48, 3), dtype=np.uint8)
resnet = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
mean, deviation = (torch.tensor(resnet.pretrained_cfg[key]) for key in ("mean", "std"))
pixels = ((torch.tensor(image) / 255 - mean) / deviation).permute(0, 3, 1, 2)
maps = resnet.forward_intermediates(pixels, indices=[1, 2, 3, 4], intermediates_only=True)

np.savez_compressed(
    Path(__file__).with_name("references.npz"),
    versions=[f"{name} {version(name)}" for name in ("torch", "timm")],
    image=image,
    **{f"stage_{i}": each.permute(0, 2, 3, 1)[..., ::16].numpy() for i, each in enumerate(maps)},
)
