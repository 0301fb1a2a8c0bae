"""Worlds of interacting entities, with true graphs, counterfactual twins and questions."""

from hcrl.data.arenas.benchmark import ARENAS, Episodes, Split, default_config, generate

__all__ = ["ARENAS", "Episodes", "Split", "default_config", "generate"]
