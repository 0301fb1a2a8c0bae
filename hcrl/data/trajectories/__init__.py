"""Entities over time: the container, its files, and interventions on it."""

from hcrl.data.trajectories.container import Trajectories
from hcrl.data.trajectories.files import load_trajectories, read_trajectories

__all__ = ["Trajectories", "load_trajectories", "read_trajectories"]
