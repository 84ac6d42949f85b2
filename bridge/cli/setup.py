"""`--setup`: choose a provider, and enter or replace its key. An editor takes exit status 0 for success."""

import subprocess

from msgspec import DecodeError

from bridge.cli.arguments import Arguments, UsageError, has_terminal
from bridge.cli.common import config_from
from bridge.config import Config
from bridge.jsonrpc.framing import read_as
from bridge.markdown import visible
from bridge.rpi.auth import auth_command, whereabouts
from bridge.rpi.errors import Unavailable
from bridge.rpi.locate import neutral_folder
from bridge.rpi.messages import Credential
from bridge.rpi.settings import read_object
from bridge.rpi_flags import values_of

_CHECK_DEADLINE_S = 30
_BUILT_IN = ("anthropic", "openai")  # Any other provider comes from models.json or an extension.


def run(arguments: Arguments) -> int:
    config = config_from(arguments)
    try:
        credential = _log_in(config) if has_terminal() else _check(config, _usual_provider(config))
    except Unavailable as error:
        raise UsageError(str(error)) from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"`rpi auth` did not work ({error}). Try --doctor.") from None
    except EOFError:
        raise UsageError("the input ended, and nothing was changed.") from None
    provider = credential.provider
    if not credential.ready and not has_terminal():
        raise UsageError(f"{provider} has no credential, and logging in needs a terminal. Run --setup in one.", 3)
    if not credential.ready:
        raise UsageError(f"{provider} still has no credential. Run --setup again.")
    print(visible(f"{provider} is ready ({credential.source})."))
    return 0


def _log_in(config: Config) -> Credential:
    usual = _usual_provider(config)
    credential = _check(config, usual) if values_of(config.rpi_args, "--provider") else _choose(config, usual)
    provider = credential.provider
    if credential.source == "anonymous" or (credential.ready and not _wants_to_replace(config, credential)):
        return credential
    login = subprocess.run(auth_command(config, "login", provider), cwd=neutral_folder(config), env=config.env)
    if login.returncode and credential.ready:
        raise UsageError(f"the key of {provider} was not replaced. Run --setup again.")
    if provider != usual and not login.returncode:
        print(visible(f"If a session starts with {usual}, choose a model of {provider} in the editor, or by --model."))
    return _check(config, provider)


def _usual_provider(config: Config) -> str:
    """The one that a session would use: --provider comes before that of --model, and that before rpi's default."""
    of_models = [model.partition("/")[0] for model in values_of(config.rpi_args, "--model") if "/" in model]
    default = read_object(config.agent_dir / "settings.json").get("defaultProvider") or _BUILT_IN[0]
    return str([default, *of_models, *values_of(config.rpi_args, "--provider")][-1])


def _known_providers(config: Config, usual: str) -> list[str]:
    declared = read_object(config.agent_dir / "models.json").get("providers")
    stored = read_object(config.agent_dir / "auth.json")
    return list(dict.fromkeys([usual, *_BUILT_IN, *(declared if isinstance(declared, dict) else ()), *stored]))


def _choose(config: Config, usual: str) -> Credential:
    known = [_check(config, provider) for provider in _known_providers(config, usual)]
    width = max(len(each.provider) for each in known)
    print("Log in to which provider?")
    for number, each in enumerate(known, 1):
        print(visible(f"  {number}. {each.provider:<{width}}  {_describe(config, each)}"))
    choices = {"": known[0]} | {str(number): each for number, each in enumerate(known, 1)}
    choices |= {each.provider.casefold(): each for each in known}
    while (answer := input("Number or id [1]: ").strip()).casefold() not in choices:
        # rpi saves a key under any id at all, so a slip of the finger would look like a login.
        if answer[0].isalpha():
            print(visible(f"rpi can use {answer} only if an extension or {config.agent_dir / 'models.json'} has it."))
            if _confirm("Log in to it anyway?", default=False):
                return _check(config, answer)
    return choices[answer.casefold()]


def _describe(config: Config, credential: Credential) -> str:
    if credential.source == "anonymous":
        return "needs no key"
    return f"has a key in {whereabouts(config, credential.source)}" if credential.ready else "has no key"


def _wants_to_replace(config: Config, credential: Credential) -> bool:
    """rpi cannot tell whether a key is right, so the user decides. A key that a login stores overrides any other."""
    print(visible(f"{credential.provider} {_describe(config, credential)}."))
    return _confirm("Use another key instead?", default=True)


def _confirm(question: str, *, default: bool) -> bool:
    answers = {"": default, "y": True, "yes": True, "n": False, "no": False}
    while (answer := input(f"{question} {'[Y/n]' if default else '[y/N]'} ").strip().lower()) not in answers:
        print("Answer y or n.")
    return answers[answer]


def _check(config: Config, provider: str) -> Credential:
    done = subprocess.run(
        auth_command(config, "check", provider),
        cwd=neutral_folder(config),
        env=config.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_CHECK_DEADLINE_S,
    )
    try:
        return read_as(Credential, done.stdout)
    except DecodeError as error:
        said = done.stderr.decode(errors="replace").strip().removeprefix("error: ")
        raise UsageError(visible(f"`rpi auth check` did not work ({said or error}). Try --doctor.")) from None
