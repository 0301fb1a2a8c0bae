"""`make train CONFIG=...`: make or read the data, fit, score, and write the report."""

import argparse
import sys
from pathlib import Path

from etils import epath
from ml_collections import ConfigDict

import hcrl
from hcrl import Results, render_report
from hcrl.cli import dynamics, guarded, text
from hcrl.cli.common import exit_status
from hcrl.cli.options import add_settings
from hcrl.core.storage import as_path
from hcrl.data.worlds.entities import ENTITY_WORLDS
from hcrl.dcnet import experiment
from hcrl.runs.outputs import Output
from hcrl.runs.scores import keep_scores
from hcrl.sweeps.experiment import load_configs, load_data, model_config
from hcrl.training.devices import split_cpu


def train(args: argparse.Namespace) -> int:
    split_cpu()
    [config] = load_configs(args.config, dict(args.set), sweep=False)
    name = Path(args.config).stem
    out = as_path(args.out or Path("runs") / name)
    report = Output.checked(out / "report.html", "report")
    run, page = (_dynamics if config.world in ENTITY_WORLDS else _hierarchy)(config, out, name)
    report.write(page.encode())
    print(f"\nReport: {report.path}")
    return exit_status(run)


def _dynamics(config: ConfigDict, out: epath.Path, name: str) -> tuple[hcrl.Dynamics, str]:
    run, world = experiment.train(config, out)
    print(dynamics.run_summary(run))
    keep_scores(out, scores := experiment.score(run, world))
    print(f"\n{dynamics.score_table(scores)}")
    return run, render_report(run, Results([scores]), title=name)


def _hierarchy(config: ConfigDict, out: epath.Path, name: str) -> tuple[hcrl.Run, str]:
    data = load_data(config)
    run = hcrl.fit(data.levels, out=out, seeds=config.seeds, settings=model_config(config))
    print(text.hierarchy(run))
    scores = []
    if data.test:
        for level in range(1, len(run.levels) + 1):
            triplets = data.triplets if level == len(run.levels) else None
            scores.append(hcrl.evaluate(run, data.test, level, triplets))
            keep_scores(out, scores[-1])
            print(f"\n{text.score_table(scores[-1])}", *scores[-1]["warnings"], sep="\n")
    return run, render_report(run, Results(scores), title=name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", metavar="CONFIG")
    parser.add_argument("--out", metavar="RUN", help="runs/NAME by default")
    add_settings(parser)
    sys.exit(guarded(train, parser.parse_args()))
