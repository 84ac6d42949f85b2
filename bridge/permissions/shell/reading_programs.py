"""Programs that only read, with the flags that keep them so in both their GNU and their BSD versions."""

from bridge.permissions.shell.description import Form


def _plain(flags: str, operands: str = "path*") -> Form:
    """A program that has no flag at all with which it would write or run something."""
    return Form("reads", flags, operands, no_flag_acts=True)


_GREP = Form(
    "reads",
    "-EFGPiyvwxcLloqsbHhnTZzaIUrR -NUM -ABCm# -e:pattern --regexp:pattern --extended-regexp --fixed-strings "
    "--perl-regexp --ignore-case --invert-match --word-regexp --line-regexp --count --files-with-matches "
    "--files-without-match --only-matching --quiet --silent --no-messages --with-filename --no-filename --line-number "
    "--null --text --recursive --line-buffered --color? --colour? --after-context# --before-context# "
    "--max-count# --binary-files= --include:names --exclude:skipped --exclude-dir= --no-group-separator",
    "pattern path*",
    searches="files",
    searches_with="-r -R --recursive",
    follows_with="-R",
    no_flag_acts=True,
)
_RG_FLAGS = (
    "-FPiSsvwxclnNoqHIUuapb0L -ABCmMdj# -tTr= -g:names -e:pattern --regexp:pattern --glob:names --iglob= --type= "
    "--type-not= --fixed-strings --pcre2 --ignore-case --smart-case --case-sensitive --invert-match --word-regexp "
    "--count --count-matches --files-with-matches --files-without-match --line-number --no-line-number --column "
    "--only-matching --quiet --with-filename --no-filename --heading --no-heading --hidden --no-ignore --follow "
    "--no-ignore-vcs --multiline --multiline-dotall --text --json --vimgrep --stats --trim --null --no-messages "
    "--pretty --no-config --color= --sort= --sortr= --replace= --context# --after-context# --before-context# "
    "--max-count# --max-columns# --max-columns-preview --max-depth# --max-filesize#"
)
_SED_FLAGS = "-nErsuz -e:sed --expression:sed --quiet --silent --regexp-extended"
_AWK = Form("reads", "-Fv=", "awk path*")
_HEAD_FLAGS = "-qv -NUM -nc# --lines# --bytes# --quiet"
_SUM = _plain("-b --tag")
_FD = Form(
    "reads",
    "-HIuisgFap01 -d# -teES= --hidden --no-ignore --ignore-case --glob --fixed-strings --absolute-path --full-path "
    "--max-depth# --max-results# --type= --extension= --exclude= --color=",
    "pattern path*",
    searches="names",
)

READERS: dict[str, Form | tuple[Form, ...]] = {
    "cat": _plain("-AbeEnstTuv --number --show-all"),
    "tac": _plain(""),
    "rev": _plain(""),
    "head": _plain(_HEAD_FLAGS),
    "tail": _plain(f"{_HEAD_FLAGS} -fFr"),
    "wc": _plain("-clmwL --lines --words --bytes --chars"),
    "nl": _plain("-p -bns= -wvi#"),
    "cut": _plain("-s -bcdf= --delimiter= --fields= --characters= --complement"),
    "paste": _plain("-s -d="),
    "comm": _plain("-123i"),
    "join": _plain("-i -t= -12jav#"),
    "cmp": _plain("-bls"),
    "fold": _plain("-bs -w#"),
    "expand": _plain("-t#"),
    "column": _plain("-tx -s= -c#"),
    "od": _plain("-abcdovx -At= -jN#"),
    "hexdump": _plain("-Cbcdvx -ns#"),
    "strings": Form("reads", "-a -n#", "input*"),
    "xxd": Form("reads", "-p -u -b -l# -s# -c# -g#", "path", whole_flags=True),  # A second file would be written.
    "uniq": Form("reads", "-cdui -fs# --count", "path"),  # Likewise.
    "sort": Form("reads", "-bdfghMnrsuVz -kt= --numeric-sort --reverse --unique --version-sort --key=", "path*"),
    "tr": _plain("-cCds", "text*"),
    "tee": Form("reads", "-a --append", "target*"),
    "base64": (Form("reads", "-dD --decode", "path"), Form("reads", "-dD --decode -i<")),
    **dict.fromkeys("md5sum sha1sum sha256sum sha512sum cksum".split(), _SUM),
    "md5": _plain("-qr"),
    "shasum": _plain("-b -a#"),
    "diff": Form(
        "reads",
        "-abBcdiNpqrsuwy -UCW# -x= --brief --recursive --unified? --color? --side-by-side --ignore-all-space "
        "--new-file --exclude= --suppress-common-lines --strip-trailing-cr",
        "path*",
        searches="links",
    ),
    **dict.fromkeys(["grep", "egrep", "fgrep"], _GREP),
    "rg": (
        Form("reads", f"{_RG_FLAGS} --files", "path*", needs="--files", searches="names", follows_with="-L --follow"),
        Form(
            "reads",
            _RG_FLAGS,
            "pattern path*",
            searches="files",
            follows_with="-L --follow",
            skips_hidden_without="--hidden -u -g --glob --iglob -t --type",
        ),
    ),
    "ag": Form("reads", "-ilLcwQsSv --hidden --nocolor --literal", "pattern path*", searches="files"),
    "fd": _FD,
    "fdfind": _FD,
    "sed": Form("reads", _SED_FLAGS, "sed path*"),
    **dict.fromkeys(["awk", "gawk", "mawk"], _AWK),
    "jq": Form(
        "reads",
        "-rcjesSnRMCa --raw-output --compact-output --slurp --sort-keys --null-input --exit-status --tab --indent# "
        "--arg:pair --argjson:pair",
        "jq path*",
    ),
    "ls": Form(
        "reads",
        "-1@aAbcCdefFgGhiklmnoOpqrRsStTuUvxX --all --almost-all --color? --classify --directory --human-readable "
        "--recursive --reverse --group-directories-first --full-time --sort? --time-style?",
        "path*",
        searches="names",
        searches_with="-R --recursive",
        lists_folder=True,
        opens_no_file=True,
        no_flag_acts=True,
    ),
    "tree": Form(
        "reads",
        "-a -d -f -F -i -h -s -p -C -n -L# -I= -P= --dirsfirst --noreport --prune --gitignore --du --filelimit#",
        "path*",
        whole_flags=True,
        searches="names",
    ),
    "du": Form(
        "reads",
        "-abchkmsx -d# --max-depth# --summarize --human-readable --apparent-size --exclude=",
        "path*",
        searches="names",
        no_flag_acts=True,
    ),
    "df": _plain("-hHikP"),
    "stat": _plain("-Lftx -c= --format= --printf="),
    "file": Form("reads", "-biIL --brief --mime --mime-type --mime-encoding", "path*"),
    "realpath": _plain("-emqs"),
    "readlink": _plain("-efmn"),
    "basename": _plain("-a -s=", "text*"),
    "dirname": _plain("", "text*"),
    "seq": _plain("-w -s=", "number*"),
    "sleep": _plain("", "number*"),
    "date": Form("reads", "-uR -I? -r< -v= --utc --iso-8601?", "format"),
    "expr": _plain("", "text*"),
    "free": _plain("-bghkm", ""),
    "uname": _plain("-amnoprsv", ""),
    "sw_vers": Form(
        "reads", "-productName -productVersion -buildVersion --productName --productVersion", whole_flags=True
    ),
    "sysctl": Form("reads", "-n", "setting*"),
    "xcode-select": Form("reads", "-p --print-path", needs="-p --print-path"),
    "plutil": Form("reads", "-p", "input*", needs="-p", whole_flags=True),
    "id": _plain("-gGnu", ""),
    **dict.fromkeys("whoami hostname nproc arch uptime".split(), Form("reads", "")),
    "which": _plain("-a", "task*"),
    # bash's own.
    "type": _plain("-aptP", "task*"),
    "pwd": _plain("-LP", ""),
    "printf": Form("reads", "", "printf text*"),
    **dict.fromkeys(["true", "false", ":"], _plain("", "text*")),
    "exit": Form("reads", "", "number"),
    "wait": Form("reads", ""),
}

# cargo, go, yarn and pnpm are not here: a project's files choose which of their versions is fetched and run.
TELL_THEIR_VERSION = frozenset(
    "python node git make cmake gcc g++ cc clang ruby perl php java bash rg grep sed jq curl uv tsc gh docker".split()
)
SHORT_VERSION_FLAGS = frozenset(["node -v", "python -V", "ruby -v", "php -v", "java -version"])

TEST_OPERATORS = frozenset("-a -o -d -e -f -h -L -r -s -w -x -n -z -eq -ne -lt -le -gt -ge -nt -ot".split())
