"""Rigid bodies on a table, simulated by MuJoCo. Contact forces give the true graph."""

from importlib.util import find_spec
from itertools import combinations
from typing import Any

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.trajectories.edits import Edits
from hcrl.data.worlds.entities.simulator import Scenes

FEATURES = ("x", "y", "z", "vx", "vy", "vz", "tilt", "tilt_rate", "size")
HIDDEN = ("mass", "friction", "heading")
TICK, TICKS, FRAMES = 0.002, 15, 3
PUCK_HEIGHT, PUSHER_DAMPING = 0.05, 8.0
# A source acts on a target if it changes its speed by this much in a step, in m/s.
LEAST_EFFECT = 0.02
_TILT, _SIZE, _MASS, _FRICTION, _HEADING = 6, 8, 9, 10, 11
_SHAPES = {
    "puck": lambda size: f'type="cylinder" size="{size} {PUCK_HEIGHT / 2}"',
    "pusher": lambda size: f'type="capsule" size="{size} {PUCK_HEIGHT / 2}"',
    "box": lambda size: f'type="box" size="{size} {size} {size}"',
    "domino": lambda size: f'type="box" size="{size / 5} {size / 2} {size}"',
}


def simulate(scenes: Scenes, edits: Edits) -> tuple[np.ndarray, np.ndarray]:
    edited = edits.edited
    if edits.cut.any() or edited[..., _TILT:_SIZE].any() or edited[:, 1:, :, _SIZE:].any():
        raise InputError(
            "MuJoCo twins can remove a body, set its position or velocity at any step, and set its "
            "size, mass or friction from the start. They can do nothing else."
        )
    count, steps, size, _ = edits.scale.shape
    states = np.full(edits.scale.shape, np.nan)
    graphs = np.zeros((count, steps - 1, size, size), bool)
    for episode in range(count):
        kept = np.flatnonzero(~np.isnan(scenes.values[episode, :, 0]) & ~edits.removed[episode])
        scale, shift = edits.scale[episode][:, kept], edits.shift[episode][:, kept]
        first = scale[0] * scenes.values[episode, kept] + shift[0]
        table = _Table(first, scenes.kinds[episode, kept])
        for step in range(steps):
            if step and edited[episode, step].any():
                table.place(scale[step] * table.state() + shift[step])
            states[episode, step, kept] = table.state()
            if step < steps - 1:
                acted = table.advance(scenes.actions[episode, step, kept])
                graphs[episode, step, kept[:, None], kept] = acted
    return states, graphs


def record(scenes: Scenes, steps: int) -> np.ndarray:
    """The poses [episode, frame, entity, 12], at `FRAMES` frames a step: a place and a matrix."""
    count, size = scenes.kinds.shape
    poses = np.full((count, (steps - 1) * FRAMES + 1, size, 12), np.nan)
    for episode in range(count):
        kept = np.flatnonzero(~np.isnan(scenes.values[episode, :, 0]))
        table = _Table(scenes.values[episode, kept], scenes.kinds[episode, kept])
        frames = [table.poses()]
        for step in range(steps - 1):
            table.advance(scenes.actions[episode, step, kept], frames)
        poses[episode, :, kept] = np.stack(frames, 1)
    return poses


class _Table:
    """One episode. A pusher slides on two damped joints; other bodies are free."""

    def __init__(self, values: np.ndarray, kinds: np.ndarray) -> None:
        if not find_spec("mujoco"):
            raise InputError("This world needs MuJoCo: pip install 'hcrl[physics]'.")
        import mujoco

        self.values, self.is_free, self.engine = values, kinds != "pusher", mujoco
        self.pairs = np.array(list(combinations(range(len(kinds)), 2)), int).reshape(-1, 2)
        self.model: Any = mujoco.MjModel.from_xml_string(_description(values, kinds, self.pairs))
        self.data: Any = mujoco.MjData(self.model)
        joints = self.model.body_jntadr[1:]
        self.starts = list(
            zip(self.model.jnt_qposadr[joints], self.model.jnt_dofadr[joints], strict=True)
        )
        self.place(values)

    def place(self, state: np.ndarray) -> None:
        for (position, speed), row, is_free in zip(self.starts, state, self.is_free, strict=True):
            axes = 3 if is_free else 2
            self.data.qpos[position : position + axes] = row[:axes]
            self.data.qvel[speed : speed + axes] = row[3 : 3 + axes]

    def state(self) -> np.ndarray:
        state, qpos, qvel = self.values.copy(), self.data.qpos, self.data.qvel
        for (position, speed), row, is_free in zip(self.starts, state, self.is_free, strict=True):
            axes = 3 if is_free else 2
            row[:axes] = qpos[position : position + axes]
            row[3 : 3 + axes] = qvel[speed : speed + axes]
            if is_free:
                w, x, y, z = qpos[position + 3 : position + 7]
                # The vertical, in the body's own frame, as is its spin.
                up = 2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)
                lean = np.hypot(up[0], up[1])
                rate = (up[1] * qvel[speed + 3] - up[0] * qvel[speed + 4]) / max(lean, 1e-3)
                row[_TILT:_SIZE] = np.arctan2(lean, up[2]), rate
        return state

    def poses(self) -> np.ndarray:
        self.engine.mj_kinematics(self.model, self.data)
        return np.hstack([self.data.xpos[1:], self.data.xmat[1:]])

    def advance(self, forces: np.ndarray, frames: list[np.ndarray] | None = None) -> np.ndarray:
        """Take one step, and return who acted on whom. The table bears what presses down.

        `frames` gains the poses on the way.
        """
        self.data.xfrc_applied[1:, :2] = forces if forces.size else 0
        impulses = np.zeros(3 * len(self.pairs))
        for tick in range(1, TICKS + 1):
            self.engine.mj_step(self.model, self.data)
            impulses += self.data.sensordata
            if frames is not None and not tick % (TICKS // FRAMES):
                frames.append(self.poses())
        kicks = np.zeros((len(self.values), len(self.values), 3))
        kicks[tuple(self.pairs.T)] = TICK * impulses.reshape(-1, 3)
        kicks = (kicks - kicks.swapaxes(0, 1)) / self.values[:, _MASS, None]
        kicks[..., 2] = kicks[..., 2].clip(min=0)
        return np.linalg.norm(kicks, axis=-1) > LEAST_EFFECT


def _description(values: np.ndarray, kinds: np.ndarray, pairs: np.ndarray) -> str:
    bodies, contacts, sensors = [], [], []
    for i, (row, kind) in enumerate(zip(values, kinds, strict=True)):
        shape = f'<geom name="g{i}" {_SHAPES[kind](row[_SIZE])} mass="{row[_MASS]}"/>'
        if kind == "pusher":
            damping = f'type="slide" damping="{PUSHER_DAMPING * row[_MASS]}"'
            joints = f'<joint {damping} axis="1 0 0"/><joint {damping} axis="0 1 0"/>'
            bodies.append(f'<body pos="0 0 {row[2]}">{joints}{shape}</body>')
        else:
            bodies.append(f'<body euler="0 0 {row[_HEADING]}"><freejoint/>{shape}</body>')
            friction = f'friction="{row[_FRICTION]} {row[_FRICTION]} 0 0 0"'
            contacts.append(f'<pair geom1="table" geom2="g{i}" {friction} solref="0.01 1"/>')
    for i, j in pairs:
        # Boxes grip each other and do not bounce; all else is smooth and springy.
        grips = kinds[i] == kinds[j] == "box"
        law = 'friction="0.4 0.4 0 0 0" solref="0.005 1"' if grips else 'solref="0.01 0.2"'
        contacts.append(f'<pair geom1="g{i}" geom2="g{j}" condim="{3 if grips else 1}" {law}/>')
        sensors.append(f'<contact geom1="g{i}" geom2="g{j}" data="force" reduce="netforce"/>')
    return f"""
        <mujoco>
          <compiler angle="radian"/>
          <option timestep="{TICK}" cone="elliptic"/>
          <size memory="1M"/>
          <default><geom contype="0" conaffinity="0"/></default>
          <worldbody><geom name="table" type="plane" size="5 5 1"/>{"".join(bodies)}</worldbody>
          <contact>{"".join(contacts)}</contact>
          <sensor>{"".join(sensors)}</sensor>
        </mujoco>"""
