"""The methods that HCP-DCNet is compared with. docs/rivals.md says how each was adapted."""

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
from hcrl.baselines.dynamics.inputs import Inputs, prepare
from hcrl.baselines.dynamics.rival import Rival, fit_rival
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

__all__ = ["METHODS", "Budget", "Inputs", "Rival", "Trial", "fit_rival", "prepare"]
