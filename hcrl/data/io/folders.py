"""Which files a folder stands for, and how their sequences are joined."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.groups import FEWEST_INTERVENTIONS, count_interventions, find_groups, group_name
from hcrl.data.io.frames import IMAGES, VIDEOS, stem
from hcrl.data.io.npz_layouts import is_world_folder
from hcrl.data.io.table_files import TABLES
from hcrl.data.names import distinct, listed, name_key, natural_key, positions, without
from hcrl.data.pixels import on_one_scale
from hcrl.data.sequences import Sequences, conform

SUFFIXES = (".npz", *TABLES)

_NOT_DATA = re.compile(r"[.~]|(readme|licen[cs]e|notes)(\.|$)")
_FIGURE = re.compile(r"\b\d[\d.]*")
_PURPOSE = re.compile(
    r"(?<![a-z])(train|val(?:id|idation)?|test|indep|triplets|coarse|fine|level\D?\d+)(?![a-z])"
)


def data_files(path: Path) -> list[Path]:
    """A file itself, or a folder's data files in natural order."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_dir() or is_world_folder(path):
        return [path]
    entries = sorted(path.iterdir(), key=lambda entry: natural_key(entry.name))
    entries = [entry for entry in entries if not _NOT_DATA.match(entry.name.lower())]
    files = [e for e in entries if e.name.lower().endswith(SUFFIXES) or is_world_folder(e)]
    videos, stems = [e for e in entries if e.suffix.lower() in VIDEOS], set(map(stem, files))
    alone = [video.name for video in videos if video.stem not in stems]
    if 0 < len(alone) < len(videos):
        raise InputError(
            f"{path} has logs for some of its videos, but none for {listed(alone)}. "
            "Give each video a table of the same name, or move it elsewhere."
        )
    if not (files := files or videos):
        folders = listed(entry.name for entry in entries if entry.is_dir())
        hint = f"Choose one of its folders: {folders}." if folders else "Name the file itself."
        if any(entry.suffix.lower() in IMAGES for entry in entries):
            hint = "For its images, give a table that lists them in a column image_file."
        raise InputError(f"{path} has no data files ({listed(SUFFIXES + VIDEOS)}). {hint}")
    purposes = {(*_PURPOSE.findall(f.stem.lower()), f.suffix.lower() == ".npz") for f in files}
    if len(purposes) > 1:
        raise InputError(
            f"{path} mixes levels, test sets or formats, which are not joined into one sequence. "
            f"Choose among {listed((file.name for file in files), 30)}; "
            "or keep each level's files in a folder of its own."
        )
    return files


def join(parts: Sequence[Sequences], source: str) -> Sequences:
    """Lay files end to end, matching columns by name."""
    first = parts[0]
    if len(parts) == 1:
        return first
    blind = [part.source for part in parts if part.images is None]
    if 0 < len(blind) < len(parts):
        raise InputError(
            f"{listed(blind, 3)}: no images, but the other files of {source} have them. "
            "Give every log its video or images, or pass --video none."
        )
    parts = [conform(part, first.observation_names, first.shape) for part in on_one_scale(parts)]
    target_names = distinct(name for part in parts for name in part.target_names)
    action_names = distinct(name for part in parts for name in part.action_names)
    factor_names = distinct(name for part in parts for name in part.factor_names)
    notes = _merged_notes(parts) + _level_notes(parts)
    for part in parts:
        notes += _check_columns(part, target_names, action_names)
        if missing := without(factor_names, part.factor_names):
            notes.append(f"{part.source} lacks {listed(missing)}, so no file is scored on that.")
            factor_names = tuple(without(factor_names, missing))
    *offsets, total = np.cumsum([0, *(part.input_rows or len(part) for part in parts)]).tolist()
    kinds = dict(zip(first.factor_names, first.factor_kinds, strict=True))

    def joined(names: Sequence[str], field: str) -> np.ndarray:
        """The targets, actions or factors under these names; zero where a part has no column."""
        dtype = bool if field == "target" else np.float64
        blocks = [np.zeros((len(part), len(names)), dtype) for part in parts]
        for part, block in zip(parts, blocks, strict=True):
            for i, j in enumerate(positions(names, getattr(part, f"{field}_names"))):
                if j is not None:
                    block[:, i] = getattr(part, f"{field}s")[:, j]
        return np.concatenate(blocks)

    begins = np.concatenate([np.diff(part.recordings(), prepend=-1) for part in parts])
    return Sequences(
        observations=np.concatenate([part.observations for part in parts]),
        observation_names=first.observation_names,
        targets=joined(target_names, "target"),
        target_names=target_names,
        episodes=np.concatenate([p.episodes + n for p, n in zip(parts, offsets, strict=True)]),
        actions=joined(action_names, "action"),
        action_names=action_names,
        factors=joined(factor_names, "factor"),
        factor_names=factor_names,
        factor_kinds=[kinds[name] for name in factor_names],
        source=source,
        warnings=notes,
        rows=np.concatenate([p.rows + n for p, n in zip(parts, offsets, strict=True)]),
        labels=np.cumsum(begins) - 1,
        frames=np.concatenate([part.places()[1] for part in parts]),
        skipped=np.concatenate(
            [np.zeros(len(p)) if p.skipped is None else p.skipped for p in parts]
        ),
        periods=tuple(period for part in parts for period in part.periods),
        input_rows=total,
        ignored=distinct(name for part in parts for name in part.ignored),
        held=distinct(name for part in parts for name in part.held),
        columns=distinct(name for part in parts for name in part.columns),
        reading=parts[-1].reading,
    )


def _merged_notes(parts: Sequence[Sequences]) -> list[str]:
    """The files' notes. One that differs from an earlier file's only in its figures is counted."""
    kinds: dict[str, dict[str, list[str]]] = {}
    for part in parts:
        for note in part.warnings:
            kind = _FIGURE.sub("", note.replace(str(Path(part.source).with_suffix("")), ""))
            kinds.setdefault(kind, {}).setdefault(part.source, []).append(note)
    notes = []
    for by_file in kinds.values():
        first, *others = by_file
        notes += by_file[first]
        if others:
            notes[-1] += f" Likewise in {listed((Path(other).name for other in others), 3)}."
    return notes


def _check_columns(part: Sequences, targets: Sequence[str], actions: Sequence[str]) -> list[str]:
    absent = [f"do_{name}" for name in without(targets, part.target_names)]
    needed = [f"action_{name}" for name in without(actions, part.action_names)]
    if needed := needed + (absent if part.targets is None else []):
        raise InputError(
            f"{part.source} lacks {listed(needed)}, which the files read with it have. "
            "Add the columns, or move the file elsewhere."
        )
    return [f"{part.source} lacks {listed(absent)}: taken as 0 there."] if absent else []


def _level_notes(parts: Sequence[Sequences]) -> list[str]:
    """A warning if one file keeps intervening on a group that another splits."""
    groups = [find_groups(part) for part in parts]
    labels = [{name_key(n): g for g in found for n in g} for found in groups]
    for part, found in zip(parts, groups, strict=True):
        for group, count in zip(found, count_interventions(part, found), strict=True):
            if len(group) == 1 or count < FEWEST_INTERVENTIONS:
                continue
            for other, label in zip(parts, labels, strict=True):
                if len({label.get(name_key(name)) for name in group}) > 1:
                    return [
                        f"{part.source} intervenes on {group_name(group)} as one, and "
                        f"{other.source} splits it. If they are two levels, give them apart."
                    ]
    return []
