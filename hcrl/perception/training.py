"""`fit_perception`: see many videos, and learn the dynamics of their objects."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings
from hcrl.core.storage import Location
from hcrl.data.io.files import file_errors
from hcrl.data.io.video_files import videos_in
from hcrl.data.names import natural_key
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.footage import Footage
from hcrl.data.worlds.entities.video import Video
from hcrl.dcnet.entity_run import EntityRun
from hcrl.dcnet.fitting import dynamics_work, warn_of_shortfalls
from hcrl.mechanics.choice import fit_entities
from hcrl.perception.config import make_config
from hcrl.perception.memory import remembered
from hcrl.perception.run import STORAGE, Perception
from hcrl.perception.sight import Sight, shown
from hcrl.runs.resuming import Work, resumable
from hcrl.runs.seeds import check_seeds


def fit_perception(
    videos: Iterable[Video | Location] | Location,
    *,
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    cache: Location | None = None,
    progress: bool = True,
) -> EntityRun:
    """Learn from videos how their objects act on each other, and how that depends on their looks.

    Args:
        videos: from one camera: a folder, or files and `Video`s one at a time.
        out: a folder to keep the run in. It is also a run of `fit_dynamics`.
        seeds: how many, counted from 0, or which.
        settings: changes to the defaults, such as `{"step": 0.08, "dynamics.steps": 4000}`.
        cache: a folder for what is seen in each video. With it and `out`, the same call resumes
            where it was interrupted.
        progress: whether to show progress bars.

    Returns:
        A run for `ask`: an `Adapted`, or a `Perception` if every video has depth.

    Example:
        >>> run = perception.fit_perception("films/train", out="runs/films")
    """
    config, seeds = make_config(settings), check_seeds(seeds)
    videos = _in_folder(videos) if isinstance(videos, str | os.PathLike) else videos
    sights = []
    for video in tqdm(videos, "videos", unit="video", disable=not progress, mininterval=2):
        sights.append(remembered(video, {"resnet": config.resnet}, cache))
        sights[-1].states(config.step)  # A rate that does not fit is refused at once.
    if not sights:
        raise InputError("There is no video to learn from.")
    data = shown(episodes_of(sights, config.step))
    if isinstance(data, Footage):
        if config.dynamics != make_config().dynamics:
            raise InputError(
                "Videos without depth adapt the pretrained model, which has no settings."
            )
        return fit_entities(data, out=out, seeds=seeds, progress=progress)
    dynamics = dynamics_work(data, seeds, config.dynamics)
    work = Work(
        storage=STORAGE,
        train=lambda monitor: Perception.of(dynamics.train(monitor), config.step),
        request=dynamics.request,
        assumed=dynamics.assumed,
        checkpoint_seconds=dynamics.checkpoint_seconds,
    )
    run = resumable(work, out, "dynamics" if progress else None)
    warn_of_shortfalls(run)
    return run


def _in_folder(location: Location) -> list[Path]:
    if (folder := Path(location).expanduser()).is_file():
        return [folder]
    with file_errors(folder):
        files = [*videos_in(folder), *(file for file in folder.iterdir() if file.suffix == ".npz")]
    if not files:
        raise InputError(f"{folder} holds no video. Name a folder of .mp4 or .npz files.")
    return sorted(set(files), key=lambda file: natural_key(file.name))


def episodes_of(sights: Sequence[Sight], step: float) -> Trajectories:
    """One for each video: on the floor if all have depth, and else in pixels."""
    in_pixels = any(each.floor is None for each in sights)
    if in_pixels and len({(each.tracks.frame, round(each.rate)) for each in sights}) > 1:
        raise InputError("The videos differ in size or frame rate. Give those of one camera.")
    parts = [each.states(step, in_pixels) for each in sights]
    common = [name for name in parts[0].features if all(name in each.features for each in parts)]
    states = _padded([shown(each, common).states[0] for each in parts], np.nan)
    names = _padded([each.entities[0] for each in parts], "")
    data = (Footage if in_pixels else Trajectories)(states, common, names, source="the videos")
    return replace(data, frame=sights[0].tracks.frame) if isinstance(data, Footage) else data


def _padded(arrays: Sequence[np.ndarray], fill: Any) -> np.ndarray:
    """Arrays of several shapes as one."""
    shape = np.max([each.shape for each in arrays], 0)
    whole = np.full((len(arrays), *shape), fill, np.result_type(*{a.dtype for a in arrays}))
    for row, each in zip(whole, arrays, strict=True):
        row[tuple(map(slice, each.shape))] = each
    return whole
