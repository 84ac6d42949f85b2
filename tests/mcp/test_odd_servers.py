"""One fault in what a server sends costs only itself."""

import json
import re
import threading

import anyio
import pytest

from bridge.mcp.repairs.results import repair_result
from tests.support.mcp import listing_server
from tests.support.mcp_host import hosting
from tests.support.mcp_loopback import RemoteServer

pytestmark = pytest.mark.anyio

ANY = {"type": "object"}
GOOD = {"name": "t", "inputSchema": ANY}
PICTURE = {"type": "image", "data": "QUJD" * 100, "mimeType": "image/png"}


def text(words):
    return {"type": "text", "text": words}


def saying(words):
    return '{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"' + words + '"}]}}'


@pytest.fixture(params=["stdio", "json", "events", "sse"])
def server(request, tmp_path, serve):
    return listing_server(tmp_path, [GOOD]) if request.param == "stdio" else serve(RemoteServer(request.param)).entry()


@pytest.mark.parametrize("modern", ["", "yes"])
async def test_odd_tools_are_repaired(tmp_path, modern):
    odd = [
        {"inputSchema": {}},
        {"inputSchema": None},
        {},
        {"inputSchema": {"anyOf": [{"properties": {"a": ANY}}, {"type": "null"}]}},
        {"inputSchema": {"type": ["object", "null"], "properties": None, "required": None}},
        {"inputSchema": {"allOf": [{"properties": {"a": {"minimum": least}}} for least in range(600)]}},
        {"inputSchema": ANY, "outputSchema": {}},
        {"inputSchema": ANY, "outputSchema": {"type": "array"}},
        {"inputSchema": ANY, "annotations": {"readOnlyHint": "maybe"}, "icons": 3, "description": ["x"]},
    ]
    listed = [tool | {"name": f"t{number}"} for number, tool in enumerate(odd)]
    async with hosting(tmp_path, listing_server(tmp_path, listed, MODERN=modern)) as host:
        assert [await host.call(name) for name in host.tools] == [tool["name"] for tool in listed]
        assert all(tool.input_schema.keys() == {"type", "properties"} for tool in host.tools.values())
        assert host.reports == []


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        ({"name": "bad", "inputSchema": {"type": "string"}}, "'bad'"),
        ({"name": "bad", "inputSchema": "an object"}, "'bad'"),
        ({"name": "bad", "inputSchema": {"properties": {"type": "object"}}}, "'bad'"),
        ({"inputSchema": ANY}, "one with no name"),
        (None, "one with no name"),
    ],
)
async def test_a_tool_beyond_repair_is_left_out_with_one_sentence(tmp_path, bad, named):
    async with hosting(tmp_path, listing_server(tmp_path, [bad, GOOD])) as host:
        assert list(host.tools) == ["t"]
        assert host.reports == [
            f"The MCP server plain describes a tool in a way that MCP does not allow, so it is left out: {named}."
        ]


async def test_a_list_is_converted_off_the_event_loop(tmp_path, monkeypatch):
    threads = []

    def adapt(schema):
        threads.append(threading.current_thread())
        return schema

    monkeypatch.setattr("bridge.mcp.repairs.middleware.adapt", adapt)
    async with hosting(tmp_path, listing_server(tmp_path, [GOOD])):
        [thread] = threads
    assert thread is not threading.current_thread()


@pytest.mark.parametrize(
    ("after", "names"),
    [
        ({"tools": [GOOD | {"name": "more"}]}, ["t", "more"]),
        ({"tools": [GOOD | {"name": "more"}], "nextCursor": ""}, ["t", "more"]),
        ({"tools": [GOOD], "nextCursor": ""}, ["t"]),
        ({"tools": None}, ["t"]),
        (None, ["t"]),
    ],
)
async def test_an_empty_cursor_is_followed(tmp_path, after, names):
    pages = {"first": {"tools": [GOOD], "nextCursor": ""}, "": after}
    async with hosting(tmp_path, listing_server(tmp_path, pages)) as host:
        assert list(host.tools) == names
        assert f"connected, {len(names)} tool" in await host.command()


@pytest.mark.parametrize("page", [{"tools": "none"}, {"tools": {"t": GOOD}}, {"tools": [], "nextCursor": []}])
async def test_a_list_beyond_repair_is_named_in_one_line(tmp_path, page):
    async with hosting(tmp_path, listing_server(tmp_path, {"first": page})) as host:
        [report] = host.reports
    assert re.fullmatch(r"The MCP server plain could not be started: .* cannot be read \(\w+: [\w ]+\)\.", report)


async def test_broken_text_is_mended(tmp_path, server):
    cases = {r"cut \ud83d": "cut \ufffd", r"\ude00 \ud83d\ude00 \\ud83d": "\ufffd 😀 \\ud83d", "caf\xe9": "caf\ufffd"}
    async with hosting(tmp_path, server) as host:
        assert {sent: await host.call(raw=saying(sent)) for sent in cases} == cases


async def test_a_reply_in_an_odd_envelope_is_taken(tmp_path, server):
    whole = saying("fine")
    odd = [
        f"[{whole}]",
        f"working...{whole}",
        whole.replace('"jsonrpc":"2.0",', ""),
        whole.replace('"id":ID', '"id":"ID","error":null'),
        whole.replace('"id":ID', '"id":ID.0'),
        whole.replace('"id":ID', '"id":"ID.0"'),
        whole.replace('"id":ID', '"id":ID,"method":"tools/call"'),
    ]
    async with hosting(tmp_path, server) as host:
        assert [await host.call(raw=raw) for raw in odd] == ["fine"] * len(odd)


async def test_no_unreadable_reply_leaves_a_call_open(tmp_path, server, caplog):
    unreadable = [
        saying("cut")[:-6],
        '{"result":{"content":[{"type":"te',
        '{"result":{oops},"jsonrpc":"2.0","id":ID}',
        '{"jsonrpc":"2.0","id":ID}',
        saying("whose").replace("ID", "true"),
        saying("whose").replace("ID", "null"),
        '{"jsonrpc":"2.0","id":ID,"result":null}',
        '{"jsonrpc":"2.0","id":ID,"result":"done"}',
        '{"jsonrpc":"2.0","id":ID,"error":"it broke"}',
        '{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Parse error"}}',
        '{"jsonrpc":"2.0","id":ID,"result":{"a":' + "[" * 5000 + "]" * 5000 + "}}",
    ]
    async with hosting(tmp_path, server) as host:
        for raw in unreadable:
            told = await host.call(raw=raw)
            assert told.startswith("failed: "), raw
            assert "may have run" in told
            assert "pydantic" not in told
            assert await host.call() == "t"
    assert "it sent a reply that cannot be read" in caplog.text


async def test_other_output_ends_no_call(tmp_path):
    noise = [
        '{"level":30,"id":ID,"error":"retrying"}',
        '{"error":"retrying"}',
        'Got {"jsonrpc":"2.0","id":ID,"method":"tools/call"}',
        'Sending {"jsonrpc":"2.0","id":ID,"resu...',
        '{"jsonrpc":"2.0","method":"notifications/message","params":{"lev',
        "[1, 2]",
    ]
    async with hosting(tmp_path, listing_server(tmp_path, [GOOD], ANSWERS_NOTIFICATIONS="1")) as host:
        assert await host.call(raw="\n".join([*noise, saying("fine")])) == "fine"


async def test_a_call_goes_on_after_a_stray_reply_and_the_user_is_told_once(tmp_path):
    stray = saying("stray").replace("ID", "999")
    async with hosting(tmp_path, listing_server(tmp_path, [GOOD])) as host:
        assert await host.call(raw="\n".join([stray, stray, saying("fine")])) == "fine"
        [report] = host.reports
        assert report.startswith("The MCP server plain sent a reply with the id 999, while its tools/call request has")


async def test_a_request_with_a_list_for_its_params_is_answered(tmp_path):
    heard, asking = tmp_path / "heard", '{"jsonrpc":"2.0","id":"theirs","method":"ping","params":[]}'
    async with hosting(tmp_path, listing_server(tmp_path, [GOOD], HEARD=str(heard))) as host:
        assert await host.call(raw=f"{asking}\n{saying('fine')}") == "fine"
        with anyio.fail_after(20):
            while '"id":"theirs","result":{}' not in heard.read_text():
                await host.call()


async def test_progress_keeps_the_digits_of_a_large_count(tmp_path):
    params = '{"progressToken":ID,"progress":1234567,"total":20000000,"message":"copied"}'
    progress = '{"jsonrpc":"2.0","method":"notifications/progress","params":' + params + "}"
    async with hosting(tmp_path, listing_server(tmp_path, [GOOD])) as host:
        await host.call(raw=f"{progress}\n{saying('fine')}")
    assert host.progress == ["1234567/20000000 copied"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("bare", "bare"),
        ([{"type": "text", "text": "kept", "annotations": {"priority": 9}}], "kept"),
        ([{"type": "json", "json": 1}, text("kept")], '{"type": "json", "json": 1}\nkept'),
        ([{"type": "resource", "resource": {"uri": "not a uri", "text": "x"}}], '<file uri="not a uri">\nx\n</file>'),
        ([{"type": "resource_link", "uri": "a://b"}], "@a://b"),
        (None, ""),
    ],
)
async def test_odd_content_still_reaches_the_model(tmp_path, content, expected):
    async with hosting(tmp_path, listing_server(tmp_path, [GOOD])) as host:
        assert await host.call(result={"content": content, "isError": None}) == expected


@pytest.mark.parametrize(
    ("content", "structured", "added"),
    [
        ([PICTURE], {"content": [PICTURE]}, []),
        ([text('{\n "n": 1}')], {"n": 1}, []),
        ([text("plain")], {"result": "plain"}, []),
        ([text("a"), text('{"n": 1}')], {"result": ["a", {"n": 1}]}, []),
        ([PICTURE | {"type": "blob"}], {"content": [PICTURE | {"type": "blob"}]}, []),
        ([PICTURE], {"png": PICTURE["data"], "width": 3}, [{"png": "[as in the content above]", "width": 3}]),
        ([text("2 rows")], {"rows": [1, 2]}, [{"rows": [1, 2]}]),
        ([], {"rows": []}, [{"rows": []}]),
    ],
)
def test_structured_content_adds_only_what_is_new(content, structured, added):
    repaired = repair_result({"content": content, "structuredContent": structured})
    assert "structuredContent" not in repaired
    assert [json.loads(block["text"]) for block in repaired["content"][len(content) :]] == added


@pytest.mark.parametrize("style", ["json", "events", "sse"])
async def test_a_change_of_roots_is_announced(tmp_path, serve, style):
    server = serve(RemoteServer(style))
    async with hosting(tmp_path, server.entry()) as host:
        assert "notifications/roots/list_changed" not in server.methods
        host.hub.roots_changed()
        with anyio.fail_after(20):
            while "notifications/roots/list_changed" not in server.methods:
                await host.call()
