"""Meta-evolution: a run changes its own library and router, under constraints (Section VI)."""
