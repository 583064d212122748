"""Every Python block in the README and docs/ runs, in order, sharing names within its page.

Every relative link in them leads to a file, and every anchor to a heading.
"""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n+)?```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"(?:\]\(|^\[[^\]]+\]: +)([^)\s]+)", re.MULTILINE)


def examples(text):
    """Each block to run, padded so that a traceback gives the page's own line numbers."""
    blocks = [block for block in BLOCK.finditer(text) if not block[1]]
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


def test_blocks_are_found_unless_marked():
    text = (
        "```python\na\n```\n<!-- not run -->\n```python\nb\n```\n```sh\nc\n```\n```python\nd\n```"
    )
    assert examples(text) == ["\na\n", "\n" * 11 + "d\n"]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    try:
        for source in examples(page.read_text("utf-8")):
            exec(compile(source, str(page), "exec"), names)
    except ModuleNotFoundError as missing:
        if missing.name not in ("dask", "jax", "polars", "torch"):
            raise
        pytest.skip(f"{missing.name} is optional")
    finally:
        pyplot.close("all")


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def anchors(page):
    """Each heading's anchor, as GitHub makes it: a repeated one is numbered."""
    headings = re.findall(r"^#+ +(.+)", prose(page), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    return {*counts, *(f"{name}-{i}" for name, count in counts.items() for i in range(1, count))}


def broken_links(page):
    broken = []
    for link in LINK.findall(re.sub(r"`[^`\n]*`", "", prose(page))):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (url.fragment and unquote(url.fragment) not in anchors(target)):
            broken.append(link)
    return broken


def test_broken_links_are_found(tmp_path):
    (tmp_path / "other.md").write_text("# The `fit` call's cost\n```sh\n# comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n# Top\n[a](#top) [b](#top-1) [c](other.md#the-fit-calls-cost) `d[0](code)`\n"
        "[e](https://example.com) [f](#top-2) ![g](gone.png) [h](other.md#comment)\n[i]: gone.md\n"
    )
    assert broken_links(page) == ["#top-2", "gone.png", "other.md#comment", "gone.md"]


@pytest.mark.parametrize(
    "page", sorted({*PAGES, *ROOT.glob("*.md")}), ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_resolve(page):
    assert broken_links(page) == []
