"""A new thread's first build, confined, against the same build in the user's shell. Each follows an edit."""

import itertools
import os
import subprocess
import time
from functools import partial
from pathlib import Path

from tests.bench.client import Client, commands, each_command, world
from tests.bench.report import interleaved, show
from tests.support.home import write

GOAL = 1.2
_THINKING_S = 0.5
_GO = 'package app\nimport ("net/http"; "testing")\nfunc TestIt(t *testing.T) { t.Log(http.StatusText(EDIT)) }\n'
_RUST = '#[test]\nfn it() { println!("{}", EDIT); }\n'
# The manifest, and the source that is edited.
BUILDS = {
    "go test": ("go.mod", "module app\n", "a_test.go", _GO),
    "cargo test": ("Cargo.toml", '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n', "src/lib.rs", _RUST),
}


def _measure(command, manifest, settings, source, text):
    edits = itertools.count()

    def after_an_edit(build):
        write(home.project / source, text.replace("EDIT", str(next(edits))))
        return build()

    def in_shell():
        began = time.monotonic()
        subprocess.run(["bash", "-c", command], cwd=home.project, env=home.env, check=True, capture_output=True)
        return time.monotonic() - began

    def in_new_thread():
        with Client(commands()["ours"], home, "--start-mode", "auto") as client:
            took = each_command(client, model, client.open(), command, _THINKING_S, count=1)
            assert "ok" in model.heard("tool")[-1]
            assert not client.questions
            return took

    with world() as (home, model):
        home.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
        write(home.project / manifest, settings)
        write(home.project / ".gitignore", "target\n")
        home.in_terminal("git init -q")
        after_an_edit(in_shell)
        show(f"`{command}`, the first confined one of a project", after_an_edit(in_new_thread))
        times = interleaved(9, ours=partial(after_an_edit, in_new_thread), shell=partial(after_an_edit, in_shell))
    ratio = times["ours"] / times["shell"]
    verdict = f"{ratio:.2f}x; goal at most {GOAL}x {'met' if ratio <= GOAL else 'MISSED'}"
    show(f"`{command}` in a new thread", times["ours"], f"the shell {times['shell'] * 1000:.0f} ms: {verdict}")


def builds():
    for command, files in BUILDS.items():
        _measure(command, *files)
