"""Free runs and counterfactuals in the data's own units."""

import numpy as np

from hcrl.core.errors import InputError
from hcrl.data.names import listed, positions
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.edits import Edits
from hcrl.data.trajectories.windows import held
from hcrl.dcnet.scenes.encoding import columns_of
from hcrl.mechanics.pretrained.estimate import World
from hcrl.mechanics.pretrained.simulation import Changes, Episode, Outcome

HIDDEN = "mass", "friction", "charge"


def shown(world: World, episode: Episode, place: np.ndarray, velocity: np.ndarray) -> dict:
    """The values of the features that the model gives, by name."""
    schema, size = world.schema, episode.own["size"]
    pixel = world.camera.pixels(place, size)
    point = pixel * schema.unit + complex(*schema.origin)
    rate = velocity * schema.unit / (schema.tick * np.exp(world.values["tick"]))
    found = dict(zip(schema.positions, (point.real, point.imag), strict=True))
    found |= dict(zip(schema.rates, (rate.real, rate.imag), strict=False))
    if schema.frame and schema.radius in schema.others:
        found[schema.radius] = schema.unit * np.exp(world.camera.log_width(pixel, size))
    return found


def _filled(values: np.ndarray) -> np.ndarray:
    """[step, ...] with each NaN replaced by the last value before it, or else the first after."""
    return held(held(values[None])[:, ::-1])[0, ::-1]


def free_states(
    world: World, episode: Episode, known: Trajectories, is_given: np.ndarray, changes: Changes
) -> np.ndarray:
    """[step, entity, feature] of one episode. What the model does not give stays as it last was."""
    outcome = episode.run(changes)
    states = _filled(np.where(is_given[..., None], known.states[0], np.nan))
    for name, values in shown(world, episode, outcome.place, outcome.velocity).items():
        column = columns_of([name], known.features)[0]
        states[..., column] = np.where(np.isnan(values), states[..., column], values)
    return states


def changes_of(
    world: World, episode: Episode, data: Trajectories, edits: Edits, names: list[str]
) -> tuple[Changes, np.ndarray]:
    """Of one episode, whose `edits` are of the properties `names`; and its statics under them."""
    schema, (length, size) = world.schema, episode.known.shape
    # Past the record's end there are no new edits, and the last cuts go on.
    later = np.minimum(np.arange(length), len(edits.scale) - 1)
    scale, shift, is_edited = edits.scale, edits.shift, np.asarray(edits.edited.any((0, 1)))
    moving = columns_of([*schema.positions, *schema.rates], names)
    roles = dict(zip(HIDDEN, positions([schema.mass or "mass", *HIDDEN[1:]], names), strict=True))
    roles |= {"radius": names.index(schema.radius)} if schema.radius else {}
    if others := [
        n for i, n in enumerate(names) if is_edited[i] and i not in {*moving, *roles.values()}
    ]:
        known = [names[i] for i in (*moving, *roles.values())]  # type: ignore[index]
        raise InputError(
            f"The run does not know what {listed(others)} does. Change {listed(known)}."
        )

    factors, statics = {}, np.ones((length, size, len(names)))
    for role, column in ((role, own) for role, own in roles.items() if is_edited[own]):
        name = names[column]  # type: ignore[index]
        is_hidden = name not in schema.features
        if is_hidden and shift[..., column].any():
            raise InputError(
                f"{name} is inferred, and known only relative to others. Multiply or divide it, "
                f"as in {name}*=2."
            )
        values = np.ones(size) if is_hidden else _filled(schema.column(data, name)[0])
        values, factor = np.broadcast_to(values, scale.shape[:2]), [np.ones(size)]
        for a, b, own in zip(scale[..., column], shift[..., column], values, strict=True):
            factor.append(a * factor[-1] + np.divide(b, own, np.zeros(size), where=b * own != 0))
        if (shift[..., column] != 0)[values == 0].any():
            raise InputError(
                f"{name} is 0 in the record, so the run cannot tell what another does."
            )
        factors[role] = np.nan_to_num(factor[1:], nan=1)[later]
        statics[..., column] = factors[role]
        if role != "charge" and (factors[role] < (0 if role == "friction" else 1e-30)).any():
            raise InputError(f"{name} must stay positive. Choose another value.")

    def edit(step: int, x: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if step >= len(scale) or not edits.edited[step][:, moving].any():
            return x, v
        now = np.array(list(shown(world, episode, x, v).values())[: len(moving)]).T
        new = scale[step][:, moving] * now + shift[step][:, moving]
        pixel = (new[:, :2] @ [1, 1j] - complex(*schema.origin)) / schema.unit
        x = np.where((new != now)[:, :2].any(1), world.camera.places(pixel, episode.own["size"]), x)
        if schema.rates:
            rate = new[:, 2:] @ [1, 1j] * schema.tick * np.exp(world.values["tick"]) / schema.unit
            v = np.where((new != now)[:, 2:].any(1), rate, v)
        return x, v

    alive, released, gone = _lifetimes(world, episode, data)
    barred = {"cut": edits.cut[later], "disabled": edits.disabled[later]}
    own = Changes(alive & ~edits.removed, released, factors, gone, edit, **barred)
    return own, statics


def _lifetimes(world: World, episode: Episode, data: Trajectories) -> tuple[np.ndarray, ...]:
    """`Changes.alive`, `released` and `gone`. Steps beyond those of `data` follow on its end.

    In a table, a body lasts as long as its rows. In a video, one that leaves the picture coasts
    on, and one that vanishes within it does so only if nothing has changed it.
    """
    known, frame = episode.known, world.schema.frame
    steps, lengths = np.arange(len(known))[:, None], getattr(data, "lengths", {})
    end = lengths.get(data.episodes[0], np.flatnonzero(data.present[0].any(1))[-1] + 1)
    end = min(end, data.states.shape[1])
    is_later = (
        np.maximum.accumulate(known) & ~known & (steps < end + len(known) - data.states.shape[1])
    )
    goes_on = known[end - 1].copy()
    if frame:
        place, velocity = (held(each[None])[0, -1] for each in (episode.place, episode.velocity))
        pixel = world.camera.pixels(place + 3 * velocity, episode.own["size"])
        room = np.divide(frame, 2 * world.schema.unit) - np.abs(pixel[:, None].view(float))
        goes_on |= room.min(1) < 1
    alive = known | is_later & (goes_on | bool(frame))
    return alive, (steps >= end - 1) & alive, is_later & ~goes_on


def counterfactual_states(
    world: World, episode: Episode, data: Trajectories, outcome: Outcome, factors: np.ndarray
) -> np.ndarray:
    """[step, entity, feature]. Near the record, a state keeps its error of measurement."""
    recorded = data.states[0]
    states = np.where(outcome.touched[..., None], _filled(recorded), recorded)
    was = shown(world, episode, episode.place, episode.velocity)
    kept = np.nan_to_num(np.exp(-(np.abs(outcome.place - episode.place) ** 2)))
    for name, values in shown(world, episode, outcome.place, outcome.velocity).items():
        column = columns_of([name], data.features)[0]
        values = values + kept * np.nan_to_num(recorded[..., column] - was[name])
        states[..., column] = np.where(outcome.touched, values, recorded[..., column])
    columns = positions(world.schema.features, data.features)
    for source, column in enumerate(columns):
        if column is not None:
            states[..., column] *= factors[..., source]
    is_listed = data.present[0]
    if frame := world.schema.frame:
        point = states[..., columns_of(("x", "y"), data.features)]
        is_listed = is_listed | ((point >= -0.5) & (point <= np.subtract(frame, 0.5))).all(-1)
    states[~is_listed] = np.nan
    return states
