import re
from pathlib import Path

import pytest

from hcrl.core.settings import flatten
from hcrl.hercules.config import make_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_settings_page_gives_every_key_with_both_presets_values():
    rows = re.findall(
        r"^\| `([\w.]+)` \| (\S+) \| (\S+) \|",
        (ROOT / "docs/settings.md").read_text(),
        re.MULTILINE,
    )
    for column, preset in enumerate(("quick", "paper"), 1):
        documented = {row[0]: row[column] for row in rows}
        assert documented.keys() == dict(flatten(make_config())).keys()
        assert make_config("quick", documented) == make_config(preset)
