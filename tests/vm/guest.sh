#!/usr/bin/env bash
# Runs as root inside the VM, which is thrown away. It ends at the first check that fails.
# shellcheck disable=SC2016  # Tasks' own shells expand what is in single quotes.
set -eEuo pipefail
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; journalctl --no-pager -n 40' ERR
cd /
export HOME=/root

eventually() {
  for _ in $(seq 300); do
    "$@" >/dev/null 2>&1 && return
    sleep 0.2
  done
  "$@"
}
refused() { ! "$@"; }
as() { runuser -u "$1" -- env -i PATH="$PATH" HOME="/home/$1" XDG_RUNTIME_DIR="/run/user/$(id -u "$1")" "${@:2}"; }
holds() { "${runner[@]}" tether status "$1" --json | jq -e "$2" >/dev/null; }
daemon_pid() { "${runner[@]}" tether daemon status --json | jq .pid; }
is_replaced() { [[ $(daemon_pid) != "$1" ]]; }
ctl() { "${runner[@]}" systemctl "--$manager" "$@"; }

# survives WHAT COMMAND...: a task runs through it, and its exit code and output are kept.
survives() {
  local gate=/tmp/gate-$RANDOM id before code=0
  id=$("${runner[@]}" tether submit -- sh -c "until [ -e $gate ]; do sleep 0.2; done; echo after; exit 7")
  eventually holds "$id" '.tasks[0].pid'
  before=$(daemon_pid)
  "${@:2}"
  eventually is_replaced "$before"
  holds "$id" '.state == "running"'
  touch "$gate"
  "${runner[@]}" tether wait "$id" 2>/dev/null || code=$?
  [[ $code == 7 && $("${runner[@]}" tether logs "$id") == after ]]
  echo "ok: a task of the $manager daemon survives $1"
}

check_daemon() {
  local id
  ctl stop tetherd.service 2>/dev/null
  [[ $("${runner[@]}" tether run -- cat /proc/self/cgroup) == */tether-tasks.service/group* ]]
  ctl is-active --quiet tetherd.service
  echo "ok: the $manager socket activates the daemon"

  survives "a restart" ctl restart tetherd.service
  survives "kill -9" ctl kill --kill-whom=main --signal=KILL tetherd.service

  id=$("${runner[@]}" tether submit --memory 32M -- tail /dev/zero)
  refused "${runner[@]}" tether wait "$id"
  holds "$id" '.cause.kind == "oom" and (.cause.message | test("limit is 32 MiB; its peak was 3"))'
  echo "ok: an OOM kill is named, with the limit and the peak"
}

# Leaves a stack running, which records the order in which it goes.
leave_stack() {
  install -d -m 777 "/var/tmp/$manager"
  cat >"/var/tmp/$manager/stack.toml" <<'END'
[tasks.db]
kind = "service"
command = "trap 'echo db >> order; exit' TERM; tether ready; sleep 9999 & wait"
ready = { notify = true }
[tasks.web]
kind = "service"
command = "trap 'sleep 1; echo web >> order; exit' TERM; tether ready; sleep 9999 & wait"
ready = { notify = true }
after = ["db"]
[[cleanup]]
command = "echo cleanup >> order"
END
  eventually holds "$("${runner[@]}" tether submit -f "/var/tmp/$manager/stack.toml")" '.tasks[1].ready'
}

dpkg -i /test/tether_*.deb >/dev/null
useradd -m -G tether alice
useradd -m -G tether bob
useradd -m carol

manager=system runner=()
check_daemon
survives "an upgrade of the package" dpkg -i /test/tether_*.deb

[[ $(tether run --cpus 0.5 --max-processes 7 -- sh -c \
  'cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); cat cpu.max pids.max' | xargs) == "50000 100000 7" ]]
refused tether run --max-processes 3 -- sh -c 'sleep 9 & sleep 9 & sleep 9 & wait' 2>/dev/null
echo "ok: limits on CPUs and processes"

id=$(tether submit -- sh -c 'env -i setsid sleep 9999 & sleep 9999')
eventually holds "$id" '.tasks[0].pid'
keeper=$(ps -o ppid= -p "$(tether status "$id" --json | jq '.tasks[0].pid')" | xargs)
kill -KILL "$keeper" "$(ps -o ppid= -p "$keeper" | xargs)"
refused tether wait "$id"
refused compgen -G '/sys/fs/cgroup/system.slice/tether-tasks.service/group*'
echo "ok: no cgroup or process is left, even when a keeper and its spawner are killed"

[[ $(as alice tether run -- id -un) == alice ]]
id=$(as alice tether submit -- sleep 9999)
refused as bob tether interrupt "$id"
refused as carol tether --address unix:/run/tether/tether.sock status
as alice tether interrupt "$id"
echo "ok: two users are kept apart, and a third is kept out"

echo 1 >/proc/sys/kernel/yama/ptrace_scope
id=$(as alice tether submit -- sh -c 'sleep 9999; true')
has_frames() { as alice tether stacks "$id" --json | jq -e '.groups[0].processes[1].threads[0].native_frames[0]'; }
eventually has_frames
as alice tether interrupt "$id"
echo "ok: under Yama, a process below a wrapper has stacks"

echo 'no_such_key = 1' >/etc/tether/tetherd.toml
refused systemctl reload tetherd.service
echo 'gpus = ["7"]' >/etc/tether/tetherd.toml
systemctl reload tetherd.service
eventually sh -c 'tether daemon status --json | jq -e ".gpus == [\"7\"]"'
eventually sh -c 'journalctl -u tetherd.service -p info -o cat | grep -x "the settings are reloaded"'
echo "ok: reloading, and lines in the journal"

mkdir /etc/systemd/system/tetherd.service.d
printf '[Service]\nWatchdogSec=5\nTimeoutAbortSec=1\n' >/etc/systemd/system/tetherd.service.d/test.conf
systemctl daemon-reload
systemctl restart tetherd.service
survives "a hung daemon, which the watchdog ends" systemctl kill --kill-whom=main --signal=STOP tetherd.service
leave_stack

loginctl enable-linger carol
manager=user runner=(as carol)
eventually ctl is-active default.target
ctl enable --now tetherd.socket
check_daemon
leave_stack
echo "all checks passed"
