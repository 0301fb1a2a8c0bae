"""Which contacts, walls and forces an estimate has: they are proposed, fitted, and then judged."""

import numpy as np

from hcrl.mechanics.pretrained import laws, residuals
from hcrl.mechanics.pretrained.estimate import Contacts, Estimate
from hcrl.mechanics.pretrained.factors import Values, residuals as residuals_of

# The gap within which a blow is tried, as a share of the distance at which the two touch.
_NEAR = 0.35
# In deviations, what a blow and a force must have; and the least strength of a force.
_CLEAR_BLOW, _CLEAR_FORCE, _LEAST_PULL = 3.0, 5.0, 0.08
# Steps on each side of a jolt, and the most pairs for each body between which a force is tried.
_SPAN, _PAIRS_A_BODY = 2, 6
_ANGLES, _ON_WALL, _MOST_WALLS = np.radians(np.arange(0, 360, 0.5)), 0.4, 12


def propose_contacts(estimate: Estimate) -> np.ndarray:
    """Put one on trial wherever a gap is least, and small. It returns the rows near those."""
    tracks, values = estimate.tracks, estimate.values
    place, velocity, radii = values["place"], values["velocity"], estimate.radii[tracks.body]
    fastest, walls = np.quantile(np.abs(velocity), 0.99), estimate.wall_gaps()
    first, second = tracks.near(place, 2 * (1 + _NEAR) * radii.max() + fastest)
    row, wall = np.nonzero(walls < 2 * _NEAR * radii[:, None] + fastest / 2)
    first, second, wall = np.r_[first, row], np.r_[second, row], np.r_[0 * first - 1, wall]
    is_pair, walls = wall < 0, np.pad(walls, [(0, 0), (0, 1)])
    reach = radii[first] + radii[second]

    def gap(steps: int) -> np.ndarray:
        a, b = tracks.shifted(first, steps), tracks.shifted(second, steps)
        return np.where(is_pair, np.abs(place[a] - place[b]) - reach, walls[a, wall])

    before, now, after = gap(-1), gap(0), gap(1)
    lasts = [tracks.shifted(rows, k) == rows + k for rows in (first, second) for k in (-1, 1)]
    is_tried = np.all(lasts, 0) & (now < before) & (now <= after)
    is_tried &= now < _NEAR * reach + (np.maximum(before, after) - now) / 2
    is_tried &= gap(-_SPAN) - now > 0.02 * _SPAN * estimate.schema.speed
    is_seen = np.isfinite(tracks.place)
    for rows in (first, second):
        is_tried &= np.any([is_seen[tracks.shifted(rows, k)] for k in range(-4, 5)], 0)
    known = {
        (a + k, b + k, own)
        for a, b, own in zip(*(each.tolist() for each in estimate.contacts[:3]), strict=True)
        for k in range(-1, _SPAN + 1)
    }
    is_tried[is_tried] = [
        each not in known
        for each in zip(first[is_tried], second[is_tried], wall[is_tried], strict=True)
    ]
    ends = np.c_[first, second][is_tried]
    earlier, later = (velocity[tracks.shifted(ends, k)] for k in (-_SPAN, _SPAN))
    velocity[ends] = earlier
    new = ends[:, 0], ends[:, 1], wall[is_tried], np.ones(len(ends), bool)
    estimate.contacts = Contacts(*map(np.concatenate, zip(estimate.contacts, new, strict=True)))
    values["when"] = np.r_[values["when"], np.zeros(len(ends))]
    values["kick"] = np.r_[values["kick"], (later - earlier) * np.c_[new[3], new[2] < 0]]
    near = [tracks.shifted(ends, k) for k in range(-_SPAN - 1, _SPAN + 1)]
    return np.isin(np.arange(len(place)), near)


def retime(estimate: Estimate) -> None:
    """Move each contact whose time has left its step to the next one, with the states between."""
    tracks, values, (first, second, wall, _) = estimate.tracks, estimate.values, estimate.contacts
    when = values["when"] = values["when"].clip(-1, 2)
    shift = (when > 1.05).astype(int) - (when < -0.05)
    for rows in (first, second):
        ahead = np.where(shift > 0, 2, shift)
        shift *= tracks.shifted(rows, ahead) == rows + ahead
    for side, rows in enumerate((first, second)):
        kick, later = -shift * values["kick"][:, side] * ((wall < 0) | (side == 0)), shift > 0
        np.add.at(values["velocity"], rows + later, kick)
        np.add.at(values["place"], rows + later, kick * (later - when))
    values["when"] = when - shift
    estimate.contacts = estimate.contacts._replace(first=first + shift, second=second + shift)


def judge_contacts(estimate: Estimate, errors: Values) -> None:
    """Keep those in which two that approached were clearly pushed apart, and each only once."""
    normal, approach, _ = estimate.meetings()
    first, second, wall, trial = estimate.contacts
    sides = np.c_[np.ones(len(wall)), -1.0 * (wall < 0)]
    push = laws.along((estimate.values["kick"] * sides).sum(1), normal)
    doubt = laws.along((errors["kick"] * sides[..., None]).sum(1), normal[:, None])
    closing = -laws.along(approach, normal)
    is_real = (closing > 0.02 * estimate.schema.speed) & (push > 0.4 * closing)
    is_real &= ~trial | (push > _CLEAR_BLOW * np.sqrt((doubt**2).mean(1)))
    order = np.lexsort([first, second - first, wall])
    order = order[is_real[order]]
    changes = np.diff(np.c_[first, second - first, wall][order], axis=0, prepend=-9)
    estimate.keep_contacts(order[(changes[:, 0] > 1) | changes[:, 1:].any(1)])
    estimate.contacts.trial[:] = False


def find_walls(estimate: Estimate) -> None:
    """A wall is a line that no body crosses, and at which jolts of no other cause turn one back."""
    tracks, values, speed = estimate.tracks, estimate.values, estimate.schema.speed
    unexplained = np.zeros(len(tracks.body), complex)
    unexplained[tracks.moves] = residuals_of(residuals.motion(estimate), values)[:, 0]
    size = np.abs(unexplained)
    rows = np.flatnonzero(size > 0.05 * speed)
    window = rows[:, None] + np.arange(-_SPAN, _SPAN + 2)
    around = tracks.shifted(rows[:, None], window - rows[:, None])
    jolt = unexplained[around[:, :-1]].sum(1)
    before, after = values["velocity"][around[:, [0, -1]]].T
    closing, parting = (laws.along(each, laws.direction(jolt)) for each in (-before, after))
    is_bounce = (size[around].argmax(1) == _SPAN) & (around == window).all(1)
    is_bounce &= np.isfinite(tracks.place[around]).all(1) & (closing > 0.15 * speed)
    fall = (_SPAN + 1) * np.abs(values["gravity"])
    is_bounce &= (parting > 0.2 * closing - fall) & (parting < 1.2 * closing + fall)
    rows, jolt = rows[is_bounce], jolt[is_bounce]
    is_open = ~(estimate.wall_gaps()[rows] < 2 * _ON_WALL).any(1) | ~(
        laws.along(laws.direction(jolt)[:, None], np.exp(1j * values["angle"])) > 0.8
    ).any(1)
    rows, jolt = rows[is_open], jolt[is_open]
    if not len(rows):
        return
    normal, radii = np.exp(1j * _ANGLES)[:, None], estimate.radii[tracks.body]
    some = np.union1d(np.flatnonzero(np.isfinite(tracks.place))[:: len(radii) // 2000 + 1], rows)
    height = laws.along(values["place"][some], normal) - radii[some]
    spared = len(some) // 400
    offset = np.partition(height, spared, 1)[:, spared]
    both = np.minimum(*(laws.along(values["place"][rows + k], normal) for k in (0, 1)))
    gap = both - radii[rows] - offset[:, None]
    turn = np.angle(jolt * np.conj(normal))
    support = (1 - (gap / (_ON_WALL + speed / 2)) ** 2 - (turn / 0.45) ** 2).clip(0)
    # Of many episodes, one stray jolt makes no wall.
    least = 0.3 if tracks.episodes < 8 else 1.2
    while len(values["angle"]) < _MOST_WALLS and support.sum(1).max() > least:
        best = support.sum(1).argmax()
        values["angle"] = np.append(values["angle"], _ANGLES[best])
        values["offset"] = np.append(values["offset"], offset[best])
        support[:, (np.abs(turn[best]) < 0.7) & (gap[best] < 2 + speed)] = 0


def judge_walls(estimate: Estimate) -> None:
    """Drop those that nothing has struck, and those that bodies pass through."""
    values, wall = estimate.values, estimate.contacts.wall
    is_seen = np.isfinite(estimate.tracks.place)
    is_real = np.isin(np.arange(len(values["angle"])), wall)
    is_real &= (estimate.wall_gaps()[is_seen] < -1).mean(0) < 0.005
    values |= {name: values[name][is_real] for name in ("angle", "offset")}
    estimate.contacts = estimate.contacts._replace(wall=np.append(is_real.cumsum() - 1, -1)[wall])
    estimate.keep_contacts(np.append(is_real, True)[wall])


def propose_forces(estimate: Estimate) -> None:
    """Between the bodies that are near each other for longest."""
    tracks = estimate.tracks
    first, second = tracks.near(estimate.values["place"], laws.KNOTS[-1] / 2)
    pairs, counts = np.unique(tracks.body[np.c_[first, second]], axis=0, return_counts=True)
    chosen = np.argsort(-counts, kind="stable")[: _PAIRS_A_BODY * len(tracks.episode)]
    estimate.pairs = pairs[chosen[counts[chosen] > 3]].reshape(-1, 2)
    estimate.values["pull"] = np.zeros(len(estimate.pairs))


def judge_forces(estimate: Estimate, errors: Values, share: float) -> None:
    """Keep the forces, and gravity, if they have this `share` of what makes one clear."""
    values = estimate.values

    def is_clear(name: str, least: float) -> np.ndarray:
        deviation = np.sqrt((np.abs(errors[name]) ** 2).mean(-1))
        return np.abs(values[name]) > share * np.maximum(_CLEAR_FORCE * deviation, least)

    kept = is_clear("pull", max(_LEAST_PULL, float(values["pull_mean"]) / 4))
    estimate.pairs, values["pull"] = estimate.pairs[kept], values["pull"][kept]
    if "gravity" in errors:
        values["gravity"] = values["gravity"] * is_clear("gravity", 0.005 * estimate.schema.speed)
