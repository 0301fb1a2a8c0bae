"""TrackMate's spots, from its XML files or its table. Each branch of a track is an entity."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from xml.parsers import expat

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.io.cells import Table
from hcrl.data.io.dialect import SPOT_COLUMNS
from hcrl.data.io.labels import combined, groups_by, names_in
from hcrl.data.io.roles import Role, assign_roles, role_by_name
from hcrl.data.io.spelling import MISSING_WORDS
from hcrl.data.names import among, check_unique, listed
from hcrl.data.reading import Reading

_POSITIONS = {"POSITION_X": "x", "POSITION_Y": "y", "POSITION_Z": "z"}
_DETECTION = {"t": "FRAME"} | {axis: name for name, axis in _POSITIONS.items()}


def is_trackmate(table: Table) -> bool:
    return set(table.names) >= SPOT_COLUMNS


def from_trackmate(table: Table, reading: Reading) -> Table:
    """The spots that are in tracks. TrackMate writes its own columns in capitals."""
    codes, tracks = names_in(table, "TRACK_ID", needed=False)
    is_tracked = np.array([name.lower() not in MISSING_WORDS for name in tracks])[codes]
    if not is_tracked.any():
        raise InputError(f"{table.source} has no tracks. Link the spots in TrackMate first.")
    notes = [
        f"{table.place(row)}: {(~is_tracked).sum()} spot(s) in no track are left out."
        for row in np.flatnonzero(~is_tracked)[:1]
    ]
    kept = ("TRACK_ID", "FRAME", *_POSITIONS)
    own = [name for name in table.names if name.isupper() or name == "Label"]
    unused = [
        n for n in own if n not in kept and role_by_name(n) not in (Role.ACTION, Role.EPISODE)
    ]
    table = replace(table, byproducts=unused).take(np.flatnonzero(is_tracked))
    entities, roles = tracks[codes[is_tracked]], assign_roles(table, reading)
    recordings = groups_by(table, roles[Role.EPISODE])[0]
    # Where a spot's ID recurs, several recordings follow each other.
    if "ID" in table.names and _is_unique(recordings, table.texts("ID")[0]):
        entities, more = _by_distance(table, entities, recordings)
        notes += more
    axes = {name: _POSITIONS[name] for name in roles.left_open(among(_POSITIONS, table.names))}
    table = table.renamed({"TRACK_ID": "entity", **axes})
    return replace(table, frame=table.frame.assign(entity=entities), notes=[*table.notes, *notes])


def _is_unique(*codes: np.ndarray) -> bool:
    return bool(combined(*codes).max() == len(codes[0]) - 1)


def _by_distance(
    table: Table, tracks: np.ndarray, recordings: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Each spot's branch, where links are not given: it joins the nearest spots of its track."""
    from scipy.spatial import KDTree

    frames, track = table.complete("FRAME"), combined(recordings, tracks)
    repeats = np.flatnonzero(pd.Index(combined(track, frames)).duplicated())
    if not len(repeats):
        return tracks, []
    axes = [table.parse(name)[0] for name in among(_POSITIONS, table.names)]
    places = np.nan_to_num(np.stack(axes, axis=1)).clip(-limits.MAGNITUDE, limits.MAGNITUDE)
    rows = np.flatnonzero(np.isin(track, track[repeats]))
    rows = rows[np.lexsort((frames[rows], track[rows]))]
    moments = np.split(rows, 1 + np.flatnonzero(np.diff(combined(track[rows], frames[rows]))))
    links = [np.empty((0, 2), int)]
    for pair in pairwise(moments):
        for own, other in (pair, pair[::-1]) if track[pair[0][0]] == track[pair[1][0]] else ():
            nearest = KDTree(places[other]).query(places[own])[1]
            links.append(np.stack([own, other[nearest]], axis=1))
    branches = tracks.astype(object)
    within = np.argsort(rows)[np.searchsorted(np.sort(rows), np.concatenate(links))]
    branches[rows] = _branches(tracks[rows], frames[rows], within)
    note = (
        f"{table.place(repeats[0])}: track(s) {listed(pd.unique(tracks[repeats]), 3)} split or "
        "merge, and their spots are linked by distance. TrackMate's XML file has the true links."
    )
    return branches, [note]


def _branches(tracks: np.ndarray, frames: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Each spot's track, with a number if that has branches. A split or a merge begins new ones.

    `links` [link, 2] are pairs of spots, either way round.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = links[frames[links[:, 0]] != frames[links[:, 1]]]
    links = np.take_along_axis(links, frames[links].argsort(axis=1), axis=1)
    earlier, later = np.unique(links, axis=0).T
    is_plain = (np.bincount(earlier)[earlier] == 1) & (np.bincount(later)[later] == 1)
    ends = earlier[is_plain], later[is_plain]
    graph = coo_array((np.ones(is_plain.sum()), ends), shape=(len(tracks), len(tracks)))
    spots = pd.DataFrame({"track": tracks, "frame": frames})
    spots["branch"] = connected_components(graph, directed=False)[1]
    firsts = spots.sort_values("frame", kind="stable").drop_duplicates("branch").set_index("branch")
    own = firsts.groupby("track")
    numbered = firsts.track + "_" + (own.cumcount() + 1).astype(str)
    names = numbered.where(own.frame.transform("size") > 1, firsts.track)
    return np.asarray(names.loc[spots.branch], object)


@dataclass
class _Model:
    """What an XML file lists. `shown` is None unless it says which tracks passed the filters."""

    root: str = ""
    spots: list[dict[str, str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    links: list[tuple[str, str, str]] = field(default_factory=list)
    shown: set[str] | None = None
    track: str = ""
    particles: int = 0

    def add(self, tag: str, attributes: dict[str, str], line: int) -> None:
        self.root = self.root or tag
        if tag == "Spot":
            self.spots.append({"LABEL": attributes.pop("name", ""), **attributes})
        elif tag == "detection":
            spot = {name: attributes[key] for key, name in _DETECTION.items() if key in attributes}
            self.spots.append({"ID": str(len(self.spots)), "TRACK_ID": self.track, **spot})
        elif tag == "particle":
            self.track, self.particles = str(self.particles), self.particles + 1
        elif tag == "Track":
            self.track = attributes["TRACK_ID"]
        elif tag == "Edge":
            ends = attributes["SPOT_SOURCE_ID"], attributes["SPOT_TARGET_ID"]
            self.links.append((*ends, self.track))
        elif tag == "FilteredTracks":
            self.shown = set()
        elif tag == "TrackID" and self.shown is not None:
            self.shown.add(attributes["TRACK_ID"])
        if len(self.lines) < len(self.spots):
            self.lines.append(line)


def read_trackmate(path: Path) -> Table:
    """TrackMate's table of spots, from its own file or from its export of tracks."""
    source, model = str(path), _parsed(path)
    names = list(dict.fromkeys(name for spot in model.spots for name in spot))
    if not {"ID", *SPOT_COLUMNS} <= {"TRACK_ID", *names}:
        raise InputError(
            f"{path} has no spots of TrackMate under its <{model.root}>. Give the file that "
            'TrackMate saves, or its "Export tracks to XML file".'
        )
    limits.check_columns(source, len(names))
    check_unique(names, source)
    size = 8 * len(names) * len(model.spots)
    limits.check_limit(source, size, limits.TABLE_BYTES, "bytes", "Keep fewer spots.")
    frame = pd.DataFrame(model.spots, pd.Index(model.lines, name="line"), names)
    for name in among(_POSITIONS, names):
        with suppress(ValueError):  # The table's rules name the line of any other text.
            frame[name] = frame[name].astype(float)
    table = Table(source, frame)
    if "TRACK_ID" not in names:
        frame.insert(2, "TRACK_ID", _linked(table, model))
    return table


def _parsed(path: Path) -> _Model:
    remedy = "Keep fewer spots."
    limits.check_limit(str(path), path.stat().st_size, limits.TABLE_BYTES, "bytes", remedy)
    model, parser = _Model(), expat.ParserCreate()

    def start(tag: str, attributes: dict[str, str]) -> None:
        model.add(tag, attributes, parser.CurrentLineNumber)
        limits.check_rows(str(path), len(model.spots))

    def refuse_entity(*_: object) -> None:
        raise expat.ExpatError("it declares entities")

    parser.StartElementHandler, parser.EntityDeclHandler = start, refuse_entity
    try:
        with path.open("rb") as file:
            parser.ParseFile(file)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path}, line {parser.CurrentLineNumber}: not TrackMate's XML ({cause}). "
            "Save it from TrackMate again."
        ) from error
    return model


def _linked(table: Table, model: _Model) -> np.ndarray:
    """Each spot's branch by the file's links, or "" if no track that passed the filters has it."""
    ids = pd.Index(table.frame["ID"])
    table.refuse(ids.duplicated(), "ID", "Another spot has it. Save the file from TrackMate again.")
    tracks = np.full(len(table), "", object)
    shown = [link for link in model.links if model.shown is None or link[2] in model.shown]
    if not shown:
        return tracks
    named = np.array(shown, object)
    links = ids.get_indexer(named[:, :2].ravel()).reshape(-1, 2)
    if (links < 0).any():
        raise InputError(
            f"{table.source} links spot {named[:, :2][links < 0][0]}, which it does not list. "
            "Save it from TrackMate again."
        )
    tracks[links] = named[:, 2:]
    return np.where(tracks == "", "", _branches(tracks, table.complete("FRAME"), links))
