"""Whole jobs of hcrl, timed in one run with their peers and with an earlier checkout."""
