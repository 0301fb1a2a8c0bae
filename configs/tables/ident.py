"""The Causal3DIdent rows: the paper's Table 6, of the teapot, and its Table 7, of seven shapes.

They use the samples of seed 0. Settings were scored on those of seed 10.
"""

from collections.abc import Iterator

from configs.tables.row import Changes, Row, compare, supervised

VAES = ("slowvae", "ivae", "dmsvae", "leap")
# Coarse and fine frames.
FRAMES = {
    ("teapot", "small"): (100_000, 20_000),
    ("shapes", "small"): (100_000, 20_000),
    ("teapot", "paper"): (100_000, 100_000),
    ("shapes", "paper"): (250_000, 250_000),
}
_PRESETS = {"ours": "scene", "paper": "paper"}
# The rows at small scale share this encoder, which `experiments.hercules.glimpse` trains.
GLIMPSE_RECIPE = {
    **{"autoencoder.kind": "glimpse", "autoencoder.components": 256, "autoencoder.units": 256},
    **{"autoencoder.blocks": 2, "autoencoder.rate_weight": 0.12, "autoencoder.steps": 10_000},
    **{"autoencoder.batch_size": 256, "autoencoder.learning_rate": 3e-3},
    **{"level.flow_layers": 2, "level.noise_slot_weight": 3.0},
    **{"level.steps": 1000, "level.epochs": 60},
}
_PLANES = {"rotated 20°": {"data.rotation": 20.0}, "sheared 0.1": {"data.shear": 0.1}}
_TESTS = {"small": (4_000, 1_000), "paper": (8_000, 8_000)}
_OURS_AT_PAPER_SCALE = {
    **{"autoencoder.units": 192, "autoencoder.scene_steps": 20_000},
    **{"level.steps": 20_000, "level.epochs": 60},
}
_PAPER_RECIPE = {
    "teapot": {"autoencoder.blocks": 2},
    "shapes": {
        **{"autoencoder.blocks": 2, "autoencoder.epochs": 1000},
        **{"level.flow_layers": 6, "level.epochs": 1000},
    },
}


def _scene(world: str, scale: str, preset: str, percent: int = 100) -> Changes:
    (coarse, fine), (test, triplets) = FRAMES[world, scale], _TESTS[scale]
    changes = {
        "data.frames": (coarse, fine * percent // 100),
        "data.test_frames": test,
        "data.triplets": triplets,
    }
    if scale == "paper" and world == "teapot":
        changes["seeds"] = (0, 1, 2, 3, 4)
    if preset == "paper":
        return changes | _PAPER_RECIPE[world] | ({"last.batch_size": 64} if percent == 10 else {})
    return changes | (_OURS_AT_PAPER_SCALE if scale == "paper" else GLIMPSE_RECIPE)


def _every_method(setting: str, world: str, scale: str, preset: str) -> Iterator[Row]:
    scene = _scene(world, scale, preset)
    yield from compare(setting, world, preset, scene, "citris")
    own: Changes = {"vae.steps": 40_000} if scale == "paper" else {}
    if preset == "paper":
        own = {"autoencoder.blocks": 1, "vae.epochs": 1000 if world == "shapes" else 200}
    rows = compare(setting, world, preset, {**scene, **own}, *VAES)
    yield from (row for row in rows if row.method in VAES)
    yield supervised(setting, world, preset, scene)


def table6(scale: str, recipe: str) -> Iterator[Row]:
    preset = _PRESETS[recipe]
    yield from _every_method("teapot", "teapot", scale, preset)
    for percent, baselines in ((50, ["citris"]), (10, ["citris", "citris-ft"])):
        less = _scene("teapot", scale, preset, percent)
        yield from compare(f"teapot, {percent}% fine data", "teapot", preset, less, *baselines)
    for name, plane in _PLANES.items():
        moved = {**_scene("teapot", scale, preset), **plane}
        yield from compare(f"teapot, {name}", "teapot", preset, moved)


def table7(scale: str, recipe: str) -> Iterator[Row]:
    return _every_method("seven shapes", "shapes", scale, _PRESETS[recipe])
