"""The supervised encoders that judge triplets."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from configs.tables.row import Row
from experiments.hercules.glimpse import fit_glimpse
from experiments.hercules.samples import Samples
from hcrl import metrics
from hcrl.data import Sequences, Triplets
from hcrl.data.worlds import default_config
from hcrl.data.worlds.config import SCENES, resolve
from hcrl.data.worlds.ident.scene import plane
from hcrl.data.worlds.system import build_system
from hcrl.encoders.glimpse import Glimpse, look
from hcrl.hercules.evaluation import Judge
from hcrl.metrics.distance import r2_scores
from hcrl.metrics.factors import typical
from hcrl.nets.dense import Residual

_BLOCKS, _BATCH, _FRAMES_AT_ONCE = 3, 256, 20_000


class _Effort(NamedTuple):
    frames: int
    width: int
    steps: int


_EFFORT = {"teapot": _Effort(60_000, 256, 5_000), "shapes": _Effort(440_000, 384, 44_000)}


@dataclass
class Judges:
    samples: Samples
    trained: dict[tuple[str, int], Judge] = field(default_factory=dict)

    def of(self, row: Row) -> Judge:
        """A scene's judge learns the object's place on the plain plane, which is mapped back."""
        data = row.config.data
        if (key := (row.world, data.seed)) not in self.trained:
            self.trained[key] = _for_scene(row) if row.world in SCENES else self._for_voronoi(row)
        if row.world not in SCENES:
            return self.trained[key]

        def judge(images: np.ndarray) -> np.ndarray:
            factors = self.trained[key](images)
            factors[:, :2] = factors[:, :2] @ np.linalg.inv(plane(data.rotation, data.shear)).T
            return factors

        return judge

    def _for_voronoi(self, row: Row) -> Judge:
        """It learns from the coarse frames of the usual grouping."""
        usual = {**row.changes, "data.levels": default_config(row.world).levels}
        data = self.samples.level(row._replace(changes=usual), 1)
        truth = np.asarray(data.factors), data.factor_kinds
        return metrics.fit_supervised(None, data.observations, *truth)


def _for_scene(row: Row) -> Judge:
    """It learns from independent frames: in a sequence, the hues give the rotations away."""
    (frames, width, steps), data = _EFFORT[row.world], row.config.data
    settings = {"seed": data.seed, "size": data.size, "test_frames": _FRAMES_AT_ONCE}
    system = build_system(row.world, resolve(row.world, settings))
    glimpse, components, factors = Glimpse(), [], []
    for part in range(frames // _FRAMES_AT_ONCE):
        drawn = system.independent(data.sample_seed + 1 + part)
        glimpse = glimpse or fit_glimpse(drawn.observations, width)
        components.append(look(glimpse, drawn.observations))
        factors.append(np.asarray(drawn.factors))
    predict = metrics.fit_supervised(
        Residual(64, width, _BLOCKS),
        np.vstack(components),
        np.vstack(factors),
        system.process.kinds,
        steps=steps,
        batch_size=_BATCH,
    )
    return lambda images: predict(look(glimpse, images))


def judge_scores(
    judge: Judge, test: Sequences, triplets: Triplets
) -> tuple[dict[str, float], dict[str, float]]:
    """For each factor, the judge's R², and its distance on the triplets' true third frames."""
    truth, kinds = np.asarray(test.factors), test.factor_kinds
    r2 = r2_scores(judge(test.observations), truth, kinds, typical(truth, kinds))
    floor = metrics.triplet_distance(
        judge(triplets.observations[:, 2]), triplets.factors[:, 2], kinds
    )
    return dict(zip(test.factor_names, r2, strict=True)), dict(
        zip(test.factor_names, floor, strict=True)
    )
