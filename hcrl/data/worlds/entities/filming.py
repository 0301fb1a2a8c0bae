"""A world's videos and worded questions, as a folder."""

from functools import partial
from pathlib import Path
from typing import BinaryIO

from hcrl.data.io.writing import to_csv
from hcrl.data.worlds.entities.benchmark import Episodes
from hcrl.data.worlds.folder import description_of, write_folder


def write_videos(world: Episodes, folder: Path) -> None:
    """questions.csv, train/N.npz and test/N.npz. The same call completes an interrupted one."""

    def video(split: str, episode: int, file: BinaryIO) -> None:
        file.write(next(world.videos(split, [episode])).to_bytes())

    config = world.config
    about = description_of(world.world, config) | {"content": "videos"}
    write_folder(folder, about, {"questions.csv": lambda file: file.write(to_csv(world.worded()))})
    for split, count in (("train", config.episodes), ("test", config.test_episodes)):
        writers = {f"{episode}.npz": partial(video, split, episode) for episode in range(count)}
        write_folder(folder / split, about, writers)
