"""Questions in words about RGB-D video. It needs the extra `perception`."""

from hcrl.data.worlds.entities.video import Video, load_video
from hcrl.perception.answering import Answer, ask, ground
from hcrl.perception.grounding import Meaning
from hcrl.perception.run import Perception, restore
from hcrl.perception.training import fit_perception

__all__ = [
    "Answer",
    "Meaning",
    "Perception",
    "Video",
    "ask",
    "fit_perception",
    "ground",
    "load_video",
    "restore",
]
