"""The methods that HCP-DCNet is compared with. The manual says how each was adapted."""

from hcrl.baselines.dynamics import (
    causal_vae,
    citris,
    cophy,
    dag_gnn,
    dreamer,
    interaction,
    ltn,
    notears,
    planet,
)
from hcrl.baselines.dynamics.baseline import Baseline, fit_baseline
from hcrl.baselines.dynamics.inputs import Inputs, prepare
from hcrl.baselines.dynamics.training import Budget, Trial

METHODS = {
    "interaction-network": interaction.METHOD,
    "notears": notears.METHOD,
    "dag-gnn": dag_gnn.METHOD,
    "causalvae": causal_vae.METHOD,
    "dreamerv2": dreamer.METHOD,
    "planet": planet.METHOD,
    "citris": citris.METHOD,
    "cophy": cophy.METHOD,
    "ltn": ltn.METHOD,
}

fit_rival = fit_baseline  # The name under which it was first documented.

__all__ = ["METHODS", "Baseline", "Budget", "Inputs", "Trial", "fit_baseline", "prepare"]
