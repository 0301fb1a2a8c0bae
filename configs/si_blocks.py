"""SI-Blocks: agents with goals, beliefs and norms on a grid."""

from ml_collections import ConfigDict

import hcrl


def get_config() -> ConfigDict:
    return hcrl.experiment_config("si_blocks")
