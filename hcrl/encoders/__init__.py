"""Encoders, which turn observations into the latents that the first level learns from."""
