"""What `hcrl inspect --trajectories` shows."""

from typing import Any

from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.splits import cut_and_split
from hcrl.dcnet.scenes.schema import find_schema
from hcrl.mechanics.layout import find_layout


def describe_trajectories(data: Trajectories) -> dict[str, Any]:
    """The roles are those of the general primitives where the named laws would not be tried."""
    schema, layout = find_schema(data), find_layout(cut_and_split(data)[0])
    is_general = layout.axes and not layout.counts and (layout.poses or not layout.rates)
    return {
        "rows": sum(int(part.present.sum()) for part in data.parts),
        "episodes": len(data),
        "steps": max(part.states.shape[1] for part in data.parts),
        "entities": max(part.states.shape[2] for part in data.parts),
        "kinds": [kind for kind in schema.kinds if kind],
        **(layout.roles if is_general else schema.roles),
        "warnings": data.warnings,
    }
