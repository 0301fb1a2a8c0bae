"""Which nodes fire, and how they are wired: the two channels and their fusion."""
