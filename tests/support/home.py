"""A throw-away home whose rpi talks to the scripted model."""

import json
import os
from pathlib import Path

from tests.support.sandbox import path_with_bubblewrap


def _model(model_id, name, **traits):
    cost = {"input": 3, "output": 15, "cacheRead": 0, "cacheWrite": 0}
    return {"id": model_id, "name": name, "contextWindow": 200_000, "maxTokens": 8192, "cost": cost, **traits}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        content = json.dumps(content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


class Home:
    def __init__(self, root: Path, model_url: str, rpi: Path):
        self.root = root = root.resolve()
        self.agent = root / "home" / ".rpi" / "agent"
        self.sessions = self.agent / "acp" / "sessions"
        self.project = root / "project"
        self.temp = root / "tmp"
        for folder in (self.agent, self.project, self.temp):
            folder.mkdir(parents=True)
        self.env = {
            **{name: os.environ[name] for name in ("SYSTEMROOT", "PATHEXT") if name in os.environ},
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
        wrapper = self.root / f"rpi-{len(list(self.root.glob('rpi-*')))}"
        write(wrapper, "#!/bin/sh\n" + script.replace("RPI", f'"{self.env["RPI_BIN"]}" "$@"') + "\n").chmod(0o755)
        self.env["RPI_BIN"] = str(wrapper)

    def settings(self, **more):
        retry = {"maxRetries": 2, "baseDelayMs": 20}
        write(self.agent / "settings.json", {"defaultProvider": "fake", "defaultModel": "m1", "retry": retry, **more})
