import math
from types import SimpleNamespace
from zlib import crc32

import numpy as np
import pytest

import hcrl
from hcrl import cli
from hcrl.data.trajectories.edits import Edits
from hcrl.data.trajectories.questions import answer, scenarios
from hcrl.data.worlds.entities import workshop
from hcrl.data.worlds.entities.simulator import Scenes, Thing
from hcrl.data.worlds.entities.workshop import FEATURES

SPLITS = "test", "chains", "objects", "combinations"
BODIES = "agent", "ball"
ON, COUNT, GOAL = (FEATURES.index(name) for name in ("on", "count", "goal"))


@pytest.fixture(scope="module")
def world():
    return hcrl.generate("workshop", episodes=40, test_episodes=30)


def rows(data, episode, step):
    return [
        SimpleNamespace(kind=kind, **dict(zip(FEATURES, values.tolist(), strict=True)))
        for kind, values in zip(data.kinds[episode], data.states[episode, step], strict=True)
        if kind
    ]


def simulated(values, kinds, steps):
    count, size, width = values.shape
    ones, cut = np.ones((count, steps, size, width)), np.zeros((count, steps, size, size), bool)
    edits = Edits(ones, 0 * ones, cut[:, 0, 0], cut, cut[..., 0, :0])
    return workshop.simulate(Scenes(values, kinds, ones[..., :0]), edits)


def gap(first, second):
    return math.dist((first.x, first.y), (second.x, second.y)) - first.radius - second.radius


def plain_motion(own, others):
    """A body's next velocity as a complex number, and the entities that it bounces off."""
    velocity, struck = complex(own.vx, own.vy), []
    if own.kind == "agent":
        coasting = velocity / 2
    else:
        coasting = velocity * (1 - 0.03 / abs(velocity)) if abs(velocity) > 0.03 else 0j
    total = coasting
    for other in others:
        offset = complex(other.x - own.x, other.y - own.y)
        towards, apart = offset / abs(offset), gap(own, other)
        if other.kind in BODIES:
            closing = ((velocity - complex(other.vx, other.vy)) / towards).real
            bounce = 0.75 * max(closing, 0) - min(apart, 0) / 2
            if closing > apart and bounce > 0.01:
                total -= bounce * towards
                struck.append(other)
        if own.kind == "agent" and not own.on and 0 < own.goal == other.label and apart > 0:
            total += 0.3 * towards
        if other.kind == "door" and not other.on:
            reach, free = own.radius + other.radius, own.x + coasting.real
            held = min(free, other.x - reach) if own.x < other.x else max(free, other.x + reach)
            total += held - free if abs(held - free) > 0.01 else 0
    return total, struck


def takes(agent, container):
    is_pair = (agent.kind, container.kind) == ("agent", "container")
    wants = is_pair and not agent.on and agent.goal == container.label
    return wants and container.count > 0 and gap(agent, container) <= 0


def plain_step(own, others):
    """The laws as docs/worlds.md gives them, for one entity."""
    lit = {other.label for other in others if other.on and other.label}
    on, count, goal = own.on, own.count, own.goal
    velocity, struck = plain_motion(own, others) if own.kind in BODIES else (0j, [])
    match own.kind:
        case "agent":
            rules = [other for other in others if other.on and other.subject == own.label]
            count += any(takes(own, other) for other in others)
            if not on and any(other.kind == "ball" and other.label == goal for other in struck):
                goal = 0
            goal = max((rule.goal for rule in rules if rule.kind == "errand"), default=goal)
            on = on or any(rule.kind == "stop" for rule in rules)
        case "switch":
            on = on or any(other.kind in BODIES and gap(own, other) <= 0 for other in others)
        case "container":
            on, count = count == 0, count - any(takes(other, own) for other in others)
        case "delay":
            on, count = count == own.duration, min(count + (own.signal in lit), own.duration)
        case "sequence":
            on = on or (count == 1 and own.signal in lit)
            count = count or (own.after in lit) + 2 * (own.signal in lit)
        case "errand":
            on, count = own.signal in lit and not on and not count, count + on
        case "door" | "stop":
            on = on or own.signal in lit
    motion = own.x + velocity.real, own.y + velocity.imag, velocity.real, velocity.imag
    return *motion, on, count, goal


@pytest.mark.parametrize("split", SPLITS)
def test_each_step_follows_from_the_table_by_the_plain_laws(world, split):
    data = world.twins((), range(6), split)
    for episode, step in np.ndindex(len(data), 39):
        now = rows(data, episode, step)
        wanted = [plain_step(own, [x for x in now if x is not own]) for own in now]
        found = data.states[episode, step + 1, : len(now)]
        np.testing.assert_allclose(found[:, : GOAL + 1], wanted, atol=1e-4)
        assert (found[:, GOAL + 1 :] == data.states[episode, 0, : len(now), GOAL + 1 :]).all()


def test_perturbing_a_source_changes_its_targets_and_nothing_else(world):
    data = world.train.take(range(12))
    size = data.states.shape[2]
    values, kinds = data.states[:, :-1].reshape(-1, size, len(FEATURES)), data.kinds.repeat(39, 0)
    graphs, usual = data.graphs.reshape(-1, size, size), simulated(values, kinds, 2)[0][:, 1]
    # Where two bodies press a switch at once, neither is needed.
    is_shared = (kinds == "switch") & (graphs.sum(1) > 1)
    for source in range(size):
        far = values.copy()
        far[:, source, [FEATURES.index(name) for name in ("x", "label", "subject")]] += 100
        changed = np.abs(simulated(far, kinds, 2)[0][:, 1] - usual).max(-1) > 0
        changed[:, source] = False
        np.testing.assert_array_equal(changed, graphs[:, source] & ~is_shared)


def test_the_graphs_join_the_layers(world):
    data = world.train
    episode, source, target = np.nonzero(data.summary_graphs)
    assert set(zip(data.kinds[episode, source], data.kinds[episode, target], strict=True)) >= {
        *(("agent", "ball"), ("ball", "switch"), ("agent", "switch"), ("agent", "container")),
        *(("switch", "delay"), ("switch", "sequence"), ("container", "sequence")),
        *(("delay", "errand"), ("sequence", "errand"), ("delay", "stop"), ("delay", "door")),
        *(("errand", "agent"), ("stop", "agent"), ("door", "agent")),
    }


def test_a_cut_edge_passes_nothing_on(world):
    data = world.split().data
    assert data.summary_graphs[data.entities == "errand_0"].any()
    twins = world.twins("cut agent_1->container_0; cut errand_0->agent_0; cut errand_0->agent_1")
    near = twins.entities == "container_0"
    assert (np.ptp(twins.states[..., COUNT], axis=1)[near] == 0).all()
    assert not twins.summary_graphs[twins.entities == "errand_0"].any()


@pytest.mark.parametrize(("first", "second", "fires"), [(1, 3, 1), (3, 1, 0), (2, 2, 0)])
def test_a_sequence_fires_only_in_its_order(first, second, fires):
    things = [
        Thing("", "switch", {"label": 1, "on": 1}),
        Thing("", "delay", {"label": 2, "signal": 1, "duration": first}),
        Thing("", "delay", {"label": 3, "signal": 1, "duration": second}),
        Thing("", "sequence", {"label": 4, "after": 2, "signal": 3}),
    ]
    values = np.array([[[x.values.get(name, 0.0) for name in FEATURES] for x in things]])
    states, _ = simulated(values, np.array([[x.kind for x in things]]), 8)
    assert states[0, -1, 3, ON] == fires


@pytest.mark.parametrize("split", SPLITS)
def test_no_body_passes_a_shut_door_and_no_part_is_lost(world, split):
    data = world.twins((), split=split)
    for episode, door in zip(*np.nonzero(data.kinds == "door"), strict=True):
        states = data.states[episode, data.states[episode, :, door, ON] == 0]
        sides = states[:, np.isin(data.kinds[episode], BODIES), 0] > states[0, door, 0]
        assert (sides == sides[0]).all()
    holds = np.isin(data.kinds, ["agent", "container"])[:, None]
    assert not np.ptp(np.where(holds, data.states[..., COUNT], 0).sum(-1), axis=1).any()


def test_an_empty_intervention_gives_the_record_whatever_is_simulated_beside_it(world):
    data, twins = world.split().data, world.replay("test", [7, 2], ["remove ball_0", ()])
    np.testing.assert_array_equal(twins.states[1], data.states[2])
    np.testing.assert_array_equal(twins.graphs[1], data.graphs[2])


def test_most_changed_answers_need_the_rules(world):
    """They change back when the agents' goals and stops are held as they were recorded."""
    data, questions = world.split()
    changed = questions[questions.factual != questions.answer]
    index, pairs = scenarios(changed)
    plans = []
    for episode, do in zip(pairs.episode.astype(int), pairs.do, strict=True):
        held = [
            f"{data.entities[episode, agent]}.{FEATURES[column]}={value}@{step}:"
            for agent in np.flatnonzero(data.kinds[episode] == "agent")
            for column in (ON, GOAL)
            for step, value in enumerate(data.states[episode, :, agent, column])
            if not step or value != data.states[episode, step - 1, agent, column]
        ]
        plans.append([do, *held])
    twins = world.replay("test", list(pairs.episode), plans)
    assert (answer(changed, twins, index) == changed.factual).mean() > 0.6


def test_the_splits_hold_what_training_lacks(world):
    def counts(data, kind):
        return (data.kinds == kind).sum(1)

    def stop_triggers(data):
        scenes = [rows(data, episode, 0) for episode in range(len(data))]
        pairs = [(x, y) for scene in scenes for x in scene for y in scene if y.kind == "stop"]
        return {x.kind for x, stop in pairs if x.label == stop.signal}

    train, combined = world.train, world.twins((), split="combinations")
    assert (counts(train, "sequence") + counts(train, "stop") == 1).all()
    assert (stop_triggers(train), stop_triggers(combined)) == ({"delay"}, {"sequence"})
    assert set(counts(train, "errand")) == {1, 2}
    assert set(counts(world.twins((), split="chains"), "errand")) == {3}


def test_the_world_is_frozen(world):
    found = [crc32(np.nan_to_num(world.train.states[..., ON:]).astype("<f4").tobytes())]
    for split in SPLITS:
        data = world.twins((), range(4), split)
        found.append(round(float(np.nansum(data.states[..., :2])), 1))
    found.append(crc32(world.split().questions.to_csv(lineterminator="\n").encode()))
    assert found == [3749666593, 13718.6, 17366.3, 28920.0, 14537.5, 1310168081]


def test_filming_and_wording_are_refused(world, tmp_path, capsys):
    assert cli.main(["film", "workshop", "--out", str(tmp_path / "film")]) != 0
    assert "no videos or worded questions" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
    for ask in (world.worded, world.looks, lambda: next(world.videos())):
        with pytest.raises(hcrl.InputError, match="hcrl generate workshop"):
            ask()
