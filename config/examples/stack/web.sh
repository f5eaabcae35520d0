#!/bin/sh
# Runs nginx in the foreground. Its configuration cannot read variables, so the port is put in here.
set -eu
sed "s/@PORT@/$WEB_PORT/" nginx.conf >"$TETHER_TMPDIR/nginx.conf"
# Started by root, its workers would become a user who may not read the group's folder.
user=
if [ "$(id -u)" = 0 ]; then user="user root;"; fi
PATH=$PATH:/usr/sbin
exec nginx -p "$TETHER_TMPDIR" -c nginx.conf -e stderr -g "$user"
