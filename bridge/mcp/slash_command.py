"""The `/mcp` command: the state of each server, and logging in and out."""

from collections.abc import Callable, Sequence

from mcp.client.oauth import OAuthError

from bridge.errors import BridgeError
from bridge.markdown import literal, one_line
from bridge.mcp.connection import Connection
from bridge.mcp.remote.oauth import LOGIN_DEADLINE_S, Login

Say = Callable[[str], object]


async def run_command(connections: Sequence[Connection], arguments: str, say: Say) -> None:
    if not arguments.strip():
        say("\n".join(map(_line, connections)))
        return
    action, *rest = arguments.split(maxsplit=1)
    if action not in ("login", "logout") or not rest:
        raise BridgeError("invalid_params", "Use /mcp, /mcp login NAME or /mcp logout NAME.")
    connection = _find(connections, rest[0])
    await connection.started()
    if not (login := connection.login):
        raise BridgeError(
            "command_failed",
            f"The MCP server {connection.name} has no login. That is only for a server that has a valid URL, "
            "and no Authorization header or password in its settings.",
        )
    try:
        await (_log_in if action == "login" else _log_out)(connection, login, say)
    except OAuthError as error:
        why = connection.describe(error)
        raise BridgeError(
            "command_failed", f"The {action} for the MCP server {connection.name} failed: {why}"
        ) from None


def _find(connections: Sequence[Connection], name: str) -> Connection:
    exact = [each for each in connections if each.name == name.strip()]
    alike = [each for each in connections if each.name.casefold().split() == name.strip(" \n\"'`").casefold().split()]
    if not exact and not alike:
        names = ", ".join(each.name for each in connections)
        raise BridgeError("invalid_params", f"No MCP server is named {one_line(name)}. There are: {names}.")
    return (exact or alike)[0]


def _name(connection: Connection) -> str:
    return literal(one_line(connection.name))


def _line(connection: Connection) -> str:
    count = len(connection.catalog.tools)
    name, tools = _name(connection), "1 tool" if count == 1 else f"{count} tools"
    if connection.starting:
        return f"- {name}: starting, {tools}"
    if connection.needs_login:
        return f"- {name}: needs a login, {tools}. Type {literal(f'/mcp login {connection.name}')}"
    if connection.problem:
        return f"- {name}: not connected, {tools}: {literal(one_line(connection.problem, 600))}"
    return f"- {name}: connected, {tools}"


async def _log_in(connection: Connection, login: Login, say: Say) -> None:
    def show_link(link: str) -> None:
        say(
            f"To log in to {_name(connection)}, open <{link}> in a browser on this machine. "
            f"The link works for {LOGIN_DEADLINE_S // 60} minutes, or until you stop this turn.\n\n"
        )

    await login.log_in(show_link)
    await connection.restart()
    say(f"Logged in.\n\n{_line(connection)}")


async def _log_out(connection: Connection, login: Login, say: Say) -> None:
    if not await login.has_tokens():
        say(f"You are not logged in to {_name(connection)}.")
        return
    revoked = await login.log_out()
    unconfirmed = "" if revoked else " Its authorization server did not confirm that it has revoked them."
    say(f"Logged out of {_name(connection)}, and its tokens are removed.{unconfirmed}")
    await connection.restart()
