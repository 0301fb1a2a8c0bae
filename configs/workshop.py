"""The workshop: contacts, functions, events and rules in one chain."""

from ml_collections import ConfigDict

import hcrl


def get_config() -> ConfigDict:
    return hcrl.experiment_config("workshop")
