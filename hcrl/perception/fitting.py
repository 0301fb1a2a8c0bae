"""`fit_perception`: see the videos, train the slots and the reader, and then the dynamics."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tqdm.auto import tqdm

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings, flatten
from hcrl.core.storage import Location, as_path, digest
from hcrl.data.files import file_errors
from hcrl.data.names import natural_key
from hcrl.data.worlds.entities.video import Video, load_video
from hcrl.dcnet.fitting import fit_dynamics
from hcrl.hercules.fitting import check_seeds
from hcrl.perception.backbones import load_distilbert, load_resnet
from hcrl.perception.config import make_config
from hcrl.perception.run import Perception, read_description, write_engine
from hcrl.perception.sight import frames_a_step, see
from hcrl.perception.training import check_labels, train_reader, train_slots
from hcrl.runs.folder import Request, holds_a_run


def fit_perception(
    videos: Iterable[Video] | Location,
    *,
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    cache: Location | None = None,
    progress: bool = True,
) -> Perception:
    """Learn from labelled videos what their objects are called, and how they act on each other.

    Args:
        videos: these, one at a time, or a folder of their .npz files.
        out: a folder to keep the run in. It is also a run of `fit_dynamics`.
        seeds: how many, counted from 0, or which.
        settings: changes to the defaults, such as `{"step": 0.08, "dynamics.steps": 4000}`.
        cache: a folder for the frozen networks' features and the finished stages. With it and
            `out`, the same call resumes where it was interrupted.
    """
    config, seeds = make_config(settings), check_seeds(seeds)
    request = dict(flatten(config), seeds=list(seeds))
    _check_out(out, request)
    videos = _in_folder(videos) if isinstance(videos, str | os.PathLike) else videos
    resnet, sights = load_resnet(config.resnet), []
    load_distilbert(config.distilbert)
    for video in tqdm(videos, "videos", unit="video", disable=not progress, mininterval=2):
        check_labels(video.labels, video.source)
        frames_a_step(video.rate, config.step, video.source)
        sights.append(see(video, resnet, cache))
    if not sights:
        raise InputError("There is no video to learn from.")
    labels = digest(each.labels for each in sights)
    _check_out(out, request | {"labels": labels})
    engine = train_slots(sights, seeds, config, cache, progress)
    engine = train_reader(engine, sights, cache, progress)
    own = config.dynamics.to_dict()
    states = engine.states(sights)
    dynamics = fit_dynamics(states, out=out, seeds=seeds, settings=own, progress=progress)
    if out is not None:
        write_engine(as_path(out), engine, labels=labels)
    return Perception(engine, dynamics)


def _in_folder(location: Location) -> Iterator[Video]:
    folder = Path(location).expanduser()
    with file_errors(folder):
        files = [file for file in folder.iterdir() if file.suffix == ".npz"]
    if not files:
        raise InputError(
            f"{folder} holds no .npz video. Name a folder such as `hcrl film`'s train."
        )
    return map(load_video, sorted(files, key=lambda file: natural_key(file.name)))


def _check_out(out: Location | None, request: Request) -> None:
    """Refuse now what `fit_dynamics` would refuse only after minutes, or not at all."""
    if (
        out is not None
        and holds_a_run(folder := as_path(out))
        and (held := read_description(folder))
    ):
        before = dict(flatten(held["config"])) | held
        for key, value in request.items():
            if before.get(key, value) != value:
                raise InputError(
                    f"{folder} holds another run, which differs in its {key}. Choose another --out."
                )
