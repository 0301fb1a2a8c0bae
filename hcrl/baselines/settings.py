"""The variational baselines by name, and their settings."""

from ml_collections import ConfigDict

from hcrl.baselines.dmsvae import DMSVAE
from hcrl.baselines.ivae import IVAE
from hcrl.baselines.leap import LEAP
from hcrl.baselines.slowvae import SLOWVAE
from hcrl.core.errors import InputError
from hcrl.core.settings import Declared, Setting, Settings, configure, with_defaults
from hcrl.training.optimisers import optimiser_settings

VAES = {"ivae": IVAE, "slowvae": SLOWVAE, "dmsvae": DMSVAE, "leap": LEAP}
_SHARED = {
    "deviation": Setting(0.1, "of the Gaussian decoder, or in `dmsvae` its start", above=0),
    "free_rate": Setting(10.0, "multiplies the learning rate of masks, variances and knots"),
    **optimiser_settings(steps=2000, epochs=0, batch_size=128, learning_rate=5e-3),
    **optimiser_settings(final_rate=0.01, weight_decay=0.05, clip=1.0),
}
# This deviation makes the misfit the summed squared error.
_PAPER = {"deviation": 0.5**0.5, "steps": 0, "epochs": 200, "batch_size": 512}
_PAPER |= {"learning_rate": 1e-3, "free_rate": 1.0, "final_rate": 0.05, "weight_decay": 0.0}


def declared_settings(method: str, preset: str = "quick") -> Declared:
    """The section `vae` of a method, with the defaults of a preset."""
    if method not in VAES:
        raise InputError(f"There is no baseline {method!r}. Choose from: {', '.join(VAES)}.")
    own = VAES[method]
    defaults = {**own.tuned, **({**_PAPER, **own.paper} if preset == "paper" else {})}
    return {"vae": with_defaults({**_SHARED, **own.settings}, defaults)}


def vae_settings(method: str, preset: str, changes: Settings) -> ConfigDict:
    """The section `vae` of `method`, with `changes` to keys that begin with "vae."."""
    return configure(declared_settings(method, preset), changes).vae
