#!/usr/bin/env bash
# Everything that needs a GPU, from a bare checkout and with no network, most important first.
#
#   benchmarks/gpu_run.sh OUTDIR [STAGE...] [pytest options for the benchmarks, such as -k tall]
#
# Stages: tests main host breakdown extra slow (the default), tuning and cpu.
# OUTDIR receives two logs and this machine's JSON file, to be copied to benchmarks/results/.
#
#   GPUPCA_COMMIT  the commit to record, where the tree has no .git
#   TIME_LIMIT     seconds for the whole run (470)
#   TESTS          pytest's arguments for the tests stage (-m cuda), which has TEST_LIMIT seconds (120)
#   PYTHON         the interpreter (python3)
#   REHEARSE=1     tiny workloads, and no GPU needed
set -uo pipefail

mkdir -p "${1:?usage: gpu_run.sh OUTDIR [STAGE...] [pytest options]}" && out=$(cd "$1" && pwd) || exit 2
shift
cd "$(dirname "$0")/.." || exit 2
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 SCIPY_ARRAY_API=1
export XLA_PYTHON_CLIENT_PREALLOCATE=false # or the first test to use JAX takes most of the card
python=${PYTHON:-python3} limit=${TIME_LIMIT:-470} status=0

stages=()
while [[ $# -gt 0 && $1 != -* ]]; do
  case $1 in
    tests | breakdown | main | extra | host | slow | tuning | cpu) stages+=("$1") ;;
    *) echo "gpu_run.sh: no stage is called '$1': see the top of this script" >&2; exit 2 ;;
  esac
  shift
done
[[ ${#stages[@]} -gt 0 ]] || stages=(tests main host breakdown extra slow)

if [[ -n ${REHEARSE:-} ]]; then
  required=() size=(--tiny)
else
  required=(--require-gpu) size=()
  "$python" -c "import cupy; cupy.cuda.runtime.getDeviceCount()" || exit 2
fi

# run_pytest SECONDS LOG ARGUMENTS...: stops at SECONDS, or when the whole run's time is up.
run_pytest() {
  local left=$((limit - SECONDS))
  [[ $left -gt 0 ]] || return 124
  timeout -s INT -k 5 "$(($1 < left ? $1 : left))" "$python" -m pytest -q -p no:cacheprovider "${@:3}" 2>&1 |
    tee -a "$out/$2"
}

markers=
for stage in "${stages[@]}"; do
  if [[ $stage == tests ]]; then
    # shellcheck disable=SC2086
    (unset SCIPY_ARRAY_API; run_pytest "${TEST_LIMIT:-120}" tests.log --tb=short -n 6 "${required[@]}" ${TESTS:--m cuda}) || status=1
    echo "tests ended at $SECONDS s"
  else
    markers+="${markers:+ or }$stage"
  fi
done

# The benchmarks let OpenBLAS pick its own kernels, as it does for users.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE

# A cell that hangs or loses the CUDA context ends its process; the next one goes on after it.
started=$(date -u +%Y-%m-%dT%H:%M:%SZ)
for _ in 1 2 3 4 5 6; do
  [[ -n $markers ]] || break
  run_pytest "$limit" benchmarks.log benchmarks -s --tb=short --benchmark-quiet -m "$markers" \
    --results="$out" --resume="$started" "${size[@]}" "$@"
  case $? in
    0 | 5) break ;; # finished, or nothing is left
    2 | 4 | 124 | 137) status=1; break ;; # interrupted, misused or out of time
    *) status=1 ;;
  esac
done
echo "ended at $SECONDS s with status $status; results are in $out"
exit $status
