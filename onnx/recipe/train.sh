#!/usr/bin/env bash
# Trains the five shipped networks into the current folder. onnx/README.md has the rest.
# Usage: train.sh PHOTOS START.onnx TEACHER.onnx
set -euo pipefail
photos=$1 start=$2 teacher=$3 recipe=$(dirname "$0")

reshape() { "$recipe/reshape.py" "$@"; }

# The result, the start, the steps, the rate, the batch and the crop; further settings; and flags. `edit` is a script for
# sed, which changes data.toml for one run.
train() {
    printf 'steps = %s\nrate = %s\nbatch = %s\ncrop = %s\nreport_every = 2048\n%s\n' "${@:3:5}" |
        cat - <(sed "${edit:-}" "$recipe/data.toml") >"$1.toml"
    rawburn train "$photos" --from "$2.onnx" --config "$1.toml" -o "$1.f32.onnx" --resume "${@:8}"
    reshape "$1.onnx" --from "$1.f32.onnx"
}

reshape base-0.onnx --from "$start" --widths 32 64 96 128 128 --blocks 2 2 2 3 2 3 3 2 2
train base base-0 40933 0.004 48 112 ''

reshape best-0.onnx --from base.onnx --widths 64 128 128 128 128 --blocks 2 2 3 3 2 3 4 3 2
train best-1 best-0 20139 0.003 48 112 ''
train best best-1 28000 0.002 48 112 'seed = 1'

train bayer-1 base 10005 0.001 48 112 '' --teacher best-1.onnx
edit='s/stars = 0.06/stars = 0.035/' train bayer-2 bayer-1 3500 0.0007 48 112 'seed = 3' --teacher best.onnx
reshape bayer.onnx --from bayer-2.onnx --average bayer-1.onnx

reshape xtrans-0.onnx --from base.onnx --sensor xtrans
train xtrans-1 xtrans-0 9067 0.003 64 32 ''
train xtrans-2 xtrans-1 42981 0.0022 64 32 'seed = 1'
train xtrans xtrans-2 53000 0.002 64 32 'seed = 2'

reshape linear-0.onnx --from base.onnx --sensor linear
train linear-1 linear-0 3799 0.003 32 192 'demosaiced = [0.15, 0.35]'
edit='s/80000/160000/' train linear-2 linear-1 16000 0.0025 32 192 'demosaiced = [0.1, 0.3]' --seed 1
edit='s/80000/160000/' train linear-3 linear-2 20480 0.002 32 192 'demosaiced = [0.1, 0.3]' --seed 2
edit='s/80000/160000/' train linear linear-3 10000 0.0012 32 192 'demosaiced = [0.1, 0.3]' --seed 3

reshape fast-0.onnx --widths 32 32 64 64 96 --blocks 1 2 2 2 2 2 1 1 1
train fast-1 fast-0 30581 0.012 32 112 '' --teacher "$teacher"
train fast-2 fast-1 7444 0.003 32 112 '' --teacher base.onnx
train fast-3 fast-2 40000 0.005 32 112 'seed = 2' --teacher bayer.onnx
reshape fast-4.onnx --from fast-3.onnx --widths 32 32 64 64 96 --blocks 0 2 2 2 2 2 1 1 1
train fast-5 fast-4 47000 0.005 32 112 'seed = 4' --teacher bayer.onnx
train fast fast-5 165000 0.004 64 112 'seed = 5' --teacher bayer.onnx
