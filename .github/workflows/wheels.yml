# Builds the Python package: one wheel for each platform, for Python 3.10 and later, and the source archive.
name: wheels

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheel:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, target: universal2-apple-darwin }
          - { os: windows-latest, target: x86_64-pc-windows-msvc }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.95"
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --out dist ${{ matrix.target == 'x86_64-unknown-linux-gnu' && '--sdist' || '' }}
      - name: Install lavapipe
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends mesa-vulkan-drivers libvulkan1
      - name: Train with the wheel
        shell: bash
        run: |
          pip install dist/*.whl
          python -m ringfold --rows 10000
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
