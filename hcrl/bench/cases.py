"""The training steps that are timed: the loop's own, with the `paper` preset on random data."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from hcrl.core.settings import Settings
from hcrl.data import Sequences
from hcrl.encoders.conv import ARCHITECTURE
from hcrl.encoders.reconstruction import autoencoder_trainer
from hcrl.hercules.config import make_config
from hcrl.hercules.growing import Given, Windows, level_settings, level_trainer
from hcrl.hercules.kinds.citris import CITRIS
from hcrl.hercules.layout import Blocks, split_by_targets
from hcrl.training.devices import compute_dtype
from hcrl.training.loop import Loop

_ROWS, _VARIABLES = 2048, 6


class Case(NamedTuple):
    """`loop(seeds, steps)` makes the training run."""

    name: str
    loop: Callable[[int, int], Loop]


def level_case(settings: Settings | None = None) -> Case:
    """A first level: 32 latents, 6 variables, batch 512, 4 flow layers and 8 noise draws."""
    config, rng = make_config("paper", settings), np.random.default_rng(0)
    latents = config.autoencoder.latents
    data = Sequences(rng.normal(size=(_ROWS, 1)), rng.random((_ROWS, _VARIABLES)) < 0.15)
    targets = np.asarray(data.targets, "f4")
    rows = Windows(targets, targets[:, None, :0], rng.standard_normal((_ROWS, 2, latents), "f4"))
    groups = [[(name,) for name in data.target_names]]

    def loop(seeds: int, steps: int) -> Loop:
        parent = split_by_targets(Blocks.whole(seeds, latents), groups, data)
        return Loop(
            partial(level_trainer, CITRIS, [], steps),
            rows,
            range(seeds),
            seed_data={},
            given=Given(parent._replace(settings=level_settings(config)), ()),
            steps=steps,
            batch_size=config.level.batch_size,
        )

    return Case("level", loop)


def autoencoder_case(side: int, settings: Settings | None = None) -> Case:
    """The convolutional autoencoder with two residual blocks a stage, at batch 512."""
    config = make_config("paper", {"autoencoder.blocks": 2, **(settings or {})})
    section, shape = config.autoencoder, (side, side, 3)
    network = ARCHITECTURE.network(section, shape, section.latents, compute_dtype(config.precision))
    images = np.random.default_rng(0).integers(0, 256, (_ROWS, *shape), np.uint8)

    def loop(seeds: int, steps: int) -> Loop:
        return Loop(
            lambda used: autoencoder_trainer(network, section, steps, used),
            images,
            range(seeds),
            given=np.ones((seeds, section.latents), bool),
            steps=steps,
            batch_size=section.batch_size,
            init_rows=2,
            split_batch=True,
        )

    return Case(f"autoencoder {side}x{side}", loop)
