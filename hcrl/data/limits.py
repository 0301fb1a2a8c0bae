"""The largest input that hcrl reads. docs/data.md states the same figures."""

from hcrl.core.errors import InputError

ROWS = 50_000_000
COLUMNS = 20_000
IMAGE_SIDE = 4_096
CHANNELS = 16
TABLE_BYTES = 4 * 2**30
UNPACKED_BYTES = 64 * 2**30
# A value's square must stay finite.
MAGNITUDE = 1e150
ENTITIES = 10_000
STATES = 2**30


def check_limit(source: str, amount: int, limit: int, unit: str, remedy: str) -> None:
    """Refuse an amount past its limit."""
    if amount > limit:
        raise InputError(f"{source}: {amount:,} {unit} is past the limit of {limit:,}. {remedy}")


def check_rows(source: str, rows: int) -> None:
    check_limit(source, rows, ROWS, "rows", "Use a part of the recording.")


def check_columns(source: str, columns: int) -> None:
    remedy = "Keep fewer sensors, or store pixels as images."
    check_limit(source, columns, COLUMNS, "columns", remedy)


def check_image_side(source: str, side: int) -> None:
    check_limit(source, side, IMAGE_SIDE, "pixels a side", "Scale the images down.")


def check_unpacked(source: str, size: int) -> None:
    remedy = "Use fewer or smaller frames, or one uncompressed .npz (np.savez), read from disk."
    check_limit(source, size, UNPACKED_BYTES, "bytes unpacked", remedy)


def check_entities(source: str, count: int) -> None:
    remedy = "Keep fewer, or check that an entity has one name at all its steps."
    check_limit(source, count, ENTITIES, "entities in an episode", remedy)


def check_graphs(source: str, count: float) -> None:
    """True graphs hold a flag for each step and pair of entities."""
    remedy = "Use fewer entities or steps, or leave the graphs out."
    check_limit(source, int(count), STATES, "possible edges", remedy)


def check_states(source: str, count: float) -> None:
    """Episodes that share an array are padded to the longest and the most crowded."""
    remedy = "Use fewer episodes, or cut the longest ones into parts."
    check_limit(source, int(count), STATES, "values once padded", remedy)
