"""The same ordinary calls go to real rpi's built-in tools and to ours. spec/tools.md lists where we differ."""

import json
import os
import random
import re

import pytest

from tests.support.file_tools import Project
from tests.support.home import write
from tests.support.model import Call
from tests.tools.stock_rpi import run_in_rpi

WORDS = ["alpha", "beta", "gamma", "δέλτα", "日本語", "x = 1", "    return", "{", "}"]


def ordinary_calls(seed):
    """The files to start from, and the calls."""
    pick = random.Random(seed)

    def text(count, end="\n", width=3):
        return "".join(f"<{n}> {' '.join(pick.choices(WORDS, k=width))}{end}" for n in range(count))

    start = {
        "short.txt": text(40),
        "src/crlf.txt": text(40, "\r\n"),
        "marked.txt": "\ufeff" + text(40),
        "unended.txt": text(40).rstrip("\n"),
        "long.txt": text(2500, width=1),
        "wide.txt": text(300, width=60),
        "one line.txt": "x" * 10 + text(40),
        "min.js": "x" * 60_000 + "\n" + text(40),
        "empty.txt": "",
    }
    calls = [Call("read", {"path": path}) for path in start]
    for number in range(50):
        path = pick.choice(["", "", "@", "./"]) + pick.choice([*start, "missing.txt"])
        kind = pick.choice(["read", "edit", "edit", "write"])
        if kind == "read":
            ranges = {"offset": pick.choice([None, 0, 1, 7, 41, 400]), "limit": pick.choice([None, 1, 5, 2000, 2200])}
            arguments = {"path": path, **{key: value for key, value in ranges.items() if value is not None}}
        elif kind == "write":
            arguments = {"path": f"new/{number % 4}/f.txt", "content": text(pick.randrange(5))}
        else:
            olds = [f"<{row}>" for row in pick.sample(range(42), pick.choice([1, 1, 2, 3]))]
            olds += pick.choice([[]] * 6 + [["beta"], ["absent"], [""], olds[:1]])
            news = [f"[{number}]", f"[{number}]\nmore {number}", f"({number}) é"]
            edits = [{"oldText": old, "newText": pick.choice([*news * 3, old])} for old in olds]
            shapes = [{"edits": edits}, {"edits": edits}, {"edits": json.dumps(edits)}, edits[-1]]
            arguments = {"path": path, **pick.choice(shapes)}
        calls.append(Call(kind, arguments))
    return start, calls


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("seed", range(3))
def test_files_and_results_are_the_same(home, model, seed):
    start, calls = ordinary_calls(seed)
    ours = Project(home.root / "ours")
    for path, text in start.items():
        write(home.project / path, text)
        write(ours.root / path, text)
    for call, end in zip(calls, run_in_rpi(home, model, calls), strict=True):
        output = ours.call(call.name, **call.arguments)
        expected = end["result"]["content"][0]["text"].replace(str(home.project), str(ours.root))
        said = f"tool error: {output.parts[0]}" if output.failed else output.parts[0]
        if os.name == "nt":  # rpi quotes the system, whose words there depend on the user's language.
            expected = re.sub(r"(?<=not_found: ).*?(?= \(os error 2\))", "No such file or directory", expected)
        assert (output.failed, said) == (end["isError"], expected), call
        if call.name == "edit" and not output.failed:
            assert output.details == end["result"]["details"], call
    assert contents(ours.root) == contents(home.project)
