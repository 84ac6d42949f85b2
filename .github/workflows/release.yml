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
        # Linux is built on the oldest glibc that docs/install.md promises.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15-intel, macos-15, windows-2022]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: "22"
          package-manager-cache: false
      - uses: actions/cache@v4
        with:
          path: ~/.cache/rpi-acp-bridge
          key: tools-${{ matrix.runner }}-${{ hashFiles('tests/support/tools.py') }}
      - name: Build, pack, and run a turn on the unpacked archive
        run: python build/bootstrap.py pack-acp "URL=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
        shell: bash
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: |
            dist/rpi-acp-*.tar.gz
            dist/rpi-acp-*.zip
            dist/rpi-acp-*.stanza.json

  draft:
    if: github.ref_type == 'tag'
    needs: pack
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Draft the release, with checksums and the Registry entry
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          python3 build/registry.py dist
          cd dist
          sha256sum ./*.tar.gz ./*.zip > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --notes-file ../CHANGELOG.md \
            ./*.tar.gz ./*.zip SHA256SUMS registry/rpi-acp-bridge/*
