"""Programs that build, test, change files or need the network.

A flag is safe here if it neither names a program, a setting or a file to write, nor loads code from elsewhere.
"""

from dataclasses import replace

from bridge.permissions.shell.description import Form


def _runs(flags: str, operands: str = "input*") -> Form:
    return Form("runs", flags, operands)


def _each(program: str, subcommands: str, form: Form) -> dict[str, Form]:
    """An underscore stands for the space in a subcommand of two words."""
    return {f"{program} {name}".replace("_", " "): form for name in subcommands.split()}


_LEAVES = Form("leaves")
_CONNECTS = Form("runs")  # It needs only hosts, which are asked about when it connects.

_PYTEST = _runs(
    "-vqxsl -kmr= -n:word --verbose --quiet --exitfirst --tb= --maxfail# --lf --ff --last-failed --failed-first --sw "
    "--co --collect-only --no-header --no-summary --disable-warnings --showlocals --durations# --timeout# --color= "
    "--capture= --ignore< --deselect= --cov? --no-cov --cov-report:report --cov-fail-under# --doctest-modules "
    "--strict-markers --runxfail --log-cli-level= --asyncio-mode= --snapshot-update --markers --fixtures"
)
_RUFF_CHECK = _runs(
    "-qv --fix --no-fix --unsafe-fixes --diff --quiet --statistics --show-fixes --no-cache --preview --select= "
    "--ignore= --extend-select= --output-format= --line-length#"
)
_PYTHON: dict[str, Form] = {
    "pytest": _PYTEST,
    "unittest": _runs("-vqfb -kp= -st< --verbose --failfast --buffer"),
    "mypy": _runs(
        "-pm:word --strict --pretty --ignore-missing-imports --show-error-codes --no-error-summary "
        "--check-untyped-defs --no-incremental --platform:word --python-version#"
    ),
    "pyright": _runs("--outputjson --warnings --stats --level:word"),
    "ty check": _runs("-qv --output-format="),
    "ruff check": _RUFF_CHECK,
    "ruff format": _runs("-q --check --diff --quiet --line-length#"),
    "black": _runs("-q -l# --check --diff --quiet --line-length#"),
    "isort": _runs("-cq --check --check-only --diff --profile:word"),
    "flake8": _runs("-q --count --statistics --show-source --select= --ignore= --extend-ignore= --max-line-length#"),
    "pylint": _runs("-E --errors-only --disable= --enable= --score="),
    "py_compile": _runs(""),
    "compileall": _runs("-qf"),
    "tox": _runs("-qv -e:word", ""),
    "coverage report": _runs("-m --show-missing --skip-covered --include= --omit="),
    **_each("python manage.py", "test check", _runs("-k= -v# --keepdb --failfast --noinput --parallel?", "word*")),
    "json.tool": _runs("--sort-keys --indent#", "input"),  # A second file would be written.
    "pre-commit run": _runs("-av --all-files --files --show-diff-on-failure"),
    **dict.fromkeys(["pip list", "uv pip list"], _runs("--format=", "")),
    **dict.fromkeys(["pip show", "uv pip show"], _runs("-f", "word*")),
    **dict.fromkeys(["pip freeze", "pip check", "uv pip freeze"], _runs("", "")),
    "uv tree": _runs("-d# --depth# --package:word --invert --frozen --locked", ""),
    **_each("pip", "install uninstall download", _CONNECTS),
    **_each("uv", "add remove lock pip_install pip_uninstall pip_sync tool_run", _CONNECTS),
    **_each("uv", "python_install tool publish", _LEAVES),
    "uv sync": Form("runs", "-q --frozen --locked --dev --all-extras --all-groups --extra:word --group:word"),
    **_each("poetry", "add remove install update lock", _CONNECTS),
    "poetry publish": _LEAVES,
}

_JS_TEST_FLAGS = (
    "-u -t= --run --coverage --silent --verbose --bail? --ci --runInBand --no-coverage --passWithNoTests --no-color "
    "--watch? --watchAll? --testNamePattern= --testPathPattern= --grep= --reporter:task --update"
)
_NPM_FLAGS = "-s --silent --if-present --workspaces -w:word --workspace:word --prefix<"
_SCRIPT_FLAGS = f"{_JS_TEST_FLAGS} {_NPM_FLAGS} --filter:word --fix --noEmit --check --quiet --max-warnings#"
_SCRIPT = _runs(_SCRIPT_FLAGS)
# A package manager takes a flag that it does not know for a switch: `npm run --grep deploy test` runs `deploy`.
# So only its own flags may come before the script's name.
_NAMED_SCRIPT = Form("runs", _SCRIPT_FLAGS, "task input*", names_task=True, flags_before_task="-s --silent")
_INSTALL = Form("runs", "--frozen-lockfile --immutable --no-audit --no-fund --ignore-scripts --silent --offline")
_TSC = _runs("-b -p< --build --project< --noEmit --skipLibCheck --strict --pretty --incremental --listFiles")
_JS_RUNNER = _runs(f"{_JS_TEST_FLAGS} -i -g= --no-cache --detectOpenHandles --forceExit --project:task --workers#")
_JAVASCRIPT: dict[str, Form] = {
    "npm run": replace(_NAMED_SCRIPT, flags_before_task="-s --silent --if-present -w --workspace --prefix"),
    "pnpm run": replace(_NAMED_SCRIPT, flags_before_task="-s --silent --if-present --filter"),
    **dict.fromkeys(["yarn run", "bun run"], _NAMED_SCRIPT),
    **_each("npm", "test start", _SCRIPT),
    **_each("pnpm", "test start build dev lint check typecheck format", _SCRIPT),
    **_each("yarn", "test start build dev lint check typecheck format", _SCRIPT),
    "bun test": _SCRIPT,
    **dict.fromkeys(["npm ls", "pnpm list", "pnpm why", "yarn why"], _runs("-a --all --json --depth#", "word*")),
    **_each("npm", "view outdated", Form("runs", "--json", "task*")),
    "node --test": _runs("--test-only --test-name-pattern="),
    "turbo run": Form("runs", "--force --continue --filter:word", "task", names_task=True),
    **dict.fromkeys(["pnpm jest", "pnpm vitest", "yarn jest", "yarn vitest"], _JS_RUNNER),
    **dict.fromkeys(["pnpm tsc", "yarn tsc"], _TSC),
    **dict.fromkeys(["npm install", "npm ci", "pnpm install", "yarn install", "bun install"], _INSTALL),
    **_each("npm", "uninstall update info audit search", _CONNECTS),
    **_each("pnpm", "add remove update dlx audit outdated", _CONNECTS),
    **_each("yarn", "add remove upgrade dlx audit", _CONNECTS),
    **_each("bun", "add remove update", _CONNECTS),
    **_each("npm", "publish login link version", _LEAVES),
    **dict.fromkeys(["pnpm publish", "yarn publish", "bun publish"], _LEAVES),
    "tsc": _TSC,
    "tsgo": _TSC,
    "vue-tsc": _TSC,
    **dict.fromkeys(["jest", "vitest", "mocha", "playwright test"], _JS_RUNNER),
    "eslint": _runs("--fix --quiet --cache --no-color --ext= --max-warnings#"),
    "prettier": _runs("-clw --check --write --list-different --ignore-unknown --log-level:word"),
    **_each("biome", "check lint format", _runs("--write --fix --unsafe --max-diagnostics=")),
    **dict.fromkeys(["vite build", "next build", "next lint"], _runs("--mode:word", "")),
    **_each("deno", "test check lint fmt", _runs("-q --quiet --check --filter=")),
}

_CARGO = _runs(
    "-qvr -j# -pF= --quiet --verbose --release --workspace --all --package= --exclude= --lib --bins --tests --doc "
    "--examples --benches --all-targets --bin:word --test:word --example:word --bench:word --features= "
    "--all-features --no-default-features --locked --offline --frozen --no-run --no-fail-fast --no-deps --check "
    "--color= --message-format= --manifest-path< --profile:word --depth# --nocapture --no-capture --exact --ignored "
    "--include-ignored --show-output --list --skip= --test-threads# -DWA:word",
    "word*",
)
_GO = Form(
    "runs",
    "-deps -benchtime= -cpu# -shuffle= "
    "-v -race -short -cover -failfast -json -benchmem -run= -skip= -bench= -tags= -count# -timeout# -p# -parallel#",
    "package*",
    whole_flags=True,
)
_GRADLE = Form(
    "runs",
    "-q --quiet --info --stacktrace --offline --no-daemon --continue --tests= --console= --rerun-tasks -x:task",
    "task",
    names_task=True,
)
_MAVEN = Form("runs", "-q -B -o -e -am -DskipTests -pl:word -Dtest?", "task", whole_flags=True, names_task=True)
_OTHERS: dict[str, Form | tuple[Form, ...]] = {
    **_each("cargo", "test build check clippy fmt doc bench nextest_run", _CARGO),
    "cargo run": replace(_CARGO, operands=""),
    "cargo tree": replace(_CARGO, flags=f"{_CARGO.flags} -d -ie:word --duplicates --invert:word"),
    "cargo metadata": _runs("--no-deps --locked --offline --format-version#", ""),
    "rustfmt": _runs("--check --edition#"),
    **_each("cargo", "add remove update fetch search", _CONNECTS),
    **_each("cargo", "install uninstall publish login", _LEAVES),
    **_each("go", "test build vet fmt list generate", _GO),
    "go run": replace(_GO, operands="package"),
    **_each("go", "doc env version", Form("runs", "-all -short -src", "word*", whole_flags=True)),
    "go get": _CONNECTS,
    "go install": _LEAVES,
    **_each("go", "mod_download mod_tidy", Form("runs", "-vx")),
    **dict.fromkeys(["gofmt", "goimports"], _runs("-dlsw")),
    "staticcheck": _runs("", "package*"),
    "golangci-lint run": _runs("-v --fix --timeout#", "package*"),
    # One target only: `make test` says nothing about `make test deploy`. An operand with `=` would set a variable.
    "make": Form(
        "runs",
        "-sknB -j? -C< --silent --keep-going --jobs? --no-print-directory",
        "task",
        names_task=True,
        dry_run_with="-n",
    ),
    "just": Form("runs", "", "task", names_task=True),
    "task": Form("runs", "", "task", names_task=True),
    "rake": Form("runs", "", "task", names_task=True),
    "ninja": Form("runs", "-v -jk# -C<", "task", names_task=True),
    "ctest": _runs("-V -j# -RE= --output-on-failure --verbose --test-dir<", ""),
    **dict.fromkeys(["gradle", "gradlew"], _GRADLE),
    **dict.fromkeys(["mvn", "mvnw"], _MAVEN),
    **dict.fromkeys(["gradle clean", "gradlew clean"], (replace(_GRADLE, operands="", names_task=False), _GRADLE)),
    **dict.fromkeys(["mvn clean", "mvnw clean"], (replace(_MAVEN, operands="", names_task=False), _MAVEN)),
    "cmake --build": _runs("-v -j# --parallel? --config:task", "input"),
    **dict.fromkeys(["bash -n", "sh -n", "node --check", "ruby -c", "php -l"], _runs("", "input")),
    **_each("rails", "test routes", _runs("-bfv -ngc=")),
    **_each("helm", "lint template", Form("runs")),
    **_each("terraform", "fmt validate", Form("runs", "-check -diff -recursive -no-color", whole_flags=True)),
    **_each(
        "docker",
        "ps images logs compose_ps compose_logs",
        Form("leaves", "-aqt -n# --all --tail# --since= --timestamps --no-color --filter= --format=", "task*"),
    ),
    **_each("dotnet", "build test", _runs("-cv:word --no-restore --no-build --nologo --filter= --configuration:word")),
    **_each("swift", "build test", _runs("-v -c:word --filter=", "")),
    **_each("mix", "test compile format", _runs("--trace --failed --stale --check-formatted --warnings-as-errors")),
    "zig build test": _runs("--summary:word", ""),
    **_each("flutter", "test analyze", _runs("")),
    **_each("dart", "test analyze", _runs("")),
    "rspec": _runs("-b -e= -f:task --fail-fast --only-failures --example= --format:task"),
    "rubocop": _runs("-aA --autocorrect --only="),
    "phpunit": _runs("--testdox --stop-on-failure --filter= --testsuite="),
    "shellcheck": _runs("-x -esSf="),
    **_each("bundle", "install update add", _CONNECTS),
    **_each("composer", "install update require", _CONNECTS),
    **_each("gem", "install update push", _LEAVES),
    **_each(
        "gh",
        "pr_view pr_list pr_diff pr_checks pr_status issue_view issue_list run_view run_list run_watch release_list",
        Form(
            "leaves",
            "-c -L# --comments --json= --limit# --state= --label= --author= --branch= --name-only --log --log-failed "
            "-s= -q:jq --jq:jq --search= --assignee= --workflow= --job# --watch --exit-status",
            "task",
        ),
    ),
    **dict.fromkeys(["curl", "wget", "nc", "uvx"], _CONNECTS),
    **dict.fromkeys(
        "ssh scp sftp ftp ping dig nslookup gh glab docker podman docker-compose kubectl helm aws az "
        "gcloud terraform sudo doas su apt apt-get dnf yum pacman apk brew winget choco conda mamba micromamba "
        "pipx systemctl launchctl crontab open xdg-open code zed osascript wsl start".split(),
        _LEAVES,
    ),
    **dict.fromkeys("mkdir rmdir touch mv chmod chown truncate".split(), Form("writes", operands="target*")),
    **dict.fromkeys(["cp", "ln", "install"], Form("writes", operands="path* target")),
    **dict.fromkeys(["rm", "unlink", "shred"], Form("deletes", operands="target*")),
}

TOOLS = {**_PYTHON, **_JAVASCRIPT, **_OTHERS}

# The flags that may stand before a subcommand.
LEADING_FLAGS = {
    "git": Form("reads", "-P -C< --no-pager --no-optional-locks"),
    "npm": Form("runs", _NPM_FLAGS),
    "pnpm": Form("runs", "-rs -C< -F:word --recursive --silent --filter:word --dir<"),
    "cargo": Form("runs", "-q --quiet --locked --offline"),
}

# They run the described tool that follows them, in the project's own environment.
LAUNCHERS = {
    "python -m": Form("runs", ""),
    "uv run": Form("runs", "-q --quiet --frozen --locked --offline --no-sync --all-extras --extra:word --group:word"),
    **dict.fromkeys(
        ["poetry run", "pipenv run", "pdm run", "hatch run", "bundle exec", "pnpm exec", "yarn exec", "bunx"],
        Form("runs", ""),
    ),
    "coverage run": Form("runs", "-m --branch"),
    "npx": Form("runs", "--no-install"),
}

ALIASES = {
    "npm i": "install",
    "npm add": "install",
    "npm t": "test",
    "npm list": "ls",
    "npm run-script": "run",
    "npm rm": "uninstall",
    "npm remove": "uninstall",
    "pnpm i": "install",
    "bun i": "install",
    "cargo t": "test",
    "cargo b": "build",
    "cargo c": "check",
}
