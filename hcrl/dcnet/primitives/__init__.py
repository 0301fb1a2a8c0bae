"""Types, the algebra of primitives, the library, and the networks behind it."""
