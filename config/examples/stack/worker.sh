#!/bin/sh
# Takes numbers from a list in Redis, and writes a page with the square of each.
set -eu
redis() { redis-cli -e -p "$REDIS_PORT" "$@"; }

[ "$(redis get schema)" = "$SCHEMA" ] || { echo "the database is not migrated" >&2; exit 1; }
# This works only because Redis is stopped after the workers.
trap 'echo "signed off, as number $(redis incr gone)"; exit 0' TERM

echo "waiting for jobs"
while :; do
  number=$(redis blpop jobs 1 | tail -n 1) || continue
  [ -n "$number" ] || continue
  echo $((number * number)) >"$TETHER_TMPDIR/www/$number"
  redis rpush finished "$number" >/dev/null
done
