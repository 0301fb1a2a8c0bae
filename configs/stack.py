"""Stack: boxes that drop on each other, on MuJoCo. It needs the extra `physics`."""

from ml_collections import ConfigDict

import hcrl


def get_config() -> ConfigDict:
    return hcrl.experiment_config("stack")
