"""Every relative link in the Markdown files leads to a file, and every anchor to a heading."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.support.tools import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("spec/**/*.md")])


def outside_fences(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them: lower case, with no punctuation, and with a hyphen for each space."""
    headings = re.findall(r"(?m)^#+ (.+)", outside_fences(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\(([^\s)]+)", re.sub(r"`[^`\n]*`", "", outside_fences(page))):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (url.fragment and url.fragment not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_resolve(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# `a.json`, part 1\n[1](#ajson-part-1) [2](a.md#gone) [3](b.md) [4](https://example.org) `[5](c)`")
    assert broken_links(page) == ["a.md#gone", "b.md"]
