"""Replays `spec/transcripts`, and keeps the documents and the code together."""

import json
import os
import re
from types import SimpleNamespace

import pytest
from msgspec.json import encode

from bridge.cli.arguments import USAGE
from bridge.conversation.conversation import Conversation
from bridge.editor.acp_v1 import AcpEditor
from bridge.jsonrpc.framing import read_as
from bridge.rpi import events
from bridge.server.handshake import negotiate
from bridge.server.methods import Methods
from bridge.workspace.paths import Workspace
from tests.support.schema import check_update
from tests.support.tools import ROOT


def items_for(conversation, who, line):
    if who == "gate":
        call, items = conversation.hold(events.HeldCall(1, **json.loads(line)))
        yield items
        call.advance("running")
        yield conversation.changed(call)
    elif isinstance(event := read_as(events.FromStdout, line), events.Settled):
        yield conversation.end_turn(interrupted=True)
    else:
        yield conversation.live(event)


@pytest.mark.parametrize("file", sorted((ROOT / "spec" / "transcripts").iterdir()), ids=lambda file: file.stem)
def test_transcript(file):
    lines = [line.split(" ", 1) for line in file.read_text(encoding="utf-8").splitlines() if line and line[0] != "#"]
    client, _ = negotiate(f'{{"protocolVersion": 1, "clientCapabilities": {lines[0][1]}}}'.encode(), (), {})
    produced, workspace = [], Workspace("/app", "/app", "/home")
    peer = SimpleNamespace(notify=lambda method, params: produced.append(json.loads(encode(params["update"]))))
    editor, conversation = AcpEditor(peer, client, "s", workspace, {}, lambda: True), Conversation(workspace)
    for who, body in lines[1:]:
        if who == "acp":
            check_update(json.loads(body))
        else:
            produced.append(body)
            for items in items_for(conversation, who, body):
                editor.show(items)
    if os.name == "nt":  # The transcripts have the paths of POSIX.
        produced = [
            each if isinstance(each, str) else json.loads(json.dumps(each).replace("\\\\app\\\\", "/app/"))
            for each in produced
        ]
    assert produced == [json.loads(body) if who == "acp" else body for who, body in lines[1:]]


def _all_text(folder, pattern):
    return "\n".join(file.read_text(encoding="utf-8") for file in (ROOT / folder).rglob(pattern))


def test_every_extension_method_is_specified():
    used = set(re.findall(r'"(_(?:session|rpi)/[\w/]+)"', _all_text("bridge", "*.py")))
    assert used >= {method for method in Methods(None, None, None).table if method.startswith("_")}
    assert used == set(re.findall(r"`(_(?:session|rpi)/[\w/]+)`", _all_text("spec", "*.md")))


def test_every_flag_and_variable_is_documented():
    names = set(re.findall(r"--[a-z-]+", USAGE)) | set(re.findall(r'"(RPI_\w+|ZED_\w+)"', _all_text("bridge", "*.py")))
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert {name for name in names if name not in reference} == set()
