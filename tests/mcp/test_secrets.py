"""What is hidden when a server repeats its own settings."""

import json
import sys

import pytest

from bridge.mcp.secrets import Secrets
from bridge.mcp.servers import read_servers
from tests.support.mcp import listing_server, stdio
from tests.support.mcp_host import hosting

SECRET = "s3cr3t-t0ken-w0rd"


def redact(text, inherited=None, **entry):
    [server] = read_servers([{"command": "run"} | entry])
    return Secrets(server, inherited or {}).redact(text)


@pytest.mark.parametrize(
    "settings",
    [
        {"args": ["--api-key", SECRET]},
        {"args": [f"--access-token={SECRET}"]},
        {"args": ["-e", f"GITHUB_PAT={SECRET}"]},
        {"args": ["--header", f"Authorization: Bearer {SECRET}"]},
        {"args": [f"postgresql://me:{SECRET}@db/shop"]},
        {"args": [f"--uri=mongodb+srv://me:{SECRET}@db"]},
        {"env": {"DATABASE": f"redis://:{SECRET.replace('-', '%2D')}@db"}},
        {"inherited": {"GITHUB_TOKEN": SECRET}},
    ],
)
def test_a_secret_is_hidden_wherever_it_was_given(settings):
    assert redact(f"refused {SECRET}.", **settings) == "refused [hidden]."


def test_what_an_error_needs_to_name_stays():
    args = ["-y", "@acme/auth-server", "/srv/keys/index.js", "--no-auth", "--port", "8080", "--root=/srv/secrets"]
    text = f"user {' '.join(args)} /home/someone/project"
    assert redact(text, {"XDG_SESSION_CLASS": "user", "PWD": "/home/someone/project"}, args=args) == text


@pytest.mark.anyio
async def test_no_part_of_a_secret_is_left_where_a_long_error_is_cut(tmp_path):
    async with hosting(tmp_path, listing_server(tmp_path, [{"name": "t"}], TOKEN=SECRET)) as host:
        for padding in range(0, 2100, 9):
            told = await host.call(raw='{"id":ID,"error":' + json.dumps("x" * padding + SECRET) + "}")
            assert SECRET[:4] not in told


@pytest.mark.anyio
async def test_no_part_of_a_secret_is_left_where_long_last_words_begin(tmp_path):
    quitter = stdio("q", sys.executable, "-c", "import os; raise SystemExit(os.environ['A_TOKEN'] + 'x' * 4085)")
    async with hosting(tmp_path, quitter, environment={"A_TOKEN": SECRET}) as host:
        [report] = host.reports
    assert ("exited with status 1" in report, SECRET[-4:] in report) == (True, False)
