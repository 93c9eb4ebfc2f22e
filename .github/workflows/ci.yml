name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - run: .ci/run

  # The script tests that are not about Linux run here as they are.
  macos:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, macos-26]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - run: go test ./...
      - name: Show Seatbelt's denials
        if: failure()
        run: log show --last 15m --style compact --predicate 'sender == "Sandbox"' | tail -n 500

  windows:
    runs-on: windows-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
      - run: go build -o sbx.exe ./cmd/sbx
      - name: Only full-access runs
        shell: bash
        run: |
          for policy in read-only workspace-write; do
            status=0
            ./sbx.exe run --policy "$policy" -- git init ran 2>said || status=$?
            test "$status" = 125
            grep WSL2 said
            test ! -e ran
          done
          ./sbx.exe run --policy full-access -- git init ran
          test -d ran

  release-config:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v7
      - uses: goreleaser/goreleaser-action@v7
        with:
          version: v2.18.2
          args: check
