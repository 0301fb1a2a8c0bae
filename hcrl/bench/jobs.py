"""Whole commands, each in a process of its own, with an empty and with a filled cache."""

import json
import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hcrl.core.errors import InputError

# Each job's usual size, and what that counts.
USUAL = {
    "fit": (12_000, "frames a level"),
    "graph": (5_000, "rows"),
    "dynamics": (1_000, "episodes"),
    "whatif": (100, "episodes"),
    "predict": (100, "episodes"),
    "track": (100, "frames"),
}
CHECKOUT = Path(__file__).parents[2]
_log = logging.getLogger("hcrl")
# A process's peak memory starts at its parent's, so a small one stands between them.
_TIMER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([seconds, used.ru_utime + used.ru_stime, peak]))
sys.exit(status and f"Exit status {status}.")
"""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


class Failed(Exception):
    """A job, or a command that prepares it, ended in an error."""


def time_jobs(
    names: Sequence[str] = tuple(USUAL),
    scales: Sequence[float] = (1, 10),
    *,
    run: Path | None = None,
    options: Mapping[str, Sequence[str]] | None = None,
) -> list[dict[str, Any]]:
    """A row for each job at each multiple of its usual size. One that fails says why.

    Args:
        run: on collisions, for `whatif` and `predict`. By default one seed is trained for them.
        options: further words for a job's command line, by its name.
    """
    if not all(0 < scale < np.inf for scale in scales):
        raise InputError(f"--scale is {list(scales)}. Give numbers above 0, such as 1 and 10.")
    rows = []
    with TemporaryDirectory(prefix="hcrl-bench-") as folder:
        inputs = Inputs(Path(folder), run)
        for name in names:
            usual, unit = USUAL[name]
            for size in (max(round(usual * scale), 1) for scale in scales):
                _log.info("Timing %s on %d %s.", name, size, unit)
                row = {"job": name, "size": size, "unit": unit}
                try:
                    words = [*inputs.command(name, size), *(options or {}).get(name, ())]
                    rows.append(row | _cold_and_warm(words, Path(folder) / "trial"))
                except Failed as error:
                    rows.append(row | {"failed": str(error)})
    return rows


def _cold_and_warm(words: Sequence[object], folder: Path) -> dict[str, float]:
    """The second call has the first one's cache, but none of its output to resume from."""
    figures = {}
    with scratch(folder):
        for state in ("cold", "warm"):
            with scratch(folder / state):
                used = time_command(words, folder / "cache", folder / state)
            figures[f"{state}_s"] = round(used.seconds, 1)
            figures[f"{state}_cpu_s"] = round(used.cpu_seconds, 1)
            figures[f"{state}_mb"] = round(used.peak_bytes / 1e6)
    return figures


@contextmanager
def scratch(folder: Path) -> Iterator[None]:
    folder.mkdir(mode=0o700)
    try:
        yield
    finally:
        shutil.rmtree(folder)


def time_command(words: Sequence[object], cache: Path, within: Path) -> Usage:
    """Run `hcrl WORDS` in the folder `within`, with the default cache moved to `cache`."""
    try:
        return time_python(["-m", "hcrl", *words], cache, within)
    except Failed as error:
        raise Failed(f"hcrl {words[0]}: {error}") from None


def time_python(
    words: Sequence[object], cache: Path, within: Path, checkout: Path = CHECKOUT
) -> Usage:
    """Likewise `python WORDS`. It imports the hcrl of `checkout`, whichever is installed."""
    environment = {k: v for k, v in os.environ.items() if not ("JAX_" in k and "_CACHE" in k)}
    paths = str(checkout), os.environ.get("PYTHONPATH")
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    environment["XDG_CACHE_HOME"] = str(cache)
    line = [sys.executable, "-c", _TIMER, sys.executable, *map(str, words)]
    done = subprocess.run(line, cwd=within, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise Failed(" ".join(done.stderr.splitlines()[-2:]))
    return Usage(*json.loads(done.stdout))


@dataclass
class Inputs:
    """The jobs' data, made once and not timed. Whatever needs a device runs in a command too."""

    folder: Path
    run: Path | None
    worlds: dict[tuple[str, ...], Path] = field(default_factory=dict)

    def command(self, name: str, size: int) -> list[object]:
        if name == "fit":
            world = self._world("voronoi", f"frames={size}")
            return ["fit", world / "level_1.npz", world / "level_2.npz", "--out", "run"]
        if name == "graph":
            return ["graph", write_log(self.folder / "log.csv", size)]
        if name == "track":
            return ["track", write_video(self.folder / "discs.mp4", size), "--out", "tracks.csv"]
        if name == "dynamics":
            return ["dynamics", self.episodes(size), "--out", "run"]
        question = ["--do", "ball_0.vx=1@2"] if name == "whatif" else ["--after", 10]
        return [name, self._trained(), self.episodes(size, seed=1), *question, "--out", "out.csv"]

    def episodes(self, count: int, seed: int = 0) -> Path:
        settings = f"episodes={count}", "test_episodes=1", f"seed={seed}"
        return self._world("collisions", *settings) / "train.csv"

    def _world(self, world: str, *settings: str) -> Path:
        if (key := (world, *settings)) not in self.worlds:
            out = self.folder / "-".join(key)
            self._prepare("generate", world, "--out", out, "--set", *settings)
            self.worlds[key] = out
        return self.worlds[key]

    def _trained(self) -> Path:
        if self.run is None:
            episodes, out = self.episodes(USUAL["dynamics"][0]), self.folder / "run"
            self._prepare("dynamics", episodes, "--out", out, "--seeds", 1)
            self.run = out
        return self.run.absolute()

    def _prepare(self, *words: object) -> None:
        time_command(words, self.folder / "cache", self.folder)


def write_log(path: Path, rows: int) -> Path:
    """Two actions drive a chain of eight sensors, each two rows behind the last."""
    rng = np.random.default_rng(0)
    actions = np.repeat(rng.uniform(-1, 1, (rows // 20 + 1, 2)), 20, axis=0)[:rows]
    sensors = 0.2 * rng.normal(size=(rows, 8))
    for t in range(2, rows):
        causes = np.r_[actions[t - 2], sensors[t - 2, 1:-1]]
        sensors[t] += 0.6 * sensors[t - 1] + 0.5 * np.tanh(causes)
    names = [*(f"sensor_{i}" for i in range(8)), "action_a", "action_b"]
    pd.DataFrame(np.c_[sensors, actions], columns=names).to_csv(path, index=False)
    return path


def write_video(path: Path, frames: int) -> Path:
    """Four discs on a plain floor, at 480 x 320. Each goes to and fro in a lane of its own."""
    if not find_spec("av"):
        raise Failed("It needs pip install 'hcrl[video]'.")
    import av

    rows, columns = np.mgrid[:320, :480]
    colours = (200, 40, 40), (40, 160, 60), (40, 70, 200), (220, 190, 40)
    with av.open(path, "w") as movie:
        stream = movie.add_stream("libx264", 25, {"preset": "veryfast"})
        stream.height, stream.width = rows.shape
        for step in range(frames):
            frame = np.full((*rows.shape, 3), 130, np.uint8)
            for lane, colour in enumerate(colours):
                x, y = 240 + 190 * np.sin(step / (25 + 6 * lane) + lane), 55 + 70 * lane
                frame[np.hypot(columns - x, rows - y) < 20] = colour
            movie.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        movie.mux(stream.encode())
    return path
