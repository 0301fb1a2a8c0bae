"""Runs of `watch` on videos with depth: the dynamics of entities on a floor."""

from dataclasses import replace

from hcrl.perception.run import STORAGE, Perception
from hcrl.run_kinds.entities import DYNAMICS

PERCEPTION = replace(DYNAMICS, run_type=Perception, command="watch", storage=STORAGE)
