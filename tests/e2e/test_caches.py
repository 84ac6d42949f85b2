"""A project's caches: they start with what the user's own hold, outlast a thread, and never change the user's."""

import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import packages, tools
from tests.support.approvals import outcome, printed
from tests.support.home import paths_below, write
from tests.support.internet import DOMAIN
from tests.support.packages import URL

pytestmark = pytest.mark.linux

COMMIT = "git init -q; git add -A; git -c user.name=Test -c user.email=test@example.com commit -qm one"


@pytest.fixture(autouse=True)
def _real_tools(home):
    pnpm = tools.need(tools.npm_package("pnpm")).parent / ".bin"
    folders = (tools.need(tools.UV).parent, tools.need(tools.PRE_COMMIT).parent, pnpm)
    home.env["PATH"] = os.pathsep.join([*map(str, folders), home.env["PATH"]])
    home.env |= {"RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))}
    home.env |= {"UV_PYTHON": os.path.realpath(sys.executable), "GOFLAGS": "-modcacherw"}


@pytest.fixture
def online(home, internet):
    """The user's terminal, from which the test's index can be reached. The bridge has no way to it."""

    def online(line):
        argv = internet.command("bash", "-ec", line)
        subprocess.run(argv, cwd=home.project, env=home.env | internet.trust, check=True, stdin=subprocess.DEVNULL)

    return online


@pytest.fixture
def confined(start, model, home, _real_tools):
    """Each command gets a new thread."""
    editor = start("--start-mode", "auto")

    def confined(line):
        assert outcome(editor.open(), model, f"sh -ec {shlex.quote(line)}") == "confined"
        heard = model.heard("tool")[-1]
        assert "exited with code" not in heard, heard
        return heard

    return confined


def users_files(home):
    found = (path for path in paths_below(home.root / "home") if not path.is_relative_to(home.agent.parent))
    return {path: path.lstat().st_mtime_ns for path in found if path.is_file() and path.name != "CACHEDIR.TAG"}


def uv(internet, project):
    packages.uv(internet, project)
    manifest = (
        f'[project]\nname = "app"\nversion = "1"\ndependencies = ["tiny"]\n[[tool.uv.index]]\nurl = "{URL}/simple"'
    )
    write(project / "pyproject.toml", f"{manifest}\ndefault = true\n")
    run = "uv run -q --offline python -m tiny"
    return "uv sync -q", f"sed -i 's/^version = .*/version = \"2\"/' pyproject.toml; rm -r .venv; {run}", run


def cargo(internet, project):
    packages.cargo(internet, project)
    write(project / "src/main.rs", 'extern crate tiny; fn main() { print!("installed") }')
    return "cargo fetch -q", "cargo run -q", "cargo run -q --offline"


def go(internet, project):
    listing = f"go list -f '{{{{.Doc}}}}' {DOMAIN}/tiny"
    return packages.go(internet, project), listing, listing


def npm(internet, project):
    run = "node -e \"require('tiny')\""
    return packages.npm(internet, project), f"npm ci --no-audit; {run}", run


def pnpm(internet, project):
    install = f"pnpm install --offline --registry {URL}/npm/; node -e \"require('tiny')\""
    return packages.pnpm(internet, project), f"rm -r node_modules; {install}", install


def maven(internet, project):
    home = "MAVEN_OPTS=-Duser.home=$HOME"  # Java does not go by HOME.
    fetch = packages.maven(internet, project).replace("-Dmaven.repo.local=m2'", "-Duser.home='$HOME")
    build = f"{home} mvn --batch-mode --settings settings.xml validate"
    return fetch, build, build


def pre_commit(internet, project):
    hooks = "- {id: say, name: say, entry: echo installed, language: system, always_run: true, verbose: true}"
    source = write(internet.folder / "hooks/.pre-commit-hooks.yaml", hooks).parent
    subprocess.run(f"{COMMIT}; git tag v1; git clone -q --bare . ../hooks.git", shell=True, cwd=source, check=True)
    write(project / ".pre-commit-config.yaml", f"repos: [{{repo: '{URL}/hooks.git', rev: v1, hooks: [id: say]}}]")
    return f"{COMMIT}; pre-commit install-hooks", "pre-commit run --all-files", "pre-commit run --all-files"


@pytest.mark.parametrize("tool", [uv, cargo, go, npm, maven, pre_commit, pnpm])
def test_what_the_user_has_downloaded_needs_no_network(internet, online, confined, home, tool):
    download, build, afterwards = tool(internet, home.project)
    confined("true")
    online(download)
    before = users_files(home)
    assert "installed" in confined(build)
    assert "installed" in confined(build)
    assert users_files(home) == before
    home.in_terminal(f"set -e; {afterwards}")


@pytest.mark.each_sandbox
def test_uv_goes_on_after_the_user_has_emptied_their_cache(internet, online, confined, home):
    download, build, _ = uv(internet, home.project)
    online(download)
    confined(build)
    online(f"uv cache clean; rm -r .venv; {download}")
    assert "installed" in confined(build)


def test_no_link_is_left_to_a_cache_that_the_user_has_removed(confined, home):
    write(home.home / ".cargo/registry/cache/index/large-1.0.0.crate", bytes(100_000))
    links = "find ~/.cargo/registry/cache -type l # cargo"
    assert "large" in confined(links)
    shutil.rmtree(home.home / ".cargo/registry")
    assert "large" not in confined(links)


def test_uvx_runs_a_tool_whether_or_not_the_user_has_installed_it(internet, online, confined, home):
    packages.uv(internet, home.project)
    wheel = shutil.copy(next(internet.folder.rglob("*.whl")), home.project)
    with zipfile.ZipFile(wheel, "a") as files:
        files.writestr("tiny-1.0.dist-info/entry_points.txt", "[console_scripts]\ntiny = tiny:__name__.isdigit")
    assert "installed" in confined(f"uvx --offline --from {wheel} tiny")
    shutil.move(wheel, internet.folder / "simple/tiny" / Path(wheel).name)
    home.env["UV_INDEX"] = f"{URL}/simple"
    online("uv tool install tiny; uv cache clean")
    before = users_files(home)
    assert "installed" in confined(f"UV_INDEX={URL}/simple uvx --offline tiny")
    assert users_files(home) == before


@pytest.mark.each_sandbox
def test_a_new_thread_compiles_nothing_again(confined, home):
    write(home.project / "go.mod", "module app\n")
    write(home.project / "app.go", "package app\n")
    assert "compile" in confined("go build -x")
    assert "compile" not in confined("go build -x")
    assert not (home.root / "home/.cache").exists()


def test_another_project_has_other_caches(start, model, confined, home):
    confined("echo ours > ~/.cache/word")
    assert confined("cat ~/.cache/word") == "ours\n"
    other = write(home.root / "other/run.sh", "ls ~/.cache").parent
    assert printed(start("--start-mode", "auto").open(cwd=str(other)), model, "sh run.sh") == "(no output)"


@pytest.mark.each_sandbox
def test_cargo_install_does_not_seem_to_succeed(start, model, home):
    write(home.project / "Cargo.toml", '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n')
    write(home.project / "src/main.rs", "fn main() {}")
    heard = printed(start("--start-mode", "auto").open(), model, "sh -c 'cargo install --path . 2>&1' | tail")
    assert "Installed" not in heard
    assert "outside_sandbox" in heard


@pytest.mark.parametrize(("goal", "is_told"), [("clean install", True), ("-Dno-install=1 verify", False)])
def test_mavens_install_says_that_only_this_project_gets_it(start, model, goal, is_told):
    heard = printed(start("--start-mode", "auto").open(), model, f"mvn --offline {goal} | tail -1")
    assert ("other projects do not find" in heard) == is_told
