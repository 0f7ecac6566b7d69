#!/usr/bin/env bash
# Builds the bindings, installs them outside the checkout, and tests them there. `.ci/run` installs what this needs.
#
#     tools/check_bindings.sh [python|c]...
#
# The wheel is built with the features of `.ci/run`, so it shares that build; a released wheel has `raw` alone. The C
# library is built alone, as it is released, but with the profile `quick`.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

check_python() {
    local shared=(--release --locked --features "rawburn/default,rawburn/remote") packages
    cargo build --release --locked --features remote
    cargo test "${shared[@]}" --package rawburn-bindings --lib
    maturin build "${shared[@]}" --out "$work"
    python3 -m venv "$work/venv"
    "$work/venv/bin/pip" install -q --disable-pip-version-check -c tools/requirements.txt "$work"/rawburn-*-abi3-*.whl
    packages=$(echo "$work"/venv/lib/python*/site-packages)
    RAWBURN=$(realpath "${CARGO_TARGET_DIR:-target}/release/rawburn")
    export RAWBURN
    (
        cd "$work"
        PYTHONPATH=$root/tools python -c 'import yardstick as y, numpy
y.write_dng("a.dng", y.expose(numpy.full((64, 96), 0.2), y.LEVELS["heavy"], "a"))'
        venv/bin/python "$root/bindings/python/tests/first_lines.py" a.dng clean.dng
        # The tests' own packages stay out of the fresh environment.
        export PYTHONPATH=$packages
        python -m mypy.stubtest rawburn._native
        pytest -q "$root/bindings/python"
    )
}

check_c() {
    local crates
    crates=$(cargo tree --locked --package rawburn-c --target all --edges normal --prefix none --format '{p}: {l}')
    grep -q '^burn ' <<<"$crates"
    # A crate that offers another licence beside the LGPL is no such crate.
    if grep -E '^rawler |GPL' <<<"$crates" | grep -v ' OR '; then
        echo "the C library brings the crates above" >&2
        exit 1
    fi
    cbindgen --quiet --config bindings/c/cbindgen.toml bindings/c/src/lib.rs | diff -u bindings/c/include/rawburn.h -
    RAWBURN_PROFILE=quick bindings/c/install.sh "$work/built"
    mv "$work/built" "$work/moved"
    PKG_CONFIG_PATH=$work/moved/lib/pkgconfig pytest -q bindings/c
}

(($#)) || set -- python c
for part in "$@"; do
    case $part in
        python) check_python ;;
        c) check_c ;;
        *) echo "usage: $0 [python|c]..." >&2 && exit 2 ;;
    esac
done
