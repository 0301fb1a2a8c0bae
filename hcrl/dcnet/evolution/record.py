"""What an evolved run remembers of its evolution. All of it is plain JSON."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hcrl.dcnet.evolution.performance import PerformanceGraph


ACCEPTED, UNSAFE, USELESS, IDLE = "accepted", "unsafe", "useless", "idle"


@dataclass(frozen=True)
class Entry:
    """One meta-episode. All from `loss` on is as it stands afterwards.

    Attributes:
        outcome: "accepted"; rolled back as "unsafe" or "useless"; or "idle", with nothing to try.
        steps: of training that the trial took.
        loss: on the validation rows, relative to the first.
        scores: for each task.
    """

    action: str
    subject: str
    outcome: str
    reason: str
    steps: int
    reward: float
    loss: float
    scores: list[float]
    primitives: list[str]


@dataclass(frozen=True)
class Evolution:
    """`floors` and `primitives` are those of the start."""

    settings: dict[str, Any]
    floors: list[float]
    primitives: list[str]
    log: list[Entry]
    graph: "PerformanceGraph"

    @property
    def added(self) -> list[str]:
        return [name for name in self.log[-1].primitives if name not in self.primitives]

    @property
    def removed(self) -> list[str]:
        return [name for name in self.primitives if name not in self.log[-1].primitives]

    @property
    def gaps(self) -> dict[str, str | None]:
        """For each added primitive, the task that it helps most according to the graph."""
        effects = {name: self.graph.effects(name) for name in self.added}
        return {name: max(own, key=own.__getitem__, default=None) for name, own in effects.items()}

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Evolution":
        from hcrl.dcnet.evolution.performance import PerformanceGraph

        log = [Entry(**each) for each in saved["log"]]
        graph = PerformanceGraph(**saved["graph"])
        return cls(saved["settings"], saved["floors"], saved["primitives"], log, graph)
