"""Random rinks of pucks, balls and cubes, simulated by pymunk, to film or to list as tracks."""

from dataclasses import dataclass

import numpy as np
import pymunk

from experiments.tracker import scenes

_HALF, _PARTS = np.array([2.3, 1.55]), 8
_FLOORS = "plain", "plain", "wood", "tiles", "stone", "felt"


@dataclass(frozen=True)
class Rink:
    """A seed picks the materials and the camera. Episodes of one seed differ in their bodies."""

    seed: int
    episode: int = 0
    frames: int = 80

    def simulate(self, removed: int = -1) -> tuple[scenes.Scene, list[tuple[int, int, int]]]:
        """The scene, and its collisions (frame, body, body). A `removed` body meets none."""
        world, rng = (np.random.default_rng([self.seed, k]) for k in (0, self.episode + 1))
        shapes = [["puck"], ["ball"], ["ball", "cylinder", "cube"]][self.seed % 3]
        has_walls, speed = self.seed % 2 == 0, world.uniform(0.03, 0.08)
        restitution, grip = world.uniform(0.3, 1), world.uniform(0, 0.5) ** 2
        friction, drag = world.uniform(0, (0.006 * speed, 0.008)) * (world.random(2) < 0.7)
        sizes, masses = world.uniform(0, (0.25, 0.5)) * (world.random(2) < 0.6)
        space, hits, clock = pymunk.Space(), list[tuple[int, int, int]](), [0]
        space.damping, space.collision_slop = np.exp(-drag), 1e-4
        corners = [tuple(_HALF * each) for each in ((1, 1), (1, -1), (-1, -1), (-1, 1))]
        for k in range(4 * has_walls):
            wall = pymunk.Segment(space.static_body, corners[k - 1], corners[k], 0.05)
            wall.elasticity, wall.friction = world.uniform(0.9, 1), grip**0.5
            space.add(wall)

        bodies, solids = list[scenes.Body](), list[pymunk.Body]()
        colours = rng.permutation(list(scenes.COLOURS)[:8]).tolist()
        for k, (place, velocity) in enumerate(_starts(rng, speed, has_walls)):
            shape, radius = rng.choice(shapes), 0.21 * np.exp(rng.uniform(-sizes, sizes))
            bodies.append(scenes.Body(shape, colours[k], radius, rng.random() < 0.3))
            solids.append(solid := pymunk.Body())
            solid.position, solid.velocity, solid.angle = (
                tuple(place),
                tuple(velocity),
                rng.random(),
            )
            half = bodies[-1].axes[0]
            outline = (
                pymunk.Poly.create_box(solid, (2 * half, 2 * half))
                if shape == "cube"
                else pymunk.Circle(solid, half)
            )
            outline.mass = radius**2 * np.exp(rng.normal(0, masses))
            outline.elasticity, outline.friction = restitution**0.5, grip**0.5
            outline.sensor = k == removed
            space.add(solid, outline)

        def note(arbiter: pymunk.Arbiter, *_: object) -> None:
            ends = [solids.index(each) for each in arbiter.bodies if each in solids]
            lightest = min(each.mass for each in arbiter.bodies)
            if len(ends) == 2 and arbiter.total_impulse.length > 0.1 * speed * lightest:
                hits.append((clock[0] + 1, min(ends), max(ends)))

        space.on_collision(post_solve=note)
        poses = []
        for clock[0] in range(self.frames):
            poses.append([(*solid.position, solid.angle) for solid in solids])
            for solid in solids:
                solid.velocity *= max(1 - friction / (solid.velocity.length + 1e-12), 0)
                solid.angular_velocity *= 0.97
            for _ in range(_PARTS):
                space.step(1 / _PARTS)
        tilt = (
            world.uniform(28, 45) if len(shapes) > 1 else world.choice([90, world.uniform(45, 80)])
        )
        floor, shadows = world.choice(_FLOORS), world.uniform(0.05, 0.2, 2).tolist()
        softness, zoom = world.uniform(0.05, 0.15), world.uniform(0.9, 1.3)
        scene = scenes.Scene(bodies, np.array(poses), floor, tilt, shadows, softness, zoom=zoom)
        return scene, sorted(set(hits))


def _starts(rng: np.random.Generator, speed: float, has_walls: bool) -> np.ndarray:
    """[body, (place, velocity), axis]. Two rest, and the others aim at them, some from outside."""
    places: list[np.ndarray] = []
    while len(places) < 6:
        place = rng.uniform(-1, 1, 2) * (_HALF - 0.4) * (0.4 if len(places) < 2 else 1)
        if len(places) > 3 and not has_walls:
            place[0] = rng.choice([-1, 1]) * rng.uniform(3.4, 4)
        if all(np.hypot(*(place - other)) > 0.7 for other in places):
            places.append(place)
    aims = np.array(places)[rng.integers(2, size=6)] - places + rng.normal(0, 0.2, (6, 2))
    speeds = speed * rng.uniform(0.6, 1.4, 6) * (np.arange(6) > 1)
    return np.stack([places, aims * (speeds / np.hypot(*aims.T))[:, None]], 1)
