"""A structural causal model as one of DoWhy's."""

import numpy as np
from dowhy import gcm

from hcrl.dcnet.graph.scm import SCM, Equation


class _Fixed(gcm.ml.PredictionModel):
    """DoWhy passes the parents as columns, in the order of their names."""

    def __init__(self, equation: Equation) -> None:
        self.equation = equation

    def fit(self, X: np.ndarray, Y: np.ndarray) -> None:
        """The function stays, so that `gcm.fit` fits the noise alone."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        columns = zip(sorted(self.equation.parents), X.T.astype(float), strict=True)
        return self.equation.function(dict(columns))[:, None]

    def clone(self) -> "_Fixed":
        return self


def convert(scm: SCM) -> gcm.InvertibleStructuralCausalModel:
    """Each noise starts as a point mass on the episode's own."""
    model = gcm.InvertibleStructuralCausalModel(scm.to_networkx())
    for name, equation in scm.equations.items():
        noise = gcm.EmpiricalDistribution()
        noise.fit(np.array([equation.noise]))
        mechanism = gcm.AdditiveNoiseModel(_Fixed(equation), noise) if equation.parents else noise
        model.set_causal_mechanism(name, mechanism)
        model.graph.nodes[name][gcm.causal_models.PARENTS_DURING_FIT] = sorted(equation.parents)
    return model
