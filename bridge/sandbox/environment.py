"""The variables that a confined command gets. Pure."""

import re
from collections.abc import Mapping

from bridge.workspace.tokens import looks_secret, without_logins, without_tokens

# These name sockets and proxies that are out of reach.
_USELESS = re.compile(
    r"(?i:(?:https?|all|ftp)_proxy)|(?:WAYLAND_)?DISPLAY|DBUS_\w+|XDG_(?:RUNTIME_DIR|SESSION_\w+)|SSH_AUTH_SOCK|XAUTHORITY"
    r"|GIT_CONFIG_(?:COUNT|PARAMETERS|KEY_\d+|VALUE_\d+)|(?:CARGO_BUILD_)?RUSTC_WRAPPER"
)
# Headless Chromium makes its throw-away profile in the last, and otherwise in ~/.config.
_TEMPORARY = ("TMPDIR", "TMP", "TEMP", "CHROME_CONFIG_HOME")
_SETTINGS = {
    "GIT_OPTIONAL_LOCKS": "0",  # `git status` would try to write the index.
    "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",  # The workspace is a mount, and its repository may begin above it.
    "npm_config_update_notifier": "false",
    "RPI_ACP_CONFINED": "1",
}
# Without one of these, a tool would silently turn from the user's private index to the public one.
_NAMES_AN_INDEX = re.compile(r"(?i)\w*(?:INDEX|INDEX_URL|REGISTRY|REGISTRY_SERVER|MIRROR|FIND_LINKS)|GOPROXY|GOPRIVATE")


def hidden_variables(env: Mapping[str, str]) -> list[str]:
    return sorted(name for name, value in env.items() if looks_secret(name, value) and not _USELESS.fullmatch(name))


def confined_environment(
    env: Mapping[str, str], temp: str, variables: Mapping[str, str], git_settings: Mapping[str, str]
) -> dict[str, str]:
    ours = {**dict.fromkeys(_TEMPORARY, temp), **_SETTINGS, **variables}
    # A daemon would do the next command's build with this one's access.
    ours["GRADLE_OPTS"] = f"{_plain(env, 'GRADLE_OPTS')} -Dorg.gradle.daemon=false".lstrip()
    ours |= _numbered([*_git_settings(env), *git_settings.items()])
    replaced = {name.upper() for name in ours}  # npm reads its variables in either case.
    kept = {
        name: value
        for name, value in env.items()
        if not (_USELESS.fullmatch(name) or name.upper() in replaced or looks_secret(name, value))
    }
    indexes = {name: without_logins(value) for name, value in env.items() if _NAMES_AN_INDEX.fullmatch(name)}
    return {name: value for name, value in indexes.items() if not looks_secret("", value)} | kept | ours


def _plain(env: Mapping[str, str], name: str) -> str:
    return "" if looks_secret(name, env.get(name, "")) else env.get(name, "")


def _git_settings(env: Mapping[str, str]) -> list[tuple[str, str]]:
    count = int(env["GIT_CONFIG_COUNT"]) if re.fullmatch("[0-9]{1,3}", env.get("GIT_CONFIG_COUNT", "")) else 0
    pairs = ((env.get(f"GIT_CONFIG_KEY_{n}", ""), env.get(f"GIT_CONFIG_VALUE_{n}", "")) for n in range(count))
    return [(key, value) for key, value in pairs if key and without_tokens(f"{key}={value}") == f"{key}={value}"]


def _numbered(settings: list[tuple[str, str]]) -> dict[str, str]:
    variables = {"GIT_CONFIG_COUNT": str(len(settings))} if settings else {}
    for number, (key, value) in enumerate(settings):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables
