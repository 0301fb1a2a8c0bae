"""Adapt the packaged prior to some episodes, and measure how well the result predicts them."""

from dataclasses import replace

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.footage import Footage
from hcrl.data.trajectories.splits import split
from hcrl.data.trajectories.windows import pieces
from hcrl.dcnet import forecasts
from hcrl.mechanics.layout import Layout
from hcrl.mechanics.pretrained import inference
from hcrl.mechanics.pretrained.estimate import Prior, packaged_prior
from hcrl.mechanics.pretrained.run import Adapted
from hcrl.mechanics.pretrained.tracks import find_schema, is_planar, tracks_of

# The steps of a stretch, and about the most states: to learn from, and to calibrate on.
_LEARNT, _KEPT = (256, 80_000), (64, 3_000)
_FEWEST_HELD_OUT = 10
# Small data has at most so many episodes and states. The model fits it if it has under this share
# of the error of the better trivial answer.
_SMALL, _FITS = (16, 16_000), 0.4


def adapt(
    data: Trajectories, seed: int = 0, space: tuple[str, ...] = (), prior: Prior | None = None
) -> Adapted:
    """Fit the pretrained model's camera, walls, forces and materials to a few episodes.

    Args:
        data: bodies that move in a plane, such as the tracks of one video.
        seed: of the random probes that measure uncertainty.
        space: the features that are positions; by default they are found.
        prior: in place of the packaged one.

    Returns:
        A run for `whatif`, `predict` and `graph`.

    Example:
        >>> tracks = read_videos("clip.mp4")
        >>> hcrl.whatif(adapt(tracks), tracks, "remove object_2").chains
    """
    if data.action_names:
        raise InputError(
            f"The pretrained model takes no actions, and {data.source} has some. Leave the "
            "setting model out."
        )
    is_few = len(data) < _FEWEST_HELD_OUT
    learnt, kept = (data, data) if is_few else split(data)
    longest = int(data.extents[:, 0].max())
    length = min(longest, _LEARNT[0])
    learnt = pieces(learnt, length, length, _LEARNT[1])
    schema = find_schema(learnt, space, data.frame if isinstance(data, Footage) else ())
    world = inference.learn(tracks_of(learnt, schema), schema, prior or packaged_prior(), seed)
    length = min(longest, _KEPT[0])
    examples = pieces(kept, length, max(length // 4, 1) if is_few else length, _KEPT[1])
    run = Adapted((seed,), world, examples, (*data.warnings, *[forecasts.IN_SAMPLE] * is_few))
    trial, after = forecasts.trial(examples)
    errors = {forecasts.MODEL: forecasts.rollout_error(run, trial, after, seed)}
    errors |= forecasts.trivial_errors(run, trial, after)
    return replace(run, errors=errors) if np.isfinite(errors[forecasts.MODEL]) else run


def adapt_if_small(data: Trajectories, layout: Layout, seed: int) -> Adapted | None:
    """A run, if there are too few episodes to train on, and they show discs that collide."""
    states = sum(int(part.present.sum()) for part in data.parts)
    if len(data) > _SMALL[0] or states > _SMALL[1] or not is_planar(data, layout):
        return None
    run = adapt(data, seed)
    trivial = min(run.errors.get(name, 0) for name in (forecasts.STEADY, forecasts.STILL))
    if not run.errors.get(forecasts.MODEL, np.inf) < _FITS * trivial:
        return None
    every = (run.events(run.examples.take([i]))[0] for i in range(len(run.examples)))
    return run if any(event.second for own in every for event in own) else None
