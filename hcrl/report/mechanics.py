"""The report on a run of general primitives: what it found, its forces, and its counterfactuals."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from hcrl.data.trajectories import Trajectories
from hcrl.mechanics.curves import force_curves
from hcrl.mechanics.pretrained import Adapted
from hcrl.mechanics.run import Mechanics
from hcrl.report import curves, dynamics
from hcrl.report.page import figure_uri, fill
from hcrl.runs.scores import Results


def sections(
    run: Mechanics | Adapted,
    results: Results,
    episodes: Trajectories | None = None,
    episode: object = None,
    do: Sequence[str] = (),
) -> dict[str, str]:
    """The HTML of each section, by its name. `hcrl.render_report` documents the options."""
    forces = _forces(run) if isinstance(run, Mechanics) else []
    summary = fill("dynamics/mechanics.html", run=run, forces=forces)
    return {"summary": summary} | dynamics.shared_sections(run, results, episodes, episode, do)


def _forces(run: Mechanics) -> list[tuple[str, str]]:
    """Captions and plots."""
    found = []
    for caption, (distance, lines) in ({} if run.has_diverged.all() else force_curves(run)).items():
        figure = Figure(figsize=(4.4, 2.6), layout="constrained")
        axes = figure.subplots()
        for index, line in enumerate(np.atleast_2d(lines)):
            axes.plot(distance, line, color=curves.seed_colour(index))
        axes.axhline(0, color="grey", lw=0.6)
        axes.set_xlabel("distance", fontsize=8)
        axes.set_ylabel("acceleration away, a step²", fontsize=8)
        curves.dress(axes)
        found.append((caption, figure_uri(figure)))
    return found
