import pkgutil
import re
from pathlib import Path

import pytest

import hcrl
from experiments.manual import blocks
from hcrl.core.settings import flatten
from hcrl.hercules.config import PRESETS, make_config

ROOT = Path(__file__).parents[1]
PAGES = [*blocks.PAGES, ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/tables/*.md"))]
INVENTED = r"\b(fores(ee|aw)\w*|foret[eo]l\w*|doubts?|liking|wobbl\w*|odds|rivals?|arenas?)\b"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@each_page
def test_a_page_uses_the_fields_words(page):
    assert re.findall(INVENTED, page.read_text().lower().replace("_", " ")) == []


@pytest.mark.parametrize("page", blocks.PAGES, ids=lambda page: page.name)
def test_generated_blocks_are_current(page):
    """Run `make docs` if they are not."""
    text = page.read_text()
    emptied = re.sub(r"(<!-- generated.*\n)(\n|\|.*\n)*", r"\1", text)
    assert blocks.filled(emptied) == text


def test_the_settings_page_gives_every_key_with_each_presets_value():
    lines = re.findall(r"^\| `([\w.]+)` \|(.*)", (ROOT / "docs/settings.md").read_text(), re.M)
    rows = {key: [cell.strip() for cell in rest.split("|")] for key, rest in lines}
    for column, preset in enumerate(PRESETS):
        documented = {key: rows[key][column] or rows[key][0] for key, _ in flatten(make_config())}
        assert make_config("quick", documented) == make_config(preset)


def test_the_api_reference_has_every_name_that_the_manual_shows():
    listed = re.findall(r"^::: (\S+)", (ROOT / "docs/api.md").read_text(), re.M)
    promised = [pkgutil.resolve_name(name) for name in listed]
    text = "\n".join(page.read_text() for page in blocks.PAGES)
    shown = {f"hcrl.{name}" for name in hcrl.__all__}
    shown |= set(re.findall(r"(?<![\w./])hcrl(?:\.\w+)+", text))
    shown |= {f"hcrl.{name}" for name in re.findall(r"\b((?:dcnet|perception)\.\w+)\(", text)}
    for module, names in re.findall(r"^from (hcrl\S*) import (.+)", text, re.M):
        shown |= {f"{module}.{name}" for name in names.split(", ")}
    found = {name: pkgutil.resolve_name(name) for name in shown}
    missing = {name for name, each in found.items() if not any(each is own for own in promised)}
    assert {name for name in missing if not isinstance(found[name], type(hcrl))} == set()
