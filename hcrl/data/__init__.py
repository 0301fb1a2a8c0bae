"""Sequences, the readers that make them from files, and generators with known causes."""

import lazy_loader

# The readers need pandas, and much of this package does not. __init__.pyi lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
