"""The variables that a confined command gets. Pure."""

import re
from collections.abc import Mapping

from bridge.workspace.tokens import looks_secret

# These name sockets and proxies that are out of reach. git fails unless its numbered settings come or go together.
_USELESS = re.compile(
    r"(?i:(?:https?|all|ftp)_proxy)|(?:WAYLAND_)?DISPLAY|DBUS_\w+|XDG_RUNTIME_DIR|GIT_CONFIG_(?:COUNT|PARAMETERS|VALUE_\d+)"
    r"|(?:CARGO_BUILD_)?RUSTC_WRAPPER"
)

# Unconfined commands run what the user's caches hold, so confined ones get caches of their own.
_CACHES = {
    "XDG_CACHE_HOME": "",
    "GOCACHE": "/go-build",
    "npm_config_cache": "/npm",
    "PIP_CACHE_DIR": "/pip",
    "UV_CACHE_DIR": "/uv",
    "CCACHE_DIR": "/ccache",
}
_SETTINGS = {
    "GIT_OPTIONAL_LOCKS": "0",  # `git status` would try to write the index.
    "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",  # The workspace is a mount, and its repository may begin above it.
    "npm_config_update_notifier": "false",
    "RPI_ACP_CONFINED": "1",
}


def confined_environment(env: Mapping[str, str], temp: str, cache: str) -> dict[str, str]:
    ours = {name: cache + folder for name, folder in _CACHES.items()}
    ours |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), temp) | _SETTINGS
    replaced = {name.upper() for name in ours}  # npm reads its variables in either case.
    kept = {
        name: value
        for name, value in env.items()
        if not (looks_secret(name, value) or _USELESS.fullmatch(name) or name.upper() in replaced)
    }
    return kept | ours
