"""Replays `spec/transcripts`, and keeps the documents and the code together."""

import json
import re

import msgspec
import pytest

from bridge.cli.arguments import USAGE
from bridge.rpi import events
from bridge.rpi.gate_wire import held_call
from bridge.server.handshake import Initialize, read_client
from bridge.server.methods import Methods
from bridge.translate.card import Surroundings
from bridge.translate.thread import Thread
from bridge.workspace.paths import Workspace
from tests.support.schema import check_update
from tests.support.tools import ROOT


def translate(thread, line):
    event = events.decoder.decode(line)
    if isinstance(event, events.Dialog):
        card, updates = thread.cards.hold(held_call(event))
        return updates + card.run()
    return thread.end_turn(interrupted=True) if isinstance(event, events.Settled) else thread.live(event)


@pytest.mark.parametrize("file", sorted((ROOT / "spec" / "transcripts").iterdir()), ids=lambda file: file.stem)
def test_transcript(file):
    lines = [line.split(" ", 1) for line in file.read_text(encoding="utf-8").splitlines() if line and line[0] != "#"]
    client = read_client(Initialize(1, json.loads(lines[0][1])))
    thread = Thread(client, Surroundings(Workspace("/app", "/app", "/home"), client.terminal_output, {}))
    produced = []
    for who, body in lines:
        if who == "rpi":
            produced += [body, *(json.loads(msgspec.json.encode(update)) for update in translate(thread, body))]
        elif who == "acp":
            check_update(json.loads(body))
    assert produced == [body if who == "rpi" else json.loads(body) for who, body in lines[1:]]


def _all_text(folder, pattern):
    return "\n".join(file.read_text(encoding="utf-8") for file in (ROOT / folder).rglob(pattern))


def test_every_extension_method_is_specified():
    used = set(re.findall(r'"(_(?:session|rpi)/[\w/]+)"', _all_text("bridge", "*.py")))
    assert used >= {method for method in Methods(None, None).table if method.startswith("_")}
    assert used == set(re.findall(r"`(_(?:session|rpi)/[\w/]+)`", _all_text("spec", "*.md")))


def test_every_flag_and_variable_is_documented():
    names = set(re.findall(r"--[a-z-]+", USAGE)) | set(re.findall(r'"(RPI_\w+|ZED_\w+)"', _all_text("bridge", "*.py")))
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert {name for name in names if name not in reference} == set()
