"""Reading a Seatbelt profile, and judging one operation by it."""

import errno
import os
import re

_TOKEN = re.compile(r'\s*(?:;.*|([()])|#?"([^"]*)"|([^\s()]+))')
_NOT_COVERED_BY_DEFAULT = ("process-info", "file-test-existence", "file-link")  # So say those who have tried it.
_LINKS_TO_PRIVATE = re.compile(r"^(\^?)/private(?=/)")  # What Linux has as /var, a Mac has as /private/var.


class Unclear(Exception):
    """The profile relies on something that the model cannot vouch for."""


def _expressions(text, parameters):
    open_lists = [[]]
    for bracket, string, word in _TOKEN.findall(text):
        if bracket == "(":
            open_lists.append([])
        elif bracket == ")":
            done = open_lists.pop()
            open_lists[-1].append(parameters[done[1]] if done[0] == "param" else done)
        elif string or word:
            open_lists[-1].append(_LINKS_TO_PRIVATE.sub(r"\1", string or word))
    (expressions,) = open_lists
    return expressions


def _matches(condition, subject):
    """`subject` is a path, `localhost:PORT`, or whose process it is: `self`, `same-sandbox` or `others`."""
    match condition:
        case ["literal" | "target", *values]:
            return subject in values
        case ["subpath", *folders]:
            return any(subject == folder or subject.startswith(os.path.join(folder, "")) for folder in folders)
        case ["regex", pattern]:
            return bool(re.search(pattern, subject))
        case ["vnode-type", "DIRECTORY"]:
            return os.path.isdir(subject)
        case ["require-all", *conditions]:
            return all(_matches(each, subject) for each in conditions)
        case ["local" | "remote", "unix-socket", inner]:
            return _matches(inner, subject)
        case ["remote", "tcp", address]:
            return subject == address
        case ["extension", _]:
            return False
    raise Unclear(f"the filter {condition} is not modelled")


class Profile:
    def __init__(self, text, parameters):
        self._rules = []  # The last one first.
        self._for_operation = {}
        for verdict, *rest in _expressions(text, parameters):
            if verdict != "version":
                operations, lists = (
                    [each for each in rest if isinstance(each, str)],
                    [e for e in rest if isinstance(e, list)],
                )
                error = next((getattr(errno, each[2]) for each in lists if each[:2] == ["with", "errno"]), errno.EPERM)
                conditions = [each for each in lists if each[0] != "with"]
                self._rules.insert(0, (operations, conditions, {"allow": 0, "deny": error}[verdict]))

    def refusal(self, operation, subject):
        """The error number, or 0.

        The last rule that matches decides. By some accounts, a rule that names the very operation also beats a later
        one with a wildcard. A profile must mean the same by both.
        """
        last = None
        for is_exact, conditions, error in self._rules_for(operation):
            if (last is None or is_exact) and (not conditions or any(_matches(each, subject) for each in conditions)):
                if last not in (None, error):
                    raise Unclear(f"{operation} on {subject} depends on whether a wildcard overrules an earlier rule")
                last = error
                if is_exact:
                    break
        if last is None:
            return 0 if operation.startswith(_NOT_COVERED_BY_DEFAULT) else self._rules[-1][2]
        return last

    def _rules_for(self, operation):
        if operation not in self._for_operation:
            self._for_operation[operation] = [
                (operation in names, conditions, error)
                for names, conditions, error in self._rules
                if any(name == operation or (name[-1] == "*" and operation.startswith(name[:-1])) for name in names)
            ]
        return self._for_operation[operation]
