"""A world's training set and held-out splits, each made when first asked for, and their files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings, configure
from hcrl.core.storage import Location
from hcrl.data import limits
from hcrl.data.interventions import parse_all
from hcrl.data.io.track_files import graph_table, to_table
from hcrl.data.io.writing import to_csv
from hcrl.data.origin import Origin
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.edits import plan_edits
from hcrl.data.worlds.config import SETTINGS
from hcrl.data.worlds.entities.asking import balanced_questions
from hcrl.data.worlds.entities.blocks import SI_BLOCKS
from hcrl.data.worlds.entities.casting import render
from hcrl.data.worlds.entities.collisions import COLLISIONS
from hcrl.data.worlds.entities.simulator import Scenes, Simulator, Thing
from hcrl.data.worlds.entities.staging import STAGES, Look, Stage
from hcrl.data.worlds.entities.tabletop import CHAIN, PUSH, STACK
from hcrl.data.worlds.entities.video import Video
from hcrl.data.worlds.entities.wording import word
from hcrl.data.worlds.entities.workshop import WORKSHOP
from hcrl.data.worlds.folder import description_of, write_folder

ENTITY_WORLDS = {
    "push": PUSH,
    "stack": STACK,
    "chain": CHAIN,
    "si_blocks": SI_BLOCKS,
    "collisions": COLLISIONS,
    "workshop": WORKSHOP,
}
_GRAPHS, _QUESTIONS = "_graphs", "_questions"
_DIGITS, _RECORDED_AT_ONCE = 5, 100


class Split(NamedTuple):
    """Held-out episodes with their graphs, and balanced questions about them."""

    data: Trajectories
    questions: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Episodes:
    """What `generate` returns for a world of entities. Each split has episodes of its own.

    Attributes:
        world, config: the world's name and its settings.
        train: the trajectories to learn from, with their true graphs.
        splits: the names of the held-out splits.

    Example:
        >>> world = generate("collisions", episodes=10)
        >>> world.twins("remove ball_0", episodes=[0]).states.shape[:2]
        (1, 40)
    """

    world: str
    config: ConfigDict
    _made: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def splits(self) -> tuple[str, ...]:
        return ("test", *self._simulator.splits)

    @property
    def train(self) -> Trajectories:
        return self._once("train", lambda: self.twins((), split="train"))

    def split(self, name: str = "test") -> Split:
        """Simulate a held-out split.

        Args:
            name: one of `splits`. "test" is like training; the others differ as their names say.

        Returns:
            Its trajectories, and what-if questions about them with the true answers.

        Example:
            >>> data, questions = world.split("test")
        """
        return self._once(name, partial(self._ask, name))

    def twins(
        self, do: str | Sequence[str], episodes: Sequence[int] | None = None, split: str = "test"
    ) -> Trajectories:
        """Simulate what would truly have happened under an intervention.

        Args:
            do: as in `hcrl.whatif`.
            episodes: their positions in the split; by default, all.
            split: "train", or one of `splits`.

        Returns:
            The counterfactual episodes, with their true graphs.

        Example:
            >>> truth = world.twins("remove ball_0", episodes=[0])
        """
        index = range(len(self._scenes(split))) if episodes is None else episodes
        return self.replay(split, index, [do] * len(index))

    def replay(
        self, split: str, episodes: Sequence[int], plans: Sequence[str | Sequence[str]]
    ) -> Trajectories:
        """Like `twins`, with interventions of its own for each of `episodes`."""
        simulator, (names, scenes) = self._simulator, self._chosen(split, episodes)
        shown = len(simulator.features)
        first = Trajectories(
            np.repeat(scenes.values[:, None, :, :shown], self.config.steps, 1),
            features=simulator.features,
            entities=names,
            kinds=scenes.kinds,
            actions=scenes.actions,
            action_names=simulator.action_names,
            episodes=list(episodes),
            source=f"{self.world} ({split})",
        )
        edits = plan_edits(
            first, list(map(parse_all, plans)), simulator.features + simulator.hidden
        )
        states, graphs = simulator.simulate(scenes, edits)
        data = replace(first, states=states[..., :shown].round(_DIGITS) + 0.0, graphs=graphs)
        settings = self.world, self.config.to_dict(), split, list(episodes), list(plans)
        return replace(data, origin=Origin.of(settings, [data.states, data.graphs]))

    def looks(self, split: str = "test") -> list[list[Look]]:
        """Each episode's entities' colours, shapes and charges, as its video shows them."""
        dress = partial(_stage(self.world).dress, self._rng(f"{split} looks"))
        return self._once(f"{split} looks", lambda: list(map(dress, self._scenes(split))))

    def videos(self, split: str = "test", episodes: Sequence[int] | None = None) -> Iterator[Video]:
        """Render episodes as videos.

        Args:
            split, episodes: as in `twins`.

        Yields:
            Each episode's frames, depths and masks. Only those of "train" carry labels.

        Example:
            >>> [video] = world.videos("test", episodes=[0])
        """
        stage, every, looks = _stage(self.world), self._scenes(split), self.looks(split)
        index = range(len(every)) if episodes is None else episodes
        for start in range(0, len(index), _RECORDED_AT_ONCE):
            chosen = index[start : start + _RECORDED_AT_ONCE]
            recorded = stage.record(self._chosen(split, chosen)[1], self.config.steps)
            for episode, poses in zip(map(int, chosen), recorded, strict=True):
                solids, camera = stage.build(every[episode], looks[episode], poses)
                rgb, depth, masks = render(solids, camera, len(poses))
                labels = np.array([look[:3] for look in looks[episode]])
                yield Video(
                    rgb=rgb,
                    depth=depth,
                    masks=masks,
                    intrinsics=camera.intrinsics,
                    pose=camera.pose,
                    rate=stage.frames / stage.step,
                    names=np.array([thing.name for thing in every[episode]]),
                    labels=labels if split == "train" else None,
                    source=f"video {episode} of {self.world} ({split})",
                )

    def worded(self, split: str = "test") -> pd.DataFrame:
        """A split's questions with a column `text`, which names entities by their looks."""
        questions, rng = self.split(split).questions, self._rng(f"{split} words")
        looks = [
            {thing.name: look for thing, look in zip(*scene, strict=True)}
            for scene in zip(self._scenes(split), self.looks(split), strict=True)
        ]
        texts = [word(row, looks[int(row.episode)], rng) for row in questions.itertuples()]
        return questions.assign(text=texts)

    @property
    def _simulator(self) -> Simulator:
        return ENTITY_WORLDS[self.world]

    def _once(self, key: str, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def _rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, crc32(purpose.encode())])

    def _scenes(self, split: str) -> list[list[Thing]]:
        if split not in ("train", *self.splits):
            raise InputError(f"There is no split {split!r}. Choose from: {', '.join(self.splits)}.")
        count = self.config.episodes if split == "train" else self.config.test_episodes
        draw = partial(self._simulator.draw, self._rng(split), split, self.config.steps)
        return self._once(f"{split} scenes", lambda: [draw() for _ in range(count)])

    def _chosen(self, split: str, episodes: Sequence[int]) -> tuple[np.ndarray, Scenes]:
        every = self._scenes(split)
        if outside := [each for each in episodes if not 0 <= int(each) < len(every)]:
            raise InputError(f"The split {split} has {len(every)} episodes, so no {outside[0]}.")
        chosen, size = [every[int(i)] for i in episodes], max(map(len, every))
        return _padded(self._simulator, chosen, size, self.config.steps)

    def _ask(self, split: str) -> Split:
        data, scenes, rng = self.twins((), split=split), self._scenes(split), self._rng(split + "?")
        index = np.repeat(np.arange(len(data)), self.config.interventions).tolist()
        plans = [self._simulator.intervene(rng, scenes[i], self.config.steps) for i in index]
        twins = self.replay(split, index, plans)
        return Split(data, balanced_questions(self._simulator, data.take(index), twins, plans, rng))


def _stage(world: str) -> Stage:
    if world not in STAGES:
        raise InputError(
            f"The world {world} has no videos or worded questions. Use `hcrl generate {world}` "
            f"for its tables, or film one of: {', '.join(STAGES)}."
        )
    return STAGES[world]


def _padded(
    simulator: Simulator, scenes: list[list[Thing]], size: int, steps: int
) -> tuple[np.ndarray, Scenes]:
    features = simulator.features + simulator.hidden
    names, kinds = np.full((2, len(scenes), size), "", object)
    values = np.full((len(scenes), size, len(features)), np.nan)
    actions = np.zeros((len(scenes), steps, size, len(simulator.action_names)))
    for episode, things in enumerate(scenes):
        for entity, thing in enumerate(things):
            names[episode, entity], kinds[episode, entity] = thing.name, thing.kind
            values[episode, entity] = [thing.values.get(name, 0) for name in features]
            if thing.actions is not None:
                actions[episode, :, entity] = thing.actions.round(_DIGITS)
    return names.astype(str), Scenes(values, kinds.astype(str), actions)


def generate_episodes(
    world: str, settings: Settings | None = None, out: Location | None = None
) -> Episodes:
    """`generate` for a world of entities."""
    if world not in ENTITY_WORLDS:
        known = ", ".join(ENTITY_WORLDS)
        raise InputError(f"There is no world of entities {world!r}. Choose from: {known}.")
    config = configure(SETTINGS[world], settings)
    most = max(config.episodes, config.test_episodes * config.interventions)
    limits.check_states(world, most * config.steps * ENTITY_WORLDS[world].most_values)
    made = Episodes(world, config)
    if out is not None:
        names = ["train", "train_graphs"]
        names += [split + part for split in made.splits for part in ("", _GRAPHS, _QUESTIONS)]
        writers = {f"{name}.csv": partial(_write_table, made, name) for name in names}
        write_folder(Path(out).expanduser(), description_of(world, config), writers)
    return made


def _write_table(world: Episodes, name: str, file: BinaryIO) -> None:
    split = name.removesuffix(_GRAPHS).removesuffix(_QUESTIONS)
    if name.endswith(_QUESTIONS):
        table = world.split(split).questions
    else:
        data = world.train if split == "train" else world.split(split).data
        table = graph_table(data) if name.endswith(_GRAPHS) else to_table(data)
    file.write(to_csv(table))


def write_videos(world: Episodes, folder: Path) -> None:
    """questions.csv, train/N.npz and test/N.npz. The same call completes an interrupted one."""

    def video(split: str, episode: int, file: BinaryIO) -> None:
        file.write(next(world.videos(split, [episode])).to_bytes())

    _stage(world.world)
    config = world.config
    about = description_of(world.world, config) | {"content": "videos"}
    write_folder(folder, about, {"questions.csv": lambda file: file.write(to_csv(world.worded()))})
    for split, count in (("train", config.episodes), ("test", config.test_episodes)):
        writers = {f"{episode}.npz": partial(video, split, episode) for episode in range(count)}
        write_folder(folder / split, about, writers)
