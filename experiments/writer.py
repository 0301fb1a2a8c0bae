"""The one writer of tables: as Markdown and as LaTeX, in files that are known as its own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from hcrl.core.storage import as_path, write_bytes
from hcrl.runs.outputs import Output

_LATEX = {
    "–": "--",
    "²": "$^2$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "±": r"$\pm$",
    "°": r"$^\circ$",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a line, these two would be read as options of the line break before it.
    "[": "{[}",
    "*": "{*}",
}
_MARKDOWN = str.maketrans({"\\": r"\\", "|": r"\|", "<": r"\<", "\n": " "})


def markdown(title: str, caption: str, sections: Mapping[str, pd.DataFrame | str]) -> str:
    parts = [f"# {title}", caption]
    for name, body in sections.items():
        parts += [f"## {name}", body if isinstance(body, str) else rows(body)]
    return "\n\n".join(parts) + "\n"


def rows(table: pd.DataFrame) -> str:
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    cells = ([cell.translate(_MARKDOWN) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def local_path(text: str) -> Path:
    return Path(text).expanduser()


def publish(folder: Path, stem: str, files: Mapping[str, Any]) -> None:
    """Write the text or bytes under each suffix, and print the page."""
    Output.checked(folder / f"{stem}.md", "table")
    for suffix, content in files.items():
        encoded = content.encode() if isinstance(content, str) else content
        write_bytes(as_path(folder / f"{stem}.{suffix}"), encoded)
    print(files["md"], f"Written to {folder / stem}.{{{','.join(files)}}}", sep="\n")


def latex(tables: dict[str, pd.DataFrame]) -> str:
    """A `tabular` for each, with the rules of booktabs."""
    text = "\n".join(
        f"% {name}\n{table.to_latex(index=False, escape=True)}" for name, table in tables.items()
    )
    return text.translate(str.maketrans(_LATEX))
