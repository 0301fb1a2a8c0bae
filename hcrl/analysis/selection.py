"""Choosing the one seed of a hierarchy to go on with. No ground truth enters."""

from hcrl.analysis.diagnosis import diagnose
from hcrl.core.errors import InputError
from hcrl.data import Sequences
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.targets import block_targets


def choose_seed(run: Run, data: Sequences) -> tuple[Run, tuple[str, ...]]:
    """The best seed, and the verdict on it if that is bad. A lone one may do without targets."""
    if not (run.levels[-1].kind.estimator or block_targets(run, data).any()):
        if len(run.seeds) == 1:
            return run, ()
        raise InputError(
            f"{data.source} has no interventions by which to choose among the run's seeds. Choose "
            "one with --variables-seed (in Python, `run.pick`)."
        )
    diagnosis = diagnose(run, data)
    warnings = () if diagnosis.ok else (f"{diagnosis.verdict} See `hcrl diagnose`.",)
    return run.pick(diagnosis.best_seed), warnings
