"""The supervised encoders that judge triplets. Each learns from its world's coarse frames."""

from dataclasses import dataclass, field

import numpy as np

from configs.tables.row import Row
from experiments.tables.samples import Samples
from hcrl import metrics
from hcrl.analysis.evaluation import Judge
from hcrl.data import Sequences, Triplets
from hcrl.data.worlds import default_config
from hcrl.data.worlds.config import SCENES
from hcrl.data.worlds.ident.scene import plane
from hcrl.hercules.glimpse import fit_glimpse, look
from hcrl.metrics.columns import typical
from hcrl.metrics.scoring import r2_scores
from hcrl.nets.dense import Residual

_COMPONENTS, _UNITS, _BLOCKS, _BATCH = 256, 256, 3, 256
_STEPS = {"teapot": 5_000, "shapes": 12_000}


@dataclass
class Judges:
    samples: Samples
    trained: dict[tuple[str, int], Judge] = field(default_factory=dict)

    def of(self, row: Row) -> Judge:
        """A scene's judge learns the object's place on the plain plane, which is mapped back."""
        data = row.config.data
        if (key := (row.world, data.seed)) not in self.trained:
            usual = {**row.changes, "data.levels": default_config(row.world).levels}
            self.trained[key] = _train(
                row.world, self.samples.level(row._replace(changes=usual), 1)
            )
        if row.world not in SCENES:
            return self.trained[key]

        def judge(images: np.ndarray) -> np.ndarray:
            factors = self.trained[key](images)
            factors[:, :2] = factors[:, :2] @ np.linalg.inv(plane(data.rotation, data.shear)).T
            return factors

        return judge


def _train(world: str, data: Sequences) -> Judge:
    truth = np.asarray(data.factors), data.factor_kinds
    if world not in SCENES:
        return metrics.fit_supervised(None, data.observations, *truth)
    glimpse, network = fit_glimpse(data.observations, _COMPONENTS), Residual(64, _UNITS, _BLOCKS)
    predict = metrics.fit_supervised(
        network, look(glimpse, data.observations), *truth, steps=_STEPS[world], batch_size=_BATCH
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
