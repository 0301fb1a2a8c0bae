"""What was read, in plain values."""

from typing import Any

import numpy as np

from hcrl.data.groups import find_groups, group_targets, target_warnings
from hcrl.data.names import among, listed, typed
from hcrl.data.sequences import Sequences


def describe(data: Sequences) -> dict[str, Any]:
    """Sum up sequences in plain values, as `hcrl inspect --json` does.

    Args:
        data: what `load` returned, or `Sequences` made from arrays.

    Returns:
        The counts of rows and episodes, the columns of each role, the means, the groups of targets
        with their interventions, and the warnings. Images have one mean a channel, from 0 to 255.

    Example:
        >>> describe(Sequences([0.1, 0.9, 0.8], targets=[0, 1, 0]))["interventions"]
        [1]
    """
    groups = find_groups(data)
    images, sensors = data.images, data.sensors
    means = (data.observations if images is None else images).mean(axis=0, dtype=np.float64)
    return {
        "rows": len(data),
        "episodes": len(data) - len(data.transitions),
        "observations": list(data.observation_names if images is None else data.shape),
        "means": means.reshape(-1, means.shape[-1]).mean(axis=0).tolist(),
        "sensors": list(data.observation_names),
        "sensor_means": [] if sensors is None else sensors.mean(axis=0).tolist(),
        "stride": data.reading.stride or 1,
        "stack": data.reading.stack or 1,
        "groups": [list(group) for group in groups],
        "interventions": group_targets(data, groups).sum(axis=0).tolist(),
        "actions": list(data.action_names),
        "factors": dict(zip(data.factor_names, data.factor_kinds, strict=True)),
        "ignored": list(data.ignored),
        "warnings": [*data.warnings, *truth_warnings(data), *target_warnings(data)],
    }


def truth_warnings(data: Sequences) -> list[str]:
    """Sensors that are named like targets may be ground truth, which must not be learnt from."""
    truth = among(data.observation_names, data.target_names)
    note = (
        f"{data.source}: {listed(truth)}: read as observations, but named like targets, so they "
        f"may be ground truth. If so, pass --factors {typed(truth)}."
    )
    return [note] * bool(truth)
