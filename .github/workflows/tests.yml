name: Tests

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: |
          python -m pip install --upgrade pip
          pip install -c constraints.txt --index-url https://download.pytorch.org/whl/cpu torch
          pip install -c constraints.txt -e ".[dev]"
          playwright install --with-deps chromium
      - run: pytest -n auto
      - name: Train and play from a wheel
        run: python .ci/try_install.py wheel
        env:
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      - name: Style, types and import rules
        if: runner.os == 'Linux'
        run: ruff check . && ruff format --check . && mypy && lint-imports
