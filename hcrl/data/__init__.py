"""Sequences, the readers that make them from files, and generators with known causes."""

from hcrl.data.io.files import load, load_triplets, read
from hcrl.data.reading import Reading
from hcrl.data.records import with_sensors
from hcrl.data.sequences import Sequences, Triplets, conform
from hcrl.data.summary import describe

__all__ = [
    "Reading",
    "Sequences",
    "Triplets",
    "conform",
    "describe",
    "load",
    "load_triplets",
    "read",
    "with_sensors",
]
