"""The methods that HERCULES is compared with. CITRIS is `hcrl.fit` with one level."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hcrl.baselines.fitting import fine_tune, fit_vae

__all__ = ["fine_tune", "fit_vae"]


def __getattr__(name: str) -> Any:
    # On demand, since fitting writes run folders, and reading those needs this package's kind.
    if name in __all__:
        return getattr(import_module("hcrl.baselines.fitting"), name)
    raise AttributeError(f"module 'hcrl.baselines' has no attribute {name!r}")
