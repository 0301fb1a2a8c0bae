"""Fill the manual's marked blocks from the declared settings and from the result files."""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from experiments import writer
from experiments.manual import figures, settings

ROOT = Path(__file__).parents[2]
PAGES = (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
_TABLES: dict[str, Callable[..., pd.DataFrame]] = {
    "settings": settings.table,
    "figures": figures.table,
}
_BLOCK = re.compile(r"^(<!-- generated: (\w+) (.+?) -->\n).*?^(<!-- end -->)$", re.M | re.S)


def filled(page: str) -> str:
    """The page with a fresh table between each `<!-- generated: KIND ... -->` and its end."""

    def block(match: re.Match[str]) -> str:
        start, kind, arguments, end = match.groups()
        return f"{start}\n{writer.rows(_TABLES[kind](*arguments.split()))}\n\n{end}"

    return _BLOCK.sub(block, page)


def main() -> None:
    for path in PAGES:
        if (new := filled(old := path.read_text("utf-8"))) != old:
            path.write_text(new, "utf-8")
            print(f"Updated {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
