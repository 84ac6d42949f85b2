"""The library, the wheel, an install from Git, and the release archive."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from functools import partial

import anyio
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bridge import run_acp
from bridge.host.tasks import background
from bridge.jsonrpc.peer import Peer
from tests.support import tools
from tests.support.editor import blocks
from tests.support.model import call
from tests.support.processes import started_in


def python(*args, **options):
    return subprocess.run(
        [sys.executable, *map(str, args)], capture_output=True, text=True, check=True, **options
    ).stdout


def test_importing_the_library_starts_and_changes_nothing(home):
    check = (
        "import logging, os, signal, sys, threading\n"
        "state = lambda: (dict(os.environ), threading.active_count(), signal.getsignal(2), logging.root.handlers[:])\n"
        "before = state()\n"
        "from bridge import run_acp\n"
        "print(state() == before, [name for name in sys.modules if name.startswith(('bridge', 'anyio'))])"
    )
    assert python("-c", check, cwd=tools.ROOT, env=home.env) == "True ['bridge']\n"


def test_the_documented_library_example(home, model):
    example = re.search(r"```python\n(.*?)```", (tools.ROOT / "docs" / "library.md").read_text(), re.DOTALL)[1]
    model.script("Hello from the model")
    output = python("-c", example, cwd=home.project, env=home.env | {"PYTHONPATH": str(tools.ROOT)})
    assert output == "Hello from the model\nend_turn\n"
    assert list(home.project.glob("sessions/*/*/*.jsonl"))


def test_the_library_uses_what_it_is_given_and_ends_what_it_started(home, model):
    async def serve_until_cancelled():
        (to_agent, agent_input), (agent_output, from_agent) = (anyio.create_memory_object_stream() for _ in range(2))
        peer, env = Peer(from_agent, to_agent), home.env | {"RPI_BIN": "/no/rpi", "RPI_CODING_AGENT_DIR": "/no/folder"}
        given = {"rpi_command": [str(tools.RPI)], "agent_dir": home.agent, "session_dir": home.temp, "env": env}
        async with background() as tasks, to_agent, agent_input, agent_output, from_agent:
            tasks.start_soon(partial(run_acp, agent_input, agent_output, **given))
            tasks.start_soon(peer.read, lambda message: None)
            tasks.start_soon(peer.write)
            await peer.request("initialize", {"protocolVersion": 1}, dict)
            session = await peer.request("session/new", {"cwd": str(home.project)}, dict)
            assert started_in(home)
            return await peer.request("session/prompt", session | {"prompt": blocks("go")}, dict)

    assert anyio.run(serve_until_cancelled) == {"stopReason": "end_turn"}
    assert (started_in(home), len(list(home.temp.glob("*/*/*.jsonl")))) == ([], 1)


@pytest.fixture
def checkout(tmp_path):
    """A repository with the files as they are now, and none that Git ignores."""
    copy = tmp_path / "checkout"
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.run(listing, cwd=tools.ROOT, capture_output=True, text=True, check=True).stdout.splitlines():
        if (tools.ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(tools.ROOT / name, copy / name)
    for command in ("init", "add --all", "-c user.name=test -c user.email=test@example.invalid commit -m copy"):
        subprocess.run(["git", *command.split()], cwd=copy, capture_output=True, check=True)
    return copy


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.posix
def test_an_installed_script_has_its_gate(start, model, home, checkout, source):
    target, venv = f"git+{checkout.as_uri()}", home.root / "venv"
    if source == "wheel":
        python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", home.temp, checkout)
        (target,) = home.temp.glob("*.whl")
        assert {"bridge/py.typed", "bridge/rpi/plugin.bin"} <= set(zipfile.ZipFile(target).namelist())
    python("-m", "venv", "--without-pip", venv)
    pins = tools.ROOT / "build" / "requirements.txt"
    python("-m", "pip", "--python", venv / "bin" / "python", "install", "--no-compile", "--constraint", pins, target)
    shutil.rmtree(checkout)

    script = str(venv / "bin" / "rpi-acp-bridge")
    model.script(call("bash", command="touch a"), "done")
    thread = start(command=[script], can={"_meta": {"terminal-auth": True}}).open()
    assert (thread.prompt("go"), len(thread.asked), (home.project / "a").exists()) == ("end_turn", 1, True)
    assert thread.editor.greeting["authMethods"][0]["_meta"]["terminal-auth"]["command"] == script


@pytest.mark.frozen
@pytest.mark.timeout(600)
@pytest.mark.posix
def test_the_release_archive_and_its_registry_entry(tmp_path):
    output = python("build/pack.py", "dist/rpi-acp-bridge", ".task/scratch", tmp_path, cwd=tools.ROOT)
    (archive,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(archive) as tar:
        assert tar.getnames() == ["LICENSE", "README.md", "THIRD-PARTY-NOTICES.txt", "rpi-acp-bridge"]
        notices = tar.extractfile("THIRD-PARTY-NOTICES.txt").read().decode()
    project = tomllib.loads((tools.ROOT / "pyproject.toml").read_text())["project"]
    wanted = (
        each.name for each in map(Requirement, project["dependencies"]) if not each.marker or each.marker.evaluate()
    )
    texts = dict(re.findall(r"(?ms)^={80}\n([^\n ]+) [^\n]*\n(.*?)(?=^={80}\n[^\n]+ \(|\Z)", notices))
    licensed = {canonicalize_name(name) for name, text in texts.items() if text.strip()}
    assert {canonicalize_name(name) for name in (*wanted, "Python", "serde_json", "pyinstaller")} - licensed == set()

    entry = json.loads((tmp_path / "registry" / "rpi-acp-bridge" / "agent.json").read_text())
    assert {"id", "name", "version", "description", "license_url", "distribution"} <= entry.keys()
    ((platform, target),) = entry["distribution"]["binary"].items()
    assert re.fullmatch(r"(darwin|linux|windows)-(aarch64|x86_64)", platform)
    assert (target.keys(), target["sha256"] in output) == ({"archive", "cmd", "args", "sha256"}, True)
    assert f"/v{entry['version']}/{archive.name}" in target["archive"]
