"""Discs on a plane, with a prior from our own generators, for videos and other small data."""

from hcrl.mechanics.pretrained.adaptation import adapt
from hcrl.mechanics.pretrained.run import Adapted, Event

__all__ = ["Adapted", "Event", "adapt"]
