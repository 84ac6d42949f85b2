# Run these with `python3 build/bootstrap.py TASK`, or with `task TASK` once .venv is active.
version: "3"
silent: true
run: once

vars:
  PY: '"{{.ROOT_DIR | toSlash}}/.venv/{{if eq OS "windows"}}Scripts{{else}}bin{{end}}/python"'
  SCRATCH: .task/scratch
  EXECUTABLE: dist/rpi-acp-bridge{{exeExt}}

env:
  RPI_ACP_TEST_EXECUTABLE: "{{.ROOT_DIR}}/{{.EXECUTABLE}}"

tasks:
  default:
    cmds: ['"{{.TASK_EXE | toSlash}}" --list']

  demo:
    desc: Run a whole turn on real rpi, with a scripted model
    deps: [build]
    cmds:
      - "{{.PY}} -m tests.support.tools rpi"
      - "{{.PY}} -m tests.demo"

  test:
    desc: Lint, and run every test
    cmds:
      - task: lint
      - task: build
      - "{{.PY}} -m tests.support.sandbox"
      - "{{.PY}} -m tests.support.tools test"
      - "{{.PY}} -m pytest --quiet --numprocesses 2 {{.CLI_ARGS}}"

  test-zed:
    desc: Run the executable in real Zed, with no screen. Linux only
    deps: [build]
    cmds:
      - "{{.PY}} -m tests.support.sandbox"
      - "{{.PY}} -m tests.support.tools smoke"
      - "{{.PY}} -m tests.zed.setup"
      - "{{.PY}} -m pytest --quiet tests/zed {{.CLI_ARGS}}"

  test-local-model:
    desc: Run turns on a real llama.cpp server with a small model. Linux only
    deps: [build]
    cmds:
      - "{{.PY}} -m tests.support.tools smoke"
      - "{{.PY}} -m tests.local_model.setup"
      - "{{.PY}} -m pytest --quiet tests/local_model/turns.py {{.CLI_ARGS}}"

  test-windows:
    desc: Build the Windows executable, and test it under Wine. Linux only
    cmds:
      - "{{.PY}} -m tests.windows {{.CLI_ARGS}}"

  lint:
    desc: Run ruff, mypy, import-linter and clippy
    vars:
      PLUGIN: --manifest-path bridge/rpi/plugin/Cargo.toml
    cmds:
      - echo "Linting"
      - "{{.PY}} -m ruff check --quiet"
      - "{{.PY}} -m ruff format --quiet --check"
      - for: [linux, darwin, win32]
        cmd: "{{.PY}} -m mypy --platform {{.ITEM}} --cache-dir {{.SCRATCH}}/mypy-{{.ITEM}}"
      - '{{.PY}} -c "from importlinter.cli import lint_imports_command as lint; lint()" --no-cache --no-logo'
      - cargo clippy --quiet {{.PLUGIN}} --target-dir {{.SCRATCH}}/clippy -- --deny warnings

  plugin:
    sources: [bridge/rpi/plugin/Cargo.toml, bridge/rpi/plugin/src/*.rs, build/plugin.py]
    generates: [bridge/rpi/plugin.bin]
    cmds:
      - echo "Building the plugin"
      - "{{.PY}} build/plugin.py {{.SCRATCH}}/plugin"

  build:
    desc: Build dist/rpi-acp-bridge
    deps: [plugin]
    env:
      PYI_LOG_LEVEL: ERROR
      PYTHONNODEBUGRANGES: "1" # Smaller code loads faster. A traceback then marks no columns.
    sources: [bridge/**/*.py, bridge/rpi/plugin.bin, build/*.py, build/freeze.spec, build/requirements.txt]
    generates: ["{{.EXECUTABLE}}"]
    cmds:
      - echo "Freezing the executable (about a minute)"
      - "{{.PY}} -m PyInstaller --noconfirm --workpath {{.SCRATCH}} build/freeze.spec"

  install:
    desc: Build, put the executable on your PATH, and register it with Zed
    deps: [build]
    cmds: ["{{.PY}} build/install.py {{.EXECUTABLE}}"]

  pack-acp:
    desc: Make the release archive and the Registry entry. RPI=<path> packs that rpi in too
    deps: [build]
    env:
      PACK_RPI: "{{.RPI}}"
      PACK_URL: "{{.URL}}"
      PYI_LOG_LEVEL: ERROR
      PYTHONNODEBUGRANGES: "1"
    cmds:
      - "{{.PY}} -m tests.support.tools smoke"
      - "{{.PY}} build/pack.py {{.EXECUTABLE}} {{.SCRATCH}} dist"

  check-pins:
    desc: Check that every pin has a wheel on each platform of a release
    cmds: ["{{.PY}} build/pins.py"]

  bench:
    desc: Time the executable beside the Rust bridge and pi-acp. Name measures after --
    deps: [build]
    cmds:
      - "{{.PY}} -m tests.support.sandbox"
      - "{{.PY}} -m tests.support.tools bench"
      - "{{.PY}} -m tests.bench {{.CLI_ARGS}}"

  soak:
    desc: Run 3,000 disturbed turns in 50 sessions
    deps: [build]
    cmds:
      - "{{.PY}} -m tests.support.sandbox"
      - "{{.PY}} -m tests.support.tools smoke"
      - "{{.PY}} -m tests.soak {{.CLI_ARGS}}"
