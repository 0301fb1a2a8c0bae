"""The built-in kinds of level and encoders, and choosing between them and a user's own."""

from collections.abc import Iterable

from hcrl.core.errors import InputError
from hcrl.core.plugins import Plugin, choose, named, parts_of
from hcrl.core.settings import Settings, flatten
from hcrl.data import Sequences
from hcrl.encoders.auto import AUTO
from hcrl.encoders.conv import CONV
from hcrl.encoders.dense import DENSE
from hcrl.encoders.encoder import Encoder
from hcrl.encoders.glimpse import GLIMPSE
from hcrl.encoders.none import NONE
from hcrl.encoders.objects import OBJECTS
from hcrl.encoders.scene import SCENE
from hcrl.hercules.kind import LevelKind
from hcrl.hercules.kinds.biscuit import BISCUIT
from hcrl.hercules.kinds.citris import CITRIS
from hcrl.hercules.kinds.icitris import ICITRIS
from hcrl.hercules.state.estimator import STATE
from hcrl.runs.code import python_digest

KINDS = (CITRIS, BISCUIT, ICITRIS, STATE)
ENCODERS = (AUTO, DENSE, OBJECTS, SCENE, CONV, GLIMPSE, NONE)
# The start of the names of the baselines' kinds.
RESERVED = "hcrl."


def is_custom(part: LevelKind | Encoder) -> bool:
    """Whether a part is a user's own."""
    return part not in (*KINDS, *ENCODERS) and not part.name.startswith(RESERVED)


def default_kind(data: Sequences) -> LevelKind:
    """The paper's, unless the data has actions and no targets."""
    return BISCUIT if data.targets is None and data.actions is not None else CITRIS


def name_in_requests(kind: LevelKind) -> str | None:
    """The paper's kind has none there, since it is what a level is unless a request says."""
    return None if kind is CITRIS else kind.name


def choose_kind(wanted: Plugin | None, plugins: Iterable[Plugin] = ()) -> LevelKind | None:
    """The kind that a user asks for. None leaves the choice to each level's data."""
    if not wanted:
        return None
    kind = choose(LevelKind, wanted, (*parts_of(LevelKind, plugins), *KINDS), "level kind")
    if kind.name.startswith(RESERVED):
        raise InputError(f"The name {kind.name!r} belongs to the baselines. Choose another.")
    check_names([*KINDS, kind])
    return kind


def choose_encoder(
    wanted: Plugin | None, plugins: Iterable[Plugin] = (), settings: Settings | None = None
) -> Encoder | None:
    """The encoder that a user asks for, or names in `settings`. None leaves it to the preset."""
    if not wanted:
        name = dict(flatten(settings or {})).get("autoencoder.kind")
        return encoder_named(name, plugins) if name else None
    encoder = choose(Encoder, wanted, (*parts_of(Encoder, plugins), *ENCODERS), "encoder")
    check_names([*ENCODERS, encoder])
    return encoder


def encoder_named(name: str, plugins: Iterable[Plugin] = ()) -> Encoder:
    """For a name that a config or a run holds, which never leads to an import."""
    return named(name, (*ENCODERS, *parts_of(Encoder, plugins)), "encoder")


def check_names(parts: Iterable[LevelKind] | Iterable[Encoder]) -> None:
    """Refuse two parts of one name, since a run stores only that.

    A file that is loaded twice gives new functions, so parts are compared by their code.
    """
    first: dict[str, LevelKind | Encoder] = {}
    for part in parts:
        other = first.setdefault(part.name, part)
        if other is not part and python_digest(other) != python_digest(part):
            raise InputError(
                f"The name {part.name!r} belongs to another {type(part).__name__}, built in or "
                "in this run. Give yours a name of its own."
            )
