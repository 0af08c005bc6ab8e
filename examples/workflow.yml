# Fails a pull request that makes a shader slower, or changes its results.
# Copy it to .github/workflows/, list your shaders at its end, and set the repository
# variable RINGFOLD_GIT to ringfold's git URL.
name: shaders

on: pull_request

permissions:
  contents: read

jobs:
  shaders:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          # A pull request's merge commit has the base as its first parent.
          fetch-depth: 2
      - name: Install lavapipe
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends mesa-vulkan-drivers libvulkan1
          echo "XDG_RUNTIME_DIR=$RUNNER_TEMP" >>"$GITHUB_ENV"
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal
          echo "RUSTUP_TOOLCHAIN=1.95" >>"$GITHUB_ENV"
      - name: Install ringfold
        env:
          RINGFOLD_GIT: ${{ vars.RINGFOLD_GIT }}
        run: |
          cargo install --locked --git "${RINGFOLD_GIT:?set this repository variable}" ringfold
      - name: Check the driver
        run: |
          ringfold check "f32 operators" "u32 operators"
      - name: Compare the shaders with the base's
        run: |
          failed=0
          # Takes a path from the repository's root, and flags for `ringfold bench shader`.
          compare() {
            local new=${1#./} old=${1#./} base=()
            shift
            while read -rd '' _ && IFS= read -rd '' from && IFS= read -rd '' to; do
              if [[ $to == "$new" ]]; then old=$from; fi
            done < <(git diff -z --name-status --find-renames --diff-filter=R HEAD^ HEAD)
            if [[ $(git ls-tree HEAD^ -- "$old") ]]; then
              git show "HEAD^:$old" >"$RUNNER_TEMP/base.wgsl"
              base=(--baseline "$RUNNER_TEMP/base.wgsl" --same-as "$RUNNER_TEMP/base.wgsl")
            else
              echo "$new is new, so it is only timed."
            fi
            ringfold bench shader "./$new" "${base[@]}" "$@" || failed=1
          }
          git rev-parse --verify HEAD^

          compare shaders/saxpy.wgsl --threads 1M --epsilon 1e-6

          exit $failed
