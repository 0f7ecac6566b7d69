# Builds the command, the wheel and the C library for each platform. A tag vX.Y.Z also puts them in a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The oldest runner, so that the binary asks for the oldest glibc.
          - { runner: ubuntu-22.04, name: linux-x86_64, features: remote }
          - { runner: macos-15, name: macos-arm64, features: "remote,metal" }
          - { runner: windows-2022, name: windows-x86_64, features: remote }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      ARCHIVE: rawburn-${{ matrix.name }}
      FEATURES: ${{ matrix.features }}
      # aws-lc-sys, under the model downloader, would otherwise need NASM on Windows.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install stable --profile minimal --no-self-update
          rustup default stable
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: |
          for package in rawburn rawburn-c rawburn-python; do
            test "$GITHUB_REF_NAME" = "v$(cargo pkgid --package "$package" | sed 's/.*[#@]//')"
          done
      - name: Build
        run: cargo build --release --locked --features "$FEATURES"
      - name: Denoise a drawn raw
        run: |
          target/release/rawburn demo --backend cpu -o "$RUNNER_TEMP/demo"
          target/release/rawburn denoise --backend cpu "$RUNNER_TEMP/demo/demo.dng" -o "$RUNNER_TEMP/demo.jpg"
      - name: Pack
        run: |
          mkdir -p dist "$ARCHIVE"
          cp -R README.md LICENSE-MIT LICENSE-APACHE onnx/CREDITS.tsv docs editors "$ARCHIVE"
          # The command holds rawler, whose licence must travel with it.
          rawler=$(cargo metadata --locked --format-version 1 | jq -r '.packages[] | select(.name == "rawler") | .manifest_path')
          cp "${rawler%Cargo.toml*}LICENSE" "$ARCHIVE/LICENSE-rawler"
          if [[ $RUNNER_OS == Windows ]]; then
            cp target/release/rawburn.exe "$ARCHIVE"
            7z a "dist/$ARCHIVE.zip" "$ARCHIVE"
          else
            cp target/release/rawburn "$ARCHIVE"
            tar czf "dist/$ARCHIVE.tar.gz" "$ARCHIVE"
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: dist/*
          if-no-files-found: error

  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, name: linux-x86_64 }
          - { runner: macos-15, name: macos-arm64 }
          - { runner: windows-2022, name: windows-x86_64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # On Linux this builds in a container with an old glibc. The other platforms ignore `manylinux`.
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist
          manylinux: "2_28"
          rust-toolchain: stable
      - name: Install it, and denoise a drawn raw
        run: |
          python -m pip install dist/*.whl
          python bindings/python/tests/first_lines.py tests/released/dated.dng "$RUNNER_TEMP/clean.dng"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.name }}
          path: dist/*
          if-no-files-found: error

  # A job of its own, so that nothing else switches on features: it must not hold rawler.
  c-library:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, name: linux-x86_64 }
          - { runner: macos-15, name: macos-arm64 }
          - { runner: windows-2022, name: windows-x86_64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      ARCHIVE: rawburn-c-${{ matrix.name }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install stable --profile minimal --no-self-update
          rustup default stable
      - name: Build
        run: bindings/c/install.sh "$ARCHIVE"
      - name: Denoise a drawn mosaic
        if: runner.os != 'Windows'
        run: |
          cc bindings/c/tests/api.c -I"$ARCHIVE/include" -L"$ARCHIVE/lib" -Wl,-rpath,"$PWD/$ARCHIVE/lib" \
            -lrawburn -lm -pthread -o "$RUNNER_TEMP/api"
          "$RUNNER_TEMP/api" a_mosaic_loses_its_noise
      - name: Pack
        run: |
          mkdir dist
          cp bindings/c/examples/develop.c "$ARCHIVE/share/doc/rawburn"
          if [[ $RUNNER_OS == Windows ]]; then
            7z a "dist/$ARCHIVE.zip" "$ARCHIVE"
          else
            tar czf "dist/$ARCHIVE.tar.gz" "$ARCHIVE"
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: c-${{ matrix.name }}
          path: dist/*
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: [build, wheel, c-library]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum rawburn-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes rawburn-* SHA256SUMS
