"""Worlds of interacting entities, with true graphs, counterfactual twins and questions."""

from hcrl.data.worlds.entities.benchmark import (
    ENTITY_WORLDS,
    Episodes,
    Split,
    default_config,
    generate,
)

__all__ = ["ENTITY_WORLDS", "Episodes", "Split", "default_config", "generate"]
