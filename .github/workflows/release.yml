# Builds the command for each platform. A tag vX.Y.Z also puts the archives in a draft release.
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
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid | sed 's/.*[#@]//')"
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

  draft:
    if: github.ref_type == 'tag'
    needs: build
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
