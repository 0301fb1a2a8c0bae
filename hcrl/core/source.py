"""A fingerprint of the code that this process runs."""

import hashlib
import sys
import time
from functools import cache
from pathlib import Path

# The variable that names the folder in which traces are kept.
TRACES = "HCRL_TRACE_CACHE_DIR"
_STARTED = time.time()
_LIBRARIES = "jax", "jaxlib", "numpy", "scipy", "flax", "optax", "distrax", "ml_collections"


@cache
def source_digest() -> str | None:
    """Of hcrl's files, and of the versions of Python and of the libraries that it computes with.

    It is None if a file has changed since the start, and so may differ from what was imported.
    """
    from importlib.metadata import version

    root = Path(__file__).parents[1]
    total = hashlib.sha256(repr([sys.version, *map(version, _LIBRARIES)]).encode())
    files = sorted(each for each in root.rglob("*.*") if "__pycache__" not in each.parts)
    try:
        for file in files:
            total.update(repr((file.relative_to(root), len(content := file.read_bytes()))).encode())
            total.update(content)
            if file.stat().st_ctime >= _STARTED:
                return None
    except OSError:
        return None
    return total.hexdigest() if Path(__file__) in files else None
