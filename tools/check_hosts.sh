#!/usr/bin/env bash
# Builds two examples as a crate outside the checkout, on the library without its default features, and runs them on the
# first adapter, which needs cooperative matrices: once as they are, and once with Burn's `fusion`. Each is a build of its
# own, of about ten minutes on two cores.
# Usage: check_hosts.sh [bare|fusion]...
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
host=$(mktemp -d)
trap 'rm -rf "$host"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/rawburn-target} RAWBURN_DEVICE=0

mkdir -p "$host/src/bin"
cp "$root"/examples/{burn_pipeline,own_network}.rs "$host/src/bin"
cp "$root/Cargo.lock" "$host"
cat >"$host/Cargo.toml" <<TOML
[package]
name = "host"
edition = "2024"

[features]
bare = []
fusion = ["burn/fusion"]

[dependencies]
burn = { version = "0.22", default-features = false, features = ["optim"] }
rawburn = { path = "$root", default-features = false, features = ["nn"] }
tempfile = "3"

# Unoptimised code is the quickest to build.
[profile.dev]
debug = false
debug-assertions = false
overflow-checks = false
TOML

cd "$host"
(($#)) || set -- bare fusion
for features in "$@"; do
    crates=$(cargo tree --features "$features" --edges normal --prefix none)
    if grep -E '^(rawler|clap) ' <<<"$crates"; then
        echo "the bare library brings the crates above" >&2
        exit 1
    fi
    [[ $features != fusion ]] || grep -q '^burn-fusion ' <<<"$crates"
    said=$(cargo run --features "$features" --bin burn_pipeline)
    echo "$features: $said"
    grep -qE '(tensor|portable) kernels' <<<"$said"

    # CubeCL logs each kernel that it launches.
    rm -f kernels.log
    CUBECL_DEBUG_LOG=$host/kernels.log cargo run --features "$features" --bin own_network
    for kernel in Convolve Normalise WeightGradient; do
        grep -qE "rawburn::.*::$kernel" kernels.log || { echo "$features: rawburn's $kernel was never launched" >&2; exit 1; }
    done
done
