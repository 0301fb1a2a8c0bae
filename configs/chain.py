"""Chain Reaction: a struck row of pucks, on MuJoCo. It needs the extra `physics`."""

from ml_collections import ConfigDict

import hcrl


def get_config() -> ConfigDict:
    return hcrl.experiment_config("chain")
