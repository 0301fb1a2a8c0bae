"""Time hcrl in turns with what it is compared to: `python -m experiments.speed`.

Every call is a process of its own. The peers need the extras `peers` and `video`.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd

from experiments.speed.peers import GIVEN, PEERS
from hcrl.bench import jobs
from hcrl.training.devices import hardware

PARTS = "start", *PEERS, "whatif", "fit", "train", "level"
_RUN, _QUESTION = (
    jobs.CHECKOUT / "tests/runs/format_1_dynamics",
    ("--do", "ball_0.vx=1@2", "--json"),
)
_HCRL, _EARLIER = ("-m", "hcrl"), "earlier checkout"
Line = Sequence[object]


class Entry(NamedTuple):
    """A way to do a job: what follows `python` in each command, and how often it is timed."""

    method: str
    lines: Sequence[Line]
    turns: int = 1
    checkout: Path = jobs.CHECKOUT


def timed(job: str, entries: Sequence[Entry], folder: Path) -> pd.DataFrame:
    """Wall seconds of each entry's first call, and the median of its later ones.

    The entries share a compilation cache, which starts empty.
    """
    calls: list[list[jobs.Usage]] = [[] for _ in entries]
    with jobs.scratch(caches := folder / "caches"):
        for turn in range(max(entry.turns for entry in entries)):
            for entry, own in zip(entries, calls, strict=True):
                if turn < entry.turns:
                    own.append(_call(entry, caches, folder / "work"))
    rows = [
        {
            "job": job,
            "method": entry.method,
            "first_s": own[0].seconds,
            "repeated_s": median(each.seconds for each in own[1:]) if own[1:] else None,
            "mb": max(each.peak_bytes for each in own) // 10**6,
        }
        for entry, own in zip(entries, calls, strict=True)
    ]
    return pd.DataFrame(rows).astype({"repeated_s": float}).round(2)


def _call(entry: Entry, cache: Path, folder: Path) -> jobs.Usage:
    with jobs.scratch(folder):
        used = [jobs.time_python(line, cache, folder, entry.checkout) for line in entry.lines]
    seconds, cpu_seconds, peaks = zip(*used, strict=True)
    return jobs.Usage(sum(seconds), sum(cpu_seconds), max(peaks))


def _start(inputs: jobs.Inputs) -> Iterator[Entry]:
    table = pd.read_csv(inputs.episodes(1))
    table[table.step < 0.6 * table.step.max()].to_csv(
        short := inputs.folder / "short.csv", index=False
    )
    lines: dict[str, Line] = {
        "import numpy": ("-c", "import numpy"),
        "hcrl --help": (*_HCRL, "--help"),
        "import jax": ("-c", "import jax"),
        "whatif, one episode": (*_HCRL, "whatif", _RUN, inputs.episodes(1), *_QUESTION),
        "then a shorter one": (*_HCRL, "whatif", _RUN, short, *_QUESTION),
    }
    yield from (Entry(name, [line], 6) for name, line in lines.items())


def _beside_peers(job: str, inputs: jobs.Inputs) -> Iterator[Entry]:
    kind = "track" if job == "track" else "graph"
    words = inputs.command(kind, jobs.USUAL[kind][0])
    file, lines = words[1], [words]
    if job == "forecast":
        lines = [
            ["dynamics", file, "--out", "run", "--seeds", 1],
            ["predict", "run", file, "--after", GIVEN, "--out", "out.csv"],
        ]
    yield Entry("hcrl", [(*_HCRL, *line) for line in lines], 2)
    yield from (Entry(name, [("-m", "experiments.speed.peers", name, file)]) for name in PEERS[job])


def _beside_earlier(job: str, inputs: jobs.Inputs, args: argparse.Namespace) -> Iterator[Entry]:
    def line(checkout: Path) -> Line:
        if job == "train":
            return "-m", "experiments.train", checkout / "configs/voronoi.py"
        if job == "whatif":
            return *_HCRL, "whatif", _RUN, inputs.episodes(1000), *_QUESTION
        if args.levels:
            return *_HCRL, "fit", *args.levels, "--out", "run"
        return *_HCRL, *inputs.command("fit", jobs.USUAL["fit"][0])

    yield Entry("hcrl", [line(jobs.CHECKOUT)], 4 if job == "whatif" else 2)
    if args.earlier:
        yield Entry(_EARLIER, [line(args.earlier)], 1, args.earlier)


def _entries(job: str, inputs: jobs.Inputs, args: argparse.Namespace) -> Iterator[Entry]:
    if job == "start":
        return _start(inputs)
    return _beside_peers(job, inputs) if job in PEERS else _beside_earlier(job, inputs, args)


def _absolute(text: str) -> Path:
    return Path(text).expanduser().absolute()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="time just this part")
    parser.add_argument("--earlier", type=_absolute, help="a checkout of hcrl to time as well")
    parser.add_argument("--levels", type=_absolute, nargs="+", help="the files for `fit`")
    parser.add_argument("--citris", type=_absolute, help="a checkout of CITRIS; needs torch")
    args = parser.parse_args()
    if "level" in (args.only or ()) and not args.citris:
        parser.error("--only level needs --citris.")
    print(hardware(), flush=True)
    with TemporaryDirectory(prefix="hcrl-speed-") as folder:
        inputs = jobs.Inputs(Path(folder), None)
        for job in (job for job in args.only or PARTS if job != "level"):
            found = timed(job, list(_entries(job, inputs, args)), Path(folder))
            print(found.to_string(index=False, na_rep=""), flush=True)
    if args.citris and "level" in (args.only or PARTS):
        from experiments.hercules import reference_step

        reference_step.main(args.citris)


if __name__ == "__main__":
    main()
