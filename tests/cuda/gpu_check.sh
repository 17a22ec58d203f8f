#!/usr/bin/env bash
# Everything that needs a GPU, with the installed torch and no network: see `make gpu-check`.
# A step that fails or runs out of time is reported, and the others still run.
set -uo pipefail
python=$1
mkdir -p "$2" && results=$(realpath "$2") || exit
cd "$(dirname "$0")/../.." || exit

# The benchmarks that torch.compile joins, since compiling them all would take minutes.
compiled='^(fpn_topdown|sdxl_unet|esrgan_disc|esrgan_degrade|segformer_head_x8|ade_logits|segresnet)'

deadline=470

# step NAME SECONDS COMMAND...
step() {
  local name=$1 start=$SECONDS outcome=ok
  local limit=$((start + $2 < deadline ? $2 : start < deadline ? deadline - start : 1))
  shift 2
  # An interrupt lets pytest and the benchmark report what they have.
  timeout --signal INT --kill-after 8 "$limit" "$@" >"$results/$name.log" 2>&1 || outcome="FAILED ($?)"
  printf '%-16s %-14s %4d s\n' "$name" "$outcome" $((SECONDS - start)) | tee -a "$results/summary.txt"
  [[ $outcome == ok ]]
}

sanitize() {
  # With torch's cache of memory, an overrun would land in another tensor and go unseen.
  PYTORCH_NO_CUDA_MEMORY_CACHING=1 OMP_NUM_THREADS=1 step "$1" 170 \
    compute-sanitizer --tool "$1" --kernel-name kns=interp_ext --report-api-errors no \
    --launch-timeout 0 \
    --error-exitcode 1 "$python" -m pytest -q -p no:cacheprovider \
    tests/cuda/test_cuda_kernels.py -k 'variant or misaligned'
}

benchmark() {
  step "$1" "$2" "$python" -m benchmarks --device cuda --json "$results/$1.json" "${@:3}"
}

finish() {
  for log in "$results"/{build,tests,memcheck,racecheck}.log; do
    [[ -f $log ]] && tail --lines 3 --verbose "$log" | cut -c -200
  done
  grep --no-filename --no-messages --after-context 8 '^Geometric means against torch' "$results"/*.log
  printf '\n%s\nLogs and figures are in %s\n' "$(<"$results/summary.txt")" "$results"
  ! grep --quiet FAILED "$results/summary.txt"
  exit
}

: >"$results/summary.txt"
PATH="$("$python" -c 'import sysconfig; print(sysconfig.get_path("scripts"))'):$PATH"
INTERP_EXT_CUDA=1 step build 240 "$python" setup.py build_ext --inplace --force || finish
step device 30 "$python" -c 'import torch, interp_ext; print(torch.cuda.get_device_name())' || finish

sanitize memcheck &
sanitize racecheck &
step tests 170 "$python" -m pytest -q --numprocesses auto --maxprocesses 10 --tb short --maxfail 200 \
  -k 'cuda and not opinfo and not real_models and not paddle and not machine_code and not cuda_build' \
  tests
wait

# One at a time, so that each has the GPU to itself, and the most important first.
benchmark large 150 gpu --seconds 0.2
benchmark launch_bound 70 tiny models --seconds 0.08 --no-check
benchmark compiled 120 gpu --seconds 0.2 --no-check --peers compile -k "$compiled"
finish
