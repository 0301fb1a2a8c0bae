"""Tiny worlds and runs that many tests share, since compiling is what takes the time."""

import os

import jax
import numpy as np
import pytest

import hcrl

# These shorten compiling. XLA reads them when it first does, also in the commands that tests start.
flags = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
if jax.__version_info__ < (0, 11):  # XLA aborts on a flag that it has dropped
    flags += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", flags)

TINY = {
    "autoencoder.latents": 5,
    "autoencoder.units": 32,
    "autoencoder.steps": 1000,
    "autoencoder.learning_rate": 0.03,
    "level.steps": 300,
    "level.batch_size": 128,
    "level.learning_rate": 0.02,
    "level.flow_layers": 2,
    "level.prior_units": 8,
}


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """One cache of every program, for the workers and for the commands that they start."""
    own = tmp_path_factory.getbasetemp()
    shared = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "xla"
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(shared))
    # A command that is started without that variable must not reach the real cache folder.
    os.environ["XDG_CACHE_HOME"] = str(own / "cache")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(scope="session")
def tiny():
    return dict(TINY)


@pytest.fixture(scope="session")
def sensor_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sensors")


@pytest.fixture(scope="session")
def sensor_world(sensor_folder):
    return hcrl.generate(
        "sensors", sensor_folder, variables=4, frames=2000, test_frames=600, triplets=200
    )


@pytest.fixture(scope="session")
def sensor_run(sensor_world):
    return hcrl.fit(sensor_world.levels, seeds=2, settings=TINY, progress=False)


@pytest.fixture(scope="session")
def sensor_scores(sensor_run, sensor_world):
    return hcrl.evaluate(sensor_run, sensor_world.test)


@pytest.fixture(scope="session")
def image_world():
    return hcrl.generate(
        "voronoi", variables=3, levels="single", size=16, frames=1000, test_frames=300, triplets=50
    )


@pytest.fixture(scope="session")
def image_run(image_world):
    return hcrl.fit(image_world.levels, seeds=1, settings=TINY, progress=False)


@pytest.fixture(scope="session")
def simulate():
    """x and y persist, and z follows their product. `at_once` makes y follow x within a step."""

    def run(rows=3000, at_once=0.0, seed=0):
        rng = np.random.default_rng(seed)
        flags = rng.integers(5, size=(rows, 1)) == np.arange(3)
        means, values = np.zeros((2, rows, 3))
        for t, (noise, jump) in enumerate(rng.normal(size=(rows - 1, 2, 3)), 1):
            x, y, _ = values[t - 1]
            means[t] = 0.9 * x, 0.9 * y * (not at_once), np.tanh(x * y)
            values[t] = np.where(flags[t], jump, means[t] + 0.2 * noise)
            values[t, 1] += at_once * values[t, 0] * ~flags[t, 1]
        return hcrl.Sequences(values, flags, list("xyz"), observation_names=list("xyz")), means

    return run
