"""What the reader can say of a sentence, and of each of its words."""

COLOURS = (
    "red", "orange", "yellow", "green", "cyan", "blue",
    "purple", "pink", "brown", "grey", "black", "white",
)  # fmt: skip
SHAPES, MATERIALS = ("ball", "cube", "cylinder"), ("metal", "rubber")
CHARGES = ("charged", "positive", "negative", "neutral")
SIZES, PLACES = ("large", "small"), ("left", "right", "back", "front", "middle")
MOTIONS, SPEEDS = ("moving", "resting"), ("fast", "slow")
# The words that describe an object, in the order of an English phrase.
TRAITS = (*SPEEDS, *MOTIONS, *SIZES, *CHARGES, *COLOURS, *MATERIALS, *SHAPES, *PLACES)
NOUNS = ("thing", "it", "the", "any", "all")
VERBS = (
    "exist", "be", "hit", "miss", "enter", "exit", "stay",
    "move", "still", "start", "stop", "acts", "x", "y",
)  # fmt: skip
ORDINALS, MOMENTS = ("first", "second", "third", "last"), ("begin", "end", "always")
LINKS = ("before", "after", "during", "because")
CHANGES = ("remove", "heavier", "lighter", "uncharge")
BOUNDS = ("over", "under", "least")
SENSES = (
    *("none", "unknown", "not", "number", "times", "will", "later", "would", "if", "that"),
    *(*TRAITS, *NOUNS, *VERBS, *ORDINALS, *MOMENTS, *LINKS, *CHANGES, *BOUNDS),
)
# The two objects of the main clause, those of another clause, and those of two changes.
ROLES = ("a", "b", "c", "d", "x", "y")
FEATURES = ("colour", "shape", "material")
ASKS = (
    "whether", "count", "times", "which", *FEATURES,
    "when", "why", "events", "order", "goal", "other",
)  # fmt: skip
