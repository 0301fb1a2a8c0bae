"""Try settings of a baseline for bodies, on validation episodes alone.

`python -m experiments.outside.body_tuning ramp "graph network" width=32 width=96,unroll=2`
"""

import argparse
import json
import shlex
from pathlib import Path

from experiments import store, writer
from experiments.outside import bodies, body_baselines
from experiments.outside.body_baselines import GRAPH_NETWORK, NRI, Learner
from experiments.outside.body_networks import Settings
from hcrl.training.devices import release_programs

TRIALS = Path(__file__).parents[1] / "results/bodies_tuning.csv"
_RIGID = Settings(width=48, rounds=2, unroll=8, noise=0.1, batch_size=8, learning_rate=6e-3)
_PARTICLES = Settings(width=32, noise=0.0, isotropic=True)
_PENDULUM = Settings(history=4, unroll=8, noise=0.0, named=True)
_SPRINGS = {
    GRAPH_NETWORK: _RIGID._replace(history=6, unroll=4, noise=0.01, batch_size=16, isotropic=True),
    NRI: _PARTICLES._replace(learning_rate=5e-3, window=30, null_type=True),
}
TUNED = {
    ("cube", GRAPH_NETWORK): Settings(rounds=3, history=3, unroll=32, noise=0.1, isotropic=True),
    ("pendulum", GRAPH_NETWORK): _PENDULUM,
    ("pendulum", NRI): _PENDULUM._replace(width=48, unroll=6, null_type=True),
    **{("springs", method): settings for method, settings in _SPRINGS.items()},
    ("charged", GRAPH_NETWORK): _PARTICLES._replace(
        rounds=2, history=3, unroll=8, learning_rate=6e-3
    ),
    ("charged", NRI): _PARTICLES._replace(window=30),
    **{("hidden_springs", method): settings for method, settings in _SPRINGS.items()},
    ("ramp", GRAPH_NETWORK): _RIGID,
    ("funnel", GRAPH_NETWORK): _RIGID._replace(unroll=12),
    ("table", GRAPH_NETWORK): _RIGID,
}


def parsed(text: str) -> Settings:
    """The defaults, with changes such as "width=32,named=true"."""
    changes = (change.split("=") for change in text.split(",") if change)
    return Settings(**{key: json.loads(value) for key, value in changes})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", choices=bodies.WORLDS)
    parser.add_argument("method", choices=(GRAPH_NETWORK, NRI))
    parser.add_argument("trials", nargs="+", help="each a list of changes to the defaults")
    parser.add_argument("--data", type=writer.local_path, help="the folder of the recordings")
    parser.add_argument("--seconds", type=float, default=8, help="CPU seconds for a trial")
    args = parser.parse_args()
    world = bodies.load(args.world, args.data)
    for text in args.trials:
        learner = Learner(world, parsed(text), args.method == NRI)
        baseline, cost = learner.fit(0, args.seconds)
        scores = body_baselines.score(baseline, world, world.validation) | cost
        words = [args.world, args.method, text, "--seconds", f"{args.seconds:g}"]
        words += ["--data", "DIR"] * (args.world in bodies.RECORDED)
        lines = store.lines(scores, setting=args.world, method=args.method, seed=0, trial=text)
        store.record(
            TRIALS, lines, f"python -m experiments.outside.body_tuning {shlex.join(words)}"
        )
        print(args.world, args.method, text, {k: round(float(v), 3) for k, v in scores.items()})
        release_programs()


if __name__ == "__main__":
    main()
