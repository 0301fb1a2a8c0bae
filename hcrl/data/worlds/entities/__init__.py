"""Worlds of interacting entities, with true graphs, counterfactual twins and questions."""

from hcrl.data.worlds.entities.episodes import ENTITY_WORLDS, Episodes, Split, generate_episodes

__all__ = ["ENTITY_WORLDS", "Episodes", "Split", "generate_episodes"]
