name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  pack:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15-intel, macos-15, windows-2025]
        include:
          # An executable needs the glibc that it was built on. This image has 2.31, and a Python with a shared library.
          - { runner: ubuntu-24.04, container: "python:3.11-bullseye" }
          - { runner: ubuntu-24.04-arm, container: "python:3.11-bullseye" }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        if: ${{ !matrix.container }}
        with:
          python-version: "3.11"
      - uses: dtolnay/rust-toolchain@stable
        if: ${{ matrix.container }}
      - uses: actions/setup-node@v7
        with:
          node-version: "22"
          package-manager-cache: false
      - uses: actions/cache@v6
        with:
          path: ~/.cache/rpi-acp-bridge
          key: release-${{ matrix.runner }}-${{ hashFiles('tests/support/tools.py') }}
      - name: Build, pack, and run a turn on the unpacked archive
        run: python build/bootstrap.py pack-acp "URL=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
        shell: bash
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: |
            dist/rpi-acp-*.tar.gz
            dist/rpi-acp-*.zip
            dist/rpi-acp-*.stanza.json

  draft:
    # Also after a platform has failed, so that the others get their release. The run is then still marked as failed.
    if: ${{ !cancelled() && github.ref_type == 'tag' }}
    needs: pack
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - name: Draft the release, with checksums and the Registry entry
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          python3 build/registry.py dist
          cd dist
          shopt -s nullglob
          archives=(./*.tar.gz ./*.zip)
          sha256sum "${archives[@]}" > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --notes-file ../CHANGELOG.md \
            "${archives[@]}" SHA256SUMS registry/rpi-acp-bridge/*
