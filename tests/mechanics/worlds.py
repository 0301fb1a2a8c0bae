"""Small worlds whose truth comes from SciPy's integrator, or from a closed form."""

import numpy as np
from scipy.integrate import solve_ivp

import hcrl

FEATURES = ["x", "y", "vx", "vy"]


def particles(start, couplings, power, steps, step=0.1):
    """States [step, entity, 4]. Particle j pushes i away by couplings[i, j] * distance**power."""

    def rates(_, flat):
        x, v = np.split(flat.reshape(-1, 4), 2, 1)
        apart = x[:, None] - x
        distance = np.linalg.norm(apart, axis=-1) + np.eye(len(x))
        return np.hstack(
            [v, ((couplings * distance ** (power - 1.0))[..., None] * apart).sum(1)]
        ).ravel()

    times = step * np.arange(steps)
    found = solve_ivp(rates, (0, times[-1]), start.ravel(), t_eval=times, rtol=1e-9, atol=1e-11)
    return found.y.T.reshape(steps, -1, 4)


def springs(count, seed, size=4, steps=24):
    """Episodes with hidden springs, and their couplings."""
    rng = np.random.default_rng(seed)
    links = np.triu(rng.random((count, size, size)) < 0.5, 1)
    couplings = -0.3 * (links | links.swapaxes(1, 2))
    states = [particles(rng.normal(size=(size, 4)) / 2, own, 1, steps) for own in couplings]
    return hcrl.Trajectories(np.array(states), FEATURES, [f"p{i}" for i in range(size)]), couplings


def pendulum(count, seed, steps=40, noise=0.002):
    """Positions alone of a pivot and two point masses, from the equations in the two angles."""
    rng, (first, second), heavier = np.random.default_rng(seed), (1.0, 0.7), 3.0

    def rates(_, state):
        a, b, da, db = state
        cos, sin = np.cos(a - b), np.sin(a - b)
        mass = [[heavier * first, second * cos], [first * cos, second]]
        force = [
            -second * db**2 * sin - heavier * 9.8 * np.sin(a),
            first * da**2 * sin - 9.8 * np.sin(b),
        ]
        return [da, db, *np.linalg.solve(mass, force)]

    times, states = 0.03 * np.arange(steps), []
    for _ in range(count):
        a, b = solve_ivp(rates, (0, times[-1]), rng.uniform(-2, 2, 4), t_eval=times, rtol=1e-8).y[
            :2
        ]
        elbow = first * np.stack([np.sin(a), -np.cos(a)], -1)
        states.append(
            np.stack([0 * elbow, elbow, elbow + second * np.stack([np.sin(b), -np.cos(b)], -1)], 1)
        )
    states = np.array(states) + noise * rng.normal(size=(count, steps, 3, 2))
    return hcrl.Trajectories(states, ["x", "y"], ["pivot", "elbow", "tip"])


def bounces(start, steps, normal, restitution=0.7, gravity=(0, -9.8), step=0.05):
    """States [step, 4] of a point that bounces on the plane through the origin, event by event."""
    (x, v), gravity, states = np.split(np.array(start, float), 2), np.array(gravity), []
    for _ in range(steps):
        states.append([*x, *v])
        left = step
        for _ in range(20):
            height, rise, fall = x @ normal, v @ normal, -gravity @ normal
            span = min(left, (rise + np.sqrt(max(rise**2 + 2 * fall * height, 0))) / fall)
            x, v, left = x + v * span + gravity * span**2 / 2, v + gravity * span, left - span
            if left <= 0:
                break
            v = v - (1 + restitution) * (v @ normal) * normal
    return np.array(states)
