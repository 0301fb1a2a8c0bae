"""Trajectories that are in the pixels of videos."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hcrl.data.trajectories.container import Trajectories


@dataclass(frozen=True, eq=False)
class Footage(Trajectories):
    """Tracks from one fixed camera. Steps are frames, and `radius` is the apparent one in each.

    Attributes:
        frame: the width and height of the picture.
        videos, lengths: each episode's file and its number of frames, by its label.
    """

    frame: tuple[int, int] = (0, 0)
    videos: Mapping[str, Path] = field(default_factory=dict)
    lengths: Mapping[str, int] = field(default_factory=dict)
