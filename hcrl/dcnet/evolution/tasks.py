"""Tasks: some features in some situation. A score is from 0 to 1, and needs no ground truth."""

from typing import NamedTuple

import numpy as np

from hcrl.dcnet.model import Model
from hcrl.dcnet.sampling import Rows, nearness
from hcrl.dcnet.scenes.encoding import pick
from hcrl.dcnet.scenes.schema import Schema

# In typical steps: errors count on a log scale between these, and a larger one than MISS is a miss.
_FAINT, _GROSS, MISS = 0.02, 4.0, 0.15
# The least change of a row's loss that counts as help or harm.
NOTICED = 0.02
_FEWEST_ROWS, EARLIER = 30, "the run's own examples"


class Tasks(NamedTuple):
    """`members` [row, part, task] weighs the errors that belong to each task."""

    names: list[str]
    members: np.ndarray

    def scores(self, losses: np.ndarray) -> np.ndarray:
        return 1 - np.einsum("rp,rpt->t", losses, self.members) / self.members.sum((0, 1))


def parts(schema: Schema) -> dict[str, np.ndarray]:
    """Which changing values are motion through space, and which is each other feature."""
    names = np.array(schema.features)[schema.columns[: schema.changing]]
    masks = schema.groups > 0
    if schema.axes:
        masks = np.vstack([masks[:2].any(0), masks[2:]])
    return {", ".join(dict.fromkeys(names[mask].tolist())): mask for mask in masks}


def losses(schema: Schema, errors: np.ndarray) -> np.ndarray:
    """[..., part] from errors [..., changing value]; 1 where one is gross or not finite."""
    squares = errors**2 @ np.array(list(parts(schema).values()), np.float32).T
    return np.fmin(np.log1p(squares / _FAINT**2) / np.log1p((_GROSS / _FAINT) ** 2), 1)


def missed(errors: np.ndarray) -> np.ndarray:
    """[row] from errors [row, changing value]."""
    return np.asarray((np.abs(errors) > MISS).any(1))


def situations(model: Model, rows: Rows) -> dict[str, np.ndarray]:
    """Which rows are in each. In space that depends on what is near, and otherwise on the kind."""
    own = np.arange(len(rows.target)), rows.target
    if not model.schema.axes:
        kinds = zip(model.schema.kinds, pick(rows.scene, own).kind.T > 0, strict=True)
        return {f"of {kind or 'any entity'}": which for kind, which in kinds}
    episodes = pick(rows.scene, np.s_[:, None])
    by_wall, by_another = (each[:, 0][own] for each in nearness(model, episodes))
    return {
        "by a wall": by_wall & ~by_another,
        "near another": by_another,
        "in the open": ~by_wall & ~by_another,
    }


def find_tasks(model: Model, rows: Rows, is_earlier: np.ndarray | np.bool_ = np.False_) -> Tasks:
    """Each part in each situation that is common enough, and the episodes that the run keeps."""
    named = list(parts(model.schema))
    found = {
        f"{name} {situation}": np.outer(which & ~is_earlier, np.arange(len(named)) == part)
        for situation, which in situations(model, rows).items()
        for part, name in enumerate(named)
        if (which & ~is_earlier).sum() >= _FEWEST_ROWS
    }
    if is_earlier.any():
        found[EARLIER] = np.outer(is_earlier, np.ones(len(named)))
    return Tasks(list(found), np.stack(list(found.values()), -1) * rows.weight[:, None, None])
