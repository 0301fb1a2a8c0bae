"""Each peer as a command, from a file to its answer: `python -m experiments.speed.peers --help`."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import hcrl
from experiments.outside import forecast_peers, graph_peers

GIVEN = 10
# Without `characterize`, which the tracks do not need, trackpy is ten times as fast.
_DISCS = {
    "diameter": 41,
    "minmass": 1e4,
    "noise_size": 6,
    "smoothing_size": 81,
    "characterize": False,
}
_REACH = 20


def _graph(name: str, threshold: float, log: Path) -> pd.DataFrame:
    [edges] = graph_peers.PEERS[name][0](hcrl.load(log), [threshold])
    return pd.DataFrame(sorted(edges), columns=["cause", "effect"])


def _free_run(candidates: forecast_peers.Candidates, log: Path) -> pd.DataFrame:
    data = hcrl.load(log)
    found = forecast_peers.forecast(candidates, data, data, GIVEN)
    return pd.DataFrame(found, columns=list(data.observation_names))


def _tracks(video: Path) -> pd.DataFrame:
    """trackpy is told the discs' size and longest step, and sees how colourful each pixel is."""
    import av
    import trackpy

    def located(step: int, frame: np.ndarray) -> pd.DataFrame:
        return trackpy.locate(np.ptp(frame, axis=-1), **_DISCS).assign(frame=step)

    with av.open(video) as movie:
        frames = (frame.to_ndarray(format="rgb24") for frame in movie.decode(video=0))
        return trackpy.link(pd.concat([located(*each) for each in enumerate(frames)]), _REACH)


# The graphs' thresholds are those that `experiments.outside.logs` tunes.
PEERS: dict[str, dict[str, Callable[[Path], pd.DataFrame]]] = {
    "graph": {
        "PCMCI+": partial(_graph, "PCMCI+", 0.01),
        "VAR-LiNGAM": partial(_graph, "VAR-LiNGAM", 0.04),
    },
    "forecast": {
        "ARX": partial(_free_run, forecast_peers.arx),
        "SysIdentPy": partial(_free_run, forecast_peers.narx),
    },
    "track": {"trackpy": _tracks},
}


def main() -> None:
    peers = {name: peer for own in PEERS.values() for name, peer in own.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("file", type=Path)
    args = parser.parse_args()
    print(peers[args.peer](args.file).to_csv(index=False))


if __name__ == "__main__":
    main()
