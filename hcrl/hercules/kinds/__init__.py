"""The built-in kinds of level: CITRIS, as HERCULES uses it, and BISCUIT."""
