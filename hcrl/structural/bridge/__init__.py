"""From variables to mechanisms: a level's blocks as entities, and what-if questions about them."""
