"""Taking a trained primitive out of a run, and the entities to call it on."""

from hcrl.core.errors import InputError
from hcrl.data.names import listed, positions
from hcrl.data.trajectories import Trajectories
from hcrl.dcnet.primitives.primitive import Primitive
from hcrl.dcnet.proposals import with_weights
from hcrl.dcnet.run import Dynamics
from hcrl.dcnet.scenes.encoding import Entity, pick


def context(run: Dynamics, episode: Trajectories, step: int, source: str, target: str) -> Entity:
    """Two entities of an episode at one step, for a trained primitive to be called on.

    Args:
        run: gives the units.
        episode: of which the first is taken, if there are several.
        step: counted from 0.
        source, target: the entities' names.

    Returns:
        The source and the target, along the first axis of each array.

    Example:
        >>> pair = dcnet.context(run, episode, 12, "ball_1", "ball_2")
    """
    episode = run.read(episode).take([0])
    names, (scenes, _) = episode.entities[0].tolist(), run.scenes(episode)
    found = positions([source, target], names)
    if None in found or not 0 <= step < scenes.alive.shape[1]:
        raise InputError(
            f"The episode has no {source} or no {target} at step {step}. It has "
            f"{listed(filter(None, names))}, and {scenes.alive.shape[1]} steps."
        )
    return pick(scenes, (0, step, found))


def primitive(run: Dynamics, name: str, seed: int | None = None) -> Primitive:
    """One of a run's primitives, with its trained weights.

    Args:
        run: what `fit_dynamics` or `restore` returned.
        name: one of `run.primitives`.
        seed: by default the best one.

    Returns:
        A primitive to call or to compose. Its own parameters are in `params`, and those of a
        composition in its `parts`. Its activation is its chance to fire if no other does.

    Example:
        >>> dcnet.primitive(run, "collision")(pair, {"effect": np.zeros(4)}).activation
    """
    params, [row] = run.params_of(run.usable(seed)), positions([name], run.primitives)
    if row is None:
        raise InputError(
            f"There is no primitive {name!r}. Choose from: {listed(run.primitives, 40)}."
        )
    return with_weights(run.model, params, row, widening=params["calibration"][row])
