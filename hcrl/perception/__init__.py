"""Questions in words about a video. It needs the extra `perception`."""

from hcrl.data.worlds.entities.video import Video, load_video
from hcrl.perception.answering import Answer, ask, ground
from hcrl.perception.meaning import Meaning
from hcrl.perception.run import Perception, restore
from hcrl.perception.sight import Sight, see
from hcrl.perception.timeline import Event
from hcrl.perception.training import fit_perception

__all__ = [
    "Answer",
    "Event",
    "Meaning",
    "Perception",
    "Sight",
    "Video",
    "ask",
    "fit_perception",
    "ground",
    "load_video",
    "restore",
    "see",
]
