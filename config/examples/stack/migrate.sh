#!/bin/sh
# Prepares the database, and the folder that the workers and nginx share.
set -eu
mkdir -p "$TETHER_TMPDIR/www"
redis-cli -e -p "$REDIS_PORT" set schema "$SCHEMA" >/dev/null
echo "migrated to schema $SCHEMA"
