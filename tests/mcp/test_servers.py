import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.mcp.servers import McpServer, Secret, read_servers

GOOD = {"name": "good", "command": "run"}
FIELDS = st.sampled_from(["name", "type", "command", "args", "env", "url", "headers", "value"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "http", "sse", "a\0", "語"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner),
)


@pytest.mark.parametrize("nothing", [None, [], {}])
def test_null_and_empty_fields_are_no_fields(nothing):
    assert read_servers(nothing) == ()
    entries = [GOOD | {"args": nothing, "env": nothing}, {"name": "r", "type": "sse", "url": "u", "headers": nothing}]
    assert read_servers(entries) == (McpServer("good", command="run"), McpServer("r", "sse", url="u"))


@pytest.mark.parametrize(
    "given", [{"A": "x", "PORT": 80, "B": None}, [{"name": "A", "value": "x"}, {"name": "PORT", "value": "80"}]]
)
def test_env_and_headers_as_a_map_or_a_list(given):
    local, remote = read_servers([GOOD | {"env": given}, {"name": "r", "url": "u", "headers": given}])
    assert local.env == remote.headers == (Secret("A", "x"), Secret("PORT", "80"))
    assert remote.type == "http"


def test_servers_keyed_by_name():
    assert read_servers({"a": {"type": "streamable-http", "url": "u"}}) == (McpServer("a", "http", url="u"),)


@pytest.mark.parametrize(
    ("entry", "named"),
    [
        (None, "entry"),
        ({"name": "x"}, "command"),
        ({"name": "x", "type": "http"}, "url"),
        ({"name": "x", "type": "pigeon"}, "type"),
        (GOOD | {"args": "--key s3cr3t"}, "args"),
        (GOOD | {"env": ["KEY=s3cr3t"]}, "env"),
        (GOOD | {"env": {"KEY": "s3cr3t\0"}}, "env"),
    ],
)
def test_a_bad_entry_costs_only_itself(entry, named):
    bad, good = read_servers([entry, GOOD])
    assert bad.problem.startswith(f"its {named} ")
    assert "s3cr3t" not in bad.problem
    assert good == McpServer("good", command="run")


@given(st.lists(JSON, max_size=3))
def test_any_json_gives_one_server_for_each_entry(entries):
    servers = read_servers(entries)
    assert len(servers) == len(entries)
    assert all(server.name and (server.problem or server.command or server.url) for server in servers)
