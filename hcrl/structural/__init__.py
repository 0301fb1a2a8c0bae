"""Graph discovery, and the mechanism over variables."""
