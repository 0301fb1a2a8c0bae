"""What an experiment does with one family of models: HERCULES, or HCP-DCNet."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from etils import epath
from ml_collections import ConfigDict

from hcrl.core.plugins import Part
from hcrl.core.settings import Declared, Setting
from hcrl.data import Reading
from hcrl.runs.scores import Scores
from hcrl.sweeps.cells import Cell

_TEXTS = "factors", "ignore", "groups", "sep", "decimal", "time", "video", "actions", "roles"
READING = {
    key: Setting(default, f"as --{key.replace('_', '-')}")
    for default, keys in (
        ("", (*_TEXTS, "missing", "pixel_range", "timing")),
        (0, ("header_row", "stride", "stack", "side")),
    )
    for key in keys
}


class Method(NamedTuple):
    """The functions of one family. What `load` returns is for its other functions alone.

    Attributes:
        files: the section `data` of a config on a user's own files.
        settings: (a config's values, plug-ins) -> the settings of the model that they name.
        load: reads a config's files, or generates its world.
        marks: (config, a function that loads) -> digests of the main arrays of the files that the
            config names, and of all else in them; None if it names none.
        fit: (config, data, out) -> a run of all of the config's seeds.
        score: (run, data) -> the scores of each level.
        wave_size: (config, data) -> how many seeds to train at once.
        train_wave: (cells, data, the sweep's folder, the wave's) -> the method's name, and the
            value of each metric for each cell.
    """

    files: Declared
    settings: Callable[[Mapping[str, Any], Sequence[Part]], Declared]
    load: Callable[[ConfigDict], Any]
    marks: Callable[[ConfigDict, Callable[[], Any]], tuple[str, str] | None]
    fit: Callable[[ConfigDict, Any, epath.Path], Any]
    score: Callable[[Any, Any], list[Scores]]
    wave_size: Callable[[ConfigDict, Any], int]
    train_wave: Callable[[list[Cell], Any, epath.Path, epath.Path], tuple[str, dict[str, list]]]


def reading_of(data: ConfigDict) -> Reading:
    """The reading options in a config's section `data`. A ";" separates groups."""
    options = {key: data[key] for key in READING if data[key] and key != "groups"}
    return Reading.parse(groups=[each for each in data.groups.split(";") if each], **options)
