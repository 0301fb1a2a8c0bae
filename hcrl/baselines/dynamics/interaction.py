"""An interaction network (Battaglia et al., 2016): a relation model, a sum, and an object model.

Its weight is how far edges gate the messages: at 0 every pair is heard, as in the original.
"""

from hcrl.baselines.dynamics import network
from hcrl.baselines.dynamics.method import Array, Code, Method, Row, View
from hcrl.dcnet.layers import Params
from hcrl.training.trainer import Metrics


def change(params: Params, code: Code, view: View, edges: Array) -> Array:
    return network.change(params, code, view, 1 - params["weight"] * ~edges)


def loss(params: Params, row: Row, key: Array) -> Metrics:
    code = network.encode(params, row.view)
    guess = change(params, code, row.view, row.causes)
    return {"change": network.miss(guess, row), **network.edge_costs(params, code, row)}


METHOD = Method(network.init, network.encode, change, loss, weights=(0.0, 1.0))
