"""Small simulators, written as people write them: entity by entity, each seeing those before."""

import numpy as np

from hcrl import Trajectories

NAN = np.nan


def hall(episodes, seed, steps=25, *, without=None, noise=0.0, rates=True):
    """Robots roll over plates. A plate is down while one is on it, the lamp that is wired to it is
    lit in the same step, and a bell rings three steps after its lamp lit up. Ids start at 0."""
    names = ["robot_a", "robot_b", "plate_a", "plate_b", "lamp_a", "lamp_b", "bell"]
    found = []
    for episode in range(episodes):
        rng = np.random.default_rng([seed, episode])
        ids = rng.permutation(len(names))
        place = rng.uniform(0, 3, (4, 2))
        velocity = (place[[2, 3]] - place[:2]) / rng.uniform(4, 14) + rng.normal(0, 0.02, (2, 2))
        wires = [*(2 + rng.permutation(2)), 4 + rng.integers(2)]
        robots = [i for i in range(2) if names[i] != without]
        on, history, rows = np.zeros(len(names)), [], []
        for step in range(steps):
            history.append(on.copy())
            row = np.full((len(names), 7), NAN)
            row[:4, :2], row[:2, 2:4], row[2:, 4] = place, velocity, on[2:]
            row[:, 5], row[:, 6] = ids, [-1, -1, -1, -1, *ids[wires]]
            rows.append(row)
            velocity *= 0.98
            place[:2] += velocity
            for plate in (2, 3):
                on[plate] = any(np.linalg.norm(place[i] - place[plate]) < 0.4 for i in robots)
            on[4:6] = on[wires[:2]]
            on[6] = step >= 3 and history[-3][wires[2]] > history[-4][wires[2]]
        found.append(rows)
    states = np.array(found)
    states[..., :2] += np.random.default_rng(seed).normal(0, noise, states[..., :2].shape)
    states[:, :, [name == without for name in names]] = NAN
    kept = [0, 1, 2, 3, 4, 5, 6] if rates else [0, 1, 4, 5, 6]
    features = np.array(["x", "y", "vx", "vy", "on", "tag", "wire"])[kept].tolist()
    return Trajectories(states[..., kept], features, names, [name.split("_")[0] for name in names])


def line(episodes, seed, steps=20, *, jam=None):
    """Machines pass a part to the one that they feed, if that has room. There are no kinds and no
    space. Entities are numbered, and an action loads parts."""
    size, found, loads = 5, [], []
    for episode in range(episodes):
        rng = np.random.default_rng([seed, episode])
        order = rng.permutation(size)
        feeds = np.zeros(size, int)
        feeds[order[:-1]] = order[1:] + 1
        parts, room = rng.integers(0, 4, size), rng.integers(3, 7, size)
        load = np.zeros((steps, size))
        load[:, order[0]] = rng.integers(0, 3, steps)
        if jam is not None:
            room[jam] = 0
        rows = []
        for step in range(steps):
            rows.append(np.stack([parts, room, feeds], 1))
            change = load[step].astype(int)
            for machine, after in enumerate(feeds - 1):
                if after >= 0 and parts[machine] > 0 and parts[after] < room[after]:
                    change[machine] -= 1
                    change[after] += 1
            parts = parts + change
        found.append(rows)
        loads.append(load[..., None])
    names = [str(number + 1) for number in range(size)]
    features = ["parts", "room", "feeds"]
    return Trajectories(np.array(found), features, names, actions=loads, action_names=["load"])


def outbreak(episodes, seed, steps=20, *, chance=0.3):
    """Walkers infect those within 1 by chance, and recover after five steps."""
    rng, size = np.random.default_rng(seed), 6
    place, velocity = (
        rng.uniform(0, 4, (episodes, size, 2)),
        rng.normal(0, 0.1, (episodes, size, 2)),
    )
    state, days, rows = np.zeros((episodes, size)), np.zeros((episodes, size)), []
    state[:, 0] = 1
    for _ in range(steps):
        rows.append(np.concatenate([place, velocity, np.stack([state, days], -1)], -1))
        is_near = np.linalg.norm(place[:, :, None] - place[:, None], axis=-1) < 1
        catches = (is_near & (state == 1)[:, None]).any(-1) & (rng.random(state.shape) < chance)
        days = days + (state == 1)
        state = np.where((state == 0) & catches, 1, np.where(days >= 5, 2, state))
        place = place + velocity
    return Trajectories(np.stack(rows, 1), ["x", "y", "vx", "vy", "state", "days"])


def magnet(episodes, seed, steps=20, *, field=0.2):
    """Free particles, each turned in proportion to its charge over its mass."""
    rng, shape = np.random.default_rng(seed), (episodes, 3)
    place, velocity = rng.normal(0, 3, (*shape, 2)), rng.normal(0, 1, (*shape, 2))
    charge, mass, rows = rng.uniform(-1, 1, (*shape, 1)), rng.uniform(1, 2, (*shape, 1)), []
    for _ in range(steps):
        rows.append(np.concatenate([place, velocity, charge, mass], -1))
        velocity = 0.97 * velocity + field * charge / mass * velocity[..., ::-1] * [-1, 1]
        place = place + 0.1 * velocity
    return Trajectories(np.stack(rows, 1), ["x", "y", "vx", "vy", "charge", "mass"])
