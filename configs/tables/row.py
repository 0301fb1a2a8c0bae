"""A row of a table: one method on one setting of a generated world."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict

import hcrl
from hcrl.sweeps.experiment import changed

Changes = Mapping[str, Any]
# The methods in a table get the same number of steps, so none stops early.
_FIXED = {"autoencoder.stop_early": False, "level.stop_early": False}


class Row(NamedTuple):
    """`changes` are laid over the world's default config.

    Attributes:
        protocol: under "paper", the last level's targets are drawn independently, as the paper
            does for its baselines. Under "fair" they are those that HERCULES gets, which is
            therefore listed under "both".
    """

    setting: str
    method: str
    protocol: str
    world: str
    preset: str
    changes: Changes

    @property
    def label(self) -> str:
        return f"{self.setting} / {self.method} / {self.protocol}"

    @property
    def config(self) -> ConfigDict:
        common = {k: v for k, v in self.changes.items() if not k.startswith(("vae.", "last."))}
        return changed(hcrl.experiment_config(self.world, self.preset), _FIXED | common)

    @property
    def vae(self) -> Changes:
        """The settings of a variational baseline."""
        return {key: value for key, value in self.changes.items() if key.startswith("vae.")}

    @property
    def last(self) -> Changes:
        """Settings for the level of the finest data alone, given as `last.*`."""
        own = {key: value for key, value in self.changes.items() if key.startswith("last.")}
        return {key.replace("last.", "level."): value for key, value in own.items()}


def supervised(setting: str, world: str, preset: str, changes: Changes) -> Row:
    """The judge of a world's triplets, whose scores show how much its frames give away."""
    return Row(setting, "supervised", "both", world, preset, {**changes, "seeds": (0,)})


def compare(
    setting: str, world: str, preset: str, changes: Changes, *baselines: str
) -> Iterator[Row]:
    """HERCULES, and each of `baselines` under each protocol."""
    yield Row(setting, "hercules", "both", world, preset, changes)
    for protocol in ("paper", "fair"):
        for method in baselines:
            yield Row(setting, method, protocol, world, preset, changes)
