"""rpi as an Agent Client Protocol agent. Importing this package starts and changes nothing."""

from __future__ import annotations

TYPE_CHECKING = False  # `typing` has a native part, and the executable imports this file before it can load one.
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from os import PathLike

    from anyio.abc import AnyByteReceiveStream, AnyByteSendStream

__all__ = ["__version__", "run_acp"]
__version__ = "1.2.0"


async def run_acp(
    incoming: AnyByteReceiveStream,
    outgoing: AnyByteSendStream,
    *,
    rpi_command: Sequence[str] = (),
    rpi_args: Sequence[str] = (),
    agent_dir: str | PathLike[str] | None = None,
    session_dir: str | PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    bypass: bool = False,
    start_mode: str | None = None,
) -> None:
    """Serve ACP on two byte streams, until `incoming` ends or the caller is cancelled.

    Everything that it started has ended when it returns. The streams are left open. Raises `ValueError` for a
    setting that cannot work. `docs/library.md` describes the arguments.
    """
    from bridge.config import configure
    from bridge.server.connection import serve

    config = configure(
        env=env,
        agent_dir=agent_dir,
        session_dir=session_dir,
        rpi_command=rpi_command,
        rpi_args=rpi_args,
        bypass=bypass,
        start_mode=start_mode,
    )
    await serve(incoming, outgoing, config)
