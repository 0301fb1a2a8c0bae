"""Which contacts, walls and forces an estimate has: they are proposed, fitted, and then judged."""

import numpy as np

from hcrl.mechanics.pretrained import laws, residuals
from hcrl.mechanics.pretrained.estimate import Contacts, Estimate
from hcrl.mechanics.pretrained.factors import Values, residuals as residuals_of

# The gap within which a blow is tried, as a share of the distance at which the two touch.
_NEAR = 0.35
# In deviations, what a blow and a force must have; and the least strength of a force.
_CLEAR_BLOW, _CLEAR_FORCE, _LEAST_PULL = 3.0, 4.5, 0.1
# Steps on each side of a jolt, and the most pairs for each body between which a force is tried.
_SPAN, _PAIRS_A_BODY = 2, 6
# How many steps a blow may come before the closest approach.
_EARLY = 10
_ANGLES, _ON_WALL, _MOST_WALLS = np.radians(np.arange(0, 360, 0.5)), 0.4, 12


def _gaps(estimate: Estimate, contacts: Contacts, offsets: np.ndarray) -> np.ndarray:
    """[contact, offset]: between the two, so many steps later."""
    tracks, values, (first, second, wall, _) = estimate.tracks, estimate.values, contacts
    place, radii = values["place"], estimate.radii[tracks.body]
    a, b = (tracks.shifted(rows[:, None], offsets) for rows in (first, second))
    walls = np.pad(estimate.wall_gaps(), [(0, 0), (0, 1)])[a, wall[:, None]]
    return np.where(wall[:, None] < 0, np.abs(place[a] - place[b]) - radii[a] - radii[b], walls)


def _approaches(estimate: Estimate) -> Contacts:
    """The steps at which a gap is least, and small."""
    tracks, speed = estimate.tracks, estimate.schema.speed
    radii, fastest = (
        estimate.radii[tracks.body],
        np.quantile(np.abs(estimate.values["velocity"]), 0.99),
    )
    first, second = tracks.near(estimate.values["place"], 2 * (1 + _NEAR) * radii.max() + fastest)
    row, wall = np.nonzero(estimate.wall_gaps() < 2 * _NEAR * radii[:, None] + fastest / 2)
    first, second, wall = np.r_[first, row], np.r_[second, row], np.r_[0 * first - 1, wall]
    found = Contacts(first, second, wall, np.ones(len(wall), bool))
    *earlier, before, now, after = _gaps(estimate, found, np.array([-8, -4, -2, -1, 0, 1])).T
    is_least = (now < before) & (now <= after) & (np.max(earlier, 0) - now > 0.15 * speed)
    is_least &= now < _NEAR * (radii[first] + radii[second]) + (np.maximum(before, after) - now) / 2
    for rows in (first, second):
        around = tracks.shifted(rows[:, None], np.arange(-4, 5))
        is_least &= np.isfinite(tracks.place[around]).any(1) & (around[:, 3] < rows)
        is_least &= around[:, 5] > rows
    return Contacts(*(each[is_least] for each in found))


def propose_contacts(estimate: Estimate) -> np.ndarray:
    """Put one on trial at each close approach. It returns whether a row is near a new one.

    After a soft blow the gap stays small, so its time is that of the sharpest bend in the gap.
    """
    tracks, values, found = estimate.tracks, estimate.values, _approaches(estimate)
    offsets = np.arange(-_EARLY, 2)
    gaps = _gaps(estimate, found, offsets)
    bends = sum(
        (_gaps(estimate, found, offsets - k) + _gaps(estimate, found, offsets + k) - 2 * gaps) / k
        for k in (1, 2, 4)
    )
    is_possible = gaps < gaps[:, -2:-1] + 0.3
    for rows in found[:2]:
        for k in (0, 1):
            is_possible &= tracks.shifted(rows[:, None], offsets + k) == rows[:, None] + offsets + k
    shift = offsets[np.where(is_possible, bends, -np.inf).argmax(1)]
    known = set(zip(*(each.tolist() for each in estimate.contacts[:3]), strict=True))
    is_new = np.array(
        [
            not any((a + k, b + k, wall) in known for k in range(min(own, 0) - _SPAN, _SPAN + 1))
            for a, b, wall, own in zip(
                *(each.tolist() for each in (*found[:3], shift)), strict=True
            )
        ],
        bool,
    )
    ends, wall = (np.c_[found[:2]] + shift[:, None])[is_new], found.wall[is_new]
    earlier, later = (values["velocity"][tracks.shifted(ends, k)] for k in (-_SPAN, _SPAN))
    values["velocity"][ends] = earlier
    new = ends[:, 0], ends[:, 1], wall, found.trial[is_new]
    estimate.contacts = Contacts(*map(np.concatenate, zip(estimate.contacts, new, strict=True)))
    values["when"] = np.r_[values["when"], np.zeros(len(ends))]
    values["kick"] = np.r_[values["kick"], (later - earlier) * np.c_[new[3], wall < 0]]
    near = [tracks.shifted(ends, k) for k in range(-_SPAN - 1, _SPAN + 1)]
    return np.isin(np.arange(len(tracks.body)), near)


def retime(estimate: Estimate) -> None:
    """Move each contact whose time has left its step to the next one, with the states between."""
    tracks, values, (first, second, wall, _) = estimate.tracks, estimate.values, estimate.contacts
    when = values["when"] = values["when"].clip(-1, 2)
    shift = (when > 1).astype(int) - (when < 0)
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
    normal, approach, distance = estimate.meetings()
    first, second, wall, trial = estimate.contacts
    sides = np.c_[np.ones(len(wall)), -1.0 * (wall < 0)]
    push = laws.along((estimate.values["kick"] * sides).sum(1), normal)
    doubt = laws.along((errors["kick"] * sides[..., None]).sum(1), normal[:, None])
    closing = -laws.along(approach, normal)
    is_real = (closing > 0.02 * estimate.schema.speed) & (push > 0.4 * closing)
    # Where the two plainly touch, half the evidence will do.
    radii = estimate.radii[estimate.tracks.body]
    gap = distance - radii[first] - radii[second] * (wall < 0)
    needed = _CLEAR_BLOW * np.where(gap < estimate.scales["gap"], 0.5, 1)
    is_real &= ~trial | (push > needed * np.sqrt((doubt**2).mean(1)))
    is_real &= gap > -radii[first]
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
    """Between those that have charges; or else between those that are near for longest."""
    tracks, values = estimate.tracks, estimate.values
    if estimate.world.has_charges:
        charged = np.flatnonzero(tracks.signs @ values["charges"])
        estimate.pairs = charged[
            np.argwhere(np.triu(np.equal.outer(*[tracks.episode[charged]] * 2), 1))
        ]
    else:
        estimate.pairs = _neighbours(estimate)
    values["pull"] = estimate.expected_signs(estimate.pairs) * values["pull_mean"]


def _neighbours(estimate: Estimate) -> np.ndarray:
    tracks = estimate.tracks
    first, second = tracks.near(estimate.values["place"], laws.KNOTS[-1] / 2)
    pairs, counts = np.unique(tracks.body[np.c_[first, second]], axis=0, return_counts=True)
    chosen = np.argsort(-counts, kind="stable")[: _PAIRS_A_BODY * len(tracks.episode)]
    return pairs[chosen[counts[chosen] > 3]].reshape(-1, 2)


def find_charges(estimate: Estimate) -> None:
    """A trait is a charge if its signs in a pair tell whether that has a force, and which."""
    signs, pull = estimate.tracks.signs, estimate.values["pull"]
    agreeing = np.sign(pull) @ signs[estimate.pairs].prod(1)
    expected = np.abs(signs[_neighbours(estimate)].prod(1)).sum(0)
    is_charge = np.abs(agreeing) >= np.maximum(np.maximum(0.5 * len(pull), 0.4 * expected), 3)
    if is_charge.any():
        is_best = np.arange(len(agreeing)) == np.abs(agreeing * is_charge).argmax()
        estimate.values["charges"] = np.sign(agreeing) * is_best
        propose_forces(estimate)


def judge_forces(estimate: Estimate, errors: Values, share: float, spread: float) -> None:
    """Keep the forces, and gravity, that have this `share` of the evidence that makes one clear.

    A force's strength should be within about `spread` of the usual one.
    """
    values = estimate.values
    if "gravity" in errors:
        deviation = np.sqrt((np.abs(errors["gravity"]) ** 2).mean())
        least = share * _CLEAR_FORCE * deviation
        values["gravity"] = values["gravity"] * (np.abs(values["gravity"]) > least)
    if not estimate.world.has_charges:
        size, variance = np.abs(values["pull"]), (errors["pull"] ** 2).mean(-1)
        unusual = (size - values["pull_mean"]) ** 2 / (variance + spread**2)
        kept = size**2 / variance - unusual > (share * _CLEAR_FORCE) ** 2
        kept &= (unusual * share < 9) & (size > share * _LEAST_PULL)
        estimate.pairs, values["pull"] = estimate.pairs[kept], values["pull"][kept]
