"""Train the entailment network against a SAT solver: `python -m experiments.entailment`."""

import argparse
from pathlib import Path

import jax
import numpy as np
import optax
from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict
from pysat.solvers import Solver

from hcrl.core.storage import as_path, write_arrays
from hcrl.dcnet.routing import entailment
from hcrl.training.loop import Metrics, PyTree, minimise, train
from hcrl.training.monitor import Monitor
from hcrl.training.optimisers import adamw

VARIABLES, CLAUSES = 12, 24


def has_no_model(formula: np.ndarray) -> bool:
    clauses = [
        [int(variable + 1) * (-1 if negated else 1) for negated, variable in np.argwhere(clause)]
        for clause in formula
        if clause.any()
    ]
    with Solver(bootstrap_with=clauses) as solver:
        return not solver.solve()


def random_problems(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Facts, rules and a negated goal. Pairs differ in one sign, and only one has a model."""
    rng, formulas = np.random.default_rng(seed), list[np.ndarray]()
    while len(formulas) < count:
        formula = np.zeros((CLAUSES, 2, VARIABLES), bool)
        # Some variables turn up in many clauses, as the traits of a data set do.
        popular = rng.dirichlet(np.full(VARIABLES, rng.choice([1.0, 10.0])))
        truth, slack = rng.integers(2, size=VARIABLES), int(rng.integers(4, CLAUSES))
        for index, clause in enumerate(formula):
            size = rng.choice(5, p=[0.3, 0.42, 0.14, 0.08, 0.06]) + 1
            chosen = rng.choice(VARIABLES, size, replace=False, p=popular)
            signs = rng.integers(2, size=size)
            signs[0] = truth[chosen[0]] if index < slack else signs[0]
            clause[signs, chosen] = True
            if index >= slack and has_no_model(formula):
                twin = formula.copy()
                twin[index, :, chosen[0]] ^= True
                formulas += [formula, twin]
                break
    stacked = np.stack(formulas[:count])
    return stacked, np.array([has_no_model(formula) for formula in stacked])


def _loss(params: PyTree, batch: PyTree, _: jax.Array) -> tuple[jax.Array, Metrics]:
    formulas, labels = batch
    logits = jax.vmap(entailment.contradiction, (None, 0))(params, 1.0 * formulas)
    return optax.sigmoid_binary_cross_entropy(logits, 1.0 * labels).mean(), {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000)
    steps = parser.parse_args().steps
    tx = adamw(ConfigDict({"learning_rate": 3e-3, "final_rate": 0.01, "clip": 1.0}), steps)
    first = entailment.init_solver(np.random.default_rng(0))
    trainer = minimise(lambda *_: first, _loss, tx)
    options = {"steps": steps, "batch_size": 32, "monitor": Monitor("entailment")}
    result = train(lambda _: trainer, random_problems(8_000, 0), [0], **options)
    weights = flatten_dict(jax.tree.map(lambda x: x[0], result.state.params), sep="/")
    write_arrays(as_path(Path(entailment.__file__).with_name(entailment.WEIGHTS)), weights)
    formulas, labels = random_problems(1000, 1)
    agreement = np.mean((entailment.entails(formulas) > 0.5) == labels)
    print(f"It agrees with the solver on {agreement:.1%} of 1,000 new problems.")


if __name__ == "__main__":
    main()
