"""Clients that other people wrote."""

import json
import shlex
import subprocess

import acp
import anyio
import pytest
from acp.schema import TextContentBlock

from tests.support import tools
from tests.support.model import Think, bash, call
from tests.support.schema import check_update


@pytest.fixture(autouse=True)
def script(model):
    model.script([Think("hm"), call("write", path="a.txt", content="hi\n")], bash("cp a.txt b.txt"), "Done.")


@pytest.mark.parametrize(("answer", "files"), [("--approve-all", ["a.txt", "b.txt"]), ("--deny-all", [])])
@pytest.mark.posix  # On Windows, acpx takes an agent only from its settings.
def test_acpx_runs_a_turn_and_its_answer_decides(home, answer, files):
    package = tools.need(tools.npm_package("acpx"))
    acpx = package / json.loads((package / "package.json").read_text())["bin"]["acpx"]
    options = ["--agent", shlex.join(tools.bridge_command()), "--cwd", home.project, answer, "--format", "json"]
    done = subprocess.run(["node", acpx, *options, "exec", "go"], env=home.env, capture_output=True, timeout=60)
    frames = [json.loads(line) for line in done.stdout.splitlines()]
    results = [frame["result"] for frame in frames if frame.get("result")]
    assert {result["stopReason"] for result in results if "stopReason" in result} == {"end_turn"}
    assert sorted(file.name for file in home.project.iterdir()) == files
    for frame in frames:
        if frame.get("method") == "session/update":
            check_update(frame["params"]["update"])


def test_the_python_sdk_runs_a_turn_and_its_answers_decide(home):
    updates, answers = [], ["allow_once", "reject_once"]

    class Client:
        async def session_update(self, session_id, update, **_):
            updates.append(update)

        async def request_permission(self, session_id, tool_call, options, **_):
            outcome = {"outcome": "selected", "optionId": answers.pop(0)}
            return acp.RequestPermissionResponse.model_validate({"outcome": outcome})

    async def converse():
        async with acp.spawn_agent_process(Client(), *tools.bridge_command(), env=home.env) as (agent, _):
            await agent.initialize(protocol_version=1)
            session = await agent.new_session(cwd=str(home.project), mcp_servers=[])
            return await agent.prompt(session_id=session.session_id, prompt=[TextContentBlock(type="text", text="go")])

    assert anyio.run(converse).stop_reason == "end_turn"
    assert [update.content.text for update in updates if update.session_update.endswith("_chunk")] == ["hm", "Done."]
    assert [file.name for file in home.project.iterdir()] == ["a.txt"]
