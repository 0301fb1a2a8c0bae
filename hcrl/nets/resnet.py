"""ResNet-18 for inference, with the weights of timm's or torchvision's."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jaxtyping import Array, Float, UInt8

WIDTHS = (64, 128, 256, 512)
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_OF_NORM = {
    "weight": ("params", "scale"),
    "bias": ("params", "bias"),
    "running_mean": ("batch_stats", "mean"),
    "running_var": ("batch_stats", "var"),
}


class ResNet18(nn.Module):
    """The maps of the first `stages` stages, whose strides are 4, 8, 16 and 32."""

    stages: int = len(WIDTHS)

    @nn.compact
    def __call__(self, images: UInt8[Array, "n h w 3"]) -> list[Float[Array, "n _ _ _"]]:
        def layer(x: Array, conv: str, norm: str, width: int, side: int, stride: int = 1) -> Array:
            x = nn.Conv(width, (side, side), stride, side // 2, use_bias=False, name=conv)(x)
            return nn.BatchNorm(use_running_average=True, name=norm)(x)

        x = (images.astype(jnp.float32) / 255 - jnp.array(_MEAN)) / jnp.array(_DEVIATION)
        x = nn.relu(layer(x, "conv1", "bn1", WIDTHS[0], 7, 2))
        x, maps = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1))), []
        for stage, width in enumerate(WIDTHS[: self.stages], 1):
            for block in range(2):
                at, stride = f"layer{stage}.{block}.", 2 if stage > 1 and not block else 1
                y = nn.relu(layer(x, at + "conv1", at + "bn1", width, 3, stride))
                y = layer(y, at + "conv2", at + "bn2", width, 3)
                if stride > 1:
                    x = layer(x, at + "downsample.0", at + "downsample.1", width, 1, stride)
                x = nn.relu(x + y)
            maps.append(x)
        return maps


def resnet_variables(tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The module's variables from a PyTorch state dict. The classifier is left out."""
    found = {}
    for key, value in tensors.items():
        layer, _, part = key.rpartition(".")
        if value.ndim == 4:
            found["params", layer, "kernel"] = value.transpose(2, 3, 1, 0)
        elif part in _OF_NORM and layer != "fc":
            collection, name = _OF_NORM[part]
            found[collection, layer, name] = value
    return unflatten_dict(found)
