"""Entities over time: the container, and interventions on it."""

from hcrl.data.trajectories.container import Trajectories

__all__ = ["Trajectories"]
