"""docs/papers.md links to files that exist, and they define the names that follow each link."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "papers.md").read_text(encoding="utf-8")
LINKS = sorted(set(re.findall(r"\]\(([^)#]+)#?([^)]*)\)", PAGE)))
CITED = [
    (path, name)
    for path, names in re.findall(r"\]\(([^)]+\.py)\)((?:,? `[^`]+`)+)", PAGE)
    for name in re.findall(r"`([^`]+)`", names)
]


def defined(body: list[ast.stmt]) -> Iterator[str]:
    """Functions, classes and constants, with a class's own as `Class.name`. Imports are not."""
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        if isinstance(node, ast.ClassDef):
            yield from (f"{node.name}.{name}" for name in defined(node.body))
        if isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            parts = (part for target in targets for part in ast.walk(target))
            yield from (part.id for part in parts if isinstance(part, ast.Name))


def test_no_name_in_a_code_column_escapes_the_check():
    tables = re.findall(r"^\| paper \| code \| config \|\n((?:\|.*\n)+)", PAGE, re.MULTILINE)
    cells = [row.split("|")[2] for table in tables for row in table.splitlines()]
    assert len(tables) == 2
    assert re.findall(r"`([^`]+)`", " ".join(cells)) == [name for _, name in CITED]


@pytest.mark.parametrize(("path", "anchor"), LINKS)
def test_a_link_leads_to_a_file_and_its_heading(path, anchor):
    assert (DOCS / path).is_file()
    if anchor:
        headings = re.findall(r"^#+ (.+)", (DOCS / path).read_text(encoding="utf-8"), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(("path", "name"), sorted(set(CITED)))
def test_a_linked_file_defines_the_names_in_its_row(path, name):
    assert name in set(defined(ast.parse((DOCS / path).read_bytes()).body))
