"""Logging in to a remote server. The SDK does discovery, registration, PKCE, refresh and revocation."""

import sqlite3
from collections.abc import Callable
from pathlib import Path

import anyio
import httpx2
from mcp.client.oauth import (
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    StoreKey,
    authorize_in_browser,
)

from bridge.mcp.remote.proxies import Transports

LOGIN_DEADLINE_S = 10 * 60

_USE_A_HEADER = "Put a token for it in an Authorization header, in the editor's settings."
# The SDK's own words for these tell a programmer which argument to pass.
_REASONS = {
    "access_denied": "access was denied in the browser.",
    "expired": f"it was not finished within {LOGIN_DEADLINE_S // 60} minutes.",
    "insecure_server_url": "tokens are sent only over HTTPS, or to this machine. Give the server an https URL.",
    "pkce_not_advertised": f"its authorization server does not offer PKCE. {_USE_A_HEADER}",
    "resource_mismatch": "the server asks for tokens that are meant for another address. Check its URL.",
}


class _Store(FileOAuthStore):
    """Every request looks for a token, so a store that is missing or broken must not fail servers that need none."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, encryption_key=None)  # A key would have to lie beside it. The file is private.
        self._folder = anyio.Path(folder)

    async def get(self, key: StoreKey) -> str | None:
        try:
            return await super().get(key) if await self._folder.exists() else None
        except (OSError, sqlite3.Error):
            return None


class Login:
    """Owns the tokens for one server's address. Only `log_in` ever asks for new ones, and it opens nothing."""

    def __init__(self, address: str, folder: Path, transports: Transports) -> None:
        app = OAuthApp(
            "rpi-acp-bridge",
            store=_Store(folder),
            http_client_factory=lambda: httpx2.AsyncClient(transport=transports.new()),
        )
        self.auth = app.auth(address, user_id="user")  # Tokens are stored under the address, and sent only there.
        self.challenge: Challenge | None = None  # The server's latest, which names the scopes that it wants.
        self._folder = folder
        self._seen: str | None = None

    async def log_in(self, show_link: Callable[[str], object]) -> None:
        async def open_url(link: str) -> None:
            show_link(link)

        await authorize_in_browser(self.auth, self.challenge, open_url=open_url, timeout=LOGIN_DEADLINE_S)

    async def has_tokens(self) -> bool:
        return await self.auth.get_tokens() is not None

    async def has_new_token(self) -> bool:
        """True once for each token, so that a server which refuses it is not tried before every turn."""
        try:
            tokens = await self.auth.get_tokens()
        except OAuthError:
            return False
        seen, self._seen = self._seen, tokens.access_token if tokens else None
        return self._seen not in (None, seen)

    async def log_out(self) -> bool:
        """Whether the authorization server has revoked the tokens too."""
        return await self.auth.delete_tokens()

    def explain(self, error: OAuthError) -> str:
        if isinstance(error, PreRegistrationRequiredError):
            return f"its authorization server does not register new clients. {_USE_A_HEADER}"
        if error.reason.startswith("store"):
            return f"tokens cannot be kept in {self._folder} ({error.__cause__}). Repair or remove that folder."
        return _REASONS.get(error.reason) or f"{error}."
