"""HCP-DCNet: typed primitives, routed into execution graphs that answer what-if questions."""

import lazy_loader

# Describing trajectories needs no JAX. __init__.pyi lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
