"""`python -m experiments.perception.worded EPISODES [RUN]`: `collisions`, asked in words.

The first EPISODES test videos are asked about with their depth and masks, under RUN or else under
the pretrained dynamics adapted to each. A refusal counts as wrong.
"""

import sys
from contextlib import suppress

import numpy as np

import hcrl
from hcrl import metrics, perception
from hcrl.perception.scene import LOOKS


def main(episodes: int, folder: str | None = None) -> None:
    world, run = hcrl.generate("collisions"), folder and perception.restore(folder)
    asked = world.worded()
    asked = asked[asked.episode.astype(int) < episodes].reset_index()
    given, is_read, looks = np.full(len(asked), np.nan), np.zeros(len(asked), bool), []
    for episode, own in asked.groupby(asked.episode.astype(int)):
        sight = perception.see(next(world.videos("test", [episode])))
        for i, look in enumerate(world.looks()[episode]):
            seen = {key: sight.chances[key][i].argmax() for key in ("colour", "shape", "charge")}
            looks.append([LOOKS[k][v] == getattr(look, k) for k, v in seen.items()])
        for row in own.itertuples():
            with suppress(hcrl.InputError):
                answer = perception.ask(run, sight, row.text)
                named = {answer.meaning.entity, answer.meaning.about} - {""}
                is_same = named == {row.entity, row.about} - {"x", "y"}
                given[row.Index], is_read[row.Index] = (
                    answer.answer,
                    is_same and answer.meaning.do == row.do,
                )
    is_refused = np.isnan(given)
    answers = np.where(is_refused, ~asked.answer.to_numpy(bool), given)
    print(f"{len(looks)} objects: colour, shape and charge right {np.mean(looks, 0).round(3)}")
    print(f"{len(asked)} questions: {is_read.sum()} read right, {is_refused.sum()} refused")
    print(
        f"counterfactual accuracy {metrics.cf_accuracy(answers, asked.answer, asked.factual):.3f}"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:3]) if sys.argv[1:] else sys.exit(__doc__)
