"""The manual's tables of settings, from their declarations and the presets."""

import re
from collections import Counter
from collections.abc import Mapping

import pandas as pd

from hcrl.baselines.settings import VAES, declared_settings
from hcrl.cli.topics import settings_table
from hcrl.core.settings import as_text, flatten
from hcrl.hercules.config import PRESETS, make_config
from hcrl.sweeps import experiment
from hcrl.sweeps.method import READING

# Markdown would take these for the end of a cell, and for a link.
_LITERAL = re.compile(r"\S+\|\S+|\[\w+\]\[\w+\]")


def table(topic: str, *more: str) -> pd.DataFrame:
    """A topic of `hcrl settings`, or several side by side.

    `fit` takes a section, `vae` stands for all variational baselines, and `config` takes the
    worlds of an experiment on a user's own files.
    """
    if topic == "fit":
        return _presets(*more)
    if topic == "vae":
        return _variational()
    if topic == "config":
        return _experiments(*more)
    return _side_by_side({each: settings_table(each) for each in (topic, *more)})


def _presets(section: str = "") -> pd.DataFrame:
    """A preset has a value only where it differs from the first."""
    rows = settings_table("fit")
    rows = rows[rows.key.str.rpartition(".")[0] == section]
    first, *others = PRESETS
    changes = {}
    for preset in others:
        values = rows.key.map({key: as_text(v) for key, v in flatten(make_config(preset))})
        changes[preset] = values.where(values != rows.default, "")
    rows = rows.assign(key="`" + rows.key + "`", **{first: rows.default}, **changes)
    return rows[["key", *PRESETS, "allowed", "meaning"]]


def _variational() -> pd.DataFrame:
    rows = _side_by_side({method: settings_table(method) for method in VAES})
    paper = {method: dict(flatten(declared_settings(method, "paper"))) for method in VAES}
    rows.insert(2, "paper", "")
    for index, key in rows.key.str.strip("`").items():
        values = {method: _text(own[key].default) for method, own in paper.items() if key in own}
        rows.loc[index, "paper"] = _by_topic(values)
    return rows.rename(columns={"default": "quick, scene"})


def _experiments(*worlds: str) -> pd.DataFrame:
    """What a config holds beside its model's settings and the reading options."""
    known = {*settings_table("fit").key, *settings_table("dynamics").key}
    known |= {f"data.{key}" for key in READING}
    topics = {}
    for world in worlds:
        declared = flatten(experiment.declared_settings({"world": world}))
        rows = [(key, as_text(s.default), s.allowed, s.help) for key, s in declared]
        found = pd.DataFrame(rows, columns=["key", "default", "allowed", "meaning"])
        topics[world] = found[~found.key.isin(known)]
    return _side_by_side(topics)


def _side_by_side(topics: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each key. Its meaning names the topics that have it, unless all do."""
    rows = []
    for key, own in pd.concat(topics).droplevel(1).groupby("key", sort=False):
        only = f"{_names(own.index)}: " * (len(own) < len(topics))
        default, allowed, meaning = (
            _by_topic(own[column].to_dict()) for column in ("default", "allowed", "meaning")
        )
        rows.append((f"`{key}`", default, allowed, only + meaning))
    return pd.DataFrame(rows, columns=["key", "default", "allowed", "meaning"])


def _by_topic(values: Mapping[str, str]) -> str:
    """The commonest value, and then those that differ, with their topics."""
    found = pd.Series(values).map(lambda text: _LITERAL.sub(r"`\g<0>`", text))
    usual, *others = (value for value, _ in Counter(found).most_common())
    return "; ".join([usual, *(f"{_names(found.index[found == v])}: {v}" for v in others)])


def _names(topics: pd.Index) -> str:
    return ", ".join(f"`{topic}`" for topic in topics)


def _text(value: object) -> str:
    return as_text(round(value, 6) if isinstance(value, float) else value)
