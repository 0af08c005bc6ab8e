# ringfold's own tests on three backends. For your repository, see examples/workflow.yml.
name: test

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.adapter }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { adapter: lavapipe, os: ubuntu-latest, backend: vulkan }
          - { adapter: Metal, os: macos-latest, backend: metal }
          # With no GPU, DX12 offers WARP, its software adapter.
          - { adapter: WARP, os: windows-latest, backend: dx12 }
    env:
      WGPU_BACKEND: ${{ matrix.backend }}
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: rustup default 1.95
      - name: Install lavapipe
        if: matrix.adapter == 'lavapipe'
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends mesa-vulkan-drivers libvulkan1
          echo "XDG_RUNTIME_DIR=$RUNNER_TEMP" >> "$GITHUB_ENV"
      - run: cargo test --locked
      - run: cargo run --locked -- check
