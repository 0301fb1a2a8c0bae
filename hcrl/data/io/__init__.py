"""Readers and writers of files, and the one set of rules for what a column means."""
