"""CLEVRER-style discs with hidden masses, of which some are charged."""

from ml_collections import ConfigDict

import hcrl


def get_config() -> ConfigDict:
    return hcrl.experiment_config("collisions")
