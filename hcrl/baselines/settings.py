"""The variational baselines by name, and their settings, which `docs/baselines.md` explains."""

from ml_collections import ConfigDict

from hcrl.baselines.dmsvae import DMSVAE
from hcrl.baselines.ivae import IVAE
from hcrl.baselines.leap import LEAP
from hcrl.baselines.slowvae import SLOWVAE
from hcrl.core.errors import InputError
from hcrl.core.settings import Settings, override
from hcrl.hercules.config import check_values, make_config, with_limits

VAES = {"ivae": IVAE, "slowvae": SLOWVAE, "dmsvae": DMSVAE, "leap": LEAP}
_QUICK = {
    "deviation": 0.1,
    "steps": 2000,
    "epochs": 0,
    "batch_size": 128,
    "learning_rate": 5e-3,
    "free_rate": 10.0,
    "final_rate": 0.01,
    "weight_decay": 0.05,
    "clip": 1.0,
}
# This deviation makes the misfit the summed squared error.
_PAPER = {
    "deviation": 0.5**0.5,
    "steps": 0,
    "epochs": 200,
    "batch_size": 512,
    "learning_rate": 1e-3,
    "free_rate": 1.0,
    "final_rate": 0.05,
    "weight_decay": 0.0,
}


def vae_settings(method: str, preset: str, changes: Settings) -> ConfigDict:
    """The section `vae` of `method`, with `changes` to keys that begin with "vae."."""
    if method not in VAES:
        raise InputError(f"There is no baseline {method!r}. Choose from: {', '.join(VAES)}.")
    make_config(preset)
    own = VAES[method].presets
    section = {
        **_QUICK,
        **own["quick"],
        **({**_PAPER, **own["paper"]} if preset == "paper" else {}),
    }
    config = override(ConfigDict({"vae": section}), with_limits(changes, ["vae"]))
    check_values(config, ["vae"])
    return config.vae
