"""`python -m experiments.perception.looks`: makes the weights that read an object's looks."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from experiments.perception.heads import cross_entropy, dropout_masks, fitted, save
from experiments.perception.portraits import portrait
from hcrl.perception import appearance
from hcrl.perception.backbones import RESNET, Backbone, load_resnet
from hcrl.perception.scene import LOOKS

SETS, PICTURES, STEPS, BATCH, DROPOUT = 20, 1200, 2000, 256, 0.25


def examples(resnet: Backbone, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Features and labels of `PICTURES` portraits."""
    rng = np.random.default_rng(seed)
    crops, labels = map(np.array, zip(*(portrait(rng) for _ in range(PICTURES)), strict=True))
    return appearance.features(resnet, crops), labels


def loss(variables: Any, features: jax.Array, labels: jax.Array) -> Any:
    logits: Any = appearance.Looks().apply(variables, features)
    return sum(cross_entropy(logits[look], labels[:, i]) for i, look in enumerate(LOOKS))


def train(features: np.ndarray, labels: np.ndarray) -> Any:
    """On standardised features, whose scale is then folded into the first layer."""
    rng, mean = np.random.default_rng(0), features.mean(0)
    deviation = features.std(0) + 0.3 * features.std(0).mean()
    standard = (features - mean) / deviation
    pool = dropout_masks(rng, len(mean), DROPOUT)

    def batches() -> Iterator[Any]:
        while True:
            index = rng.integers(len(labels), size=BATCH)
            yield standard[index] * pool[rng.integers(len(pool), size=BATCH)], labels[index]

    start = appearance.Looks().init(jax.random.key(0), standard[:1])
    variables = jax.device_get(fitted(start, loss, batches(), STEPS, peak=0.004))
    first = variables["params"]["Dense_0"]
    first["kernel"] = first["kernel"] / deviation[:, None]
    first["bias"] = first["bias"] - mean @ first["kernel"]
    return variables


if __name__ == "__main__":
    resnet = load_resnet(RESNET)
    data = map(np.concatenate, zip(*(examples(resnet, seed) for seed in range(SETS)), strict=True))
    save(train(*data), appearance.WEIGHTS, resnet)
