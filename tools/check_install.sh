#!/usr/bin/env bash
# Installs the command outside the checkout, from the package and then from a git URL, and has each denoise a raw.
#
#     tools/check_install.sh RAW
#
# It takes the last commit. Both installs share CARGO_TARGET_DIR if that is set, or else one cold build.
set -euo pipefail

[[ $# == 1 && -f $1 ]] || { echo "usage: $0 RAW" >&2; exit 2; }
raw=$(realpath "$1")
checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$work/target}
cd "$work"

git clone -q "$checkout" source
(cd source && cargo package --locked --no-verify --target-dir "$work/packaged")
crate=$(echo packaged/package/rawburn-*.crate)
bytes=$(wc -c <"$crate")
echo "the package has $bytes bytes"
((bytes < 10000000)) || { echo "that is past the limit of 10 MB" >&2; exit 1; }
mkdir unpacked
tar xzf "$crate" -C unpacked --strip-components 1

cargo install --locked --root from-package --path unpacked
cargo install --locked --root from-git --git "file://$work/source" rawburn

# What is installed must not lean on its sources.
rm -rf source unpacked
for install in from-package from-git; do
    "$install/bin/rawburn" denoise "$raw" --backend cpu -o "$install.dng"
done
cmp from-package.dng from-git.dng
echo "both installs gave the same $(wc -c <from-git.dng) bytes"
