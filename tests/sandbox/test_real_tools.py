"""Real test runners, confined, with the toolchains that this user has in the real home folder."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.home import write

pytestmark = pytest.mark.anyio

PYTEST = """
import subprocess
def test_it(tmp_path):
    (tmp_path / "a").write_text("a")
    assert subprocess.check_output(["cat", tmp_path / "a"]) == b"a"
"""
PROJECTS = {
    "pytest": ({"test_it.py": PYTEST}, "1 passed"),
    "cargo test": (
        {
            "Cargo.toml": '[package]\nname = "tiny"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/lib.rs": "#[test]\nfn adds() { assert_eq!(1 + 1, 2); }\n",
        },
        "1 passed",
    ),
    "npm test": (
        {
            "package.json": {"name": "tiny", "scripts": {"test": "node --test"}},
            ".npmrc": "fund=false\n",
            "node_modules/two/index.js": "module.exports = 2",
            "a.test.js": "require('node:test')('adds', () => require('assert').equal(require('two'), 2))",
        },
        "pass 1",
    ),
    "go test": (
        {"go.mod": "module tiny\n", "a_test.go": 'package tiny\nimport "testing"\nfunc TestIt(t *testing.T) {}\n'},
        "PASS",
    ),
    "make": (
        {"Makefile": "test: main\n\t./main\n", "main.c": '#include <stdio.h>\nint main() { puts("it ran"); }\n'},
        "it ran",
    ),
}


@pytest.mark.each_sandbox
@pytest.mark.parametrize("command", sorted(PROJECTS.keys() - {"go test"}))
async def test_it_passes(place, command):
    await check(place, command)


async def test_go_passes(place):
    """It compiles its standard library, which would take long on the model of Seatbelt."""
    await check(place, "go test")


async def check(place, command):
    files, success = PROJECTS[command]
    path = os.pathsep.join([str(Path(sys.executable).parent), place.env["PATH"]])
    assert shutil.which(command.split()[0], path=path), f"This test needs `{command.split()[0]}` on PATH."
    for name, content in files.items():
        write(place.project / name, content)
    place.commit_all()
    place.env = {**os.environ, "PATH": path, "TEST_FOLDER": str(place.root)}
    async with place.opened():
        assert success in await place.output(command)
