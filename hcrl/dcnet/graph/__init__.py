"""The execution graph of a recorded episode: running it, simplifying it, and exporting it."""
