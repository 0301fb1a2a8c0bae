"""Any file of tracks, as a table with a row for each step and entity."""

import re
from dataclasses import replace
from pathlib import Path

from hcrl.data.io import hdf, poses, trackmate
from hcrl.data.io.cells import Table
from hcrl.data.io.reshaping import open_table
from hcrl.data.io.table_files import HDF, XML
from hcrl.data.names import among, words
from hcrl.data.reading import Reading

_MEASURED_BY_TRACKPY = re.compile(r"(raw )?mass|(size|ep)( [xyz])?|ecc|signal")


def open_tracks(path: Path, reading: Reading, remembered: Reading) -> Table:
    table, choices = _read(path, reading, remembered), reading.over(remembered)
    if len(table.heading) > 1:
        return poses.from_deeplabcut(table, choices.given)
    if poses.is_sleap(table):
        return poses.from_sleap(table, choices.given)
    if trackmate.is_trackmate(table):
        return trackmate.from_trackmate(table, choices)
    measures = trackpy_measures(table)
    is_trackpy = any(words(name) in ("ecc", "raw mass") for name in measures)
    return replace(table, byproducts=measures) if is_trackpy else table


def _read(path: Path, reading: Reading, remembered: Reading) -> Table:
    if path.suffix.lower() == XML:
        return trackmate.read_trackmate(path)
    if path.suffix.lower() not in HDF:
        return open_table(path, reading, remembered)
    with hdf.opened(path) as file:
        read = poses.read_sleap if poses.is_sleap_file(file) else hdf.read_frames
        return read(file, path)


def trackpy_measures(table: Table) -> list[str]:
    """Columns that may be trackpy's. Its `mass` is a brightness, but a simulation's is a mass."""
    if len(among(table.names, ("frame", "particle"))) < 2:
        return []
    return [name for name in table.names if _MEASURED_BY_TRACKPY.fullmatch(words(name))]
