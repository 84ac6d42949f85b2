"""The manual's links lead somewhere, the files that it names exist, and the README shows what the demo prints."""

import re
import subprocess
import sys

import pytest

from bridge.rpi.versions import INSTALL_COMMAND, TESTED_VERSIONS
from tests.support.tools import ROOT, RPI_VERSION

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("spec/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@each_page
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page))
    assert [link for link in links if not resolves(link, page)] == []


@each_page
def test_the_named_files_of_the_project_exist(page):
    names = re.findall(r"`((?:bridge|build|docs|spec|tests|\.ci|\.github)/[\w./-]+)`", prose_of(page))
    assert [name for name in names if not (ROOT / name).exists()] == []


def test_the_rpi_that_users_are_told_to_install_is_the_one_that_we_test():
    assert TESTED_VERSIONS[-1] == RPI_VERSION
    command = r"cargo install rpi-cli[\w .-]*\w"
    told = {(page.name, found) for page in PAGES for found in re.findall(command, page.read_text(encoding="utf-8"))}
    assert told == {("README.md", INSTALL_COMMAND), ("install.md", INSTALL_COMMAND)}


@pytest.mark.posix
def test_the_readme_shows_what_the_demo_prints():
    shown = re.search(r"(?s)```text\n(\$ rpi-acp-bridge --ask .*?)```", (ROOT / "README.md").read_text("utf-8"))[1]
    demo = subprocess.run([sys.executable, "-m", "tests.demo"], cwd=ROOT, capture_output=True, encoding="utf-8")
    assert (demo.returncode, demo.stdout.strip()) == (0, shown.strip())
