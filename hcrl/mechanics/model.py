"""What a run knows of its world, what it infers of each episode, and its first parameters."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from hcrl.dcnet.layers import Params
from hcrl.mechanics.algebra import Leaf, across, dot, unit
from hcrl.mechanics.layout import Layout
from hcrl.mechanics.motion import Constants
from hcrl.mechanics.shapes import Solid, Surfaces

UNNAMED = "unnamed force"


class Bodies(NamedTuple):
    """What stays the same through an episode, with leaves [entity, ...] or [link, ...].

    Attributes:
        traits, shape: what is seen of it, and its class.
        is_mobile: false for a pivot or the like, which nothing moves.
        log_mass, friction, log_grip: beyond what its traits say. The last is its friction on
            surfaces, and the one before that on the plane of a scene seen from above.
        partners, relations: [entity, partner] and [entity, partner, profile]; who may pull or push
            it from a distance, and the multiple of each profile that does.
        links, lengths: the ends [link, 2] of its rigid links. A length of 0 is padding.
    """

    traits: Leaf
    shape: Leaf
    is_mobile: Leaf
    log_mass: Leaf
    friction: Leaf
    log_grip: Leaf
    partners: Leaf
    relations: Leaf
    links: Leaf
    lengths: Leaf


@dataclass(frozen=True, eq=False)
class Model:
    """All but the trained parameters. Seeds share it.

    `constants` has the units, and a section for each part that the survey found: "ambient",
    "links", "relations", "shapes", "surfaces" and "masses".
    """

    config: ConfigDict
    layout: Layout
    constants: Constants

    def has(self, part: str) -> bool:
        return part in self.constants

    @property
    def collides(self) -> bool:
        """Whether bodies bounce off each other."""
        return self.has("shapes") and bool(self.constants["shapes"]["collides"])

    @property
    def relation(self) -> str:
        """The name of the force at a distance."""
        return str(self.constants["relations"]["name"]) if self.has("relations") else ""

    @property
    def primitives(self) -> tuple[str, ...]:
        """The names that explanations and `disable` use."""
        ambient = [name for name, value in self.constants["ambient"].items() if value.any()]
        parts = ["link"] * self.has("links") + ["contact"] * self.has("surfaces")
        names = *ambient, *parts, *["collision"] * self.collides, self.relation, UNNAMED
        return tuple(filter(None, dict.fromkeys(names)))

    @property
    def is_singular(self) -> bool:
        """Whether the force at a distance grows without bound as two entities meet."""
        return self.has("relations") and bool(self.constants["relations"]["powers"].min() < 0)

    @property
    def substeps(self) -> int:
        """A record that shows each step of a semi-implicit simulator is repeated as that."""
        return 1 if self.constants["phase"] > 0.85 else 2

    @property
    def cycles(self) -> int:
        """How often the smooth forces are taken in a substep."""
        if self.is_singular and self.substeps > 1:
            return 24
        return 6 // self.substeps if self.has("links") else 1

    @property
    def points(self) -> int:
        """How many points of contact hold a body still."""
        most = self.constants["shapes"]["are_real"].shape[1]
        return min(most, 2 ** (self.layout.axes - 1)) if self.layout.turns else 1


def solids(geometry: Params, shapes: Constants, traits: Leaf, shape: Leaf) -> Solid:
    """Bodies in their own frames. `geometry` has the classes' sizes, and how traits scale them."""
    stretch = jnp.exp(traits @ geometry["stretch"])
    vertices = jnp.asarray(geometry["vertices"])[shape] * stretch[..., None, :]
    are_real = jnp.asarray(shapes["are_real"])[shape]
    vertices = jnp.where(are_real[..., None], vertices, vertices[..., :1, :])
    normals = jnp.asarray(shapes["normals"])[shape]
    if vertices.shape[-1] == 2 and vertices.shape[-2] > 2:
        edges = vertices - jnp.roll(vertices, -1, -2)
        sides = jnp.where(dot(edges, edges)[..., None] > 1e-8, unit(across(edges)), 0)
        normals = jnp.where((are_real.sum(-1) > 2)[..., None, None], sides, normals)
    radius = jnp.abs(jnp.asarray(geometry["radius"]))[shape] * stretch.mean(-1)
    return Solid(0 * stretch, vertices, are_real, normals, radius)


def surfaces(geometry: Params, found: Constants) -> Surfaces:
    """Those that the survey found, as far as `geometry` has tilted and moved them."""
    normal = unit(found["normal"] + geometry["tilt"])
    anchor = found["anchor"] + geometry["shift"][:, None] * normal
    return Surfaces(normal, anchor, found["tangents"], found["low"], found["high"])


def named_params(model: Model) -> Params:
    """The parameters of the named primitives, as the survey estimates them."""
    layout, constants = model.layout, model.constants
    traits = len(layout.kinds) + len(layout.names) + len(layout.statics)
    by_kind, classes = np.arange(traits) < len(layout.kinds), len(layout.classes)
    ambient = dict(constants["ambient"])
    ambient |= {name: np.multiply.outer(by_kind, ambient[name]) for name in ("friction", "drag")}
    params = {
        "ambient": ambient,
        "mass": constants["masses"]["weights"],
        "others": constants["others"],
    }
    if model.has("links"):
        params["links"] = {"inertia": np.zeros(traits), "damping": np.zeros(traits)}
    if model.has("shapes"):
        shapes, count = constants["shapes"], len(constants.get("surfaces", {}).get("normal", ()))
        bounce = np.log(shapes["restitution"] / (1 - shapes["restitution"]))
        params["geometry"] = {name: shapes[name] for name in ("vertices", "radius", "stretch")}
        params["geometry"] |= {"tilt": np.zeros((count, layout.axes)), "shift": np.zeros(count)}
        params["inertia"] = np.zeros((classes, layout.turns))
        # By a class, against surfaces and against bodies; and by a surface, with one for none.
        params["materials"] = {
            "friction": np.tile(np.log(shapes["friction"]), (classes, 1)),
            "restitution": np.tile(bounce, (classes, 1)),
            "surfaces": np.zeros((count + 1, 2)),
        }
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), params)
