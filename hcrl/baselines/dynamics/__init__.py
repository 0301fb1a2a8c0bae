"""The methods that HCP-DCNet is compared with. The manual says how each was adapted."""

from hcrl.baselines.dynamics import citris, cophy, dags, ltn, network, rssm
from hcrl.baselines.dynamics.baseline import Baseline, fit_baseline
from hcrl.baselines.dynamics.inputs import Inputs, prepare
from hcrl.baselines.dynamics.training import Budget, Trial

METHODS = {
    "interaction-network": network.INTERACTION_NETWORK,
    "notears": dags.NOTEARS,
    "dag-gnn": dags.DAG_GNN,
    "causalvae": dags.CAUSAL_VAE,
    "dreamerv2": rssm.DREAMER,
    "planet": rssm.PLANET,
    "citris": citris.METHOD,
    "cophy": cophy.METHOD,
    "ltn": ltn.METHOD,
}
"""Each method by its name, to give to `fit_baseline`."""

fit_rival = fit_baseline  # The name under which it was first documented.

__all__ = ["METHODS", "Baseline", "Budget", "Inputs", "Trial", "fit_baseline", "prepare"]
