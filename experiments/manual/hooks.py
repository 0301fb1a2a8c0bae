"""MkDocs hooks that make one site of docs/ and of the files outside it that the pages link to.

The pages' links are relative paths in the repository, so that they work there too. Here the README
becomes the home page, and any other linked file gets a page under source/.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
_LINK = re.compile(r"(?<=\]\()(?!https?:|#)[^)#\s]+")
_CODE = re.compile(r"`[^`\n]+`")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    waiting = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]
    seen = set(waiting)
    while waiting:
        path = waiting.pop()
        if not path.is_relative_to(DOCS):
            files.append(File.generated(config, _address(path), content=_content(path)))
        links = _LINK.findall(path.read_text("utf-8")) if path.suffix == ".md" else []
        linked = {(path.parent / link).resolve() for link in links}
        new = {each for each in linked - seen if each.is_file() and not each.is_relative_to(DOCS)}
        waiting += sorted(new)
        seen |= new
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    if not page.file.generated_by:
        markdown = _relinked(markdown, DOCS / page.file.src_uri)
    # In a table's code, GitHub wants a "|" escaped, and Python-Markdown would show the backslash.
    return _CODE.sub(lambda code: code[0].replace(r"\|", "|"), markdown)


def _address(path: Path) -> str:
    """Where a file of the repository is in the site."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    if path == ROOT / "README.md":
        return "index.md"
    return f"source/{path.relative_to(ROOT).as_posix().removesuffix('.md')}.md"


def _relinked(markdown: str, path: Path) -> str:
    here = Path(_address(path)).parent
    return _LINK.sub(
        lambda link: os.path.relpath(_address((path.parent / link[0]).resolve()), here), markdown
    )


def _content(path: Path) -> str:
    text = path.read_text("utf-8")
    if path.suffix == ".md":
        return _relinked(text, path)
    head = f"---\nsearch:\n  exclude: true\n---\n# `{path.relative_to(ROOT).as_posix()}`"
    return f"{head}\n\n````{'python' if path.suffix == '.py' else 'text'}\n{text}````\n"
