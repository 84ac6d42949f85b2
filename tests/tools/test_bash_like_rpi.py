"""The same commands through rpi's own `bash` and through ours."""

import random
import re

import anyio
import pytest

from tests.support.model import call
from tests.support.shell import open_shell, run, text
from tests.tools.stock_rpi import run_in_rpi

PREFIX = "greet() { echo hello $1; }"
PIECES = [
    "echo plain words",
    "printf 'no line end'",
    "greet 'wörld ✓'",
    "pwd",
    "true",
    "echo; echo",
    r"printf '\033[1;32mgreen\033[0m\ttab\a\n'",
    r"printf 'dos\r\nlines\r\n'",
    "cat <<'EOF'\n$HOME \\ `x`\nEOF",
    "echo $0 $# $LINENO",
    "for i in 1 2 3; do echo $((i * i)); done | sort -r",
    "seq 1999",
    "seq 2000",
    "seq 4321",
]
ENDINGS = ["", "", "", "false", "exit 42"]
FIXED = [
    {"command": ""},
    {"command": "no-such-program"},
    {"command": "if then"},
    {"command": "ls missing"},
    {"command": "echo begun; sleep 60", "timeout": 0.5},
    {"command": "sleep 60", "timeout": 1},
    {"command": "head -c 51200 /dev/zero | tr '\\0' x"},
    {"command": "echo first; head -c 70000 /dev/zero | tr '\\0' x"},
    {"command": "yes é | head -n 40000 | tr -d '\\n'; printf x"},
    {"command": "yes $(printf %0100d 7) | head -n 900"},
]


def from_rpi(home, model, calls):
    ends = run_in_rpi(home, model, [call("bash", **arguments) for arguments in calls])
    return [end["result"]["content"][0]["text"] for end in ends]


async def from_ours(home, calls):
    async with open_shell(home.root, home.env) as shell:
        results = [await run(shell, **arguments) for arguments in calls]
    return [f"tool error: {text(result)}" if result.failed else text(result) for result in results]


def comparable(result):
    """When the limit on bytes cuts the output, rpi miscounts the first line that it shows."""
    return re.sub(r"lines \d+(-\d+ of \d+ \()", r"lines N\1", re.sub(r"Full output: [^\]]+", "Full output", result))


@pytest.mark.not_on_wine("rpi ends a command with `taskkill /T`, which Wine lacks")
def test_ordinary_commands_give_the_same_results(home, model):
    pick = random.Random(1)
    calls = FIXED + [
        {"command": "\n".join([*pick.sample(PIECES, pick.randint(1, 3)), pick.choice(ENDINGS)])} for _ in range(30)
    ]
    home.settings(shellCommandPrefix=PREFIX, compaction={"enabled": False})
    theirs, ours = from_rpi(home, model, calls), anyio.run(from_ours, home, calls)
    for arguments, their, our in zip(calls, theirs, ours, strict=True):
        assert comparable(our) == comparable(their), arguments
    assert "[Showing lines 395-900 of 900 (" in ours[len(FIXED) - 1]
