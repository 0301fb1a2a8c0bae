"""From a fixed camera's videos to tracks. Nothing here imports JAX."""
