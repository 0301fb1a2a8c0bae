"""PCMCI+ and VAR-LiNGAM, which are told the longest lag, and which columns are actions."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np

from experiments.outside.plants import LONGEST_LAG
from hcrl import Sequences
from hcrl.data.groups import group_targets

Edges = set[tuple[str, str]]
# Gives the edges at each of some thresholds.
Peer = Callable[[Sequences, Sequence[float]], Iterator[Edges]]


def _standard(data: Sequences) -> np.ndarray:
    values = np.column_stack([data.observations, np.asarray(data.actions)])
    return (values - values.mean(0)) / values.std(0)


def _edges(data: Sequences, adjacency: np.ndarray) -> Edges:
    names = *data.observation_names, *data.action_names
    pairs = np.argwhere(adjacency[:, : len(data.observation_names)])
    return {(names[i], names[j]) for i, j in pairs if i != j}


def pcmci(data: Sequences, levels: Sequence[float]) -> Iterator[Edges]:
    """With partial correlation. An overridden value is masked, and an undirected edge is both."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    values, sensors = _standard(data), range(len(data.observation_names))
    mask, every = np.zeros(values.shape, bool), range(values.shape[1])
    mask[:, sensors] = group_targets(data, [(name,) for name in data.observation_names])
    allowed: dict[int, dict[tuple[int, int], str]] = {j: {} for j in every}
    for i, j, lag in product(every, sensors, range(LONGEST_LAG + 1)):
        if lag or i != j:
            allowed[j][i, -lag] = "o?o" if not lag and i in sensors else "-?>"
    for level in levels:
        test = ParCorr(mask_type="y" if mask.any() else None)
        search = PCMCI(DataFrame(values, mask=mask), test)
        found = search.run_pcmciplus(link_assumptions=allowed, tau_max=LONGEST_LAG, pc_alpha=level)
        yield _edges(data, np.isin(found["graph"], ["-->", "o-o", "x-x"]).sum(-1))


def var_lingam(data: Sequences, sizes: Sequence[float]) -> Iterator[Edges]:
    """Pruned by the adaptive lasso, and then by the size of the standardised weights."""
    from lingam import VARLiNGAM

    model = VARLiNGAM(lags=LONGEST_LAG, criterion=None, prune=True).fit(_standard(data))
    weights = np.abs(model.adjacency_matrices_).max(0).T
    yield from (_edges(data, weights > size) for size in sizes)


PEERS: dict[str, tuple[Peer, tuple[float, ...]]] = {
    "PCMCI+": (pcmci, (1e-2, 1e-3, 1e-4, 1e-5, 1e-7)),
    "VAR-LiNGAM": (var_lingam, (0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3)),
}
