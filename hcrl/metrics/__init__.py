"""Scores against ground truth: arrays in, numbers out."""

from hcrl.metrics.correlation import Correlations, correlations
from hcrl.metrics.disentanglement import DCI, dci, mcc
from hcrl.metrics.distance import factor_distance, triplet_distance
from hcrl.metrics.dynamics import (
    cf_accuracy,
    compositional_generalisation,
    consistency,
    edge_f1,
    effect_mse,
    observation_mse,
    samples_to_convergence,
    shd,
    time_per_step,
    zero_shot_transfer,
)
from hcrl.metrics.summary import Summary, match_blocks, summarise
from hcrl.metrics.supervised import fit_supervised

__all__ = [
    "DCI",
    "Correlations",
    "Summary",
    "cf_accuracy",
    "compositional_generalisation",
    "consistency",
    "correlations",
    "dci",
    "edge_f1",
    "effect_mse",
    "factor_distance",
    "fit_supervised",
    "match_blocks",
    "mcc",
    "observation_mse",
    "samples_to_convergence",
    "shd",
    "summarise",
    "time_per_step",
    "triplet_distance",
    "zero_shot_transfer",
]
