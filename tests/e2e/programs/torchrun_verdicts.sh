#!/bin/bash
# What torchrun makes of the faults that test_root_cause.py gives to tether, each in rank 1 of 3.
# Usage: torchrun_verdicts.sh PYTHON [FAULT...]
set -u
python=$1
shift
ranks=$(realpath "$(dirname "$0")/ranks.py")
(($# > 0)) || set -- raise record late still-exiting segfault sigkill oom exit-0 peers-time-out hang
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work" || exit
ulimit -c 0
export PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1

for fault; do
  timeout 90 "$python" -m torch.distributed.run --nproc-per-node 3 --rdzv-backend c10d \
    --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 "$ranks" "$fault" 1 >output 2>&1
  echo "$fault: exit code $?; the culprit's error is printed $(grep -c 'ValueError: loss' output) times"
  sed -n '/^Root Cause/,$p' output | grep -E '^ *(rank|exitcode|traceback|ValueError)' | cut -c1-100
done
