"""Poses from DeepLabCut and SLEAP. Each body part of each animal is an entity."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.io import hdf
from hcrl.data.io.cells import Original, Table
from hcrl.data.io.labels import combined, names_in
from hcrl.data.names import without, words

LIKELIHOOD = "likelihood"

_FRAME = "frame_idx"
_COORDINATE = re.compile(r"(.+)\.([xyz])", re.IGNORECASE)
_SCORE = re.compile(r"(.+[._ ])?score", re.IGNORECASE)
_SLOT = re.compile(r"inst\d+\.track")


def from_deeplabcut(table: Table, given: float | None) -> Table:
    """A row for each frame and body part. A point at 0, 0 or of no likelihood was not seen."""
    *owners, coordinates = ([cell.strip() for cell in line[1:]] for line in table.heading[1:])
    points = ["_".join(each) for each in zip(*owners, strict=True)]
    long, _ = _by_point(table, table.names[:1], table.names[1:], points, coordinates, given)
    features = without(long.names[2:], [LIKELIHOOD])
    is_unseen = (long.matrix(features) == 0).all(axis=1)
    if LIKELIHOOD in long.names:
        is_unseen |= long.numbers(LIKELIHOOD) <= 0
    seen = {name: np.where(is_unseen, np.nan, long.numbers(name)) for name in features}
    return replace(long, frame=long.frame.assign(**seen), byproducts=[LIKELIHOOD])


def _by_point(
    table: Table,
    shared: Sequence[str],
    names: Sequence[str],
    points: Sequence[str],
    coordinates: Sequence[str],
    given: float | None,
) -> tuple[Table, np.ndarray]:
    """A row for each line and point, and each row's line. `shared` columns begin with the frame.

    Each of the columns `names` holds one of the `coordinates` of one of the `points`.
    """
    owner, entities = pd.factorize(np.array(points, object))
    place, features = pd.factorize(np.array(coordinates, object))
    limits.check_rows(table.source, len(table) * len(entities))
    frames = pd.Series(table.parse(shared[0])[0])
    is_later = np.asarray(frames - frames.min() >= (np.inf if given is None else given))
    read = table.take(np.flatnonzero(~is_later))
    values = np.full((len(table), len(entities), len(features)), np.nan)
    for name, i, j in zip(names, owner, place, strict=True):
        values[:, i, j], unread = table.parse(name)
        if (unread & ~is_later).any():
            read.numbers(name)
    columns = np.full((len(entities), len(shared) + 1 + len(features)), -1)
    columns[:, : len(shared)] = table.frame.columns.get_indexer(shared)
    columns[owner, len(shared) + 1 + place] = table.frame.columns.get_indexer(names)
    rows = np.repeat(np.arange(len(table)), len(entities))
    frame = table.frame[list(shared)].iloc[rows].assign(entity=np.tile(entities, len(table)))
    frame[features.tolist()] = values.reshape(-1, len(features))
    columns = np.tile(columns, (len(table), 1))
    original = Original(table, np.where(columns < 0, -1, rows[:, None]), columns)
    return replace(table, frame=frame, original=original), rows


def is_sleap(table: Table) -> bool:
    """Whether a table is SLEAP's, with a line for each animal or for each point of a frame."""
    keys = set(map(words, table.names))
    # Without scores, pos.x and vel.x are more likely features of one body than two points.
    is_scored = any(map(_SCORE.fullmatch, table.names))
    by_animal = is_scored and any(map(_COORDINATE.fullmatch, table.names))
    by_point = {"node", "x", "y"} <= keys and (is_scored or "track" in keys)
    return words(_FRAME) in keys and (by_animal or by_point)


def from_sleap(table: Table, given: float | None) -> Table:
    """A row for each frame, animal and body part. Animals are told apart by their tracks."""
    if any(map(_SLOT.fullmatch, table.names)):
        raise InputError(
            f"{table.source} has a line for each frame, on which animals may change places. "
            "Give the .slp file, or export a line for each instance."
        )
    scores = [name for name in table.names if _SCORE.fullmatch(name)]
    spelt = {words(name): name for name in table.names}
    frame, track = spelt[words(_FRAME)], spelt.get("track", "")
    if node := spelt.get("node"):
        codes, nodes = names_in(table, node)
        long, lines = table.renamed({node: "entity"}), np.arange(len(table))
        long = replace(long, frame=long.frame.assign(entity=nodes[codes]))
    else:
        found = [match for name in table.names if (match := _COORDINATE.fullmatch(name))]
        names, points, coordinates = ([match[i] for match in found] for i in range(3))
        shared = [frame, *without(table.names, [frame, *names, *scores])]
        long, lines = _by_point(table, shared, names, points, [*map(str.lower, coordinates)], given)
    long = long.renamed({track: None, spelt.get("video path", ""): "episode"})
    long = replace(long, byproducts=scores)
    codes, tracks = np.zeros(len(table), int), np.array([""])
    if track:
        codes, tracks = names_in(table, track, needed=False)
    if not (tracks != "").any():
        _check_single(long, frame)
        return long
    entities = tracks.astype(object)[codes[lines]] + "_" + long.frame["entity"].to_numpy(object)
    is_tracked = (tracks != "")[codes[lines]]
    notes = [
        f"{long.place(row)}: {(~is_tracked).sum()} point(s) in no track are left out."
        for row in np.flatnonzero(~is_tracked)[:1]
    ]
    long = replace(long, frame=long.frame.assign(entity=entities), notes=[*long.notes, *notes])
    return long.take(np.flatnonzero(is_tracked))


def _check_single(table: Table, frame: str) -> None:
    keys = without(table.names, ["x", "y", "z", *table.byproducts])
    repeated = pd.Index(combined(*(table.frame[name].to_numpy() for name in keys))).duplicated()
    remedy = "It has several animals and no tracks. Run SLEAP's tracker on the file first."
    table.refuse(repeated, frame, remedy)


def is_sleap_file(file: Any) -> bool:
    return all(key in file for key in ("frames", "instances")) or "node_names" in file


def read_sleap(file: Any, path: Path) -> Table:
    """The open `.slp` or analysis `file`, as SLEAP's table of points. No video is opened."""
    hdf.require("sleap_io", path)
    hdf.check_size(path, file)
    import sleap_io

    if "node_names" in file:
        limits.check_entities(str(path), len(file["node_names"]) * len(file["track_names"]))
        limits.check_rows(str(path), file["tracks"].size // 2)
        unopened = sleap_io.Video("", open_backend=False)
        labels = sleap_io.load_analysis_h5(str(path.absolute()), video=unopened)
    else:
        labels = sleap_io.load_slp(str(path.absolute()), open_videos=False)
    videos = {id(video): i for i, video in enumerate(labels.videos)}
    found = [(frame, each) for frame in labels.labeled_frames for each in _animals(frame)]
    if not found:
        raise InputError(f"{path} holds no poses. Run SLEAP's inference, and give its output.")
    animals = pd.DataFrame(
        [
            (videos[id(frame.video)], int(frame.frame_idx), each.track.name if each.track else "")
            for frame, each in found
        ],
        columns=["video", _FRAME, "track"],
    )
    nodes = {id(skeleton): skeleton.node_names for skeleton in labels.skeletons}
    own = [nodes[id(each.skeleton)] for _, each in found]
    points = animals.loc[animals.index.repeat(list(map(len, own)))]
    points = points.assign(node=[name for names in own for name in names])
    points[["x", "y"]] = np.concatenate([each.numpy() for _, each in found])
    points = points.sort_values(["video", _FRAME], kind="stable")
    points = points if len(videos) > 1 else points.drop(columns="video")
    return Table(str(path), points.set_axis(pd.Index(points[_FRAME].to_numpy(), name="frame")))


def _animals(frame: Any) -> list[Any]:
    """A pose that a person has corrected replaces the predicted one."""
    corrected = frame.user_instances
    taken = {id(None), *(id(each.track) for each in corrected)} if corrected else set()
    return [*corrected, *(x for x in frame.predicted_instances if id(x.track) not in taken)]
