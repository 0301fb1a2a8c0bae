"""What is seen of a video's objects, and which of them a phrase fits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hcrl.perception import tags
from hcrl.perception.meaning import Phrase

# A flat round thing is a "disc", and an object's charge shows as a white or a black spot on it.
LOOKS = {
    "colour": tags.COLOURS,
    "shape": (*tags.SHAPES, "disc", "object"),
    "material": tags.MATERIALS,
    "charge": ("negative", "neutral", "positive"),
}
_ALSO = {"ball": ["disc"], "cylinder": ["disc"], "charged": ["negative", "positive"]}
# The share of the draws that must agree on an object, a look or an answer.
SURE, DRAWS = 0.85, 200
# The least lead that makes one object the largest or fastest (a logarithm), or the furthest out.
_LEAD = {"size": 0.08, "place": 0.03}


@dataclass(frozen=True, eq=False)
class Scene:
    """The objects of one video. Every array's first axis is the object.

    Attributes:
        chances: for each key of `LOOKS`, the probabilities [object, value].
        sizes, speeds: each one's radius with perspective removed, and its highest speed.
        places: [object, 2, (across, down)], from 0 to 1: where it is first seen; and the same
            again, or its mean place if it comes in later.
        is_moving: when it is first seen.
    """

    names: tuple[str, ...]
    chances: dict[str, np.ndarray]
    sizes: np.ndarray
    speeds: np.ndarray
    places: np.ndarray
    is_moving: np.ndarray

    @cached_property
    def draws(self) -> dict[str, np.ndarray]:
        """For each look, words [draw, object] that are as frequent as they are likely."""
        rng, found = np.random.default_rng(0), {}
        for look, chances in self.chances.items():
            levels = rng.permuted(np.tile(np.arange(DRAWS) + 0.5, (len(self.names), 1)), axis=1).T
            index = (levels[..., None] / DRAWS > chances.cumsum(-1)[:, :-1]).sum(-1)
            found[look] = np.array(LOOKS[look])[index]
        return found

    def look(self, name: str, look: str) -> str:
        """The likeliest word, or "" if that is not sure."""
        chances = self.chances[look][self.names.index(name)]
        return LOOKS[look][chances.argmax()] if chances.max() >= SURE else ""

    def label(self, name: str) -> str:
        """Such as "red metal cube", with the object's name if another has the same words."""

        def words(name: str) -> str:
            colour, material, shape = (self.look(name, k) for k in ("colour", "material", "shape"))
            material = material * (shape in tags.SHAPES)
            return " ".join(filter(None, (colour, material, shape or "object")))

        is_shared = [words(each) for each in self.names].count(words(name)) > 1
        return f"{words(name)} ({name})" if is_shared else words(name)

    def fits(self, phrase: Phrase, among: np.ndarray | bool = True) -> np.ndarray:
        """[draw, object]. The utmost object is sought `among` some, and a tie gives several."""
        found = np.ones((DRAWS, len(self.names)), bool) & among
        if phrase.name:
            return found & (np.array(self.names) == phrase.name)
        for trait in phrase.traits:
            if trait in tags.MOTIONS:
                found &= self.is_moving == (trait == "moving")
            for look, values in LOOKS.items():
                if trait in values or (look, trait) == ("charge", "charged"):
                    found &= np.isin(self.draws[look], [trait, *_ALSO.get(trait, ())])
        scales = self._scales(phrase.traits)
        for number, (scores, middle, lead) in enumerate(scales, 1):
            if phrase.is_extreme and number == len(scales):
                own = np.where(found[..., None], scores, -np.inf)
                found &= (own > own.max(1, keepdims=True) - lead).any(-1)
            else:
                found &= (scores[:, 0] > middle) | (phrase.is_extreme and np.ptp(scores) < 2 * lead)
        return found

    def _scales(self, traits: tuple[str, ...]) -> list[tuple[np.ndarray, float, float]]:
        """For size, speed and place: scores [object, view], the class's edge, and a clear lead."""
        scales = []
        for values, pair in ((self.sizes, tags.SIZES), (self.speeds, tags.SPEEDS)):
            for sign, trait in zip((1, -1), pair, strict=True):
                if trait in traits:
                    scores = sign * np.log(values + 1e-6 + values.max() / 100)[:, None]
                    middle = (scores.max() + scores.min()) / 2
                    edge = middle if np.ptp(scores) > 2 * _LEAD["size"] else np.inf
                    scales.append((scores, edge, _LEAD["size"]))
        x, y = np.moveaxis(self.places - 0.5, -1, 0)
        sides = {"left": -x, "right": x, "back": -y, "front": y, "middle": 0.2 - np.hypot(x, y)}
        if own := [sides[each] for each in traits if each in sides]:
            scales.append((np.min(own, 0), 0.0, _LEAD["place"]))
        return scales
