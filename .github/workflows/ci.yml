name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, command: "bash .ci/run" }
          - { os: windows-latest, command: '.\run.cmd test' }
          - { os: macos-latest, command: "sh run.sh test" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: ${{ matrix.command }}
      - if: runner.os == 'Windows'
        run: .venv\Scripts\python tools\check_wheel.py "$env:RUNNER_TEMP\wheel"
