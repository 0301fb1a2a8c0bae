"""Encoders turn observations into the latents that the first level sorts.

`encoder.py` says what one is. `auto`, `dense`, `objects`, `conv`, `glimpse` and `none` are
built in.
"""
