"""Whether a login is needed is rpi's word: we start it, with no session, and see."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.host.children import run_child
from bridge.rpi.auth import auth_command, whereabouts
from bridge.rpi.client import RpiClient, launch
from bridge.rpi.errors import RpiError
from bridge.rpi.failures import as_bridge_error
from bridge.rpi.locate import neutral_folder
from bridge.rpi.messages import Credential
from bridge.server.handshake import STORED_CREDENTIALS, TERMINAL_LOGIN


@asynccontextmanager
async def trial(config: Config, args: Sequence[str] = ()) -> AsyncIterator[RpiClient]:
    async with launch(config, neutral_folder(config), ["--no-session", "--no-approve", *args]) as rpi:
        yield rpi


async def _credentials(config: Config) -> tuple[str, list[Credential]]:
    async with trial(config) as rpi:
        provider = (await rpi.read_state()).provider
        return provider, [each for each in await rpi.credentials() if each.ready]


async def auth_status(config: Config) -> dict[str, object]:
    try:
        provider, ready = await _credentials(config)
    except RpiError as error:
        return {"state": "unauthenticated" if as_bridge_error(error).kind == "auth_error" else "unknown"}
    accounts = [
        {"label": each.provider, "description": each.source, "active": each.provider == provider} for each in ready
    ]
    return {"state": "authenticated", "accounts": accounts} if ready else {"state": "not_required"}


async def authenticate(config: Config, method: str) -> None:
    if method not in (STORED_CREDENTIALS, TERMINAL_LOGIN):
        raise BridgeError("unknown_auth_method", f"There is no auth method {method!r}. Use {STORED_CREDENTIALS}.")
    await _credentials(config)


async def log_out(config: Config, in_use: set[str]) -> None:
    """Of the providers that open sessions use, or else of the one that a new session would. Other keys stay.

    It fails if one of them still has a key afterwards, so that the user does not believe otherwise.
    Stored keys may be gone even then.
    """
    providers = set(in_use)
    if not providers:
        with _unless_logged_out():
            providers.add((await _credentials(config))[0])
    for provider in sorted(providers):
        argv = auth_command(config, "logout", provider)
        status, stderr = await run_child(argv, cwd=neutral_folder(config), env=config.env)
        if status:
            raise BridgeError("command_failed", f"rpi could not log out of {provider}: {stderr}")
    with _unless_logged_out():
        still_active = [
            f"{each.provider} still has a key in {whereabouts(config, each.source)}."
            for each in (await _credentials(config))[1]
            if each.provider in providers and each.source != "anonymous"
        ]
        if still_active:
            remedy = "Logging out removes only the keys that a login stored. Remove this one yourself."
            raise BridgeError("command_failed", " ".join([*still_active, remedy]))


@contextmanager
def _unless_logged_out() -> Iterator[None]:
    """Ends the block quietly if rpi does not start for want of a key."""
    try:
        yield
    except RpiError as error:
        if as_bridge_error(error).kind != "auth_error":
            raise
