"""The sandbox's limits, and what the user has allowed, for the model's standing note."""

from collections.abc import Sequence

from bridge.markdown import first_few
from bridge.permissions.ruling import Rule
from bridge.sandbox.sandbox import Sandbox

_MAX_NAMED = 40


def describe(sandbox: Sandbox, hidden_variables: Sequence[str], rules: Sequence[Rule], *, in_auto: bool) -> str:
    backend, variables = sandbox.backend, first_few(hidden_variables, _MAX_NAMED)
    allowing = [rule for rule in rules if rule.allow and in_auto]
    secrets, beyond_undo, hosts = (
        first_few(sorted({repr(rule.value) for rule in allowing if rule.reach == reach}), _MAX_NAMED)
        for reach in ("sandboxSecret", "beyondUndo", "host")
    )
    sentences = (
        "In the sandbox, commands cannot change .git or editors' settings, write outside the workspace, or read the "
        "home folder. They see only their own processes.",
        "Run installs and other network commands there too: the user is asked about each host, localhost's services "
        f"included. Name them in `hosts` if you know them. {backend.reach}",
        hosts and f"These hosts are allowed: {hosts}.",
        "Tools get caches of this project's own and settings without tokens, and cannot install programs for the user.",
        "Secret files such as .env are hidden, except from a program if they are committed or the user allows it. "
        f"If one is hidden, {backend.secrets}.",
        secrets and f"The user lets programs read {secrets}. Their values are masked in what you get.",
        variables and f"These variables look secret, and are not set there: {variables}.",
        beyond_undo and f"The user lets commands change {beyond_undo}, although /undo cannot bring that back.",
        ""
        if sandbox.shows_whole_repositories
        else "The repository is so large that only the workspace is shown of it.",
        f"Put temporary files in $TMPDIR, which is {sandbox.scratch}. Outside the sandbox, $TMPDIR is another folder.",
        "In `auto`, git add, commit, tag and a new branch work too: give them a command of their own, with no pipe.",
    )
    return " ".join(filter(None, sentences))
