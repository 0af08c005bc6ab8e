# shellcheck shell=bash
# Source this after scripts/install.sh.

shaders=target/shaders

# Writes variants to $shaders, in each language that can express it. names.tsv says which is which.
translate_shaders() {
    rm -rf "$shaders"
    mkdir -p "$shaders"
    RINGFOLD_TEST_SHADER_FOLDER="$shaders" cargo test --locked --quiet "$@" --test suite -- --ignored write_every_variant >&2
    [ -s "$shaders/names.tsv" ]
}
