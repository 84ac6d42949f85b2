"""The advice for a Linux system with no sandbox is this system's own."""

import os
import re

import pytest

from bridge.sandbox.remedies import LinuxSystem
from tests.support.home import write
from tests.support.tools import ROOT

pytestmark = pytest.mark.linux

RESTRICTED = {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}
UBUNTU = {"etc/os-release": 'NAME="Ubuntu"\nID=ubuntu\nID_LIKE=debian\n', **RESTRICTED}
REFUSED = "bwrap: setting up uid map: Permission denied"


@pytest.fixture
def system(tmp_path, monkeypatch):
    def made_of(files):
        monkeypatch.setattr(os, "geteuid", lambda: 1000)
        for name, text in files.items():
            write(tmp_path / name, text)
        return LinuxSystem(tmp_path)

    return made_of


@pytest.mark.parametrize(
    ("release", "advice"),
    [
        ("ID=debian", "`sudo apt-get install bubblewrap`"),
        ('ID="rocky"\nID_LIKE="rhel centos fedora"', "`sudo dnf install bubblewrap`"),
        ("# A comment\nID=manjaro\nID_LIKE=arch", "`sudo pacman -S bubblewrap`"),
        ("ID='opensuse-tumbleweed'\nID_LIKE='opensuse suse'", "`sudo zypper install bubblewrap`"),
        ("ID=nixos", "`pkgs.bubblewrap`"),
        ("", "your system's `bubblewrap` package"),
    ],
)
def test_the_package_manager_is_the_systems(system, release, advice):
    assert advice in system({"etc/os-release": release}).how_to_install("bubblewrap")


@pytest.mark.parametrize(
    ("files", "bwrap", "advice"),
    [
        (UBUNTU, "/usr/bin/bwrap", "&& sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`"),
        (UBUNTU, "/opt/bin/bwrap", "take /opt/bin/bwrap off PATH"),
        (UBUNTU | {"etc/apparmor.d/bwrap-userns-restrict": ""}, "/usr/bin/bwrap", "bubblewrap 0.5 or later"),
        (UBUNTU | {".dockerenv": ""}, "/usr/bin/bwrap", "seccomp=unconfined"),
        ({"run/.containerenv": ""}, "/usr/bin/bwrap", "unmask=ALL"),
        ({"proc/sys/user/max_user_namespaces": "0\n"}, "/usr/bin/bwrap", "`sudo sysctl -w user.max_user_namespaces="),
    ],
)
def test_the_remedy_fits_what_forbids_namespaces(system, files, bwrap, advice):
    assert advice in system(files).how_to_mend(REFUSED, bwrap)


def test_the_workflow_takes_the_route_that_ubuntu_is_told(system):
    commands = re.search("`(.*)`", system(UBUNTU).how_to_install("bubblewrap"))[1].split(" && ")
    workflow = (ROOT / ".github" / "workflows" / "test.yml").read_text().replace(" --yes", "")
    assert (len(commands), "\n".join(commands) in re.sub(r"\n +", "\n", workflow)) == (4, True)
