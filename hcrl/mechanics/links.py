"""Rigid links, found as distances that stay the same while the two ends move about each other."""

import numpy as np

from hcrl.mechanics.algebra import norm, unit
from hcrl.mechanics.layout import Layout
from hcrl.mechanics.motion import Constants, Motion

MOST_LINKED = 64
# A link's length varies by at most this share of how far its ends move about each other: one that
# joins the same names in most episodes, and one that a single episode must show.
_LOOSE, _STRICT, _USUALLY = 0.04, 0.004, 0.8


def immobile(motion: Motion, layout: Layout, noise: float) -> Constants:
    """The kinds and the names that never move."""
    x, seen = motion.measured[..., layout.parts[0]], motion.moves.any(1)
    travel = norm(np.nan_to_num(np.fmax.reduce(x, 1) - np.fmin.reduce(x, 1)))
    moves = travel > min(0.5, travel.max() / 50) + 10 * noise

    def still(labels: np.ndarray, count: int) -> np.ndarray:
        own = [moves[seen & (labels == i)] for i in range(count)]
        return np.array([len(each) > 0 and not each.any() for each in own], bool)

    return {
        "kinds": still(motion.kind, len(layout.kinds)),
        "names": still(motion.name, len(layout.names)),
    }


def is_mobile(motion: Motion, fixed: Constants) -> np.ndarray:
    return ~(fixed["kinds"][motion.kind] | np.append(fixed["names"], False)[motion.name])


def _evidence(motion: Motion, layout: Layout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[episode, entity, entity]: the mean distance, its deviation, and that of the offset."""
    found = []
    for entity in range(motion.alive.shape[2]):
        x = motion.measured[..., layout.parts[0]].astype(float)
        apart = np.ma.masked_invalid(x - x[:, :, entity, None])
        distance = np.ma.sqrt((apart**2).sum(-1))
        each = (
            distance.mean(1),
            distance.std(1),
            np.ma.sqrt(apart.var(1).sum(-1)) * (distance.count(1) > 3),
        )
        found.append([np.ma.filled(own, 0) for own in each])
    length, slack, swing = np.moveaxis(np.array(found), 0, 2)
    return length, slack, swing


def find_links(motion: Motion, layout: Layout, noise: float) -> Constants | None:
    """Which names are always linked, and whether episodes have links of their own."""
    if not 1 < motion.alive.shape[2] <= MOST_LINKED:
        return None
    length, slack, swing = _evidence(motion, layout)
    is_told, count = swing > np.maximum(0.1 * length, 30 * noise), len(layout.names) + 1
    pair = (motion.name % count)[:, :, None] * count + (motion.name % count)[:, None]
    held, told = (
        np.bincount(pair[each], minlength=count**2)
        for each in (is_told & (slack < _LOOSE * swing), is_told)
    )
    named = ((held > _USUALLY * told) & (held > len(length) / 4)).reshape(count, count)
    named[-1] = named[:, -1] = False
    own = is_told & (slack < _STRICT * swing + 1.5 * noise) & ~named.ravel()[pair]
    are_hidden = own.any((1, 2)).mean() > 0.3
    return (
        {"named": named, "are_hidden": np.array(are_hidden)} if named.any() or are_hidden else None
    )


def links_of(motion: Motion, layout: Layout, constants: Constants) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's links [episode, link, 2], and their lengths."""
    count, found = len(motion.alive), constants.get("links")
    if found is None:
        return np.zeros((count, 1, 2), int), np.zeros((count, 1), np.float32)
    (length, slack, swing), noise = _evidence(motion, layout), constants["noise"][0]
    is_link = found["named"][motion.name[:, :, None], motion.name[:, None]]
    if found["are_hidden"]:
        is_link |= (swing > np.maximum(0.02 * length, 30 * noise)) & (
            slack < _STRICT * swing + 1.5 * noise
        )
    is_link = np.triu(is_link & (length > 0), 1).reshape(count, -1)
    index = (~is_link).argsort(axis=1, kind="stable")[:, : max(is_link.sum(1).max(), 1)]
    lengths = np.take_along_axis(is_link * length.reshape(count, -1), index, 1)
    return np.stack(np.divmod(index, length.shape[1]), -1), lengths.astype(np.float32)


def gravity_on_links(motion: Motion, layout: Layout, constants: Constants) -> np.ndarray:
    """A first guess, for points of unit mass under tensions of any size."""
    (links, lengths), (x, v, *_) = links_of(motion, layout, constants), layout.parts
    size = motion.alive.shape[2]
    ends = links[..., None] == np.arange(size)
    incidence = (1.0 * ends[:, :, 0] - ends[:, :, 1]) * (lengths > 0)[..., None]
    middle = (motion.state[:, 1:, :, x] + motion.state[:, :-1, :, x]) / 2
    counts = (incidence.any(1) & is_mobile(motion, constants["fixed"]))[:, None] & motion.moves
    along = unit(np.einsum("eln,etnd->etld", incidence, middle))
    pulls = np.einsum("eln,etld,etn->etndl", incidence, along, counts).reshape(
        -1, size * layout.axes, links.shape[1]
    )
    sides = np.diff(motion.state[..., v], axis=1)[..., None], np.eye(layout.axes)
    both = np.concatenate([each * counts[..., None, None] for each in sides], -1)
    both = both.reshape(*pulls.shape[:2], -1)
    rest = (both - pulls @ (np.linalg.pinv(pulls) @ both)).reshape(-1, layout.axes + 1)
    return np.linalg.lstsq(rest[:, 1:], rest[:, 0])[0]
