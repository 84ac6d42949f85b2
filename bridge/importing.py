"""Importing what a new session opens without, at the moment that it is first needed."""

from importlib import import_module

from anyio.to_thread import run_sync

from bridge.errors import BridgeError
from bridge.frozen import bundle


async def import_in_thread(*modules: str, failure: str = "This cannot be done") -> None:
    """Importing reads files, so it stays off the event loop. An `import` statement after this only looks a name up.

    If the files are gone or changed, the error's message begins with `failure`.
    """

    def import_all() -> None:
        with bundle.late_imports():
            for module in modules:
                import_module(module)

    try:
        await run_sync(import_all, abandon_on_cancel=True)
    except bundle.RestartNeeded as error:
        raise BridgeError("internal_error", f"{failure}: {error}.") from None
