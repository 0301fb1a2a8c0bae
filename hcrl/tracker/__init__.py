"""From a fixed camera's videos to tracks. Nothing here imports JAX."""

FIELD_OF_VIEW = 55.0  # A camera's, in degrees, unless it is given.
