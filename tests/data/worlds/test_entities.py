import re

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import hcrl
from hcrl.data.trajectories.questions import answer, read_questions, scenarios
from hcrl.data.worlds.entities import ENTITY_WORLDS, casting, collisions, engine
from hcrl.data.worlds.entities.staging import COLOURS, STAGES
from hcrl.data.worlds.entities.video import rays
from hcrl.data.worlds.entities.wording import NOUNS


@pytest.fixture(scope="module", params=list(ENTITY_WORLDS))
def world(request):
    return hcrl.generate(request.param, episodes=4, test_episodes=30)


each_filmed_world = pytest.mark.parametrize("world", list(STAGES), indirect=True)


def test_twins_are_exact_and_only_descendants_of_a_removed_entity_change(world):
    data = world.split().data
    np.testing.assert_array_equal(world.twins((), [3]).states[0], data.states[3])
    changed = 0
    for episode in range(8):
        twin = world.twins(f"remove {data.entities[episode, 0]}", [episode])
        reached = np.arange(data.states.shape[2]) == 0
        for graph in (data.graphs[episode] | twin.graphs[0]).repeat(3, axis=0):
            reached |= graph[reached].any(0)
        moved = np.nan_to_num(np.abs(twin.states[0] - data.states[episode])[..., :3]).max((0, 2))
        assert not twin.present[0, :, 0].any()
        # MuJoCo's graphs leave out the faintest touches.
        assert (moved[~reached] < 5e-3).all()
        changed += (moved > 5e-3).any()
    assert changed


def test_questions_are_balanced_and_the_twins_answer_them(world):
    data, questions = world.split()
    cells = questions.groupby(["ask", "factual", "answer"]).size()
    assert len(questions) >= 12
    assert (cells.groupby("ask").agg(["nunique", "count"]) == [1, 4]).all(axis=None)
    index, pairs = scenarios(questions)
    twins = world.replay("test", list(pairs.episode), list(pairs.do))
    assert (answer(questions, twins, index) == questions.answer).all()
    assert (answer(questions, data, data.find(list(questions.episode))) == questions.factual).all()


def test_the_split_of_objects_has_about_twice_as_many(world):
    usual, more = (
        world.twins((), range(10), name).present[:, 0].sum() for name in ("test", "objects")
    )
    assert 1.6 < more / usual < 2.4


def test_discs_collide_as_the_closed_form_says():
    state = np.array([[[-0.55, 0, 2, 0, 0.5, 0, 1, 0], [0.55, 0, 0, 0, 0.5, 0, 3, 0]]])
    acted = collisions._advance(state, ~np.eye(2, dtype=bool)[None])
    np.testing.assert_allclose(state[0, :, 2], [2 - 1.9 * 1.5, 1.9 * 0.5])
    assert acted[0].tolist() == [[False, True], [True, False]]


def test_a_box_falls_freely_and_is_then_held_up():
    data = hcrl.generate("stack", episodes=10).train
    climb = data.states[:, :, 1, data.features.index("vz")]
    np.testing.assert_allclose(climb[:, 1], -9.81 * engine.TICK * engine.TICKS, atol=1e-4)
    is_on_top = data.states[:, -1, 1, 2] > 0.08
    assert is_on_top.any()
    assert data.graphs[is_on_top, -1, :, 1].any(1).all()


def test_an_agent_walks_to_where_it_believes_its_food_to_be():
    world = hcrl.generate("si_blocks", test_episodes=10)
    alone = "remove agent_1; belief_0.x=6@0:19; belief_0.y=0@0:19; agent_0.stock=0@0:19"
    twins = world.twins(f"{alone}; goal_0.flag=0@0:19")
    assert (twins.states[:, -1, 2, :2] == [6, 0]).all(1).mean() >= 0.9


def test_written_files_read_back_as_they_were_made(tmp_path):
    world = hcrl.generate("si_blocks", tmp_path, episodes=3, test_episodes=12)
    data, questions = world.split("norms")
    read = hcrl.load_trajectories(tmp_path / "norms.csv", tmp_path / "norms_graphs.csv")
    for episode, names in enumerate(data.entities.tolist()):
        order = [read.entities[episode].tolist().index(name) for name in names if name]
        own = slice(len(order))
        np.testing.assert_array_equal(read.states[episode][:, order], data.states[episode, :, own])
        np.testing.assert_array_equal(
            read.actions[episode][:, order], data.actions[episode, :, own]
        )
        graphs = read.graphs[episode][:, order][:, :, order]
        np.testing.assert_array_equal(graphs, data.graphs[episode, :, own, own])
    assert read_questions(tmp_path / "norms_questions.csv").values.tolist() == (
        questions.values.tolist()
    )


def test_the_ray_caster_agrees_with_mujocos():
    turns = Rotation.random(3, random_state=0)
    halves = {"ball": (0.3, 0.3, 0.3), "box": (0.2, 0.3, 0.4), "cylinder": (0.25, 0.25, 0.4)}
    places = [(0, -0.4, 0.3), (0.2, 0.1, 0.3), (-1.1, -0.5, 0.5)]
    solids = [
        casting.Solid(i + 1, shape, (200, 0, 0), half, places[i], turns[i].as_matrix())
        for i, (shape, half) in enumerate(halves.items())
    ]
    sizes = 'type="sphere" size=".3"', 'type="box" size=".2 .3 .4"', 'type="cylinder" size=".25 .4"'
    geoms = "".join(
        '<geom {} pos="{} {} {}" quat="{} {} {} {}"/>'.format(size, *place, *quat)
        for size, place, quat in zip(sizes, places, turns.as_quat(scalar_first=True), strict=True)
    )
    floor = '<geom type="plane" size="9 9 1"/>'
    model = mujoco.MjModel.from_xml_string(
        f"<mujoco><worldbody>{floor}{geoms}</worldbody></mujoco>"
    )
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    camera, hit, wanted = casting.looking_at((0, 0, 0), 1), np.zeros(1, np.int32), []
    for way in rays(*camera, 128, 128).reshape(-1, 3):
        distance = mujoco.mj_ray(model, data, camera.pose[:3, 3].copy(), way, None, 1, -1, hit)
        wanted.append((distance, hit[0]))
    distances, hits = np.array(wanted).T
    _, depth, masks = casting.render(solids, camera, 1)
    assert set(hits) == {0, 1, 2, 3}
    agrees = masks.ravel() == hits
    assert agrees.mean() > 0.9998
    np.testing.assert_allclose(depth.ravel()[agrees], distances[agrees], atol=1e-3)


@each_filmed_world
def test_a_video_shows_each_body_in_its_colour_where_the_states_have_it(world):
    data, frames = world.split().data, STAGES[world.world].frames
    video = next(world.videos("test", [2]))
    assert video.rgb.shape == (frames * (data.states.shape[1] - 1) + 1, 128, 128, 3)
    assert video.labels is None
    assert video.names.tolist() == [name for name in data.entities[2] if name]
    points = video.pose[:3, 3] + video.depth[..., None] * rays(
        video.intrinsics, video.pose, 128, 128
    )
    reach = {"collisions": 0.55, "si_blocks": 0.7}.get(world.world, 0.07)
    for entity, look in enumerate(world.looks()[2]):
        frame, *pixel = np.nonzero(video.masks[::frames] == entity + 1)
        assert bool(len(frame)) == (look.shape not in ("goal", "belief", "norm"))
        if len(frame):
            offset = points[::frames][frame, *pixel, :2] - data.states[2, frame, entity, :2]
            assert np.linalg.norm(offset, axis=1).max() < reach + 0.002
            colours = np.array(list(COLOURS.values()))
            seen = np.median(video.rgb[::frames][frame, *pixel], 0)
            nearest = (colours @ seen / np.linalg.norm(colours, axis=1)).argmax()
            assert list(COLOURS)[nearest] == look.colour


@each_filmed_world
def test_worded_questions_name_the_entities_and_the_threshold_in_several_ways(world):
    questions, data = world.worded(), world.split().data
    assert questions.drop(columns="text").equals(world.split().questions)
    assert len({text.split()[0] for text in questions.text}) >= 3
    for row in questions.itertuples():
        names, looks = data.entities[int(row.episode)], world.looks()[int(row.episode)]
        named = {name for name in names if name and re.search(rf"\b{name}\b", row.do)}
        for colour, shape, *_ in (looks[list(names).index(x)] for x in {row.entity, *named}):
            nouns = "|".join(NOUNS.get(shape, [shape]))
            assert re.search(f"[Tt]he ({colour} (object|(agent's )?({nouns}))|{nouns})", row.text)
        assert row.ask == "acts" or f" {row.threshold:g}" in row.text


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hcrl.generate("colisions"), "no world 'colisions'.*si_blocks"),
        (lambda: hcrl.generate("push", episodes=0), "at least 1"),
        (lambda: hcrl.generate("push", episodes=10**9), "past the limit"),
        (lambda: hcrl.generate("collisions").split("norms"), "no split 'norms'"),
    ],
)
def test_bad_requests_are_refused(make, message):
    with pytest.raises(hcrl.InputError, match=message):
        make()
