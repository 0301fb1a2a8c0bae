"""Choosing, with no ground truth, the kind of level for data with actions and no targets.

Actions that push the state at every step, as forces do, call for `STATE`. Those that switch
variables between mechanisms call for `BISCUIT`.
"""

import numpy as np

from hcrl.hercules.growing import Plan, add_level, has_windows
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.outcome import is_empty
from hcrl.hercules.state.estimator import STATE
from hcrl.hercules.storage import stage_name
from hcrl.training.monitor import Monitor

# The share of the state's prediction error that forces explain, at least.
_LEAST_SHARE = 0.3


def add_action_level(run: Run, plan: Plan, monitor: Monitor) -> Run:
    """Add level 1. The state is also the result if it is driven and BISCUIT finds nothing."""
    if not has_windows(plan.data, STATE):
        return add_level(run, plan, monitor.stage(stage_name(1)))
    state = add_level(run, plan._replace(kind=STATE), monitor.stage(f"{stage_name(1)}_state"))
    if np.median(state.levels[0].params["padded"]["action_share"]) > _LEAST_SHARE:
        return state
    switched = add_level(run, plan, monitor.stage(stage_name(1)))
    return state if is_empty(switched).all() and "driven" in state.levels[0].names else switched
