"""Reading the command line with argparse. The messages and exit statuses are our own."""

import argparse
from collections.abc import Sequence
from functools import partial
from typing import Any

from bridge import rpi_flags
from bridge.cli.arguments import Arguments, UsageError
from bridge.environment import ConfigError, read_start_mode

_COMMANDS = ("setup", "install-zed", "uninstall-zed", "print-zed", "doctor", "help", "version")
_SWITCHES = ("--bypass", "--permission-gate", "--acp", "--dry-run", "--trace")
_WITH_VALUE = {"--ask": "ask", "--settings": "settings", "--command": "executable", "--start-mode": "start_mode"}
_LONG_FORMS = {"-h": "--help", "-V": "--version", **rpi_flags.LONG_FORMS}


class _InOrder(argparse.Action):
    """Keeps each flag with its value, in one list for all flags."""

    def __call__(
        self, parser: object, namespace: argparse.Namespace, values: Any, option_string: str | None = None
    ) -> None:
        getattr(namespace, self.dest).append((option_string, values or ""))


def _parser() -> argparse.ArgumentParser:
    # With a width of its own, the formatter does not import shutil to measure the terminal.
    formatter = partial(argparse.HelpFormatter, width=120)
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False, formatter_class=formatter)
    for name in _COMMANDS:
        parser.add_argument(f"--{name}", dest="commands", action="append_const", const=name, default=[])
    for flag in _SWITCHES:
        parser.add_argument(flag, action="store_true")
    for flag in rpi_flags.SWITCHES:
        parser.add_argument(flag, dest="given", action=_InOrder, nargs=0, default=[])
    for flag in (*_WITH_VALUE, *rpi_flags.WITH_VALUE):  # A missing value is reported later, so that `--help` wins.
        parser.add_argument(flag, dest="given", action=_InOrder, nargs="?", default=[])
    return parser


def parse(argv: Sequence[str]) -> Arguments:
    words, after_dashes = _prepare(argv)
    try:
        found, rest = _parser().parse_known_args(words)
    except argparse.ArgumentError as error:  # A switch that was given a value.
        raise UsageError(f"unknown command (try --help): {error.argument_name}") from None
    commands = found.commands + [word for word in rest if word in _COMMANDS]
    for command in commands:
        if command in ("help", "version"):
            return Arguments(command)
    for word in rest:
        if word not in _COMMANDS:
            raise _unknown(word)

    switches = {name: value for name, value in vars(found).items() if name not in ("commands", "given")}
    arguments = Arguments(after_dashes=after_dashes, **switches)
    for flag, value in found.given:
        _take(arguments, flag, value, may_be_empty=flag == "--system-prompt" and "--system-prompt=" in words)
    if arguments.ask:
        commands.append("ask")
    for command in commands:
        if command != commands[0]:
            raise UsageError(f"--{commands[0]} and --{command} cannot be combined")
        arguments.command = command
    _check(arguments)
    return arguments


def _prepare(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """The words for argparse, and those after `--`.

    Short forms are spelt out, because argparse would take `-x` for `-xt`, and `-at` for `-a -t`.
    """
    words: list[str] = []
    remaining = iter(argv)
    for word in remaining:
        if word == "--":
            break
        if word == "--ask":  # Its text may begin with a dash.
            word = f"--ask={next(remaining, '')}"
        flag, equals, value = word.partition("=")
        words.append(_LONG_FORMS.get(flag, flag) + equals + value)
    after_dashes = list(remaining)
    if after_dashes[-1:] == ["--setup"]:  # An editor starts a terminal login by adding this to our arguments.
        words.append(after_dashes.pop())
    return words, after_dashes


def _unknown(word: str) -> UsageError:
    """It leaves out the value, which may be a key."""
    return UsageError(rpi_flags.refusal([word]) or f"unknown command (try --help): {word.partition('=')[0]}")


def _take(arguments: Arguments, flag: str, value: str, *, may_be_empty: bool) -> None:
    if flag in rpi_flags.SWITCHES:
        arguments.ordinary.append(flag)
    elif not value.strip() and not may_be_empty:
        raise UsageError(f"{flag} needs a value", 2 if flag == "--provider" else 1)
    elif flag in _WITH_VALUE:
        setattr(arguments, _WITH_VALUE[flag], value)
    elif not value or value.startswith("-"):  # As a word of its own, rpi would not take it for a value.
        arguments.ordinary.append(f"{flag}={value}")
    else:
        arguments.ordinary += [flag, value]


def _check(arguments: Arguments) -> None:
    if refusal := rpi_flags.refusal(arguments.rpi_args):
        raise UsageError(refusal)
    if arguments.bypass and arguments.permission_gate:
        raise UsageError("--bypass and --permission-gate contradict each other")
    try:
        mode = read_start_mode(arguments.start_mode, bypass=arguments.bypass)
    except ConfigError as error:
        raise UsageError(str(error)) from None
    if mode == "bypass" and arguments.permission_gate:
        raise UsageError("--start-mode bypass and --permission-gate contradict each other")
    for flag, value, commands in (
        ("--settings", arguments.settings, ("install-zed", "uninstall-zed", "doctor")),
        ("--command", arguments.executable, ("install-zed", "print-zed")),
        ("--dry-run", arguments.dry_run, ("install-zed", "uninstall-zed")),
        ("--trace", arguments.trace, ("ask",)),
    ):
        if value and arguments.command not in commands:
            raise UsageError(f"{flag} goes with --{' or --'.join(commands)}")
