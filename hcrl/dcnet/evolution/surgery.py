"""Changing a trained model's library. Whatever keeps its name keeps its parameters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from hcrl.dcnet.layers import Params, Rng, normal
from hcrl.dcnet.model import Model, bank_of
from hcrl.dcnet.primitives.library import Library, admitted_words
from hcrl.dcnet.primitives.primitive import LAYERS, Primitive
from hcrl.dcnet.routing.attention import Clusters, seated
from hcrl.dcnet.routing.symbolic import revise

_SPARE, _NEVER, _TERMS = "spare row ", ("alone", "apart"), 4
# The layers in which a law can be discovered, and its exclusive group there.
_ROOM = {"physical": "", "functional": "own", "rule": "social"}


class Variant(NamedTuple):
    """A model with one seed's parameters, as host arrays."""

    model: Model
    params: Params

    @property
    def laws(self) -> dict[int, Primitive]:
        """By row, without the spare ones."""
        return {i: law for i, law in enumerate(self.model.library.laws) if not is_spare(law)}

    def spare_row(self, layer: str) -> int | None:
        laws = enumerate(self.model.library.laws)
        return next((row for row, law in laws if is_spare(law) and law.layer == layer), None)


def is_spare(law: Primitive) -> bool:
    return law.name.startswith(_SPARE)


def _spare(number: int, layer: str, exclusive: str) -> Primitive:
    return Primitive(f"{_SPARE}{number}", layer, {"up": 0}, _NEVER, exclusive=exclusive)


def with_room(variant: Variant, room: int, rng: Rng) -> Variant:
    """The same function, with `room` spare rows in a layer and every word that the data admits."""
    schema, library = variant.model.schema, variant.model.library
    is_open = {"physical": schema.count.start, "functional": schema.counts, "rule": schema.counts}
    layers = [layer for layer in _ROOM if is_open[layer] and layer in library.layers] * room
    spares = [_spare(len(library.laws) * 2 + i, each, _ROOM[each]) for i, each in enumerate(layers)]
    laws = sorted((*library.laws, *spares), key=lambda law: LAYERS.index(law.layer))
    words = (*admitted_words(schema), *(w for w in library.directions if isinstance(w, str)))
    terms = max(library.terms, _TERMS * bool(schema.count.start))
    return rewrite(variant, Library(tuple(laws), words, terms), rng)


def without_room(variant: Variant, rng: Rng) -> Variant:
    return rewrite(variant, Library(tuple(variant.laws.values())), rng)


def with_law(variant: Variant, row: int, law: Primitive | None, rng: Rng) -> Variant:
    """Write `law` in a row, in its exclusive group, or make the row spare. No shape changes."""
    library = variant.model.library
    laws, old = list(library.laws), library.laws[row]
    spare = _spare(len(laws) * 4 + row, old.layer, old.exclusive)
    laws[row] = replace(law, exclusive=old.exclusive) if law else spare
    return rewrite(variant, replace(library, laws=tuple(laws)), rng)


def with_bank(variant: Variant, **fields: np.ndarray) -> Variant:
    bank = variant.model.bank._replace(**fields)
    return Variant(replace(variant.model, bank=bank), variant.params)


def switched_off(variant: Variant, row: int) -> Variant:
    enabled = variant.model.bank.enabled
    return with_bank(variant, enabled=enabled & (np.arange(len(enabled)) != row))


def rewrite(variant: Variant, library: Library, rng: Rng) -> Variant:
    model, old = variant.model, variant.model.library
    rows = _places(library.names, old.names)
    is_used = np.array([not is_spare(law) for law in library.laws])
    bank = bank_of(model.config, library, model.schema)
    knowledge, entities, relations = revise(model.knowledge, old, library, model.schema.traits)
    changed = replace(
        model,
        library=library,
        bank=bank._replace(enabled=is_used, blend=model.bank.blend),
        knowledge=knowledge,
        clusters=_reseated(model.clusters, old, library, is_used),
    )
    params = jax.tree.map(np.array, variant.params)
    params["slopes"] = _take(params["slopes"], rows)
    params["conditions"] = {key: _take(each, rows) for key, each in params["conditions"].items()}
    params["embeddings"] = _take(params["embeddings"].T, rows, rng).T
    relations = np.append(relations, len(params["symbolic"]["relations"]) - 1)  # and the loop
    for name, places in (("entities", entities), ("relations", relations)):
        params["symbolic"][name] = _take(params["symbolic"][name].T, places, rng).T
    params["banks"] = {layer: params["banks"][layer] for layer in library.layers}
    for layer, own in params["banks"].items():
        places = _places(_in_layer(library, layer), _in_layer(old, layer))
        terms = _places(range(library.terms + 1), range(old.terms + 1))
        for key, flat in own["rows"].items():
            shaped = flat.reshape(*flat.shape[:-1], old.layers[layer], old.terms + 1, -1)
            shaped = _take(_take(shaped, places, axis=-3), terms, axis=-2)
            own["rows"][key] = shaped.reshape(*flat.shape[:-1], -1)
    return Variant(changed, params)


def columns_of_row(model: Model, row: int) -> slice:
    """Where a primitive's uncertainties, and then each term's gains, lie in its layer's `rows`."""
    library, law = model.library, model.library.laws[row]
    width = (library.terms + 1) * len(model.schema.groups)
    start = _in_layer(library, law.layer).index(law.name) * width
    return slice(start, start + width)


def _in_layer(library: Library, layer: str) -> list[str]:
    return [law.name for law in library.laws if law.layer == layer]


def _places(wanted: Sequence, among: Sequence) -> np.ndarray:
    return np.array([among.index(each) if each in among else -1 for each in wanted])


def _take(
    array: np.ndarray, places: np.ndarray, rng: Rng | None = None, axis: int = -1
) -> np.ndarray:
    """A place of -1 is new: random with an `rng`, and otherwise 0."""
    taken = np.moveaxis(array, axis, -1)[..., places]
    taken[..., places < 0] = normal(rng, taken[..., places < 0].shape) if rng else 0
    return np.moveaxis(taken, -1, axis)


def _reseated(clusters: Clusters, old: Library, new: Library, is_used: np.ndarray) -> Clusters:
    """Each law keeps its seat, and a new one joins the emptiest cluster. A spare row has none."""
    members = np.append(_places(old.names, new.names), -1)[clusters.members]
    lacking = max(-(-len(new.laws) // members.shape[1]) - len(members), 0)
    members = np.pad(members, ((0, lacking), (0, 0)), constant_values=-1)
    for row in np.setdiff1d(np.flatnonzero(is_used), members):
        emptiest = members[(members < 0).sum(1).argmax()]
        emptiest[emptiest.argmin()] = row
    return seated(members, np.array([LAYERS.index(law.layer) for law in new.laws]))
