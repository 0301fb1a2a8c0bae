"""The settings of a HERCULES run, and its presets."""

from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Declared, Setting, Settings, configure, flatten, still_meant
from hcrl.encoders.encoder import ENCODER_LIMITS, Encoder
from hcrl.hercules.hierarchy import Run
from hcrl.hercules.kind import LEVEL_LIMITS, LevelKind
from hcrl.hercules.parts import ENCODERS, KINDS
from hcrl.training.optimisers import STOP_EARLY, optimiser_settings

# What every encoder has, and what every kind of level has.
ENCODER_SETTINGS = {
    "kind": Setting(
        "auto",
        "the encoder: `auto` chooses `dense`, `objects` or `scene` from the data, `conv` gives "
        "tables to `dense`, `none` standardises the sensors, and `glimpse` is only in stored runs",
        choices=tuple(encoder.name for encoder in ENCODERS),
    ),
    "shared": Setting(True, "one autoencoder for all seeds, or one for each"),
    "seed": Setting(0, "the seed of a shared one", most=2**32 - 1),
    **optimiser_settings(**ENCODER_LIMITS, batch_size=128),
    "stop_early": STOP_EARLY,
    **optimiser_settings(learning_rate=1e-2, final_rate=0.01, weight_decay=0.05, clip=1.0),
}
LEVEL_SETTINGS = {
    "noise": Setting(0.04, "standard deviation of the noise added to the autoencoder's latents"),
    "draws": Setting(1, "draws of that noise for each row", least=1),
    **optimiser_settings(**LEVEL_LIMITS, batch_size=256),
    "stop_early": STOP_EARLY,
    **optimiser_settings(learning_rate=5e-3, final_rate=0.01, clip=1.0),
}


def _settings_of(parts: Sequence[LevelKind | Encoder]) -> dict[str, Setting]:
    return {key: setting for part in parts for key, setting in part.settings.items()}


SETTINGS: dict[str, Any] = {
    "precision": Setting(
        "auto",
        "`mixed` multiplies hidden layers in bfloat16 while training, `full` keeps float32, and "
        "`auto` is mixed on accelerators",
        choices=("auto", "full", "mixed"),
    ),
    "checkpoint_seconds": Setting(30.0, "time between checkpoints"),
    "tensorboard": Setting(False, "write events to `RUN/tensorboard`; needs that extra"),
    "autoencoder": ENCODER_SETTINGS | _settings_of(ENCODERS),
    "level": LEVEL_SETTINGS | _settings_of(KINDS),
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
_SCENE = {"autoencoder": {"kind": "scene"}}
PRESETS: dict[str, Settings] = {"quick": {}, "scene": _SCENE, "paper": _PAPER}


def declared_settings(kind: LevelKind | None = None, encoder: Encoder | None = None) -> Declared:
    """`SETTINGS`, with those of a kind and of an encoder."""
    level, autoencoder = dict(SETTINGS["level"]), dict(SETTINGS["autoencoder"])
    if kind:
        level |= kind.settings
    if encoder:
        autoencoder |= encoder.settings
        autoencoder["kind"] = Setting(encoder.name, "the encoder", choices=(encoder.name,))
    return SETTINGS | {"level": level, "autoencoder": autoencoder}


def make_config(
    preset: str = "quick",
    settings: Settings | None = None,
    *,
    kind: LevelKind | None = None,
    encoder: Encoder | None = None,
) -> ConfigDict:
    """A preset with `settings`, nested or dotted, laid over it."""
    if preset not in PRESETS:
        raise InputError(f"There is no preset {preset!r}. Choose from: {', '.join(PRESETS)}.")
    declared = declared_settings(kind, encoder)
    return configure(declared, still_meant(PRESETS[preset], SETTINGS, declared), settings)


def next_config(
    run: Run, settings: Settings | None, kind: LevelKind | None = None
) -> tuple[ConfigDict, dict[str, Sequence[float]]]:
    """For a further level of `kind`: the run's config with `settings`, and what still varies."""
    encoder, given = run.autoencoder.encoder, dict(flatten(settings or {}))
    last = run.levels[-1].kind if run.levels else None
    before, declared = declared_settings(last, encoder), declared_settings(kind, encoder)
    kept = still_meant(run.config, before, declared)
    config = configure(declared, kept, given)
    if config.autoencoder != run.config.autoencoder:
        raise InputError("A run's autoencoder is frozen. Set only level.* here, or fit a new run.")
    inherited = kept.keys() - given.keys()
    return config, {key: each for key, each in run.varied.items() if f"level.{key}" in inherited}
