"""`fit_perception`: see the videos, train the slots and the reader, and then the dynamics."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tqdm.auto import tqdm

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings, flatten
from hcrl.core.storage import Location, as_path, digest
from hcrl.data.io.files import file_errors
from hcrl.data.names import natural_key
from hcrl.data.worlds.entities.video import Video, load_video
from hcrl.dcnet.fitting import dynamics_work, warn_of_shortfalls
from hcrl.perception.backbones import load_distilbert, load_resnet
from hcrl.perception.config import make_config
from hcrl.perception.run import MANIFEST, STORAGE, Perception
from hcrl.perception.sight import frames_a_step, see
from hcrl.perception.training import check_labels, train_reader, train_slots
from hcrl.runs.folder import check_same, holds_a_run
from hcrl.runs.format import damage_check, read_manifest
from hcrl.runs.requests import Request, settings_request
from hcrl.runs.resuming import Work, resumable
from hcrl.runs.seeds import check_seeds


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
    request: Request = settings_request(config) | {"seeds": seeds}
    del request["dynamics"]["checkpoint_seconds"]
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
    dynamics = dynamics_work(engine.states(sights), seeds, config.dynamics)

    def seen() -> Request:
        return {"videos": digest(each.cells for each in sights)}

    work = Work(
        storage=STORAGE,
        train=lambda monitor: Perception.of(dynamics.train(monitor), engine, labels),
        request=lambda: dynamics.request() | seen(),
        assumed=lambda: dynamics.assumed() | seen(),
        checkpoint_seconds=dynamics.checkpoint_seconds,
    )
    run = resumable(work, out, "dynamics" if progress else None)
    warn_of_shortfalls(run)
    return run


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
    """Refuse now a folder whose engine is of another request, and not after minutes of work."""
    if out is not None and holds_a_run(folder := as_path(out)) and (folder / MANIFEST).exists():
        own = read_manifest(folder, MANIFEST)
        with damage_check(folder / MANIFEST):
            held, wanted = dict(flatten(own["config"])) | own, dict(flatten(request))
        check_same(folder, {key: held[key] for key in wanted if key in held}, wanted, wanted)
