"""What each column of a table means: by the user's choice, or by its name if its values fit.

Sequences and trajectories share these rules. Those that need the rows in order are in `clocks`.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.io import gaps, spelling
from hcrl.data.io.cells import Table
from hcrl.data.io.stamps import holds_stamps
from hcrl.data.names import among, listed, name_key, typed, without, words
from hcrl.data.reading import Reading

ACTION = "action_"


class Role(Enum):
    TARGET = "target"
    ACTION = "action"
    IMAGE = "image"
    EPISODE = "episode"
    ENTITY = "entity"
    IDENTIFIER = "identifier"
    KIND = "kind"
    END = "done"
    START = "start"
    CLOCK = "step"
    VARIABLE = "variable"
    VALUE = "value"
    FACTOR = "factor"
    IGNORED = "ignored"
    TEXT = "text"
    FUTURE = "future"
    BYPRODUCT = "byproduct"
    OBSERVATION = "observation"


@dataclass(frozen=True)
class Roles:
    """The role `of` each column, and the `reading` by which the user chose some of them."""

    of: dict[str, Role]
    reading: Reading

    def __getitem__(self, roles: Role | tuple[Role, ...]) -> list[str]:
        """The columns of one role after another. Those that were moved into a role come last."""
        wanted = roles if isinstance(roles, tuple) else (roles,)
        return [name for role in wanted for name, own in self.of.items() if own is role]

    def moved(self, names: Sequence[str], role: Role) -> "Roles":
        """These roles, with some columns in another."""
        rest = {name: own for name, own in self.of.items() if name not in names}
        return Roles(rest | dict.fromkeys(names, role), self.reading)

    def chosen(self, role: Role) -> list[str]:
        """The columns that the user gave a role."""
        return among(self[role], chosen_roles(self.reading))

    def left_open(self, names: Iterable[str]) -> list[str]:
        """Those of `names` whose role the user has not chosen."""
        return without(names, chosen_roles(self.reading))


LABELS = (Role.EPISODE, Role.ENTITY, Role.IDENTIFIER)
_ID = r"( ?(id|idx|index|no|nr|num|number|name|label))"
EPISODE = re.compile(rf"episode{_ID}?")
# Whatever their values, these name what the rows belong to.
PLAIN_LABEL = re.compile(
    rf"(episode|ep|trial|rollout|traj|trajectory|session|subject|participant|entity){_ID}?"
)
# In order of precedence. They match `words`.
ENTITIES = tuple(
    re.compile(rf"({names}){_ID}?")
    for names in (
        "entity",
        "track|tracker|tracklet|particle|individual",
        "object|obj|body|agent|animal|person|ped|pedestrian|player|vehicle|robot|cell|mouse|rat|fish|ball",
        "device|machine|unit|station|site|node|logger",
        "id",
    )
)
_PATTERNS = {
    Role.IMAGE: re.compile(r"image ?file"),
    Role.END: re.compile(
        r"(next |is |episode )?(dones?|terminals?|terminated|terminations?|truncated|truncations?)"
        r"|timeouts|is last|episode end"
    ),
    Role.START: re.compile(r"is first|reset|episode starts?|new episode"),
    Role.EPISODE: re.compile(
        "(episode|ep|trial|rollout|traj|trajectory|session|subject|participant|patient|run|env|"
        "environment|worker|seed|batch|experiment|recording|video|clip|scene|sequence|file|task|"
        f"rep|repeat|repetition|replicate|flight|lap|game|play|sim|simulation){_ID}?"
    ),
    Role.ENTITY: re.compile("|".join(each.pattern for each in ENTITIES)),
    Role.IDENTIFIER: re.compile(r".+ id|(.+ )?(uuid|guid|uid)"),
}
_TARGET = re.compile(r"(?i:do)(?:(?:[_.] ?|[- ](?=\w))(.+)|\((.+)\)|\[(.+)\])|do([A-Z].*)")
_ACTION = re.compile(r"(?i:action)(?:_ ?|[- .](?=\w))(.+)|[aA]ction([A-Z][a-z].*|[A-Z])")
_ACTION_VECTOR = re.compile(r"actions?(\d+|[_.:/(\[].+)?", re.IGNORECASE)
_OXYGEN = re.compile(r"DO.*|(?i:do[^_].*|do_(mg|ug|ppm|ppb|sat|pct|percent|%|conc).*)")
_NOTE = re.compile(r"(.+ )?(notes?|comments?|remarks?|description|message|msg|annotation)")


def role_by_name(name: str) -> Role:
    if _TARGET.fullmatch(name):
        return Role.TARGET
    if _ACTION.fullmatch(name) or _ACTION_VECTOR.fullmatch(name):
        return Role.ACTION
    matching = (role for role, pattern in _PATTERNS.items() if pattern.fullmatch(words(name)))
    return next(matching, Role.OBSERVATION)


def bare_name(column: str) -> str:
    """A column's name without `do_` or `action_`."""
    match = _TARGET.fullmatch(column) or _ACTION.fullmatch(column)
    return next(filter(None, match.groups())) if match else column


def chosen_roles(reading: Reading) -> dict[str, Role]:
    """The roles that are not left to the reader, by `name_key`."""
    chosen = dict.fromkeys(map(name_key, reading.observed), Role.OBSERVATION)
    for names, role in (
        (reading.named["--time"], Role.CLOCK),
        (reading.actions, Role.ACTION),
        (reading.ignore, Role.IGNORED),
        (reading.factors, Role.FACTOR),
    ):
        chosen |= dict.fromkeys(map(name_key, names), role)
    return chosen | {name_key(name): Role(role) for name, role in reading.roles.items()}


def keeps_spelling(reading: Reading) -> Callable[[str], bool]:
    """Whether a column of some name may hold labels, among which 1.1 is not 1.10."""
    chosen, kept = chosen_roles(reading), (*LABELS, Role.IMAGE, Role.KIND, Role.VARIABLE)
    return lambda name: (
        (chosen.get(name_key(name)) or role_by_name(name)) in kept or words(name) == "kind"
    )


def assign_roles(table: Table, reading: Reading) -> Roles:
    """The columns of each role, in the file's order. Counters are still among the observations."""
    chosen, keys = chosen_roles(reading), set(map(words, table.names))
    of = {n: chosen.get(name_key(n)) or _role(table, n, keys, reading) for n in table.names}
    return Roles(of, reading)


def _role(table: Table, name: str, keys: set[str], reading: Reading) -> Role:
    role, spelt = role_by_name(name), words(name)
    if name in table.byproducts:
        return Role.BYPRODUCT
    if role is Role.IMAGE or EPISODE.fullmatch(spelt) or spelt == "entity":
        return role
    if holds_stamps(table, name):
        return role if role is Role.EPISODE else Role.CLOCK
    values, unread = table.parse(name)
    known = values[~np.isnan(values)]
    is_flag = (known == 0) | (known == 1)
    if role is Role.TARGET:  # Or dissolved oxygen, or a name that only begins like a target's.
        fits = 2 * is_flag.sum() >= len(known) or not _OXYGEN.fullmatch(name)
    elif role is Role.ACTION:
        fits = bool(_ACTION.fullmatch(name)) or not is_text(table, name)
    elif role in (Role.END, Role.START):
        stays_on = 2 * ((known[1:] == 1) & (known[:-1] == 1)).sum() > (known == 1).sum()
        is_switch = stays_on and spelt in ("reset", "terminal")
        fits = is_flag.all() and not unread.any() and not is_switch
    else:
        is_whole = len(known) > 0 and (known == np.rint(known)).all()
        fits = role in LABELS and (is_whole or (unread.any() and is_text(table, name)))
    if fits:
        return role
    if is_text(table, name) or _is_dead(known, reading):
        return Role.TEXT
    is_next = spelt.startswith("next ") and spelt.removeprefix("next ") in keys
    return Role.FUTURE if is_next else Role.OBSERVATION


def _is_dead(known: np.ndarray, reading: Reading) -> bool:
    """Whether a column holds one fill code throughout, and so is empty."""
    return bool((known == known[:1]).all() and gaps.find_codes(known[:1], reading.missing).any())


def is_text(table: Table, name: str) -> bool:
    """Whether a column is empty or holds words, rather than numbers with a word among them."""
    values, unread = table.parse(name)
    known = values[~np.isnan(values)]
    if not len(known) and not unread.any():
        return True
    if _NOTE.fullmatch(words(name)):
        return table.is_text(name)
    if not unread.any():
        return False
    texts = table.frame[name][unread].unique()
    if 2 * sum(spelling.is_wrapped(str(text)) for text in texts[:100]) > len(texts[:100]):
        return False
    return bool(unread.sum() > len(known) and len(texts) >= len(np.unique(known)))


def check_named(columns: Sequence[str], reading: Reading, source: str) -> None:
    """Every name given in an option must be among `columns`."""
    for option, names in reading.named.items():
        if unmatched := without(names, columns):
            raise InputError(
                f"{source} has no column {listed(unmatched)}, which {option} names. "
                f"Choose from {listed(dict.fromkeys(columns), 50)}."
            )


def single(table: Table, names: Sequence[str]) -> str | None:
    """The one column of a role that only one can have."""
    if len(names) > 1:
        raise InputError(f"{table.source}: {listed(names)} have one role. --ignore all but one.")
    return names[0] if names else None


def unused_notes(table: Table, roles: Roles) -> list[str]:
    """Why columns that the user did not leave out are no observations."""
    reasons = {
        Role.TEXT: "text or empty, so not used",
        Role.FUTURE: "the next row's values, so not used",
        Role.BYPRODUCT: "the tracker's own measures, so not used",
        Role.IDENTIFIER: "a label or a marker, not an observation",
        Role.CLOCK: "a time stamp or counter, not an observation",
    }
    notes = []
    for role, reason in reasons.items():
        if names := roles[role]:
            note, first = f"{table.source}: {listed(names)}: {reason}.", names[0]
            if role is not Role.TEXT and not table.is_text(first) and "time" not in words(first):
                note += f" To observe it, pass --roles {typed([f'observation={first}'])}."
            notes.append(note)
    return notes
