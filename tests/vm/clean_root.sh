#!/usr/bin/env bash
# clean_root.sh TOOLS: runs in a fresh Debian. The packages must bring all that they need.
set -euo pipefail
cd /test
install() { DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends "$@" >/dev/null; }

apt-get -qq update
install ./tether_*.deb
tether run -n 3 -- "$1/bin/python" train.py | tail -n 3
echo "ok: three PyTorch ranks train"

install ./python3-tether_*.deb
python3 -c '
import tether
group = tether.Client().submit(tether.GroupSpec(tasks=[tether.TaskSpec(command=["true"])]))
assert group.wait().state == "succeeded"'
echo "ok: the Python package runs a group"

install ./libtether-dev_*.deb g++
# shellcheck disable=SC2046  # It prints several flags.
g++ -std=c++20 consumer.cc -o consumer $(pkg-config --cflags --libs tether)
./consumer
echo "ok: a C++ program builds against the library, and runs"
tether daemon stop
