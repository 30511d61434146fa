# The tests on real Windows, macOS and Arm machines. This workflow has not yet been run.
name: platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  ORT_DISABLE_TELEMETRY: "1"
  OPENVINO_TELEMETRY_OPTOUT: "1"

jobs:
  wheels:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        target: [windows-x86_64, windows-arm64, macos-arm64, linux-x86_64, linux-aarch64]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make wheels TARGET=${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  test:
    needs: wheels
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: windows-x86_64, runner: windows-2025, providers: openvino bridge }
          - { target: windows-arm64, runner: windows-11-arm, providers: "" }
          - { target: macos-arm64, runner: macos-15, providers: openvino }
          - { target: linux-x86_64, runner: ubuntu-24.04, providers: openvino bridge }
          - { target: linux-aarch64, runner: ubuntu-24.04-arm, providers: openvino }
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
      - name: Install the wheels
        run: |
          python -m pip install 'pip>=25.1'
          wheels=(dist/epkit-*.whl)
          for name in api cpu ${{ matrix.providers }}; do wheels+=(dist/epkit_"$name"-*.whl); done
          python -m pip install --group test --group wheels "${wheels[@]}"
      - name: Install what the bridge's tests need
        if: contains(matrix.providers, 'bridge')
        run: python -m pip install --group providers
      - uses: mamba-org/setup-micromamba@v2
        if: contains(matrix.providers, 'bridge')
      - name: Test them
        run: |
          folders=()
          for name in api core cpu ${{ matrix.providers }}; do folders+=("tests/$name"); done
          python -m pytest -q -n auto "${folders[@]}"

  from-source:
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [windows-2025, macos-15]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install . huggingface-hub tokenizers
      - run: python examples/rank_sentences.py
