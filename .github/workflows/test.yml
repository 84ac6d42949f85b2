name: test

on:
  push:
    branches: ["**"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - name: Keep the line ends of the files that tests compare
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v7
        with:
          node-version: "22"
          package-manager-cache: false
      - uses: actions/cache@v6
        with:
          path: ~/.cache/rpi-acp-bridge
          key: test-${{ matrix.runner }}-${{ hashFiles('tests/support/tools.py') }}
      # The tests make namespaces of their own, which Ubuntu forbids. The next job has the set-up that users are told.
      - name: Install bubblewrap, and lift the limit on namespaces
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update --quiet
          sudo apt-get install --yes --quiet bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # Each system leaves out the tests that are marked for others. macOS runs the sandbox's tests on Seatbelt, and
      # Windows runs those that Wine cannot judge, such as cmd's quoting.
      - name: Lint, build, and test the executable
        run: python build/bootstrap.py test
        env:
          PYTHONUTF8: "1"
      - name: Print the time to an open session
        if: ${{ !cancelled() && runner.os == 'macOS' }}
        run: .venv/bin/python -m tests.bench opening
        env:
          RPI_ACP_TEST_EXECUTABLE: ${{ github.workspace }}/dist/rpi-acp-bridge

  ubuntu-as-advised:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/cache@v6
        with:
          path: ~/.cache/rpi-acp-bridge
          key: test-ubuntu-24.04-${{ hashFiles('tests/support/tools.py') }}
      - name: Run what --doctor prints here
        run: |
          sudo apt-get update --quiet
          sudo apt-get install --yes bubblewrap
          sudo apt-get install --yes apparmor-profiles
          sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
          sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict
      - name: Test the sandbox under that profile
        run: python build/bootstrap.py test -- tests/sandbox/test_confinement.py tests/e2e/test_auto_mode.py

  pins:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: python build/bootstrap.py check-pins
