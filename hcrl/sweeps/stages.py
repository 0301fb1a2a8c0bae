"""Stages kept under a fingerprint of all that decides them, where every experiment finds them."""

from dataclasses import replace

import jax
from etils import epath
from ml_collections import ConfigDict

from hcrl.config import make_config
from hcrl.fitting import Job
from hcrl.hercules.growing import Plan
from hcrl.hercules.hierarchy import Run
from hcrl.sweeps.cells import fingerprint


def cached(job: Job, folder: epath.Path) -> Run:
    """Run `job` in its own place under `folder`, or read what it left there."""
    return job.run(folder / fingerprint([job.request(), jax.process_index()]), progress=True)


def pretrained(config: ConfigDict, seeds: tuple[int, ...], plan: Plan, folder: epath.Path) -> Run:
    """A run of no levels, whose autoencoder has learnt from the data of `plan`."""
    first = make_config(settings={key: value for key, value in config.items() if key != "level"})
    job = Job(first, (0,) if config.autoencoder.shared else seeds, [], plan)
    return replace(cached(job, folder), seeds=seeds)
