name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  UV_TORCH_BACKEND: cpu # The runners have no CUDA device, and no room for its libraries.

defaults:
  run:
    shell: bash

jobs:
  test:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}${{ matrix.lowest && ', lowest versions' || '' }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.11", lowest: true }
          - { os: ubuntu-latest, python: "3.13" }
          - { os: ubuntu-24.04-arm, python: "3.12" }
          - { os: macos-latest, python: "3.12" }
          - os: windows-latest
            python: "3.12"
            # The other files of tests assume POSIX signals, permissions or paths.
            only: >-
              tests/test_algebra.py tests/test_formats.py tests/test_jpeg.py tests/test_linear.py
              tests/test_models.py tests/test_ops.py tests/test_platforms.py tests/test_scores.py
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: ${{ matrix.python }}
          activate-environment: true
      - name: Install the lowest versions that pyproject.toml admits
        if: matrix.lowest
        run: >-
          uv pip install --resolution lowest-direct
          --editable '.[onnx,parquet,stores,tensorboard,words]'
      - name: Run the demo with those versions alone
        if: matrix.lowest
        run: dctvision demo
      - name: Install # What is installed already stays, unless a test's tool needs a newer version.
        run: uv pip install --editable '.[dev]'
      - name: Run the demo
        if: ${{ !matrix.lowest }}
        run: dctvision demo
      - name: Test
        run: pytest --numprocesses auto --maxprocesses 4 --dist worksteal ${{ matrix.only }}

  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: "3.11"
          activate-environment: true
      - run: uv pip install --editable '.[dev]'
      - run: ruff check .
      - run: ruff format --check .
      - run: mypy
      - run: lint-imports
