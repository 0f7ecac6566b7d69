#!/usr/bin/env bash
# Type-checks the library and the command for other systems, from Linux. Nothing is linked or run, and the C code of
# dependencies is not compiled. Each target takes about ten minutes of one core. It installs what it needs with micromamba.
# Usage: check_targets.sh [TARGET]... [-- CARGO'S ARGUMENTS]
set -euo pipefail
cd "$(dirname "$0")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/rawburn-target}
version=$(rustc --version | cut -d ' ' -f 2)

targets=()
while (($#)) && [[ $1 != -- ]]; do targets+=("$1") && shift; done
((${#targets[@]})) || targets=(x86_64-pc-windows-msvc aarch64-apple-darwin aarch64-unknown-linux-gnu)

# Build scripts call a C compiler and an archiver for the target. This stands for both, and leaves empty files.
stand_in=$cache/rawburn-no-c
mkdir -p "$cache"
cat >"$stand_in" <<'SCRIPT'
#!/bin/sh
for argument; do
    case $previous$argument in
        -o/*) : >"$argument" ;;
        -Fo*) : >"${argument#-Fo}" ;;
        -out:*) : >"${argument#-out:}" ;;
        *.a) touch "$argument" ;;
    esac
    if [ "$argument" = -o ]; then previous=-o; else previous=; fi
done
SCRIPT
chmod +x "$stand_in"

for target in "${targets[@]}"; do
    sysroot=$cache/rawburn-std-$target-$version
    if [[ ! -d $sysroot/lib/rustlib/$target ]]; then
        rm -rf "$sysroot"
        MAMBA_ROOT_PREFIX=$cache/rawburn-mamba micromamba create -qy --no-deps -p "$sysroot" -c conda-forge \
            "rust-std-$target=$version"
    fi
    name=${target//-/_}
    env "CC_$name=$stand_in" "AR_$name=$stand_in" "CARGO_TARGET_${name^^}_RUSTFLAGS=--sysroot=$sysroot" \
        cargo clippy --release --locked --target "$target" "${@:2}" -- -D warnings
    echo "$target passes"
done
