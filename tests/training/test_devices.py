import json
import os
import subprocess
import sys

import numpy as np
import pytest

from hcrl.bench.steps import autoencoder_case, level_case
from hcrl.training.monitor import Monitor

SMALL = {
    "autoencoder.latents": 7,
    "autoencoder.channels": 4,
    "autoencoder.blocks": 1,
    "autoencoder.batch_size": 16,
    "level.batch_size": 16,
    "level.flow_layers": 1,
    "level.draws": 2,
}


def outcomes():
    """Eleven seeds do not divide eight devices; a lone autoencoder splits its batch."""
    loops = {
        "level": level_case(SMALL).loop(11, 10),
        "autoencoder": autoencoder_case(8, SMALL).loop(1, 10),
    }
    return {
        name: {
            "devices": loop.placement.at_once,
            "loss": loop.run(Monitor()).history["loss"].tolist(),
        }
        for name, loop in loops.items()
    }


@pytest.mark.slow
def test_eight_devices_give_the_results_of_one():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu"}
    child = subprocess.run(
        [sys.executable, __file__], env=environment, capture_output=True, text=True
    )
    assert child.returncode == 0, child.stderr
    many, here = json.loads(child.stdout), outcomes()
    assert (many["level"]["devices"], many["autoencoder"]["devices"]) == (6, 8)
    for name in here:
        assert np.isfinite(here[name]["loss"]).all()
        np.testing.assert_allclose(many[name]["loss"], here[name]["loss"], rtol=1e-3)


if __name__ == "__main__":
    print(json.dumps(outcomes()))
