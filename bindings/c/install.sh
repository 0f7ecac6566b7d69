#!/usr/bin/env bash
# Builds the C library alone, and installs it under PREFIX: shared and static, with its header and pkg-config file.
#
#     bindings/c/install.sh PREFIX [CARGO_FLAG]...
#
# RAWBURN_PROFILE names another profile of Cargo.toml than `release`.
set -euo pipefail

(($#)) || { echo "usage: $0 PREFIX [CARGO_FLAG]..." >&2; exit 2; }
prefix=$1
shift
root=$(cd "$(dirname "$0")/../.." && pwd)
profile=${RAWBURN_PROFILE:-release}
target=${CARGO_TARGET_DIR:-$root/target}
built=$target/$profile
package=(--manifest-path "$root/Cargo.toml" --locked --package rawburn-c)
mkdir -p "$prefix"/{include,lib/pkgconfig,share/doc/rawburn}

case $(uname) in
    Darwin) shared=librawburn.0.dylib link=(-C "link-arg=-Wl,-install_name,@rpath/$shared") ;;
    MINGW* | MSYS*) shared=rawburn.dll link=(-C debuginfo=0) ;;
    # Its threads outlive a dlclose(), so its code must too.
    *) shared=librawburn.so.0 link=(-C "link-arg=-Wl,-soname,$shared,-z,nodelete") ;;
esac

log=$(mktemp)
trap 'rm -f "$log"' EXIT
cargo rustc "${package[@]}" --lib --profile "$profile" --target-dir "$target" --color never "$@" \
    -- "${link[@]}" --print native-static-libs 2>&1 | tee "$log"

case $shared in
    *.dll)
        mkdir -p "$prefix/bin"
        install "$built/$shared" "$prefix/bin"
        install -m 644 "$built/rawburn.dll.lib" "$prefix/lib/rawburn.lib"
        install -m 644 "$built/rawburn.lib" "$prefix/lib/rawburn-static.lib"
        ;;
    *)
        install "$built/${shared/.0/}" "$prefix/lib/$shared"
        ln -sf "$shared" "$prefix/lib/${shared/.0/}"
        install -m 644 "$built/librawburn.a" "$prefix/lib"
        ;;
esac
install -m 644 "$root/bindings/c/include/rawburn.h" "$prefix/include"
install -m 644 "$root"/{LICENSE-MIT,LICENSE-APACHE,onnx/CREDITS.tsv,docs/c.md} "$prefix/share/doc/rawburn"

# Its paths count from the file itself, so the prefix may be moved.
cat >"$prefix/lib/pkgconfig/rawburn.pc" <<PC
prefix=\${pcfiledir}/../..
libdir=\${prefix}/lib
includedir=\${prefix}/include

Name: rawburn
Description: A fast neural denoiser for camera raw photos
Version: $(cargo pkgid "${package[@]}" | sed 's/.*[#@]//')
Cflags: -I\${includedir}
Libs: -L\${libdir} -lrawburn
Libs.private: $(sed -n 's/^note: native-static-libs: //p' "$log")
PC
