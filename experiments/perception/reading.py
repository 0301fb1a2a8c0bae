"""`python -m experiments.perception.reading`: makes the weights of the reader."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from experiments.perception.heads import cross_entropy, dropout_masks, fitted, save
from experiments.perception.sentences import Sentence, sentences
from hcrl.perception import reader
from hcrl.perception.backbones import ENCODER, Backbone, load_encoder, word_states

SENTENCES, STEPS, WORDS_A_BATCH = 60_000, 3000, 1024
_LENGTHS = (9, 13, 17, 22, 32)
# How often a word loses what it means alone, and a sentence what its words mean in it.
_UNSEEN, _ISOLATED = 0.04, 0.03


def batches(
    encoder: Backbone, drawn: Sequence[Sentence], states: Sequence[np.ndarray]
) -> Iterator[Any]:
    """Sentences of like lengths, with features dropped as the reader drops them."""
    rng, vocabulary = np.random.default_rng(0), sorted({w for each in drawn for w in each.words})
    table = reader.alone(encoder, vocabulary)
    index, width = {word: i for i, word in enumerate(vocabulary)}, table.shape[1]
    ids = [np.array([index[word] for word in each.words]) for each in drawn]
    buckets = np.searchsorted(_LENGTHS, list(map(len, ids)))
    members = [np.flatnonzero(buckets == i) for i in range(len(_LENGTHS))]
    shares = np.bincount(buckets) * _LENGTHS
    pool = dropout_masks(rng, 2 * width, reader.DROPOUT)
    while True:
        bucket = rng.choice(len(_LENGTHS), p=shares / shares.sum())
        shape = WORDS_A_BATCH // _LENGTHS[bucket], _LENGTHS[bucket]
        chosen = rng.choice(members[bucket], shape[0], replace=False)
        words, labels = np.zeros((*shape, 2 * width), np.float32), np.full((2, *shape), -1)
        for row, i in enumerate(chosen):
            count = len(ids[i])
            labels[:, row, :count] = drawn[i].senses, drawn[i].roles
            words[row, :count, :width] = table[ids[i]] * (rng.random((count, 1)) > _UNSEEN)
            words[row, :count, width:] = states[i] if rng.random() > _ISOLATED else 0
        is_word = np.arange(shape[1]) < np.array([[len(ids[i])] for i in chosen])
        words *= pool[rng.integers(len(pool), size=shape)]
        yield (
            words,
            is_word,
            reader.Tags(labels[0], labels[1], np.array([drawn[i].ask for i in chosen])),
        )


def loss(variables: Any, words: jax.Array, is_word: jax.Array, labels: reader.Tags) -> jax.Array:
    logits: Any = reader.Reader().apply(variables, words, is_word)
    senses, roles, ask = map(cross_entropy, logits, labels)
    return senses + 0.7 * roles + 0.25 * ask


def train(
    encoder: Backbone, drawn: Sequence[Sentence], states: Sequence[np.ndarray], steps: int
) -> Any:
    stream = batches(encoder, drawn, states)
    variables = jax.jit(reader.Reader().init)(jax.random.key(0), *next(stream)[:2])
    return fitted(variables, loss, stream, steps, peak=0.006)


if __name__ == "__main__":
    encoder, drawn = load_encoder(ENCODER), sentences(SENTENCES, seed=0)
    states = word_states(encoder, [each.words for each in drawn])
    save(train(encoder, drawn, states, STEPS), reader.WEIGHTS, encoder)
