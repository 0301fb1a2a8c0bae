"""The settings of a HERCULES run, and its presets. `docs/settings.md` explains each key."""

from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings, flatten, override

_QUICK = {
    "precision": "auto",
    "checkpoint_seconds": 30.0,
    "tensorboard": False,
    "autoencoder": {
        "kind": "dense",
        "latents": 0,
        "shared": True,
        "seed": 0,
        "components": 64,
        "units": 96,
        "channels": 64,
        "blocks": 1,
        "noise": 0.1,
        "rate_weight": 1.5e-3,
        "steps": 6000,
        "epochs": 0,
        "batch_size": 128,
        "learning_rate": 1e-2,
        "final_rate": 0.01,
        "weight_decay": 0.05,
        "clip": 1.0,
    },
    "level": {
        "interventions": "soft",
        "warm_start": True,
        "flow_layers": 4,
        "flow_units": 8,
        "flow_gain": 0.0,
        "prior": "factored",
        "prior_units": 16,
        "classifier_units": 0,
        "classifier_weight": 2.0,
        "noise_slot_weight": 0.01,
        "temperature": 1.0,
        "noise": 0.04,
        "draws": 1,
        "steps": 2000,
        "epochs": 60,
        "batch_size": 256,
        "learning_rate": 5e-3,
        "assignment_rate": 5.0,
        "final_rate": 0.01,
        "weight_decay": 0.3,
        "clip": 1.0,
    },
}
_PAPER_SCHEDULE = {
    "steps": 0,
    "epochs": 200,
    "batch_size": 512,
    "learning_rate": 1e-3,
    "final_rate": 0.05,
    "weight_decay": 0.0,
    "noise": 0.05,
}
_PAPER = {
    "autoencoder": {
        **_PAPER_SCHEDULE,
        "kind": "conv",
        "latents": 32,
        "shared": False,
        "clip": 0.1,
    },
    "level": {
        **_PAPER_SCHEDULE,
        "interventions": "perfect",
        "warm_start": False,
        "flow_units": 16,
        "flow_gain": 0.14,
        "prior": "made",
        "prior_units": 16,
        "classifier_units": 128,
        "draws": 8,
        "assignment_rate": 1.0,
    },
}
_SCENE = {
    "autoencoder": {
        "kind": "glimpse",
        "components": 256,
        "units": 256,
        "blocks": 2,
        "rate_weight": 0.12,
        "steps": 10000,
        "batch_size": 256,
        "learning_rate": 3e-3,
    },
    "level": {"flow_layers": 2, "noise_slot_weight": 3.0, "steps": 1000, "epochs": 60},
}
PRESETS: dict[str, Settings] = {"quick": {}, "scene": _SCENE, "paper": _PAPER}

_CHOICES = {
    "precision": ("auto", "full", "mixed"),
    "kind": ("dense", "conv", "glimpse", "none"),
    "interventions": ("soft", "perfect"),
    "prior": ("factored", "made"),
}
_POSITIVE = {
    *("components", "units", "channels", "blocks", "flow_layers", "flow_units", "prior_units"),
    *("draws", "batch_size", "learning_rate", "temperature", "clip"),
    *("deviation", "rate", "first_scale"),
}
_TRAINED = ("autoencoder", "level")
MOST_LATENTS, _LEAST_GLIMPSED = 256, 16


def make_config(preset: str = "quick", settings: Settings | None = None) -> ConfigDict:
    """A preset with `settings`, nested or dotted, laid over it."""
    if preset not in PRESETS:
        raise InputError(f"There is no preset {preset!r}. Choose from: {', '.join(PRESETS)}.")
    return configure(override(ConfigDict(_QUICK), PRESETS[preset]), settings)


def configure(config: ConfigDict, settings: Settings | None) -> ConfigDict:
    """Apply and check `settings`. Giving one of `steps` and `epochs` lifts the other limit."""
    config = override(config, with_limits(settings or {}, _TRAINED))
    check_values(config, _TRAINED)
    _check_autoencoder(config.autoencoder)
    return config


def with_limits(settings: Settings, parts: Sequence[str]) -> dict[str, Any]:
    """Dotted `settings`, in which a limit on the training of one of `parts` lifts its other."""
    changes = dict(flatten(settings))
    for part in parts:
        limits = dict.fromkeys((f"{part}.steps", f"{part}.epochs"), 0)
        if any(str(changes.get(key, 0)) != "0" for key in limits):
            changes = limits | changes
    return changes


def check_values(config: ConfigDict, parts: Sequence[str]) -> None:
    """Refuse unknown choices, numbers out of range, and training of `parts` without an end."""
    for key, value in flatten(config):
        if key.startswith("data."):  # An experiment's data is checked where it is made.
            continue
        name = key.rpartition(".")[2]
        if name in _CHOICES and value not in _CHOICES[name]:
            raise InputError(
                f"Setting {key} is {value!r}. Choose from: {', '.join(_CHOICES[name])}."
            )
        if isinstance(value, int | float) and (value <= 0 if name in _POSITIVE else value < 0):
            least = "above 0" if name in _POSITIVE else "0 or more"
            raise InputError(f"Setting {key} is {value}, but must be {least}.")
    for part in parts:
        if not config[part].steps and not config[part].epochs:
            raise InputError(
                f"Settings {part}.steps and {part}.epochs are both 0. Set one of them."
            )


def _check_autoencoder(autoencoder: ConfigDict) -> None:
    if autoencoder.latents > MOST_LATENTS:
        raise InputError(f"Setting autoencoder.latents is above the limit of {MOST_LATENTS}.")
    searches = autoencoder.kind == "dense" and autoencoder.shared and autoencoder.noise > 0
    if not autoencoder.latents and autoencoder.kind in ("dense", "conv") and not searches:
        raise InputError(
            "Only a shared dense autoencoder with noise can choose its own size. "
            "Set autoencoder.latents, for example to 32."
        )
    if autoencoder.kind == "glimpse" and autoencoder.components < _LEAST_GLIMPSED:
        raise InputError(f"A glimpse needs autoencoder.components of {_LEAST_GLIMPSED} or more.")
    if autoencoder.seed >= 2**32:
        raise InputError("Setting autoencoder.seed must be below 2**32.")
