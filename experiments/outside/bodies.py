"""The benchmark for bodies: particles, rigid bodies from pymunk, and two real recordings.

`python -m experiments.outside.bodies --out DIR` writes the generated worlds as tables.
"""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import hcrl
from experiments import writer
from hcrl import Trajectories
from hcrl.data.io.track_files import to_table

POINT = "x", "y", "vx", "vy"
RIGID = *POINT, "angle", "spin"
QUATERNION = "qw", "qx", "qy", "qz"
REMOVE, KICK = "remove", "kick"
KICK_STEP = 10
HALF_SIDE, MOST_FORCE = 5.0, 100.0
_PARTICLES, _VX = 5, POINT.index("vx")
_NAMES = [f"p{i}" for i in range(_PARTICLES)]
Point = tuple[float, float]
# Episodes from their seeds, under an intervention or "", and their relations if they have any.
Simulator = Callable[[Sequence[int], str], tuple[Trajectories, np.ndarray | None]]


class Split(NamedTuple):
    """Episodes, with what is true of them.

    Attributes:
        relations: [episode, i, j]. For springs and links 1 or 0; for charges +1 where the two
            repel and -1 where they attract.
        twins: the same episodes under each intervention. A removed entity is NaN throughout.
    """

    data: Trajectories
    relations: np.ndarray | None
    twins: Mapping[str, Trajectories]


class World(NamedTuple):
    """A data set, and the rules by which it is scored.

    Attributes:
        subject: the entity that is removed or kicked.
        given, horizon: how many steps a prediction starts from, and how many more are scored.
        unit: the length in which errors are stated.
        unscored: entities whose errors do not count.
    """

    name: str
    train: Trajectories
    validation: Split
    test: Split
    subject: str = ""
    given: int = 10
    horizon: int = 20
    unit: float = 1.0
    unscored: tuple[str, ...] = ()

    def do(self, intervention: str) -> str:
        """An intervention in the grammar of `--do`."""
        kick = f"{self.subject}.vx=0@{KICK_STEP}"
        return {REMOVE: f"remove {self.subject}", KICK: kick}[intervention]


def pair_forces(x: np.ndarray, coupling: np.ndarray, power: int) -> np.ndarray:
    """On each particle i, the sum of coupling_ij (x_i - x_j) / |x_i - x_j|^power."""
    apart = x[:, :, None] - x[:, None]
    if power:
        squares = np.einsum("eijd,eijd->eij", apart, apart) + np.eye(x.shape[1])
        coupling = coupling / np.sqrt(squares) ** power
    return np.einsum("eij,eijd->eid", coupling, apart)


def advance_in_box(states: np.ndarray, coupling: np.ndarray, power: int) -> np.ndarray:
    """One sample of NRI's particles: 100 leapfrog steps of 0.001, between elastic walls."""
    x, v = np.split(states, 2, -1)
    for _ in range(100):
        v = v + 0.001 * pair_forces(x, coupling, power).clip(-MOST_FORCE, MOST_FORCE)
        x = x + 0.001 * v
        wall = x.clip(-HALF_SIDE, HALF_SIDE)
        x, v = 2 * wall - x, np.where(wall == x, v, -np.sign(wall) * np.abs(v))
    return np.concatenate([x, v], -1)


def advance_freely(states: np.ndarray, coupling: np.ndarray) -> np.ndarray:
    """One sample of springs without walls: 10 steps of 0.01 by position Verlet."""
    x, v = np.split(states, 2, -1)
    for _ in range(10):
        x = x + 0.005 * v
        v = v + 0.01 * pair_forces(x, coupling, 0)
        x = x + 0.005 * v
    return np.concatenate([x, v], -1)


def _draw_particles(seeds: Sequence[int], charged: bool) -> tuple[np.ndarray, np.ndarray]:
    """The first states [episode, particle, feature], and the relations."""
    states, relations = [], []
    for random in map(np.random.default_rng, seeds):
        if charged:
            charges = random.choice([-1.0, 1.0], _PARTICLES)
            upper = np.triu(np.outer(charges, charges), 1)
        else:
            upper = np.triu(random.random((_PARTICLES, _PARTICLES)) < 0.5, 1).astype(float)
        x = random.normal(size=(_PARTICLES, 2)) * (1.0 if charged else 0.5)
        v = random.normal(size=(_PARTICLES, 2))
        states.append(np.hstack([x, 0.5 * v / np.linalg.norm(v, axis=1, keepdims=True)]))
        relations.append(upper + upper.T)
    return np.array(states), np.array(relations)


def _record_particles(
    advance: Callable[[np.ndarray, np.ndarray], np.ndarray],
    states: np.ndarray,
    coupling: np.ndarray,
    seeds: Sequence[int],
    steps: int,
    intervention: str,
) -> Trajectories:
    is_kept = np.arange(_PARTICLES) >= (intervention == REMOVE)
    coupling, samples = coupling * np.outer(is_kept, is_kept), []
    for step in range(steps):
        states = advance(states, coupling) if step else states.copy()
        if intervention == KICK and step == KICK_STEP:
            states[:, 0, _VX] = 0
        samples.append(np.where(is_kept[:, None], states, np.nan))
    return Trajectories(np.stack(samples, 1).round(6), POINT, np.array(_NAMES), episodes=seeds)


def nri_particles(
    seeds: Sequence[int], intervention: str = "", *, charged: bool
) -> tuple[Trajectories, np.ndarray]:
    """The springs or the charges of Kipf et al. (2018), recorded from their first sample on."""
    states, relations = _draw_particles(seeds, charged)
    coupling = relations * (1.0 if charged else -0.1)
    advance = partial(advance_in_box, power=3 * charged)
    first = advance(states, coupling)
    return _record_particles(advance, first, coupling, seeds, 49, intervention), relations


def hidden_springs(seeds: Sequence[int], intervention: str = "") -> tuple[Trajectories, np.ndarray]:
    """Springs like NRI's, with no walls."""
    states, links = _draw_particles(seeds, charged=False)
    return _record_particles(advance_freely, states, -0.1 * links, seeds, 40, intervention), links


class Body(NamedTuple):
    """A rigid body as it starts. `outline` is a disc's radius, or corners about the centroid."""

    name: str
    kind: str
    outline: float | Sequence[Point]
    position: Point
    velocity: Point = 0.0, 0.0
    angle: float = 0.0
    spin: float = 0.0
    mass: float = 1.0


class Scene(NamedTuple):
    """Fixed segments, and bodies drawn for each episode. A material is (friction, elasticity)."""

    segments: Sequence[tuple[Point, Point]]
    draw: Callable[[np.random.Generator], list[Body]]
    subject: str
    gravity: float = 9.8
    segment_material: Point = 0.5, 0.7
    body_material: Point = 0.4, 0.5


def _box(width: float, height: float) -> list[Point]:
    return [(i * width / 2, j * height / 2) for i, j in ((1, -1), (1, 1), (-1, 1), (-1, -1))]


def _on_ramp(random: np.random.Generator) -> list[Body]:
    upper, lower, flat = random.uniform((0.6, 2.2, 4.8), (1.4, 3, 6))
    speeds, square = random.uniform(0, 1.5, 2), _box(0.6, 0.6)
    return [
        Body("ball", "ball", 0.3, (upper, 2.3 - 0.575 * upper + 0.5), (speeds[0], 0)),
        Body("box_a", "box", square, (lower, 2.3 - 0.575 * lower + 0.45), (speeds[1], 0), -0.522),
        Body("box_b", "box", square, (flat, 0.32)),
    ]


def _over_funnel(random: np.random.Generator) -> list[Body]:
    outlines: dict[str, float | list[Point]] = {"disc": 0.3, "box": _box(0.5, 0.5)}
    names, columns = ("disc_a", "disc_b", "box_a", "box_b"), random.permutation(4)
    bodies = []
    for name, column in zip(names, columns, strict=True):
        x, y, vx, angle = random.uniform((-0.2, 4.0, -1, -np.pi), (0.2, 5.0, 1, np.pi))
        kind = name.split("_")[0]
        bodies.append(Body(name, kind, outlines[kind], (x + 1.2 * column - 1.8, y), (vx, 0), angle))
    return bodies


def _on_table(random: np.random.Generator) -> list[Body]:
    shapes: dict[str, tuple[float | list[Point], float]] = {
        "large_disc": (0.5, 2.0),
        "small_disc": (0.25, 0.5),
        "plank": (_box(1.1, 0.35), 1.0),
        "triangle": ([(0.6, 0), (-0.3, 0.4), (-0.3, -0.4)], 1.0),
    }
    places, bodies = random.permutation([(x, y) for x in (-1.6, 0, 1.6) for y in (-0.9, 0.9)]), []
    for (name, (outline, mass)), place in zip(shapes.items(), places, strict=False):
        x, y = place + random.uniform(-0.15, 0.15, 2)
        vx, vy = random.normal(size=2) * 1.2 - 0.8 * place
        angle, spin = random.uniform((-np.pi, -2), (np.pi, 2))
        bodies.append(Body(name, name, outline, (x, y), (vx, vy), angle, spin, mass))
    return bodies


_RIM = _box(5.2, 3.6)
SCENES = {
    "ramp": Scene(
        [((0, 2.3), (4, 0)), ((0, 0), (8, 0)), ((8, 0), (8, 6)), ((0, 0), (0, 6))],
        _on_ramp,
        "box_a",
    ),
    "funnel": Scene(
        [((-2.8, 3.5), (-0.7, 1.8)), ((2.8, 3.2), (0.7, 1.6)), ((-20, 0), (20, 0))],
        _over_funnel,
        "disc_a",
    ),
    "table": Scene(
        list(zip(_RIM, _RIM[1:] + _RIM[:1], strict=True)),
        _on_table,
        "large_disc",
        gravity=0.0,
        segment_material=(0.3, 0.9),
        body_material=(0.4, 0.9),
    ),
}


def _record_bodies(scene: Scene, starts: Sequence[Body], intervention: str) -> np.ndarray:
    """[step, body, feature]: 40 samples, with 12 steps of 0.005 between two."""
    import pymunk  # of the extra `peers`

    space, bodies = pymunk.Space(), {}
    space.gravity, space.collision_slop = (0, -scene.gravity), 0.005
    for ends in scene.segments:
        segment = pymunk.Segment(space.static_body, *ends, 0.02)
        segment.friction, segment.elasticity = scene.segment_material
        space.add(segment)
    for slot, start in enumerate(starts):
        if intervention == REMOVE and start.name == scene.subject:
            continue
        body = bodies[slot] = pymunk.Body()
        body.position, body.angle = start.position, start.angle
        shape = (
            pymunk.Circle(body, start.outline)
            if isinstance(start.outline, float)
            else pymunk.Poly(body, start.outline)
        )
        shape.mass, (shape.friction, shape.elasticity) = start.mass, scene.body_material
        space.add(body, shape)
        body.velocity, body.angular_velocity = start.velocity, start.spin
    states = np.full((40, len(starts), len(RIGID)), np.nan)
    for step, sample in enumerate(states):
        for slot, body in bodies.items():
            if intervention == KICK and step == KICK_STEP and starts[slot].name == scene.subject:
                body.velocity = 0, body.velocity.y
            sample[slot] = *body.position, *body.velocity, body.angle, body.angular_velocity
        for _ in range(12):
            space.step(0.005)
    return states


def rigid_bodies(
    seeds: Sequence[int], intervention: str = "", *, scene: Scene
) -> tuple[Trajectories, None]:
    starts = [scene.draw(np.random.default_rng(seed)) for seed in seeds]
    states = np.array([_record_bodies(scene, own, intervention) for own in starts]).round(6)
    names, kinds = np.array([(body.name, body.kind) for body in starts[0]]).T
    return Trajectories(states, RIGID, names, kinds, episodes=seeds), None


def _generated(name: str, simulate: Simulator, subject: str, train: int, test: int) -> World:
    def split(seeds: range) -> Split:
        twins = {each: simulate(seeds, each)[0] for each in (REMOVE, KICK)}
        return Split(*simulate(seeds, ""), twins)

    data = simulate(range(100, 100 + train), "")[0]
    return World(name, data, split(range(1000, 1100)), split(range(test)), subject)


def _recorded(folder: Path) -> tuple[Trajectories, Trajectories, Trajectories]:
    """The last tenth of the training episodes is for validation."""
    train, test = (hcrl.load_trajectories(folder / f"{part}.csv.gz") for part in ("train", "test"))
    train, cut = replace(train, table=None, rows=None), len(train) - len(train) // 10
    return train.take(slice(cut)), train.take(slice(cut, None)), test


def cube(folder: Path) -> World:
    """The tosses of ContactNets (Pfrommer, Halm and Posa, 2020), in half-widths of the cube."""
    train, *held_out = _recorded(folder / "cube_tosses")
    validation, test = (Split(data, None, {}) for data in held_out)
    return World("cube", train, validation, test, given=3, horizon=77, unit=2.0)


def pendulum(folder: Path) -> World:
    """IBM's Double Pendulum Chaotic data set, in the units of its images."""

    def split(data: Trajectories) -> Split:
        is_elbow = data.entities == "elbow"
        return Split(data, (is_elbow[:, :, None] ^ is_elbow[:, None]).astype(float), {})

    train, validation, test = _recorded(folder / "double_pendulum")
    return World("pendulum", train, split(validation), split(test), unscored=("pivot",))


RECORDED = {"cube": cube, "pendulum": pendulum}
GENERATED: dict[str, tuple[Simulator, str, int, int]] = {
    "springs": (partial(nri_particles, charged=False), "p0", 500, 100),
    "charged": (partial(nri_particles, charged=True), "p0", 500, 100),
    "hidden_springs": (hidden_springs, "p0", 300, 30),
    **{n: (partial(rigid_bodies, scene=s), s.subject, 300, 30) for n, s in SCENES.items()},
}
WORLDS = *RECORDED, *GENERATED


def load(name: str, folder: Path | None = None) -> World:
    """A world by its name. `folder` holds `cube_tosses` and `double_pendulum`."""
    if name in GENERATED:
        return _generated(name, *GENERATED[name])
    if folder is None:
        raise ValueError(f"{name} is a recording. Name the folder that holds it with --data.")
    return RECORDED[name](folder)


def columns(data: Trajectories, names: Sequence[str]) -> np.ndarray:
    """[episode, step, entity, feature], with those of `names` that the data has."""
    return data.states[..., [data.features.index(n) for n in names if n in data.features]]


def positions(data: Trajectories) -> np.ndarray:
    return columns(data, ("x", "y", "z"))


def scored(world: World, data: Trajectories) -> np.ndarray:
    """[episode, step, entity]: the states that a prediction is scored on."""
    ahead = np.arange(data.states.shape[1]) - world.given
    is_ahead = (ahead >= 0) & (ahead < world.horizon)
    return data.present & is_ahead[:, None] & ~np.isin(data.entities, world.unscored)[:, None]


def rollout_errors(world: World, found: Trajectories, true: Trajectories) -> dict[str, float]:
    """The mean distance from the truth; with quaternions, also the mean angle in degrees."""
    counts = scored(world, true)
    gaps = positions(found)[counts] - positions(true)[counts]
    errors = {"error": np.linalg.norm(gaps, axis=-1).mean() / world.unit}
    if QUATERNION[0] in true.features:
        ours, theirs = (columns(data, QUATERNION)[counts] for data in (found, true))
        lengths = np.linalg.norm(ours, axis=-1) * np.linalg.norm(theirs, axis=-1)
        cosines = np.abs((ours * theirs).sum(-1)) / lengths
        errors["degrees"] = np.degrees(2 * np.arccos(cosines.clip(max=1))).mean()
    return errors


def effect_error(found: Trajectories, record: Trajectories, twin: Trajectories) -> float:
    """The root mean square distance from the twin, as a share of the record's."""
    true = positions(twin)[twin.present]
    gaps, changes = (positions(data)[twin.present] - true for data in (found, record))
    return float(np.linalg.norm(gaps) / np.linalg.norm(changes))


def relation_accuracy(found: np.ndarray, true: np.ndarray) -> float:
    """The share of ordered pairs of different entities whose relation is right."""
    return float((found == true)[:, ~np.eye(true.shape[1], dtype=bool)].mean())


def coverage(low: Trajectories, high: Trajectories, true: Trajectories, where: np.ndarray) -> float:
    """The share of the true position values at `where` that lie between the bounds."""
    values = positions(true)
    return float(((positions(low) <= values) & (values <= positions(high)))[where].mean())


def changed(record: Trajectories, twin: Trajectories) -> np.ndarray:
    """[episode, step, entity, axis]: the position values that an intervention changes."""
    return np.abs(positions(twin) - positions(record)) > 1e-3


def write(world: World, folder: Path) -> str:
    """Write a generated world's tables and relations, and return lines that name its twins."""
    twins = {f"cf_{name}": twin for name, twin in world.test.twins.items()}
    tables = {"train": world.train, "validation": world.validation.data, "test": world.test.data}
    for part, data in (tables | twins).items():
        table = to_table(data).astype({"step": int})
        table.to_csv(folder / f"{world.name}_{part}.csv", index=False)
    if world.test.relations is not None:
        np.save(folder / f"{world.name}_relations.npy", world.test.relations)
    return "".join(f'{world.name}_cf_{n}.csv: --do "{world.do(n)}"\n' for n in world.test.twins)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=writer.local_path, required=True, help="a folder")
    folder = parser.parse_args().out
    folder.mkdir(parents=True, exist_ok=True)
    about = (
        "Twins and relations are those of the test episodes. NAME_relations.npy is "
        "[episode, i, j]:\n1 or 0 for a spring; for charges, +1 repels and -1 attracts.\n\n"
    )
    (folder / "README").write_text(about + "".join(write(load(n), folder) for n in GENERATED))


if __name__ == "__main__":
    main()
