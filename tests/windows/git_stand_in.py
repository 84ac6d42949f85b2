"""Stands for git under Wine, where none can be installed. It answers the few questions that the bridge asks.

Checkpoints do the rest themselves, and so can be tested. A test that needs any more of git is skipped there.
"""

import os
import sys
from functools import cache
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec


@cache
def _patterns(file):
    return GitIgnoreSpec.from_lines(file.read_text(encoding="utf-8").splitlines() if file.is_file() else [])


def _is_ignored(path):
    if path.parent.name and _is_ignored(path.parent):
        return True
    files = [(folder, Path(folder, ".gitignore")) for folder in path.parents]
    for folder, file in [*files, (PurePosixPath(), Path(os.environ["GIT_DIR"], "info", "exclude"))]:
        name = str(path.relative_to(folder)) + ("/" if Path(path).is_dir() else "")
        if (verdict := _patterns(file).check_file(name).include) is not None:
            return verdict
    return False


def main():
    """A repository has no settings and no files here, and no HEAD that an undo could set."""
    words = sys.argv[1:]
    while words[0] in ("-c", "-C"):
        if words[0] == "-C":
            os.chdir(words[1])
        del words[:2]
    if words[0] in ("config", "ls-files"):
        return
    if words == ["rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir"]:
        if not (top := next((each for each in (Path.cwd(), *Path.cwd().parents) if (each / ".git").is_dir()), None)):
            print("fatal: not a git repository (or any of the parent directories): .git", file=sys.stderr)
            sys.exit(128)
        sys.stdout.buffer.write(os.fsencode(f"{top}\n{top}/.git\n{top}/.git\n".replace(os.sep, "/")))
        return
    if words != ["check-ignore", "--no-index", "--stdin", "-z"]:
        print("This stand-in for git does not know that command.", file=sys.stderr)
        sys.exit(128)
    asked = sys.stdin.buffer.read().split(b"\0")[:-1]
    ignored = [name for name in asked if _is_ignored(PurePosixPath(os.fsdecode(name)))]
    sys.stdout.buffer.write(b"".join(name + b"\0" for name in ignored))
    sys.exit(0 if ignored else 1)


if __name__ == "__main__":
    main()
