"""`--setup`: log in at a terminal. An editor takes exit status 0 for success."""

import os
import subprocess
import sys

from msgspec import DecodeError

from bridge.cli.arguments import Arguments, UsageError
from bridge.cli.common import config_from
from bridge.config import Config
from bridge.jsonrpc.framing import read_as
from bridge.rpi.errors import Unavailable
from bridge.rpi.locate import find_rpi, neutral_folder
from bridge.rpi.messages import Credential
from bridge.rpi.settings import Settings
from bridge.rpi_flags import values_of

_CHECK_DEADLINE_S = 30


def _provider(config: Config) -> str:
    """The one that a session would use."""
    of_models = [model.partition("/")[0] for model in values_of(config.rpi_args, "--model") if "/" in model]
    default = Settings.read(config, neutral_folder(config)).user.get("defaultProvider") or "anthropic"
    return str([default, *of_models, *values_of(config.rpi_args, "--provider")][-1])


def _auth(config: Config, action: str, provider: str, *, capture: bool) -> bytes:
    argv = [*find_rpi(config).command, "auth", action, "--provider", provider, *["--json"] * capture]
    stdout, deadline = (subprocess.PIPE, _CHECK_DEADLINE_S) if capture else (None, None)
    return subprocess.run(argv, cwd=neutral_folder(config), env=config.env, stdout=stdout, timeout=deadline).stdout


def _check(config: Config, provider: str) -> Credential:
    return read_as(Credential, _auth(config, "check", provider, capture=True))


def run(arguments: Arguments) -> int:
    config = config_from(arguments)
    provider = _provider(config)
    try:
        if not (credential := _check(config, provider)).ready:
            if not os.isatty(0):
                raise UsageError(
                    f"{provider} has no credential, and logging in needs a terminal. Run --setup in one.", 3
                )
            _auth(config, "login", provider, capture=False)
            credential = _check(config, provider)
    except Unavailable as error:
        raise UsageError(str(error)) from None
    except (OSError, DecodeError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"`rpi auth check` did not work ({error}). Try --doctor.") from None
    if not credential.ready:
        print(f"error: {provider} still has no credential. Run --setup again.", file=sys.stderr)
        return 1
    print(f"{provider} is ready ({credential.source}).")
    return 0
