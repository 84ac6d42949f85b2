"""`bash`, `wait_job` and `stop_job` as the model sees them, and their arguments. The worksite runs them."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec import Struct

from bridge.rpi.content import Definition
from bridge.tools.tool import MAX_BYTES, MAX_LINES, Arguments, CallFailed, object_schema

if TYPE_CHECKING:
    from bridge.network.destinations import Destination

_MAX_COMMAND_CHARACTERS = 32 * 1024 * 1024
_MAX_LISTED, _MAX_HOSTS = 100, 20
_DEFAULT_TIMEOUT_S = 120.0
_MAX_TIMEOUT_S = 2_147_483.647


class BashRequest(Struct, frozen=True):
    command: str
    timeout_s: float | None = None
    description: str = ""
    background: bool = False
    outside_sandbox: bool = False
    beyond_undo: tuple[str, ...] = ()
    hosts: tuple["Destination", ...] = ()


class WaitRequest(Struct, frozen=True):
    job: int
    until: str
    timeout_s: float


def _default_timeout(env: Mapping[str, str]) -> float:
    try:
        return _timeout(float(env.get("RPI_BASH_TIMEOUT", "")))
    except (ValueError, CallFailed):
        return _DEFAULT_TIMEOUT_S


def seconds(value: float) -> str:
    """As rpi prints a number: `2`, not `2.0`."""
    return str(float(value)).removesuffix(".0")


def bash_definition(env: Mapping[str, str]) -> Definition:
    timeout = seconds(_default_timeout(env))
    optional = {
        "timeout": {
            "type": "number",
            "description": f"Seconds until the command is killed. The default is {timeout}, and none for a job.",
        },
        "description": {"type": "string", "description": "What the command is for, in a few words for the user."},
        "background": {"type": "boolean", "description": "Run it as a job: for a server, a watcher or a long build."},
        "outside_sandbox": {
            "type": "boolean",
            "description": "Ask the user to run it unconfined, because it needs their logins, to write in .git, "
            "or files outside the workspace. Give the reason in `description`.",
        },
        "hosts": {
            "type": "array",
            "items": {"type": "string"},
            "description": "Hosts that it will reach, to ask once and ahead: `example.test`, `localhost:5432`.",
        },
        "beyond_undo": {
            "type": "array",
            "items": {"type": "string"},
            "description": "Paths that a result has called read-only because /undo could not bring them back. "
            "Asks the user to let this command change them.",
        },
    }
    return Definition(
        "bash",
        "Run a command in a new Bash shell in the working directory. The syntax is Bash's on every system, so "
        "PowerShell's cmdlets do not work. There is no terminal and no input. You get stdout and stderr together: "
        f"at most the last {MAX_LINES} lines or {MAX_BYTES // 1024}KB, and then the path of a file with the full "
        f"output. The command is killed after {timeout} seconds unless you set `timeout`. With `background`, or if "
        "it leaves something running with `&`, it becomes a job, for `wait_job` and `stop_job`.",
        object_schema({"command": {"type": "string", "description": "The command, in Bash syntax."}}, optional),
        snippet="Run Bash commands (Bash syntax on every system), in the foreground or as background jobs",
    )


_JOB = {"type": "integer", "description": "The job's number."}
WAIT_JOB = Definition(
    "wait_job",
    "Wait until a job ends or prints some text, and get its output since your last wait. Use it instead of `sleep`.",
    object_schema(
        {"job": _JOB},
        {
            "until": {"type": "string", "description": "Exact text to wait for, not a pattern."},
            "timeout": {"type": "number", "description": "Seconds to wait, by default 120. The job goes on."},
        },
    ),
    snippet="Wait for a background job",
)
STOP_JOB = Definition(
    "stop_job",
    "Stop a background job that `bash` started, with all its processes, and get the end of its output.",
    object_schema({"job": _JOB}),
    snippet="Stop a background job",
)
JOB_TOOLS = (WAIT_JOB, STOP_JOB)


def read_request(arguments: Arguments, env: Mapping[str, str]) -> BashRequest:
    """Raises `CallFailed`. A null counts as left out, as some providers send every key."""
    command, timeout, description = (arguments.get(name) for name in ("command", "timeout", "description"))
    if not isinstance(command, str):
        raise CallFailed("bash input invalid: `command` is required, and must be a string")
    if len(command) > _MAX_COMMAND_CHARACTERS:
        raise CallFailed(f"bash input invalid: `command` is over {_MAX_COMMAND_CHARACTERS >> 20} MiB; split it up")
    if "\0" in command:
        raise CallFailed(r"bash input invalid: `command` cannot hold a NUL character; print one with printf '\0'")
    if not isinstance(description, str | None):
        raise CallFailed("bash input invalid: `description` must be a string")
    background = _boolean(arguments, "background")
    return BashRequest(
        command,
        _timeout(timeout) if timeout is not None else None if background else _default_timeout(env),
        description or "",
        background,
        _boolean(arguments, "outside_sandbox"),
        _texts(arguments, "beyond_undo"),
        _hosts(_texts(arguments, "hosts")),
    )


def read_wait(arguments: Arguments) -> WaitRequest:
    """Raises `CallFailed`."""
    until, timeout = arguments.get("until"), arguments.get("timeout")
    if not isinstance(until, str | None):
        raise CallFailed("wait_job input invalid: `until` must be a string")
    timeout_s = _DEFAULT_TIMEOUT_S if timeout is None else _timeout(timeout)
    return WaitRequest(read_job_number(WAIT_JOB.name, arguments), until or "", timeout_s)


def read_job_number(tool: str, arguments: Arguments) -> int:
    """Raises `CallFailed`."""
    number = str(arguments.get("job")).removesuffix(".0")
    if not (number.isdecimal() and len(number) < 10):
        raise CallFailed(f"{tool} input invalid: `job` is required, and must be a job's number")
    return int(number)


def _timeout(value: object) -> float:
    try:
        number = float(str(value))  # Models also send "30".
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise CallFailed("Invalid timeout: must be a finite number of seconds")
    if number > _MAX_TIMEOUT_S:
        raise CallFailed(f"Invalid timeout: maximum is {_MAX_TIMEOUT_S} seconds")
    return number


def _boolean(arguments: Arguments, name: str) -> bool:
    value = arguments.get(name)
    if value not in (None, True, False, "true", "false"):
        raise CallFailed(f"bash input invalid: `{name}` must be true or false")
    return value in (True, "true")


def _texts(arguments: Arguments, name: str) -> tuple[str, ...]:
    value = arguments.get(name) or []
    if not isinstance(value, list) or len(value) > _MAX_LISTED or not all(isinstance(each, str) for each in value):
        raise CallFailed(f"bash input invalid: `{name}` must be a list of at most {_MAX_LISTED} strings")
    return tuple(value)


def _hosts(names: tuple[str, ...]) -> tuple["Destination", ...]:
    from bridge.network.destinations import named_destination  # A session opens without it.

    if len(names) > _MAX_HOSTS:
        raise CallFailed(f"bash input invalid: `hosts` takes at most {_MAX_HOSTS} names")
    try:
        return tuple(map(named_destination, names))
    except ValueError as error:
        raise CallFailed(f"bash input invalid: in `hosts`, {error}") from None
