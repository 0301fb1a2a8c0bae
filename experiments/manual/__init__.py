"""What `make docs` runs: the manual's generated blocks, and the hooks of its site."""
