"""git's subcommands, and which of a repository's own settings leave them harmless."""

import re

from bridge.permissions.shell.description import Form
from bridge.permissions.situation import GitFacts

# git takes any unique start of a long flag. Only whole flags are listed, so a shortened one is never safe.
_DIFF = (
    "-pusbwzRa -UMC? -SG= --patch --no-patch --stat? --shortstat --numstat --dirstat? --summary --compact-summary "
    "--name-only --name-status --raw --unified? --color? --no-color --word-diff? --color-words? --color-moved? "
    "--diff-filter= --find-renames? --no-renames --ignore-all-space --ignore-space-change --ignore-blank-lines "
    "--ignore-space-at-eol --ignore-cr-at-eol --check --minimal --patience --histogram --no-prefix --relative? "
    "--function-context --no-ext-diff --no-textconv --exit-code --quiet --binary --full-index --abbrev?"
)
_COMMITS = (
    "-NUM -n# -iE --max-count# --skip# --oneline --graph --all --branches? --tags? --remotes? --decorate? "
    "--no-decorate --pretty? --format? --abbrev-commit --date= --since= --after= --until= --before= --author= "
    "--committer= --grep= --all-match --invert-grep --regexp-ignore-case --merges --no-merges --first-parent "
    "--reverse --follow --topo-order --date-order --left-right --cherry-pick --full-history --parents --no-walk "
    "--ancestry-path --simplify-by-decoration --relative-date --source"
)
_LOG = Form("reads", f"{_DIFF} {_COMMITS} -L:revision", "revision*")
_FILTERS = "--contains --no-contains --merged --no-merged --points-at"
_REFS = f"{_FILTERS} --list --sort= --format= --color? --no-color --column? --no-column"
_BRANCHES = f"-arvl --all --remotes --verbose --show-current {_REFS}"
_DRY_RUN = "-n --dry-run"
_FETCH = "-qv --quiet --verbose --all --tags --no-tags --depth#"


def _reads(flags: str, operands: str = "revision*") -> Form:
    return Form("reads", flags, operands)


GIT: dict[str, Form | tuple[Form, ...]] = {
    "git status": _reads("-sbvz -u? --short --branch --long --porcelain? --untracked-files? --ignored? --show-stash"),
    "git diff": _reads(f"{_DIFF} --cached --staged --merge-base"),
    **dict.fromkeys(["git log", "git show", "git reflog show", "git stash list", "git stash show"], _LOG),
    "git reflog": _reads(_COMMITS, ""),
    **dict.fromkeys(["git reflog expire", "git reflog delete", "git reflog drop"], Form("leaves")),
    **dict.fromkeys(
        ["git bisect log", "git lfs ls-files", "git ls-remote", "git notes list", "git notes show"], Form("runs")
    ),
    "git shortlog": _reads("-sne --summary --numbered --email --all --no-merges --since= --until="),
    "git rev-list": _reads(f"{_COMMITS} --count --max-parents?"),
    "git rev-parse": _reads(
        "-q --quiet --verify --short? --abbrev-ref? --symbolic-full-name --show-toplevel --show-prefix --git-dir "
        "--git-common-dir --is-inside-work-tree"
    ),
    "git blame": _reads("-wlsepMC -L= --porcelain --line-porcelain --date= --show-email"),
    "git grep": Form(
        "reads",
        "-EFPiIvwnlLchHopWq -NUM -ABC# -e:pattern --cached --line-number --ignore-case --count --name-only "
        "--files-with-matches --fixed-strings --extended-regexp --word-regexp --heading --break --color? --no-color "
        "--and --or --not",
        "pattern revision*",
    ),
    "git ls-files": _reads(
        "-cdmoisuzt --cached --deleted --modified --others --ignored --stage --unmerged --exclude-standard "
        "--directory --full-name --error-unmatch --eol"
    ),
    "git ls-tree": _reads("-rdtlz --name-only --long --full-name --full-tree"),
    "git cat-file": _reads("-ptse"),
    "git describe": _reads("--tags --always --long --all --contains --exact-match --dirty? --abbrev? --match="),
    "git merge-base": _reads("-a --all --is-ancestor --fork-point"),
    "git diff-tree": _reads(f"{_DIFF} -r --no-commit-id --root"),
    "git show-ref": _reads("-q --heads --tags --head --verify --quiet"),
    "git for-each-ref": _reads("--sort= --format= --count#"),
    "git name-rev": _reads("--name-only --tags"),
    "git cherry": _reads("-v"),
    "git show-branch": _reads("-ar --all --remotes --current"),
    "git range-diff": _reads("-s --no-patch --no-color"),
    "git submodule": (_reads("", ""), Form("leaves")),
    "git submodule status": _reads("--cached --recursive", ""),
    "git clean": (
        Form("reads", "-ndfqxX -e= --dry-run --force --exclude=", "revision*", needs=_DRY_RUN),
        Form("leaves"),
    ),
    "git check-ignore": Form("reads", "-vqn --verbose", "revision*", opens_no_file=True),
    "git count-objects": _reads("-vH", ""),
    "git worktree list": _reads("--porcelain", ""),
    "git symbolic-ref": (_reads("-q --short", "branch"), Form("leaves")),
    "git config": (
        _reads("--get --local", "identity"),
        Form("runs", "--global --local --system --bool --show-origin", "setting"),
        Form("leaves", stays_with="--get --get-all --get-regexp --list -l get list"),
    ),
    "git remote": (_reads("-v --verbose", ""), Form("leaves")),
    "git remote get-url": _reads("--push --all", "remote"),
    "git branch": (
        _reads(_BRANCHES, ""),
        Form("reads", _BRANCHES, "text*", needs=f"--list {_FILTERS}"),
        Form("leaves", "", "branch branch", stays_with=f"-a -r -v -vv --all --remotes --list --sort {_FILTERS}"),
    ),
    "git tag": (
        _reads(f"-l -n? {_REFS}", ""),
        Form("reads", f"-l -n? {_REFS}", "text*", needs=f"-l --list {_FILTERS}"),
        Form("leaves", "-a -m:message --annotate --message:message", "branch branch", stays_with="-l --list --sort"),
    ),
    "git add": Form(
        "leaves", "-AuvnN --all --update --verbose --dry-run --intent-to-add", "path*", dry_run_with=_DRY_RUN
    ),
    "git commit": Form(
        "leaves",
        "-aqsv -m:message -F< --all --quiet --signoff --message:message --file< --allow-empty --no-edit",
        "path*",
    ),
    "git push": Form(
        "leaves",
        "-uqvn --set-upstream --quiet --verbose --dry-run --tags --follow-tags",
        "remote refspec*",
        dry_run_with=_DRY_RUN,
    ),
    "git fetch": Form("leaves", _FETCH, "remote branch*"),
    "git pull": Form("leaves", f"{_FETCH} --rebase --no-rebase --ff-only --no-edit", "remote branch*"),
    "git switch": Form("leaves", "-q -c:branch --create:branch", "branch"),
    "git checkout": Form("leaves", "-q -b:branch", "branch", needs="-b"),  # Without it, it can discard changes.
    "git restore": Form("leaves", "-Sq --staged", "path*", needs="-S --staged"),  # Likewise.
    "git merge": Form("leaves", "-q -m:message --ff-only --no-ff --no-edit", "branch"),
    "git stash": Form("leaves", "-uq -m:message --include-untracked"),
    "git stash push": Form("leaves", "-uq -m:message --include-untracked --message:message", "path*"),
    "git stash pop": Form("leaves", "-q --index"),
    "git stash apply": Form("leaves", "-q --index"),
    **{
        f"git {name}": Form("leaves")
        for name in "am bisect cherry-pick clone filter-branch gc init lfs maintenance mv notes "
        "prune rebase repack reset revert rm sparse-checkout update-index update-ref worktree".split()
    },
}
# `clean` deletes ignored files even where `.git` is read-only, and a variable can aim it at the workspace. `push` needs
# the user's login. The other subcommands that leave the sandbox do so only to write `.git`.
ASK_IN_ANY_FOLDER = ("clean", "push")
# With no other flags than these, the folder in which git works is plain from its arguments.
BEFORE_SUBCOMMAND = Form("leaves", "-P -C< -c= --no-pager --no-optional-locks")
INIT = Form("leaves", "-q -b:branch --quiet --bare --initial-branch:branch --object-format:word --shared?", "path")
CLONE = Form(
    "leaves",
    "-q -b:branch --quiet --depth# --branch:branch --single-branch --filter= --recurse-submodules",
    "text path",
)
# These print files of the worktree or the index, and not only what is committed, unless one of the flags is given.
PRINT_FILES, ONLY_NAMES = ("diff", "grep", "blame"), "--stat --shortstat --numstat --name-only --name-status --quiet -l"
PRINT_SETTINGS = ("remote", "config")

_HARMLESS_SETTING = re.compile(
    r"core\.(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf"
    r"|eol|safecrlf|longpaths|quotepath|sparsecheckout|sparsecheckoutcone|untrackedcache|hookspath|worktree|editor)"
    r"|remote\..*\.(?:url|pushurl|fetch|push|tagopt|prune|gh-resolved|glab-resolved)|remote\.pushdefault"
    r"|branch\..*|submodule\.(?:active|.*\.(?:url|active|branch))|user\.\w+|(?:pull|push|fetch|color|advice|gui)\..*"
    r"|init\.defaultbranch|(?:commit|tag)\.gpgsign|commit\.template|rerere\.\w+|gc\.auto|maintenance\.\w+"
    r"|lfs\.(?:repositoryformatversion|.*\.(?:access|locksverify))|extensions\.(?:worktreeconfig|objectformat)",
    re.IGNORECASE,
)


def runs_nothing(repository: GitFacts) -> bool:
    """Whether git's reading commands run no program of this repository's choosing."""
    # `git status` and `git diff` refresh the index, which has a hook.
    has_hook = any(name.startswith("post-index-change") for name in repository.hooks)
    return not has_hook and all(map(_HARMLESS_SETTING.fullmatch, repository.own_settings))
