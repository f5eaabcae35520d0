#!/bin/bash
# Ranks in shell that pass a token round a ring of FIFOs.
set -eu

await_upload() {
  until [[ -e upload.done ]]; do # hang: await_upload, rank 1
    echo "waiting for the upload"
    sleep 1
  done
}

lock_output() {
  flock output.lock flock output.lock true # hang: lock_output, rank 2
}

pack_results() {
  local end=$((SECONDS + ${CORPUS_PHASE%.*}))
  while ((SECONDS < end)); do
    head -c 64K /dev/urandom
    sleep 0.5 # This stands for a slow disk.
  done | gzip >results.gz
}

own=link.$RANK
right=link.$(((RANK + 1) % WORLD_SIZE))
for link in "$own" "$right"; do mkfifo "$link" 2>/dev/null || [[ -p $link ]]; done
exec 3<>"$own" 4<>"$right"
if [[ $CORPUS_MONITOR != none ]]; then
  while sleep 1; do date; done 3<&- 4<&- &
  trap 'kill $!' EXIT
fi

for step in {1..20}; do
  if ((RANK == 0)); then echo "$step" >&4; fi
  read -r token <&3
  if ((step == 10 && RANK == CORPUS_RANK)); then
    echo "$EPOCHREALTIME" >began
    case $CORPUS_ACTION in
      await_upload) await_upload ;;
      lock_output) lock_output ;;
      pack_results) pack_results ;;
    esac
  fi
  sleep 0.05
  if ((RANK != 0)); then echo "$token" >&4; fi
done
