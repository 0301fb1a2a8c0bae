"""The public surface stays as released, and imports flow one way."""

import argparse
import ast
import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

import networkx as nx

from hcrl.cli.parser import build_parser

ROOT = Path(__file__).parents[1]
SURFACE = Path(__file__).with_name("surface.txt")
PUBLIC = ("", ".data", ".data.worlds", ".metrics", ".baselines", ".dcnet", ".perception")
# Each part may import from those on the lines above it.
LAYERS = (
    "errors",
    "settings config storage training",
    "data",
    "nets metrics",
    "hercules",
    "biscuit baselines.kind",
    "runs",
    "inputs",
    "fitting",
    "dcnet",
    "analysis baselines perception",
    "report dispatch",
    "sweeps",
    "bench",
    "cli",
)


def parameters(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = "by name" if each.kind == each.KEYWORD_ONLY else f"in place {place}"
        yield f"{name}({each.name}) {where}" + ", optional" * (each.default is not each.empty)


def surface():
    for module in (import_module(f"hcrl{suffix}") for suffix in PUBLIC):
        for key in module.__all__:
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            yield name
            if inspect.isfunction(value):
                yield from parameters(name, value)
            elif inspect.isclass(value):
                fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
                own = (k for c in value.__mro__ if c.__module__[:4] == "hcrl" for k in vars(c))
                members = {*own, *(field.name for field in fields)}
                yield from (f"{name}.{each}" for each in sorted(members) if each[0] != "_")
    [commands] = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    for command, parser in commands.choices.items():
        for action in parser._actions:
            for word in action.option_strings or [action.metavar]:
                yield f"hcrl {command} {word}" + ", optional" * (not action.required)


def test_the_public_surface_is_the_listed_one():
    """A line may be added to the list. None may leave it, since programs depend on each."""
    listed, found = set(SURFACE.read_text().splitlines()), set(surface())
    assert sorted(listed - found) == [], "released, and now gone"
    assert sorted(found - listed) == [], f"new: add these to {SURFACE.name}"


def part(module):
    name = module.removeprefix("hcrl.")
    return name if name == "baselines.kind" else name.partition(".")[0]


def test_imports_flow_one_way():
    depth = {name: index for index, line in enumerate(LAYERS) for name in line.split()}
    uses = nx.DiGraph()
    for path in (ROOT / "hcrl").rglob("*.py"):
        own = part(".".join(path.relative_to(ROOT).with_suffix("").parts))
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and own in depth:
                assert node.module.partition(".")[0] not in ("configs", "experiments"), path
                names = [f"hcrl.{each.name}" for each in node.names if node.module == "hcrl"]
                others = map(part, names or [node.module] * node.module.startswith("hcrl."))
                uses.add_edges_from((own, each) for each in others if each != own and each in depth)
    assert [(a, b) for a, b in uses.edges if depth[b] > depth[a]] == []
    assert list(nx.simple_cycles(uses)) == []


if __name__ == "__main__":
    print("\n".join(surface()))
