from . import worlds as worlds
from .io.files import load as load, load_triplets as load_triplets, read as read
from .reading import Reading as Reading
from .records import with_sensors as with_sensors
from .sequences import Sequences as Sequences, Triplets as Triplets, conform as conform
from .summary import describe as describe
