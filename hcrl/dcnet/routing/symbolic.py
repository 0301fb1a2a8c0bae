"""The symbolic channel (Eqs. 1-5): how well one primitive may feed another.

It knows axioms about the laws, and a user's file in ConceptNet's format.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from hcrl.core.errors import InputError
from hcrl.data import limits
from hcrl.data.io.files import file_errors
from hcrl.dcnet.layers import Params, Rng, init_mlp, mlp, normal
from hcrl.dcnet.primitives.library import Library, facts_needed, traits_needed
from hcrl.dcnet.primitives.vocabulary import EXCLUDES, FACTS, IMPLIES, TRAITS
from hcrl.dcnet.routing.entailment import entails
from hcrl.dcnet.types import similarity

Triple = tuple[str, str, str]
_VARIABLES = (*FACTS, *TRAITS)
_RELATIONS = "implies", "excludes", "gives", "is_a", "needs", "moves"
_MOST_TRIPLES = 5_000
_WIDTH = 16


class Knowledge(NamedTuple):
    """`triples` [triple, 3] are head, relation and tail; the first entities are the primitives.

    `subsumption` and `entailment` [primitive, primitive] are Eqs. 3 and 5.
    """

    triples: np.ndarray
    subsumption: np.ndarray
    entailment: np.ndarray


def gather(library: Library, traits: Sequence[str], conceptnet: str = "") -> Knowledge:
    triples = _axioms(library)
    if conceptnet:
        known = {name for head, _, tail in triples for name in (head, tail)}
        triples += read_conceptnet(Path(conceptnet).expanduser(), known)
    return _numbered(triples, library, traits)[0]


def revise(
    knowledge: Knowledge, old: Library, new: Library, traits: Sequence[str]
) -> tuple[Knowledge, np.ndarray, np.ndarray]:
    """Replace the axioms. Also gives each entity's and each relation's old number, or -1."""
    axioms, numbers = np.array(_axioms(old)), knowledge.triples
    names = np.char.add("#", numbers.astype(str)).astype(object)
    for columns in ([0, 2], [1]):
        known = zip(numbers[: len(axioms), columns].flat, axioms[:, columns].flat, strict=True)
        for number, name in dict(known).items():
            names[:, columns] = np.where(numbers[:, columns] == number, name, names[:, columns])
    triples = [*_axioms(new), *map(tuple, names[len(axioms) :])]
    revised, entities, relations = _numbered(triples, new, traits, _RELATIONS)
    was_entity = dict(zip(names[:, ::2].flat, numbers[:, ::2].flat, strict=True))
    was_relation = dict(zip(names[:, 1], numbers[:, 1], strict=True))
    entities = np.array([was_entity.get(name, -1) for name in entities])
    return revised, entities, np.array([was_relation.get(name, -1) for name in relations])


def capacity(knowledge: Knowledge, library: Library) -> tuple[int, int]:
    """Bounds on the triples and the entities, however the library's rows are rewritten."""
    more = len(library.laws) * (1 + len(library.facts) + library.terms)
    words = len(library.laws) + len(library.directions) + len(library.facts)
    return len(knowledge.triples) + more, int(knowledge.triples.max()) + 1 + words


def _numbered(
    triples: Sequence[Triple], library: Library, traits: Sequence[str], first: Sequence[str] = ()
) -> tuple[Knowledge, np.ndarray, np.ndarray]:
    """Also gives the names of the entities, and of the relations, which begin with `first`."""
    heads, relations, tails = np.array(triples).T
    entity, entities = pd.factorize(np.concatenate([library.names, heads, tails]))
    relation, relations = pd.factorize(np.array([*first, *relations]))
    head, tail = entity[len(library.names) :].reshape(2, -1)
    fit = [[similarity(a.output_type, b.input_type) for b in library.laws] for a in library.laws]
    knowledge = Knowledge(
        np.stack([head, relation[len(first) :], tail], 1).astype(np.int32),
        np.array(fit, np.float32),
        entails(entailment_problems(library, traits)),
    )
    return knowledge, entities, relations


def _axioms(library: Library) -> list[Triple]:
    triples = [(word, "implies", then) for word, then in IMPLIES if word in _VARIABLES]
    triples += [(word, "excludes", other) for word, other in EXCLUDES]
    for law in library.laws:
        triples += [(law.name, "is_a", f"{law.layer} law")]
        triples += [(law.name, "needs", fact) for fact in law.needs]
        triples += [(law.name, "gives", fact) for fact in law.gives]
        triples += [(law.name, "moves", each) for each in law.directions if isinstance(each, str)]
    return triples


def entailment_problems(library: Library, traits: Sequence[str]) -> np.ndarray:
    """[first, second, clause, 2, variable]: given the data's traits, does the first primitive's
    firing leave the second's needs met? It does if the formula has no model.
    """
    axioms = [([then], [word]) for word, then in IMPLIES if word in _VARIABLES]
    axioms += [([], list(words)) for words in EXCLUDES] + [([trait], []) for trait in traits]
    known = [[*facts_needed(law), *law.gives] for law in library.laws]
    # Room for any law's facts, so that a rewritten library has the same shape.
    clauses = len(axioms) + max(len(FACTS), *map(len, known)) + 1
    shape = len(known), len(known), clauses, 2, len(_VARIABLES)
    problems = np.zeros(shape, bool)
    for index, clause in enumerate(axioms):
        problems[:, :, index] = [np.isin(_VARIABLES, words) for words in clause]
    for row, (law, facts) in enumerate(zip(library.laws, known, strict=True)):
        for index, fact in enumerate(facts, len(axioms)):
            problems[row, :, index, 0, _VARIABLES.index(fact)] = True
        problems[:, row, -1, 1] = np.isin(_VARIABLES, [*facts_needed(law), *traits_needed(law)])
    return problems


def read_conceptnet(path: Path, known: set[str]) -> list[Triple]:
    """The assertions that touch a known concept, from lines of URI, relation, start, end, data."""
    found: list[Triple] = []
    options = {"sep": "\t", "header": None, "usecols": [1, 2, 3], "quoting": 3, "dtype": str}
    try:
        with file_errors(path), pd.read_csv(path, chunksize=200_000, **options) as chunks:
            for chunk in chunks:
                if not chunk[1].str.startswith("/r/", na=False).all():
                    raise ValueError("its second column must hold relations, such as /r/Causes")
                head, tail = (chunk[i].str.extract(r"^/c/en/([^/]+)")[0] for i in (2, 3))
                kept = (head.isin(known) | tail.isin(known)) & head.notna() & tail.notna()
                found += zip(head[kept], chunk[1][kept], tail[kept], strict=True)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} is not a ConceptNet assertions file: {error}.") from error
    limits.check_limit(str(path), len(found), _MOST_TRIPLES, "relevant assertions", "Keep fewer.")
    return found


def init_symbolic(rng: Rng, knowledge: Knowledge) -> Params:
    entities, relations = knowledge.triples[:, ::2].max() + 1, knowledge.triples[:, 1].max() + 1
    return {
        "entities": normal(rng, (entities, _WIDTH)),
        "relations": normal(rng, (relations + 1, _WIDTH)),
        "mix": normal(rng, (4, _WIDTH, _WIDTH), _WIDTH**-0.5),
        "score": init_mlp(rng, (3, _WIDTH, 1), 0.3),
    }


def compgcn(params: Params, triples: np.ndarray) -> tuple[Array, Array]:
    """One CompGCN layer, composing by product. The last relation is an entity's loop to itself."""
    entities, relations, (head, relation, tail) = params["entities"], params["relations"], triples.T
    forward, backward, loop, on_relations = params["mix"]

    def heard(sender: np.ndarray, receiver: np.ndarray) -> Array:
        total = jax.ops.segment_sum(entities[sender] * relations[relation], receiver, len(entities))
        return total / jnp.maximum(jnp.bincount(receiver, length=len(entities)), 1)[:, None]

    mixed = heard(head, tail) @ forward + heard(tail, head) @ backward
    return jnp.tanh(mixed + (entities * relations[-1]) @ loop), relations @ on_relations


def symbolic_scores(params: Params, knowledge: Knowledge) -> Float[Array, "primitive primitive"]:
    """The logits of Eq. 1. Their softmax is taken over the nodes that fire."""
    entities, relations = compgcn(params, knowledge.triples)
    own = entities[: len(knowledge.subsumption)]
    consistency = jnp.tanh((own * relations[-1]) @ own.T)
    features = jnp.stack([knowledge.subsumption, consistency, knowledge.entailment], -1)
    return mlp(params["score"], features)[..., 0]
