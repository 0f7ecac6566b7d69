#!/usr/bin/env bash
# Builds examples/burn_pipeline.rs as a crate outside the checkout, on the bare library, and runs it on the first adapter:
# once as it is, and once with Burn's `fusion`. Each is a build of its own, of about ten minutes on two cores.
# Usage: check_hosts.sh [bare|fusion]...
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
host=$(mktemp -d)
trap 'rm -rf "$host"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/rawburn-target}

mkdir "$host/src"
cp "$root/examples/burn_pipeline.rs" "$host/src/main.rs"
cp "$root/Cargo.lock" "$host"
cat >"$host/Cargo.toml" <<TOML
[package]
name = "host"
edition = "2024"

[features]
bare = []
fusion = ["burn/fusion"]

[dependencies]
burn = { version = "0.22", default-features = false }
rawburn = { path = "$root", default-features = false }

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
    said=$(RAWBURN_DEVICE=0 cargo run --features "$features")
    echo "$features: $said"
    grep -qE '(tensor|portable) kernels' <<<"$said"
done
