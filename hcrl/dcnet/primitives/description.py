"""A primitive as JSON. Code is never stored: it is found again among what the user names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hcrl.core.errors import InputError
from hcrl.core.renamed import upgraded
from hcrl.dcnet.primitives.primitive import Primitive

Entry = dict[str, Any]
_PLAIN = "name", "layer", "needs", "gives", "cue", "logit", "exclusive", "certain", "signed"


def describe(law: Primitive) -> Entry:
    """A direction that is a function is null, and "code" lists what else the entry cannot hold."""
    entry = {key: getattr(law, key) for key in _PLAIN}
    entry["directions"] = [
        (None if callable(each) else each, gain) for each, gain in law.directions.items()
    ]
    if law.parts:
        return entry | {"operator": law.operator, "parts": [describe(part) for part in law.parts]}
    code = [key for key in ("init", "condition", "effect") if getattr(law, key)]
    code += [f"{key} {kind}" for key in ("takes", "returns") if (kind := getattr(law, key))]
    code += [f"setting {key}" for key in sorted(law.settings)]
    return entry | {"code": code} if code else entry


def rebuild(entry: Entry, given: Sequence[Primitive]) -> Primitive:
    """The primitive that was described. Its code comes from `given`, or from their parts."""
    entry = upgraded(entry)
    plain, directions = {key: entry[key] for key in _PLAIN}, entry["directions"]
    if "parts" in entry:
        first, second = (rebuild(part, given) for part in entry["parts"])
        return replace(first + second if entry["operator"] == "+" else first >> second, **plain)
    if "code" not in entry and all(name for name, _ in directions):
        return Primitive(directions=dict(directions), **plain)
    for law in (leaf for each in given for leaf in each.leaves):
        if _outline(describe(law)) == _outline(entry):
            gains = {key: gain for key, (_, gain) in zip(law.directions, directions, strict=True)}
            return replace(law, directions=gains, **plain)
    raise InputError(
        f"The run has the primitive {entry['name']!r}, whose code is not part of hcrl. Name its "
        "module, as it was in training, with --plugin my_file.py (in Python, plugins= or laws=)."
    )


def _outline(entry: Entry) -> tuple[object, ...]:
    return entry["name"], [name for name, _ in entry["directions"]], entry.get("code")
