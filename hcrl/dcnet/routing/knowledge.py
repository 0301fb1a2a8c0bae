"""What the symbolic channel knows: axioms about the laws, and a user's ConceptNet-format file."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hcrl.data import limits
from hcrl.data.files import file_errors
from hcrl.dcnet.primitives.library import Library, facts_needed, traits_needed
from hcrl.dcnet.primitives.vocabulary import EXCLUDES, FACTS, IMPLIES, TRAITS
from hcrl.dcnet.routing.entailment import entails
from hcrl.dcnet.types import similarity
from hcrl.errors import InputError

Triple = tuple[str, str, str]
_VARIABLES = (*FACTS, *TRAITS)
_MOST_TRIPLES = 5_000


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
    heads, relations, tails = np.array(triples).T
    entities = pd.factorize(np.concatenate([library.names, heads, tails]))[0][len(library.names) :]
    numbered = entities[: len(heads)], pd.factorize(relations)[0], entities[len(heads) :]
    fit = [[similarity(a.returns, b.takes) for b in library.laws] for a in library.laws]
    return Knowledge(
        np.stack(numbered, 1).astype(np.int32),
        np.array(fit, np.float32),
        entails(entailment_problems(library, traits)),
    )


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
    shape = len(known), len(known), len(axioms) + max(map(len, known)) + 1, 2, len(_VARIABLES)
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
