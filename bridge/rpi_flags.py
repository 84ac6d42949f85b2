"""rpi's own flags, as far as a user may pass them through us."""

from collections.abc import Sequence

THINKING_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
WITH_VALUE = frozenset(
    "--model --provider --thinking --base-url --timeout --stream-idle-timeout --system-prompt "
    "--append-system-prompt --tools --exclude-tools --extension --extensions-dir --skill --prompt-template".split()
)
SWITCHES = frozenset(
    "--no-tools --no-builtin-tools --no-skills --no-prompt-templates --no-context-files --no-extensions "
    "--local-only --approve --no-approve --offline --verbose".split()
)
LONG_FORMS = {
    "-t": "--tools",
    "-xt": "--exclude-tools",
    "-e": "--extension",
    "-ed": "--extensions-dir",
    "-nt": "--no-tools",
    "-nbt": "--no-builtin-tools",
    "-ns": "--no-skills",
    "-np": "--no-prompt-templates",
    "-nc": "--no-context-files",
    "-ne": "--no-extensions",
    "-a": "--approve",
    "-na": "--no-approve",
}
_REFUSED = {
    "--mode --print -p --rpc-message-updates --server --connect --export --list-models --help -h --version -v": (
        "the bridge needs rpi's RPC mode as it is"
    ),
    "--session --session-id --no-session --continue -c --resume -r --fork --name -n": "the editor chooses the session",
    "--session-dir": "set RPI_ACP_SESSION_DIR instead",
    "--models": "it rewrites your rpi settings; set enabledModels there instead",
    "--api-key": "other users can read a command line; use --setup or the provider's environment variable",
    "--bypass --permission-gate --start-mode": "it belongs to the bridge; put it before `--`",
}


def refusal(args: Sequence[str]) -> str | None:
    for flag in (word.partition("=")[0] for word in args):
        for flags, reason in _REFUSED.items():
            if flag in flags.split():
                return f"{flag} cannot be passed to rpi: {reason}"
    # rpi would ignore it without a word.
    if wrong := [level for level in values_of(args, "--thinking") if level not in THINKING_LEVELS]:
        return f"--thinking cannot be {wrong[0]!r}: use one of {', '.join(THINKING_LEVELS)}"
    return None


def _long_form(word: str) -> str:
    """The flag in a word, without its value."""
    flag = word.partition("=")[0]
    return LONG_FORMS.get(flag, flag)


def has_flag(args: Sequence[str], *names: str) -> bool:
    """`names` are long forms, here and in `values_of`."""
    return any(_long_form(word) in names for word in args)


def values_of(args: Sequence[str], name: str) -> list[str]:
    values = []
    for word, following in zip(args, [*args[1:], ""], strict=False):
        _, equals, value = word.partition("=")
        if _long_form(word) == name and (equals or following):
            values.append(value if equals else following)
    return values
