"""Synthetic worlds whose causal variables, graph and counterfactuals are known."""

from hcrl.data.worlds.benchmark import Benchmark
from hcrl.data.worlds.config import SETTINGS, WORLDS, default_config
from hcrl.data.worlds.entities import Episodes
from hcrl.data.worlds.generating import generate

__all__ = ["SETTINGS", "WORLDS", "Benchmark", "Episodes", "default_config", "generate"]
