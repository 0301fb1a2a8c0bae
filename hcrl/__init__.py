"""Learn causal variables at several levels of detail, and the mechanisms that act between them."""

import lazy_loader

# JAX takes seconds to import, and reading files does not need it. __init__.pyi lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
