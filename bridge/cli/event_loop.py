"""Importing the event loop without OpenSSL, which would take an eighth of the time until a session is open.

All our TLS goes through anyio. This is for a process of our own, so the library never calls it.
"""

import sys
from importlib import import_module
from types import ModuleType


class _DeferredSsl(ModuleType):
    """Stands for `ssl` in the modules that were given it, and imports the real one when they first use it."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):  # The import system's own questions.
            raise AttributeError(name)
        return getattr(import_module("ssl"), name)


def import_event_loop() -> None:
    if "ssl" in sys.modules:
        return
    try:
        sys.modules["ssl"] = None  # type: ignore[assignment]  # asyncio then does without its own TLS.
        import_module("asyncio")
        deferred = sys.modules["ssl"] = _DeferredSsl("ssl")
        vars(deferred)["SSLContext"] = object  # anyio imports this name at once, for its annotations.
        import_module("anyio._backends._asyncio")
        del vars(deferred)["SSLContext"]
    finally:
        del sys.modules["ssl"]
