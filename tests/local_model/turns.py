"""Turns on a real llama.cpp server with a small context. Only `task test-local-model` runs these."""

import json
import re
import socket
import subprocess
from contextlib import suppress
from http.client import HTTPConnection

import pytest

from tests.local_model import setup
from tests.support import editor
from tests.support.editor import ASK, choose, eventually
from tests.support.home import write

pytestmark = pytest.mark.timeout(900)

CONTEXT = 4096


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    assert setup.WEIGHTS.exists(), "The model is missing. Run `python -m tests.local_model.setup`."
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_ready():
        with suppress(OSError):
            (connection := HTTPConnection("127.0.0.1", port)).request("GET", "/health")
            return connection.getresponse().status == 200

    argv = [setup.SERVER, "--model", setup.WEIGHTS, "--host", "127.0.0.1", "--port", port, "--ctx-size", CONTEXT]
    argv += ["--parallel", 1, "--temp", 0, "--jinja"]
    with (tmp_path_factory.mktemp("llama") / "log").open("wb") as log:
        server = subprocess.Popen(list(map(str, argv)), stdout=log, stderr=log)
    try:
        eventually(is_ready)
        yield port
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def configure(home, port, monkeypatch):
    """Tells rpi of the server, with these settings."""
    monkeypatch.setattr(editor, "WAIT_S", 300)  # A processor is slow to read the system prompt.

    def configure(*, max_tokens=48, **settings):
        model = {"id": "smol", "contextWindow": CONTEXT, "maxTokens": max_tokens}
        provider = {"api": "openai-completions", "baseUrl": f"http://127.0.0.1:{port}/v1", "apiKey": "none"}
        write(home.agent / "models.json", {"providers": {"llama": provider | {"models": [model]}}})
        home.settings(defaultProvider="llama", defaultModel="smol", **settings)

    return configure


def opened(start):
    thread = start().open()
    thread.editor.handlers[ASK] = choose("reject_once")
    return thread


def test_the_advice_comes_once_and_with_it_no_turn_is_compacted(configure, start, run):
    configure()
    thread = opened(start)
    thread.prompt("What is the capital of France?")
    (advice,) = re.findall(r'`("compaction": .*?)`', thread.text)
    assert advice in run("--doctor").stdout
    thread.prompt("And of Italy?")
    assert advice not in thread.text

    configure(**json.loads(f"{{{advice}}}"))
    assert "context:" not in run("--doctor").stdout
    thread = opened(start)
    for country, capital in (("France", "Paris"), ("Italy", "Rome"), ("Japan", "Tokyo")):
        assert thread.prompt(f"What is the capital of {country}?") in ("end_turn", "max_tokens")
        assert (capital in thread.text, "ompact" in thread.text) == (True, False), thread.text
    assert 0 < thread.updates("usage_update")[-1]["used"] < CONTEXT


def test_a_cancel_frees_the_server_for_the_next_turn(configure, start):
    configure(max_tokens=2000, compaction={"reserveTokens": 512, "keepRecentTokens": 512})
    thread = opened(start)
    turn = thread.start("Write a very long story about a lighthouse.")
    thread.editor.until(lambda: thread.text)
    thread.cancel()
    assert thread.finish(turn) == "cancelled"
    turn = thread.start("What is the capital of France?")
    thread.editor.until(lambda: thread.text)
    thread.cancel()
    assert thread.finish(turn) in ("cancelled", "end_turn")


def test_a_prompt_that_overflows_says_so_and_undo_gets_past_it(configure, start):
    configure(compaction={"reserveTokens": 512, "keepRecentTokens": 512})
    thread = opened(start)
    assert "too long for llama/smol" in str(thread.failed_prompt("Count these: " + "sheep, " * CONTEXT))
    thread.prompt("/undo")
    thread.prompt("What is the capital of France?")
    assert "Paris" in thread.text
