"""Encoders turn observations into the latents that the first level sorts.

`encoder.py` says what one is. `auto`, `dense`, `objects`, `scene`, `conv` and `none` are
built in.
"""
