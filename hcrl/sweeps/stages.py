"""Stages kept under a fingerprint of all that decides them, where every experiment finds them."""

from dataclasses import replace

import jax
from etils import epath
from ml_collections import ConfigDict

from hcrl.encoders.encoder import Encoder
from hcrl.hercules.config import make_config
from hcrl.hercules.fitting import Job
from hcrl.hercules.growing import Plan
from hcrl.hercules.hierarchy import Run
from hcrl.runs.requests import DATA, WORLD
from hcrl.sweeps.cells import fingerprint


def cached(job: Job, folder: epath.Path) -> Run:
    """Run `job` in its own place under `folder`, or read what it left there."""
    request = job.request()
    by_bits, by_world = (
        folder
        / fingerprint([{k: v for k, v in request.items() if k != other}, jax.process_index()])
        for other in (WORLD, DATA)
    )
    return job.run(by_bits if WORLD not in request or by_bits.exists() else by_world, progress=True)


def pretrained(
    config: ConfigDict,
    seeds: tuple[int, ...],
    plan: Plan,
    folder: epath.Path,
    encoder: Encoder | None = None,
) -> Run:
    """A run of no levels, whose autoencoder has learnt from the data of `plan`."""
    settings = {key: value for key, value in config.items() if key != "level"}
    first = make_config(settings=settings, encoder=encoder)
    job = Job(first, (0,) if config.autoencoder.shared else seeds, [], plan, encoder)
    return replace(cached(job, folder), seeds=seeds)
