"""The real tools, under real bubblewrap, against a host in another network."""

import pytest

from tests.support import packages
from tests.support.packages import CLIENTS, HOST

pytestmark = pytest.mark.linux


@pytest.mark.parametrize("client", CLIENTS)
def test_it_installs(internet, drive, client):
    driven = drive(allowed=[HOST])
    assert "installed" in driven.output(CLIENTS[client](internet, driven.project), name="install")
    assert set(driven.told("judged")) == {(f"{HOST}:443", "install")}
    assert driven.told("unreached") == []


@pytest.mark.parametrize("client", ["curl", "go", "uv", "cargo"])
def test_each_kind_of_resolver_works_without_the_proxy(internet, drive, client):
    driven = drive(allowed=[HOST])
    command = CLIENTS[client](internet, driven.project)
    assert "installed" in driven.output(f"unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY; {command}")


def test_git_pushes_and_clones_over_plain_http(internet, drive):
    driven = drive(allowed=[HOST])
    assert driven.output(packages.git(internet, driven.project, f"http://{HOST}")) == "installed"


@pytest.mark.parametrize("client", ["curl", "git", "go", "npm", "node_fetch"])
def test_a_refused_host_is_named_and_never_looked_up(internet, drive, client):
    driven = drive()
    status, _ = driven.run(CLIENTS[client](internet, driven.project), name="install")
    assert status != 0
    assert set(driven.told("unreached")) == {(f"{HOST}:443 was refused: the user said no", "install")}
    assert (internet.lookups, internet.requests) == ([], [])
