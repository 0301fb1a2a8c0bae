"""`python -m experiments.outside.clevrer_tracks FOLDER`: scores `hcrl track` on CLEVRER's videos.

FOLDER holds `video_N.mp4` and `annotation_N.json`, from Yi et al., "CLEVRER: CoLlision Events for
Video REpresentation and Reasoning", ICLR 2020. The tracker is given the videos alone.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import hcrl
from experiments.tracker.scoring import Hit, report, score, score_collisions, table_of
from hcrl.tracker.plane import mapped

SIZE = 480, 320
# From an annotation's (x, y) to pixels. It was fitted to 18 model-labelled centres in three videos.
HOMOGRAPHY = np.array(
    [[-42.3241, 107.2209, 239.5266], [25.3465, -0.2651, 141.5374], [-0.1770, -0.0011, 1]]
)


def read_truth(path: Path) -> tuple[pd.DataFrame, list[Hit]]:
    annotation = json.loads(path.read_text())
    rows = [
        (frame["frame_id"], each["object_id"], *mapped(HOMOGRAPHY, np.array(each["location"][:2])))
        for frame in annotation["motion_trajectory"]
        for each in frame["objects"]
    ]
    hits = [(each["frame_id"], *each["object_ids"]) for each in annotation["collision"]]
    return pd.DataFrame(rows, columns=["step", "entity", "x", "y"]), hits


def main(folder: Path) -> None:
    rows = {}
    for video in sorted(folder.glob("video_*.mp4")):
        start = time.perf_counter()
        tracks = hcrl.track(video)
        seconds = round(time.perf_counter() - start, 1)
        truth, hits = read_truth(folder / f"{video.stem.replace('video', 'annotation')}.json")
        own = score(table_of(tracks), truth, SIZE)
        met = score_collisions(hcrl.collisions(tracks), hits, truth, SIZE, own.owners)
        rows[video.stem] = own.row() | met | {"seconds": seconds}
    if not rows:
        sys.exit(f"{folder} holds no video_*.mp4.")
    report(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
