"""A throw-away home whose rpi talks to the scripted model."""

import fnmatch
import importlib.util
import io
import json
import os
import shlex
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

from tests.support.sandbox import path_with_bubblewrap

# Windows programs cannot do without these, and Wine's cannot without the last two.
_NEEDED = ("SYSTEMROOT", "PATHEXT", "COMSPEC", "PROGRAMFILES", "WINEDLLOVERRIDES", "WINEDEBUG")
SYSTEM_VARIABLES = {name: os.environ[name] for name in _NEEDED if name in os.environ}


def _model(model_id, name, **traits):
    cost = {"input": 3, "output": 15, "cacheRead": 0, "cacheWrite": 0}
    return {"id": model_id, "name": name, "contextWindow": 200_000, "maxTokens": 8192, "cost": cost, **traits}


def paths_below(folder, pattern="*"):
    """Unlike `rglob`, this bears with a bridge that is removing its drafts and leases meanwhile."""
    listings = ((parent, folders + files) for parent, folders, files in os.walk(folder))
    return [Path(parent, name) for parent, names in listings for name in fnmatch.filter(names, pattern)]


def files_holding(folder, *texts):
    found = []
    for file in filter(Path.is_file, paths_below(folder)):
        with suppress(FileNotFoundError):
            if any(text.encode() in file.read_bytes() for text in texts):
                found.append(file)
    return found


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        content = json.dumps(content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def python_program(path, code):
    """An executable that runs `code`. On Windows its name gets an ending."""
    if os.name == "nt":
        return windows_program(path.with_name(f"{path.name}.exe"), code, sys.executable)
    write(path, f'#!/bin/sh\nexec {shlex.join([sys.executable, "-S", "-c", code])} "$@"\n').chmod(0o755)
    return path


def windows_program(path, code, python):
    """It is made as pip makes its scripts: a launcher, the line that names Python, and an archive."""
    launcher = Path(importlib.util.find_spec("pip").origin).parent / "_vendor" / "distlib" / "t64.exe"
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
        files.writestr("__main__.py", code)
    return write(path, launcher.read_bytes() + f'#!"{python}" -S\n'.encode() + archive.getvalue())


class Home:
    def __init__(self, root: Path, model_url: str, rpi: Path):
        self.root = root = root.resolve()
        self.home = root / "home"
        self.agent = self.home / ".rpi" / "agent"
        self.sessions = self.agent / "acp" / "sessions"
        self.project = root / "project"
        self.temp = root / "tmp"
        for folder in (self.agent, self.project, self.temp):
            folder.mkdir(parents=True)
        self.env = {
            **SYSTEM_VARIABLES,
            **dict.fromkeys(("HOME", "USERPROFILE", "APPDATA"), str(root / "home")),
            **dict.fromkeys(("TMPDIR", "TEMP"), str(self.temp)),
            "PATH": path_with_bubblewrap(),
            "RPI_BIN": str(rpi),
            "RPI_CODING_AGENT_DIR": str(self.agent),
            "RPI_OFFLINE": "1",
        }
        provider = {"api": "openai-completions", "baseUrl": model_url, "apiKey": "not-a-key"}
        seeing = _model("m1", "Scripted", reasoning=True, input=["text", "image"])
        plain = _model("org/plain", "Plain", reasoning=False, input=["text"])
        providers = {"fake": {**provider, "models": [seeing]}, "gateway": {**provider, "models": [plain]}}
        write(self.agent / "models.json", {"providers": providers})
        self.settings()

    def wrap_rpi(self, script):
        """Puts a shell script in rpi's place. In it, RPI stands for the rpi so far, with its arguments."""
        wrapper = self._next_wrapper()
        write(wrapper, "#!/bin/sh\n" + script.replace("RPI", f'"{self.env["RPI_BIN"]}" "$@"') + "\n").chmod(0o755)
        self.env["RPI_BIN"] = str(wrapper)

    def wrap_rpi_in_python(self, script, *args):
        """Puts a Python script in rpi's place. It gets `args`, the rpi so far, and rpi's arguments."""
        wrapper = self._next_wrapper()
        code = f"import runpy, sys; sys.argv[1:1] = {[*args, self.env['RPI_BIN']]!r}; "
        self.env["RPI_BIN"] = str(python_program(wrapper, code + f"runpy.run_path({script!r}, run_name='__main__')"))

    def _next_wrapper(self):
        return self.root / f"rpi-{len(list(self.root.glob('rpi-*')))}"

    def log_out(self):
        """Takes every provider's key away."""
        models = self.agent / "models.json"
        models.write_text(models.read_text().replace(', "apiKey": "not-a-key"', ""))

    def transcript(self, thread):
        return next((self.sessions / thread.id).glob(f"*/*_{thread.id}.jsonl"))

    def in_terminal(self, line, cwd=None):
        """Runs a line of shell as this home's user."""
        subprocess.run(line, shell=True, cwd=cwd or self.project, env=self.env, stdin=subprocess.DEVNULL, check=True)

    def trust(self, answer):
        """What rpi's terminal stores. On Windows its keys are verbatim paths."""
        return {f"\\\\?\\{self.project}" if os.name == "nt" else str(self.project): answer}

    def settings(self, **more):
        retry = {"maxRetries": 2, "baseDelayMs": 20}
        write(self.agent / "settings.json", {"defaultProvider": "fake", "defaultModel": "m1", "retry": retry, **more})
